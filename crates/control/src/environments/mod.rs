//! Starting the operations that deploy, restore, move, pause, resume and delete an environment.

mod namespaces;
mod plan;
mod reading;
mod work;

use berth_environments::EnvironmentInput;
use berth_model::environment::{Environment, EnvironmentKey, OPERATION_KINDS, Preference};
use berth_model::operation::{Operation, OperationKind};
use berth_model::{ClusterName, Error, Reason};
use berth_scheduler::BudgetRequest;
use berth_store::OperationFilter;
use secrecy::SecretString;

pub use self::plan::{Comparison, Outlook};
pub use self::work::LimitNamespace;
use crate::allocate::{Allocate, Placed};
use crate::leader::LeaderState;
use crate::{Control, Once, Reply, Result};

#[derive(Clone)]
pub struct Deploy {
    pub input: EnvironmentInput,
    pub manifests: SecretString,
    /// For a first deploy. A later one resizes the allocation that the environment has.
    pub allocate: Allocate,
}

#[derive(Debug)]
pub struct Deploying {
    pub operation: Operation,
    pub warnings: Vec<String>,
}

/// An environment, and the cluster whose lane its next operation is to join.
#[derive(Clone)]
struct Existing {
    environment: Environment,
    /// That of its latest operation, even if a fallback is about to take that elsewhere.
    lane: ClusterName,
}

impl Existing {
    /// Only a deletion goes ahead for a suspended tenant. It and a move can do without the cluster.
    fn start(
        &self,
        state: &mut LeaderState,
        kind: OperationKind,
        input: &EnvironmentInput,
        manifests: Option<SecretString>,
    ) -> Result<Operation> {
        let Environment { key, cluster, .. } = &self.environment;
        let is_registered = |name: &&ClusterName| state.ledger.cluster(name).is_ok();
        if kind != OperationKind::DeleteEnvironment {
            state.ledger.check_not_suspended(&key.tenant)?;
            if kind != OperationKind::MoveEnvironment && !is_registered(&cluster) {
                let problem = format!(
                    "{key} is on {cluster}, which is no longer registered: move or delete the environment"
                );
                return Err(Error::new(Reason::ForbiddenTransition, problem));
            }
        }
        if let Some(name) = &input.destination {
            let entitled = state.ledger.entitlement(std::slice::from_ref(&key.tenant));
            if !is_registered(&name) || entitled.is_some_and(|it| !it.clusters.contains(name)) {
                let problem =
                    format!("there is no cluster named {name} that tenant {} may use", key.tenant);
                return Err(Error::new(Reason::ClusterNotFound, problem));
            }
        }
        let lane = [&self.lane, cluster].into_iter().find(is_registered).cloned();
        state.start_operation(input.task(kind, lane), manifests)
    }
}

/// The warning for a later deploy that asks for another place.
fn stays(
    Environment { preference, cluster, .. }: &Environment,
    asked: &Preference,
) -> Option<String> {
    (![preference, &Preference::default()].contains(&asked))
        .then(|| format!("it stays on {cluster}: only a first deploy or a move is placed"))
}

impl Deploy {
    fn run(self, state: &mut LeaderState, existing: Option<Existing>) -> Result<Deploying> {
        let (Self { mut input, manifests, allocate }, kind) =
            (self, OperationKind::DeployEnvironment);
        let operation = if let Some(existing) = existing {
            namespaces::require_same(&existing.environment, input.namespace.as_ref())?;
            input.warnings.extend(stays(&existing.environment, &input.preference));
            existing.start(state, kind, &input, Some(manifests))?
        } else {
            namespaces::require_free(&state.ledger, &input.key, &input.home())?;
            let Placed { allocation, decision } = allocate.run(state)?;
            let request = BudgetRequest::new(&allocation, input.home());
            // The namespace of an earlier life may be there still, with a budget that its cluster enforces.
            if state.ledger.budget(&request.key).is_none() {
                let environment = Some(input.key.name.clone());
                state.ledger.set_budget(&BudgetRequest { environment, ..request })?;
            }
            input.warnings.extend(decision.warnings);
            input.allocation = Some(allocation.id);
            let task = input.task(kind, Some(allocation.cluster.clone()));
            let operation = state.start_operation(task, Some(manifests))?;
            let (id, cluster) = (allocation.id, allocation.cluster.clone());
            let environment = input.environment(id, cluster, operation.spec.id, state.now);
            state.write(state.store.put_environment(&environment)?);
            operation
        };
        Ok(Deploying { operation, warnings: input.warnings })
    }
}

