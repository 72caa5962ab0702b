//! Applying, moving, reading and deleting placements.

use std::sync::Arc;
use std::time::Duration;

use berth_model::decision::Decision;
use berth_model::demand::{Component, Demand};
use berth_model::placement::{Placement, PlacementChange, PlacementKey, Revision};
use berth_model::{AllocationId, Error, TenantName, Timestamp};
use berth_scheduler::{
    Ledger, MoveRequest, PlacementFilter, PlacementRequest, PlacementStatus, Progress,
};
use tokio::time::timeout;

use crate::leader::LeaderState;
use crate::messages::RecordedDecision;
use crate::{Audience, Control, Once, Reply, Result};

/// How long a call waits for the queue to reach its placement, before it says that it waits.
const FOR_ITS_TURN: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct ApplyPlacement {
    pub request: Arc<PlacementRequest>,
    pub audience: Audience,
    /// Whether its manifests have nothing that runs pods.
    pub lacks_workload: bool,
}

impl ApplyPlacement {
    fn check(&self, ledger: &Ledger) -> Result<()> {
        let PlacementRequest { key, spec, current, .. } = &*self.request;
        let stored = ledger.placement(key).ok().map(|old| &old.spec.workload().demand);
        let granted = current.iter().flat_map(|it| &it.shares).filter_map(|it| it.granted.as_ref());
        let mut earlier = stored.into_iter().chain(granted).flat_map(Demand::components);
        // A template that has lost its workloads must not scale them to nothing.
        if self.lacks_workload && earlier.any(Component::expects_pods) {
            let problem = "no workload is left: to run nothing, set the replicas to 0";
            return Err(Error::invalid("spec.manifests", problem));
        }
        self.audience.check_priority(
            ledger,
            key.tenant.as_ref(),
            spec.workload().priority,
            "spec.priority",
        )
    }
}

/// A placement as its call's step left it.
#[derive(Debug)]
pub struct Applied {
    pub change: PlacementChange,
    pub placement: Arc<Placement>,
    pub decision: Option<RecordedDecision>,
    awaits_survey: bool,
}

/// What applying or moving a placement would do.
pub struct Rehearsed {
    pub change: PlacementChange,
    pub status: PlacementStatus,
    pub decision: Option<Decision>,
    /// Those of its allocations that do not exist.
    pub made: Vec<AllocationId>,
}

/// A placement, and how it stands to the revision that its caller has seen.
pub struct Compared {
    pub status: PlacementStatus,
    pub is_forgotten: bool,
}

/// `call` changes the placement on this snapshot.
fn rehearse(
    ledger: &mut Ledger,
    (key, audience): (&PlacementKey, &Audience),
    call: impl FnOnce(&mut Ledger) -> Result<(PlacementChange, Option<Decision>)>,
    now: Timestamp,
) -> Result<Rehearsed> {
    let before = ledger.snapshot();
    let (change, mut decision) = call(ledger)?;
    let may_know = |tenant: Option<&TenantName>| audience.may_know(tenant);
    let status = ledger.placement_status(key, &may_know, now)?;
    let made = Vec::from_iter(
        status.allocations.iter().map(|it| it.id).filter(|it| before.allocation(*it).is_err()),
    );
    if let Some(decision) = &mut decision {
        decision.name_waiters(may_know);
        decision.allocation.take_if(|it| made.contains(it));
    }
    Ok(Rehearsed { change, status, decision, made })
}

/// Where a page of placements begins.
#[derive(Clone)]
pub enum PlacementOrder {
    ByName { after: Option<PlacementKey> },
    Queue { after: usize },
}

impl LeaderState {
    /// Returns the last of its decisions.
    pub(crate) fn record_progress(&mut self, progress: Progress) -> Option<RecordedDecision> {
        progress.waited.into_iter().for_each(|waited| self.count_wait(waited));
        progress.decisions.iter().fold(None, |_, decision| Some(self.record(decision)))
    }
}

impl Control {
    /// If it fits but others wait, it returns once the queue has been through them.
    pub async fn apply_placement(
        &self,
        mut command: ApplyPlacement,
        once: Once<Applied>,
    ) -> Result<Reply<Applied>> {
        self.forgo_stored_ids(&mut command.request).await?;
        let key = command.request.key.clone();
        let apply = move |ledger: &mut Ledger, now| {
            command.check(ledger)?;
            ledger.apply_placement(&command.request, now)
        };
        self.change_placement(key, apply, once).await
    }

    /// The ledger does not know every allocation that has ended, and would write over one.
    async fn forgo_stored_ids(&self, request: &mut Arc<PlacementRequest>) -> Result<()> {
        let ids = Vec::from_iter(
            request.current.iter().flat_map(|it| &it.shares).filter_map(|it| it.allocation),
        );
        if ids.is_empty() {
            return Ok(());
        }
        let stored = self.store.allocations_of(&ids).await?;
        for share in Arc::make_mut(request).current.iter_mut().flat_map(|it| &mut it.shares) {
            share.allocation.take_if(|id| stored.iter().any(|it| it.id == *id));
        }
        Ok(())
    }

