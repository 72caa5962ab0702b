//! What the worker of an operation asks of the leader. Each call shows the worker's claim, so that
//! one which has been replaced changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::decision::Warning;
use berth_model::operation::{Operation, OperationSpec, Origin, Task};
use berth_model::{ClusterName, Error, Namespace, OperationId, Reason};
use berth_scheduler::{BootstrapOutcome, Presence, Reacquired, Resumed};
use berth_store::Claim;
use berth_suspension::namespace_of;
use secrecy::SecretString;

use crate::leader::LeaderState;
use crate::{Caller, Control, Once, Reply, Result};

pub(crate) fn misdirected() -> Error {
    Error::new(Reason::ForbiddenTransition, "the operation is not one that may ask for this")
}

impl LeaderState {
    /// It is an error if the operation's cluster has been deleted, even if another now has its name.
    fn cluster_of<'a>(&self, spec: &'a OperationSpec) -> Result<&'a ClusterName> {
        let name = spec.task.cluster.as_ref().ok_or_else(misdirected)?;
        let is_same = self.ledger.cluster(name).ok().map(|it| it.id) == spec.cluster_id;
        is_same.then_some(name).ok_or_else(|| Error::no_cluster(name))
    }
}

impl Control {
    /// The operation that a worker speaks for, unless a later worker has it.
    pub async fn claimed(&self, claim: Claim) -> Result<OperationSpec> {
        let spec = self.operation(claim.operation).await?.spec;
        let problem = "the operation has passed to another worker";
        let is_current = self.store.is_claim_current(claim).await?;
        is_current.then_some(spec).ok_or_else(|| Error::new(Reason::ForbiddenTransition, problem))
    }

    /// A cluster that has been deleted leaves nothing to record.
    async fn record_on_cluster(
        &self,
        spec: OperationSpec,
        record: impl FnOnce(&mut LeaderState, &ClusterName) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let step = move |state: &mut LeaderState| {
            state.cluster_of(&spec).map_or(Ok(()), |cluster| record(state, cluster))
        };
        self.leader.call(step).await
    }

    pub async fn start_operation(
        &self,
        task: Task,
        parent: Option<OperationId>,
        payload: Option<SecretString>,
        once: Once<Operation>,
    ) -> Result<Reply<Operation>> {
        let origin = Origin { parent, ..once.caller.origin() };
        self.start(once, |state| state.start_operation_from(origin, task, payload)).await
    }

    /// Moves a tenant's operation to the end of its lane on another cluster.
    pub async fn move_operation(&self, claim: Claim, cluster: ClusterName) -> Result<()> {
        let mut spec = self.claimed(claim).await?;
        let step = move |state: &mut LeaderState| {
            let Task { kind, tenant, subject, input, .. } = spec.task;
            let tenant = tenant.ok_or_else(|| Error::invalid("claim", "is for no tenant"))?;
            spec.cluster_id = Some(state.ledger.cluster(&cluster)?.id);
            spec.task = Task { subject, input, ..Task::for_tenant(kind, tenant, Some(cluster)) };
            let position = state.next_position();
            state.write(state.store.move_operation(claim.number, &spec, position)?);
            Ok(())
        };
        self.leader.call(step).await
    }

    /// A `reason` closes the gate, and none opens it.
    pub async fn set_gate(&self, claim: Claim, gate: String, reason: Option<String>) -> Result<()> {
        let spec = self.claimed(claim).await?;
        self.record_on_cluster(spec, move |state, name| state.ledger.set_gate(name, &gate, reason))
            .await
    }

    pub async fn end_bootstrap(&self, claim: Claim, outcome: BootstrapOutcome) -> Result<()> {
        self.record_bootstrap(self.claimed(claim).await?, outcome).await
    }

    pub(crate) async fn record_bootstrap(
        &self,
        spec: OperationSpec,
        outcome: BootstrapOutcome,
    ) -> Result<()> {
        let id = spec.id;
        self.record_on_cluster(spec, move |state, cluster| {
            state.ledger.end_bootstrap(cluster, id, outcome);
            Ok(())
        })
        .await
    }

    /// Notes that the cluster has carried out a generation of its tenant's suspension.
    pub async fn catch_up(&self, claim: Claim, generation: u64) -> Result<()> {
        let spec = self.claimed(claim).await?;
        let Some(tenant) = spec.task.tenant.clone() else { return Ok(()) };
        self.record_on_cluster(spec, move |state, cluster| {
            state.ledger.cluster_caught_up(&tenant, cluster, generation);
            Ok(())
        })
        .await
    }

    /// Where the allocations of the operation's tenant are, on its cluster.
    pub async fn presences(&self, claim: Claim) -> Result<BTreeMap<Namespace, Presence>> {
        let Task { cluster, tenant, .. } = self.claimed(claim).await?.task;
        let (cluster, tenant) = cluster.zip(tenant).ok_or_else(misdirected)?;
        let look = || {
            let (cluster, tenant) = (cluster.clone(), tenant.clone());
            self.leader.view(move |ledger, _| Ok(ledger.presence(&cluster, &tenant)))
        };
        self.leader.warmed_up().await;
        // Pods may have come or gone just before the call.
        if look().await?.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.refresh(&cluster).await?;
        look().await
    }

    pub async fn pause_namespace(&self, claim: Claim) -> Result<()> {
        let spec = self.claimed(claim).await?;
        let namespace = namespace_of(&spec.task).ok_or_else(misdirected)?;
        let step = move |state: &mut LeaderState| {
            state.ledger.suspend_namespace(state.cluster_of(&spec)?, &namespace, state.now)
        };
        while self.leader.call(step.clone()).await? {}
        Ok(())
    }

    /// Holds capacity again for all that the operation resumes, or for none of it. A tenant's
    /// resume leaves out the namespaces that are `kept` suspended.
    pub async fn reacquire_capacity(
        &self,
        claim: Claim,
        kept: BTreeSet<Namespace>,
        caller: Caller,
    ) -> Result<Vec<Warning>> {
        let spec = self.claimed(claim).await?;
        let resumed = match namespace_of(&spec.task) {
            Some(namespace) => Resumed::Namespace(namespace),
            None => Resumed::Tenant(spec.task.tenant.clone().ok_or_else(misdirected)?, kept),
        };
        // Pods that the suspension has only just deleted must not be taken for running ones.
        self.refresh(spec.task.cluster.as_ref().ok_or_else(misdirected)?).await?;
        let step = move |state: &mut LeaderState, is_first| {
            state.caller = caller;
            let cluster = state.cluster_of(&spec)?.clone();
            let Reacquired { decisions, mut warnings, refusal, has_more } =
                state.attempt(move |ledger, now| {
                    ledger.reacquire_capacity(&cluster, &resumed, is_first, now)
                })?;
            for decision in decisions {
                state.record(&decision);
                warnings.extend(decision.warnings);
            }
            refusal.map_or(Ok((warnings, has_more)), Err)
        };
        let (mut all, mut is_first) = (Vec::new(), true);
        loop {
            let step = step.clone();
            let (warnings, has_more) =
                self.leader.call_patiently(move |state| step(state, is_first)).await?;
            all.extend(warnings);
            if !has_more {
                return Ok(all);
            }
            is_first = false;
        }
    }
}
