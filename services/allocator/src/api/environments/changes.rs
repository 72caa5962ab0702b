//! The calls that start an operation on an environment.

use std::ops::RangeInclusive;
use std::time::Duration;

use berth_environments::{EnvironmentInput, KINDS, Manifests, namespace_of};
use berth_model::environment::{Environment, EnvironmentKey, Preference};
use berth_model::operation::{Operation, OperationKind, OperationState, Origin};
use berth_model::{AtField, ClusterName, Error, Reason, Timestamp};
use berth_proto::v1;
use berth_store::OperationFilter;
use secrecy::SecretString;

use super::{Environments, reads};
use crate::api::layer::Caller;
use crate::api::parse::Draft;
use crate::api::status::Refusal;
use crate::api::{Api, operations, parse};
use crate::leader::{Desk, Ticket};

const TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(24);

/// An environment, and the lane that its next operation is to join.
struct Found {
    environment: Environment,
    /// Behind its latest operation, even if a fallback is about to take that elsewhere.
    lane: ClusterName,
}

/// A deploy's request, checked.
#[derive(Clone)]
struct Deploy {
    order: EnvironmentInput,
    manifests: SecretString,
    draft: Draft,
    ticket: Option<Ticket>,
    caller: Caller,
}

pub(super) fn duration(
    given: Option<prost_types::Duration>,
    field: &str,
    allowed: RangeInclusive<Duration>,
) -> Result<Option<Duration>, Error> {
    let check = |given| {
        Duration::try_from(given).ok().filter(|length| allowed.contains(length)).ok_or_else(|| {
            let [least, most] =
                [allowed.start(), allowed.end()].map(|end| humantime::format_duration(*end));
            Error::invalid(field, format_args!("must be from {least} to {most}"))
        })
    };
    given.map(check).transpose()
}

impl Found {
    /// Only a deletion can do without the cluster, or goes ahead for a suspended tenant.
    fn start(
        &self,
        desk: &mut Desk,
        kind: OperationKind,
        order: &EnvironmentInput,
        origin: Origin,
        payload: Option<SecretString>,
        now: Timestamp,
    ) -> Result<Operation, Error> {
        let Environment { key, cluster, .. } = &self.environment;
        let is_registered = |name: &&ClusterName| desk.ledger.cluster(name).is_ok();
        if kind != OperationKind::DeleteEnvironment {
            desk.ledger.check_not_suspended(&key.tenant)?;
            if !is_registered(&cluster) {
                let problem = format!(
                    "{key} is on {cluster}, which is no longer registered: delete the environment"
                );
                return Err(Error::new(Reason::ForbiddenTransition, problem));
            }
        }
        let lane = [&self.lane, cluster].into_iter().find(is_registered).cloned();
        desk.start(order.task(kind, lane), origin, payload, now)
    }
}

impl Api {
    /// The newest of an environment's operations that has yet to end.
    pub(super) async fn live_operation(
        &self,
        key: &EnvironmentKey,
    ) -> Result<Option<Operation>, Refusal> {
        let filter = OperationFilter {
            tenant: Some(key.tenant.clone()),
            subject: Some(key.name.to_string()),
            kinds: KINDS.into(),
            states: vec![OperationState::Pending, OperationState::Running],
            ..Default::default()
        };
        Ok(self.store.operations(&filter, None, 1).await?.pop())
    }
}

impl Environments {
    pub(super) fn order(
        &self,
        tenant: &str,
        name: &str,
        timeout: Option<prost_types::Duration>,
    ) -> Result<EnvironmentInput, Error> {
        Ok(EnvironmentInput {
            key: reads::key(tenant, name)?,
            timeout: duration(timeout, "timeout", TIMEOUTS)?,
            pod_security: self.pod_security,
            preference: Preference::default(),
            restores: None,
            allocation: None,
            warnings: Vec::new(),
        })
    }

    async fn find(&self, key: &EnvironmentKey) -> Result<Option<Found>, Refusal> {
        let Some(environment) = self.api.store.environment(key).await? else { return Ok(None) };
        let busy = self.api.live_operation(key).await?.and_then(|live| live.spec.task.cluster);
        Ok(Some(Found { lane: busy.unwrap_or_else(|| environment.cluster.clone()), environment }))
    }

    /// A repeat gets its answer even if the environment is gone by then.
    pub(super) async fn change(
        &self,
        kind: OperationKind,
        order: EnvironmentInput,
        ticket: Option<Ticket>,
        caller: Caller,
    ) -> Result<v1::Operation, Refusal> {
        let (found, origin) = (self.find(&order.key).await?, caller.origin());
        let start = move |desk: &mut Desk, now| {
            found.ok_or_else(|| order.key.not_found())?.start(desk, kind, &order, origin, None, now)
        };
        Ok(self.api.start_operation(ticket, start).await?)
    }