    /// As [`Self::apply_placement`].
    pub async fn move_placement(
        &self,
        request: MoveRequest,
        once: Once<Applied>,
    ) -> Result<Reply<Applied>> {
        let key = request.key.clone();
        self.change_placement(key, move |ledger, now| ledger.move_placement(&request, now), once)
            .await
    }

    async fn change_placement(
        &self,
        key: PlacementKey,
        call: impl Fn(&mut Ledger, Timestamp) -> Result<berth_scheduler::Applied>
        + Clone
        + Send
        + 'static,
        once: Once<Applied>,
    ) -> Result<Reply<Applied>> {
        self.leader.warmed_up().await;
        let (own, once) = (key.clone(), once.of(key.tenant.as_ref()));
        let step = move |state: &mut LeaderState| {
            let applied = state.attempt(call)?;
            Ok(Applied {
                change: applied.change,
                placement: Arc::clone(state.ledger.placement(&own)?),
                decision: state.record_progress(applied.progress),
                awaits_survey: applied.awaits_survey,
            })
        };
        let mut reply = self.once_patiently(once, step).await?;
        if let Reply::New(applied @ Applied { awaits_survey: true, .. }) = &mut reply {
            timeout(FOR_ITS_TURN, self.queue.next_round()).await.ok();
            let latest = move |state: &mut LeaderState| {
                Ok(state.ledger.placement(&key).ok().and_then(|it| it.decision))
            };
            if let Some(id) =
                self.leader.call(latest).await?.filter(|id| Some(*id) != applied.placement.decision)
            {
                applied.decision = Some(self.decision(id).await?);
            }
            // Victims that have no pods make room at once.
            if applied.decision.as_ref().is_some_and(|it| !it.victims.is_empty()) {
                timeout(FOR_ITS_TURN, self.queue.next_round()).await.ok();
            }
        }
        Ok(reply)
    }

    /// As if no other waited.
    pub async fn dry_run_placement(&self, command: ApplyPlacement) -> Result<Rehearsed> {
        let apply = move |ledger: &mut Ledger, now| {
            let ApplyPlacement { request, audience, .. } = &command;
            command.check(ledger)?;
            rehearse(ledger, (&request.key, audience), |it| it.try_placement(request, now), now)
        };
        self.leader.warmed_up().await.simulate(apply).await
    }

    pub async fn dry_run_move(
        &self,
        request: MoveRequest,
        audience: Audience,
    ) -> Result<Rehearsed> {
        let start = move |ledger: &mut Ledger, now| {
            rehearse(ledger, (&request.key, &audience), |it| it.try_move(&request, now), now)
        };
        self.leader.warmed_up().await.simulate(start).await
    }

    /// Positions depend on the size of the fleet, so a new leader first hears from its clusters.
    pub async fn placement(
        &self,
        key: PlacementKey,
        audience: Audience,
    ) -> Result<PlacementStatus> {
        Ok(self.compare_placement(key, None, false, audience).await?.status)
    }

    /// Only a revision that the placement has had confirms it.
    pub async fn compare_placement(
        &self,
        key: PlacementKey,
        seen: Option<Revision>,
        confirms: bool,
        audience: Audience,
    ) -> Result<Compared> {
        let read = move |ledger: &mut Ledger, now| {
            let status = ledger.placement_status(&key, &|it| audience.may_know(it), now)?;
            let is_forgotten = seen.is_some_and(|seen| status.placement.has_forgotten(seen));
            Ok(Compared { status, is_forgotten })
        };
        let found = self.leader.warmed_up().await.explore(read.clone()).await?;
        if let Some(seen) =
            seen.filter(|_| confirms && found.status.is_unconfirmed && !found.is_forgotten)
        {
            let key = found.status.placement.key.clone();
            let confirm = move |state: &mut LeaderState| {
                state.ledger.confirm_placement(&key, seen);
                Ok(())
            };
            self.leader.call(confirm).await?;
            self.queue.wake_up.notify_one();
            return self.leader.explore(read).await;
        }
        Ok(found)
    }

    pub async fn placements(
        &self,
        filter: PlacementFilter,
        order: PlacementOrder,
        limit: usize,
        audience: Audience,
    ) -> Result<Vec<PlacementStatus>> {
        let list = move |ledger: &mut Ledger, now| {
            let may_know = |tenant: Option<&TenantName>| audience.may_know(tenant);
            Ok(match order {
                PlacementOrder::ByName { after } => {
                    ledger.placements(&filter, (after.as_ref(), limit), &may_know, now)
                }
                PlacementOrder::Queue { after } => {
                    ledger.queue(&filter, (after, limit), &may_know, now)
                }
            })
        };
        self.leader.warmed_up().await.explore(list).await
    }

    /// Returns whether there was one. Its credentials and its budget are left to their controllers.
    pub async fn delete_placement(
        &self,
        key: PlacementKey,
        owner: String,
        once: Once<bool>,
    ) -> Result<Reply<bool>> {
        let once = once.of(key.tenant.as_ref());
        let reply = self
            .once(once, move |state| state.ledger.delete_placement(&key, &owner, state.now))
            .await?;
        self.queue.wake_up.notify_one();
        Ok(reply)
    }
}
