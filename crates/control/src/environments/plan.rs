//! A deploy's dry run: where it would go, and what it would change.

use std::sync::Arc;

use berth_environments::{EnvironmentInput, ManagedNamespace, Manifests};
use berth_model::decision::Decision;
use berth_model::environment::{Environment, EnvironmentState};
use berth_model::{Error, Reason};
use berth_scheduler::Ledger;
use secrecy::SecretString;

use crate::allocate::Allocate;
use crate::budgets::in_time;
use crate::{Control, Result};

/// What a deploy would be compared with.
#[derive(Default)]
pub struct Comparison {
    pub environment: Option<Environment>,
    /// The number and the manifests of its current revision.
    pub current: Option<(u32, SecretString)>,
    pub warnings: Vec<String>,
}

pub struct Outlook {
    pub decision: Decision,
    /// What the tenant's quota would not allow.
    pub warnings: Vec<String>,
}

impl Control {
    /// Also allows in `manifests` for the claims that the environment has.
    pub async fn compare(
        &self,
        input: &EnvironmentInput,
        manifests: &mut Manifests,
    ) -> Result<Comparison> {
        let Some(stored) = self.store.environment(&input.key).await? else {
            return Ok(Comparison::default());
        };
        if stored.state == EnvironmentState::Paused {
            let problem = format!("the environment {} is paused: resume it first", input.key);
            return Err(Error::new(Reason::ForbiddenTransition, problem));
        }
        let mut warnings = Vec::from_iter(super::stays(&stored, &input.preference));
        let claims = in_time(async {
            Ok(ManagedNamespace::of(&stored)
                .claims(&self.connect_to(&stored.cluster).await?.objects())
                .await?)
        });
        match claims.await {
            Ok(claims) => warnings.extend(manifests.keep_claims(claims)),
            Err(error) => warnings.push(format!("not checked: the claims that it has: {error}")),
        }
        let current = match stored.current() {
            Some(number) => Some((number, self.revision(&stored, Some(number)).await?.1)),
            None => None,
        };
        Ok(Comparison { environment: Some(stored), current, warnings })
    }

    /// Resizes the environment's allocation on a snapshot or, where it has none, tries `allocate`.
    pub async fn plan_environment(
        &self,
        input: &EnvironmentInput,
        environment: Option<&Environment>,
        allocate: Allocate,
    ) -> Result<Outlook> {
        let (name, own, allocate) =
            (input.key.name.clone(), environment.map(|it| it.allocation), Arc::new(allocate));
        let plan = move |ledger: &mut Ledger, now| {
            let decision = match own
                .filter(|id| ledger.allocation(*id).is_ok_and(|it| it.state.is_live()))
            {
                Some(id) => {
                    ledger.resize(id, allocate.workload.demand.clone().into(), true, now)?.decision
                }
                None => ledger.dry_run(allocate.resolve(ledger)?, now)?,
            };
            Ok(Outlook { warnings: ledger.foresee_budget(&decision, &name)?.warnings, decision })
        };
        self.leader.warmed_up().await.simulate(plan).await
    }
}