    pub(super) async fn restore(
        &self,
        request: v1::RestoreEnvironmentRequest,
        caller: Caller,
    ) -> Result<v1::RestoreEnvironmentResponse, Refusal> {
        let ticket = parse::ticket("RestoreEnvironment", &request.request_id, &request)?;
        let mut order = self.order(&request.tenant, &request.name, request.timeout)?;
        let (found, mut manifests) = (self.find(&order.key).await?, None);
        if let Some(Found { environment, .. }) = &found {
            order.preference = environment.preference.clone();
            order.restores =
                Some(request.revision).filter(|n| *n > 0).or(environment.good_revisions().nth(1));
            manifests = self.api.store.manifests(environment, order.restores.unwrap_or(0)).await?;
        }
        let origin = caller.origin();
        let start = move |desk: &mut Desk, now| {
            let found = found.ok_or_else(|| order.key.not_found())?;
            if manifests.is_none() {
                let which = order
                    .restores
                    .map_or("earlier good revision".into(), |n| format!("revision {n}"));
                return Err(Error::new(
                    Reason::EnvironmentNotFound,
                    format!("{} has no {which}", order.key),
                ));
            }
            found.start(desk, OperationKind::DeployEnvironment, &order, origin, manifests, now)
        };
        Ok(v1::RestoreEnvironmentResponse {
            operation: Some(self.api.start_operation(ticket, start).await?),
        })
    }

    pub(super) async fn deploy(
        &self,
        request: v1::DeployEnvironmentRequest,
        caller: Caller,
    ) -> Result<v1::DeployEnvironmentResponse, Refusal> {
        let deploy = self.check(request, caller).await?;
        let found = self.find(&deploy.order.key).await?;
        let reply = match self.submit(deploy.clone(), found).await {
            // Another first deploy has come between the read and the decision.
            Err(taken) if taken.reason == Reason::ApplicationTaken => {
                let found = self.find(&deploy.order.key).await?.ok_or(taken)?;
                self.submit(deploy, Some(found)).await?
            }
            reply => reply?,
        };
        reply.operation.iter().for_each(|operation| self.api.wake(&operation.id));
        Ok(reply)
    }

    async fn check(
        &self,
        request: v1::DeployEnvironmentRequest,
        caller: Caller,
    ) -> Result<Deploy, Error> {
        let ticket = parse::ticket("DeployEnvironment", &request.request_id, &request)?;
        let mut order = self.order(&request.tenant, &request.name, request.timeout)?;
        order.preference = Preference {
            pool: request.pool,
            region: request.preferred_region,
            selector: request.cluster_selector,
        };
        // Only the text as it was written has the lines that an error should name.
        let mut noted = Vec::new();
        let demand = parse::demand(Vec::new(), request.manifests.clone(), &mut noted).await?;
        order.warnings.extend(noted.iter().map(ToString::to_string));
        demand.ok_or_else(|| Error::invalid("manifests", "are required"))?;
        let (EnvironmentKey { tenant, name }, text) =
            (order.key.clone(), request.manifests.clone());
        let read = move || {
            let mut warnings = Vec::new();
            let manifests =
                Manifests::read(&text, &name, &namespace_of(&tenant, &name), &mut warnings);
            Ok((manifests.at("manifests")?.demand(), warnings))
        };
        let (demand, warnings) = parse::read_manifests(read).await?;
        order.warnings.splice(..0, warnings);
        let draft = Draft::parse(order.allocate_request(demand)).await?;
        Ok(Deploy { order, manifests: request.manifests.into(), draft, ticket, caller })
    }

    async fn submit(
        &self,
        deploy: Deploy,
        found: Option<Found>,
    ) -> Result<v1::DeployEnvironmentResponse, Error> {
        let Deploy { mut order, manifests, draft, ticket, caller } = deploy;
        let (origin, payload, kind) =
            (caller.origin(), Some(manifests), OperationKind::DeployEnvironment);
        let (store, log) = (self.api.store.clone(), self.api.decisions.clone());
        let start = move |desk: &mut Desk, now| {
            let operation = if let Some(found) = found {
                let Environment { preference, cluster, .. } = &found.environment;
                if ![preference, &Preference::default()].contains(&&order.preference) {
                    order
                        .warnings
                        .push(format!("it stays on {cluster}: only a first deploy is placed"));
                }
                found.start(desk, kind, &order, origin, payload, now)?
            } else {
                let (placing, _) = draft.finish(&desk.ledger);
                let placement = desk.ledger.allocate(placing, now)?;
                let (allocation, decision) =
                    crate::api::placing::conclude(&log, desk, placement, caller)?;
                order.warnings.extend(decision.warnings);
                order.allocation = Some(allocation.id);
                let cluster = allocation.cluster.clone();
                let operation =
                    desk.start(order.task(kind, Some(cluster.clone())), origin, payload, now)?;
                let environment = order.environment(allocation.id, cluster, operation.spec.id, now);
                desk.write(store.put_environment(&environment).map_err(Refusal::from)?);
                operation
            };
            Ok(v1::DeployEnvironmentResponse {
                operation: Some(operations::render(&operation)),
                warnings: order.warnings,
            })
        };
        self.api
            .leader
            .place(move |desk, now| desk.once(ticket, now, |desk| start(desk, now)))
            .await
    }
}