impl Control {
    pub async fn environment(&self, key: &EnvironmentKey) -> Result<Environment> {
        self.store.environment(key).await?.ok_or_else(|| key.not_found())
    }

    /// The newest of an environment's operations that has yet to end.
    pub(crate) async fn live_operation(&self, key: &EnvironmentKey) -> Result<Option<Operation>> {
        let (tenant, subject) = (Some(key.tenant.clone()), Some(key.name.to_string()));
        let filter = OperationFilter {
            tenant,
            subject,
            kinds: OPERATION_KINDS.into(),
            ..Default::default()
        };
        Ok(self.unfinished(filter, 1).await?.pop())
    }

    async fn existing(&self, key: &EnvironmentKey) -> Result<Option<Existing>> {
        let Some(environment) = self.store.environment(key).await? else { return Ok(None) };
        let busy = self.live_operation(key).await?.and_then(|live| live.spec.task.cluster);
        Ok(Some(Existing {
            lane: busy.unwrap_or_else(|| environment.cluster.clone()),
            environment,
        }))
    }

    pub async fn deploy_environment(
        &self,
        deploy: Deploy,
        once: Once<Deploying>,
    ) -> Result<Reply<Deploying>> {
        let once = once.of(Some(&deploy.input.key.tenant));
        self.leader.warmed_up().await;
        let submit = |existing| {
            let deploy = deploy.clone();
            self.once_patiently(once.clone(), move |state| deploy.run(state, existing))
        };
        match submit(self.existing(&deploy.input.key).await?).await {
            // Another first deploy has come between the read and the decision.
            Err(taken) if taken.reason == Reason::ApplicationTaken => {
                submit(Some(self.existing(&deploy.input.key).await?.ok_or(taken)?)).await
            }
            reply => reply,
        }
    }

    /// Moves, pauses, resumes or deletes. A retry gets its answer even if the environment is gone by then.
    pub async fn change_environment(
        &self,
        kind: OperationKind,
        input: EnvironmentInput,
        once: Once<Operation>,
    ) -> Result<Reply<Operation>> {
        let existing = self.existing(&input.key).await?.ok_or_else(|| input.key.not_found());
        self.start(once.of(Some(&input.key.tenant)), move |state| {
            existing?.start(state, kind, &input, None)
        })
        .await
    }

    /// Deploys the revision that `input` restores, or else the good one before the current.
    pub async fn restore_environment(
        &self,
        mut input: EnvironmentInput,
        once: Once<Operation>,
    ) -> Result<Reply<Operation>> {
        let (existing, mut manifests) = (self.existing(&input.key).await?, None);
        if let Some(Existing { environment, .. }) = &existing {
            input.preference = environment.preference.clone();
            input.restores = input.restores.or(environment.good_revisions().nth(1));
            manifests = self.store.manifests(environment, input.restores.unwrap_or(0)).await?;
        }
        self.start(once.of(Some(&input.key.tenant)), move |state| {
            let existing = existing.ok_or_else(|| input.key.not_found())?;
            if manifests.is_none() {
                let which = input.restores.map(|number| format!("revision {number}"));
                let which = which.as_deref().unwrap_or("earlier good revision");
                let problem = format!("{} has no {which}", input.key);
                return Err(Error::new(Reason::EnvironmentNotFound, problem));
            }
            existing.start(state, OperationKind::DeployEnvironment, &input, manifests)
        })
        .await
    }
}
