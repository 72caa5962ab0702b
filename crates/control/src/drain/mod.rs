//! Draining and deleting a cluster, which both find its allocations a place elsewhere.
//!
//! A cluster with few allocations takes one step. One with more takes a step and a commit for each
//! portion, so that other calls go on meanwhile, and a retry goes on from where a fault stopped it.

mod pages;

use std::sync::Arc;

use berth_model::allocation::{HoldTtl, RequestKey};
use berth_model::cluster::Cluster;
use berth_model::{AllocationId, ClusterName, Error, Reason, RequestId};
use berth_scheduler::{Ledger, Portion, Reassignment};
use berth_store::environments::EnvironmentFilter;
use berth_store::{OperationFilter, Owner, Receipt};
use tokio::task::{JoinError, spawn_blocking};
use tracing::Instrument;

use self::pages::{Moves, Pages};
pub use self::pages::{Page, Paged};
use crate::idempotency::LookedUp;
use crate::leader::LeaderState;
use crate::{Caller, Control, Once, Reply, Result, messages};

pub struct DrainCluster {
    pub name: ClusterName,
    pub hold_ttl: HoldTtl,
    pub is_dry_run: bool,
}

pub struct DeleteCluster {
    pub name: ClusterName,
    pub etag: String,
    pub reassign: bool,
}

/// One call's work.
#[derive(Clone)]
struct Emptying {
    name: ClusterName,
    purpose: Purpose,
    /// What the reply says beside the allocations.
    about: Page,
}

#[derive(Clone)]
enum Purpose {
    Drain(HoldTtl),
    Delete { etag: String, reassign: bool, is_resumed: bool },
}

/// A deletion stores what each portion did, since the allocations have ended before a retry comes.
/// Once anyone changes the cluster, a later deletion is another one.
fn method_of_portions(cluster: &Cluster) -> String {
    format!("Deletion of {} at revision {}", cluster.id, cluster.revision)
}

fn panicked(error: JoinError) -> Error {
    Error::new(Reason::Internal, error.to_string())
}

impl LeaderState {
    fn store_part(&mut self, method: String, id: RequestId, reply: Vec<u8>) {
        let (key, owner) = (RequestKey { id, digest: 0 }, Some(String::new()));
        self.store_receipt(Receipt { method, owner, key, reply, time: self.now });
    }

    fn record_moves(&mut self, moved: &[Reassignment]) -> Moves {
        for decision in moved.iter().flat_map(|it| it.other_decisions.iter().chain(&it.decision)) {
            self.record(decision);
        }
        Moves::of(moved)
    }
}

impl Emptying {
    fn method_of_pages(&self) -> String {
        let call =
            if let Purpose::Drain(_) = self.purpose { Paged::Drain } else { Paged::Deletion };
        call.method(&self.name)
    }

    /// Replays the call, or does it whole. `None` where it is too much for one step.
    fn in_one_step(
        &self,
        state: &mut LeaderState,
        call: LookedUp<Page>,
    ) -> Result<Option<Reply<Page>>> {
        if let Some(reply) = state.reply_to(&call)? {
            return Ok(Some(Reply::Replayed(reply)));
        }
        let is_resumed = matches!(self.purpose, Purpose::Delete { is_resumed: true, .. });
        let portion = state.ledger.portion(&self.name, None)?;
        if is_resumed || !portion.is_last {
            return Ok(None);
        }
        let whole = |state: &mut LeaderState| {
            self.check_start(&state.ledger)?;
            let Pages { first, rest } = self.carry_out(state, &portion)?.into_pages(&self.about)?;
            for (token, page) in rest {
                state.store_part(self.method_of_pages(), token, page);
            }
            Ok(first)
        };
        state.once(call, whole).map(Some)
    }

    fn check_start(&self, ledger: &Ledger) -> Result<()> {
        let Purpose::Delete { etag, reassign, is_resumed } = &self.purpose else { return Ok(()) };
        // The earlier call changed the etag itself, when it made the cluster INACTIVE.
        let cluster = ledger.cluster(&self.name)?;
        let began_with = Cluster { revision: cluster.revision - 1, ..cluster.clone() }.etag();
        let etag = if *is_resumed && *etag == began_with { "" } else { etag };
        ledger.check_deletion(&self.name, etag, *reassign)
    }

    /// An operator stops it by undoing what its first step did to the cluster.
    fn check_still_wanted(&self, state: &LeaderState) -> Result<()> {
        let cluster = state.ledger.cluster(&self.name)?;
        let (is_undone, what) = match self.purpose {
            Purpose::Drain(_) => (cluster.is_active(), "drain"),
            Purpose::Delete { .. } => (cluster.is_probed(), "deletion"),
        };
        let problem =
            || format!("the {what} has stopped, since the state of {} was changed", self.name);
        if is_undone { Err(Error::new(Reason::ForbiddenTransition, problem())) } else { Ok(()) }
    }

    fn carry_out(&self, state: &mut LeaderState, portion: &Portion) -> Result<Moves> {
        let (name, portion) = (self.name.clone(), portion.clone());
        let moved = match self.purpose {
            Purpose::Drain(ttl) => {
                state.attempt(move |ledger, now| ledger.drain_portion(&name, &portion, ttl, now))?
            }
            Purpose::Delete { .. } => {
                if portion.is_last {
                    let filter =
                        OperationFilter { cluster: Some(self.name.clone()), ..Default::default() };
                    state.write(state.store.cancel_operations(&filter));
                }
                state.attempt(move |ledger, now| ledger.delete_portion(&name, &portion, now))?
            }
        };
        Ok(state.record_moves(&moved))
    }

    /// Returns where the next portion begins, unless there was none left. The cluster stays, for
    /// the step that stores the reply to delete.
    fn next_portion(
        &self,
        state: &mut LeaderState,
        after: Option<AllocationId>,
    ) -> Result<(Moves, Option<AllocationId>)> {
        after
            .map_or_else(|| self.check_start(&state.ledger), |_| self.check_still_wanted(state))?;
        let mut portion = state.ledger.portion(&self.name, after)?;
        portion.is_last = false;
        let moves = self.carry_out(state, &portion)?;
        if let (Purpose::Delete { .. }, Some(end)) = (&self.purpose, portion.end()) {
            let method = method_of_portions(state.ledger.cluster(&self.name)?);
            state.store_part(method, RequestId::trusted(end.to_string()), moves.encode());
        }
        Ok((moves, portion.end()))
    }

    fn finish(&self, state: &mut LeaderState) -> Result<()> {
        if let Purpose::Delete { .. } = self.purpose {
            self.check_still_wanted(state)?;
            state.ledger.check_deletion(&self.name, "", false)?;
            let rest = state.ledger.portion(&self.name, None)?;
            self.carry_out(state, &rest)?;
        }
        Ok(())
    }
}

impl Control {
    /// A dry run's replacements and decisions do not exist, and are shown without ids.
    pub async fn drain_cluster(
        self: &Arc<Self>,
        DrainCluster { name, hold_ttl, is_dry_run }: DrainCluster,
        once: Once<Page>,
    ) -> Result<Reply<Page>> {
        let about = self.environments_on(&name).await?;
        let work =
            Arc::new(Emptying { name: name.clone(), purpose: Purpose::Drain(hold_ttl), about });
        if !is_dry_run {
            let drain = |control: Arc<Self>| async move {
                control.empty(work, Moves::default(), once).await
            };
            return self.in_turn(&name, "drained", drain).await;
        }
        let drain = move |ledger: &mut Ledger, now| ledger.drain_cluster(&name, hold_ttl, now);
        let planned = self.leader.warmed_up().await.simulate(drain).await?;
        self.paginate(work, move || Moves::planned(&planned)).await.map(Reply::New)
    }

    pub async fn delete_cluster(
        self: &Arc<Self>,
        command: DeleteCluster,
        once: Once<Page>,
    ) -> Result<Reply<Page>> {
        let cluster = command.name.clone();
        let delete = move |control: Arc<Self>| async move {
            let reply = control.delete(command, once).await;
            control.clusters_changed.notify_one();
            reply
        };
        self.in_turn(&cluster, "deleted", delete).await
    }

    async fn delete(
        &self,
        DeleteCluster { name, etag, reassign }: DeleteCluster,
        once: Once<Page>,
    ) -> Result<Reply<Page>> {
        let earlier = self.earlier_portions(&name).await?;
        let purpose = Purpose::Delete { etag, reassign, is_resumed: earlier.is_some() };
        let mut work = Emptying { name: name.clone(), purpose, about: Page::default() };
        // A deletion that is refused is to revoke nothing.
        let checked = work.clone();
        if let Some(reply) = self.replay_or_check(&once, move |it| checked.check_start(it)).await? {
            return Ok(reply);
        }
        work.about = self.environments_on(&name).await?;
        let own = self.kubeconfig_of(&name).await;
        work.about.warnings.extend(self.take_back_all(&name, &own).await?);
        let has_revoked = work.about.warnings.is_empty();
        let mut reply = self.empty(Arc::new(work), earlier.unwrap_or_default(), once).await?;
        // For credentials that were issued meanwhile.
        if has_revoked && let Reply::New(page) = &mut reply {
            page.warnings.extend(self.take_back_all(&name, &own).await.unwrap_or_default());
        }
        Ok(reply)
    }

    async fn environments_on(&self, name: &ClusterName) -> Result<Page> {
        let filter = EnvironmentFilter { cluster: Some(name.clone()), ..Default::default() };
        let stored = self.store.environments(&filter, None, None).await?;
        Ok(Page { environments: self.shown(&stored).await?, ..Page::default() })
    }

    /// A later page of a drain's or a deletion's reply.
    pub async fn reassignments(
        &self,
        call: Paged,
        cluster: &ClusterName,
        token: &RequestId,
    ) -> Result<Page> {
        let method = call.method(cluster);
        let stored = self.store.receipts(&method, Owner::Tenant(None), token, self.now()).await?;
        let problem = || format!("is not from this call about {cluster} in the last 24 hours");
        let page = stored.first().ok_or_else(|| Error::invalid("page_token", problem()))?;
        messages::decode(&page.reply, "reply")
    }

    /// Waits for any other call that empties the cluster. `work` then goes on even if its caller
    /// gives up, so that a retry with a short deadline finds it done in the end.
    async fn in_turn<F: Future<Output = Result<Reply<Page>>> + Send + 'static>(
        self: &Arc<Self>,
        cluster: &ClusterName,
        done: &'static str,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<Reply<Page>> {
        self.leader.warmed_up().await;
        let turn = self.emptying.take(cluster).await;
        let (cluster, work) = (cluster.clone(), work(Arc::clone(self)));
        let task = async move {
            let (reply, _turn) = (work.await, turn);
            if let Ok(Reply::New(Page { totals: Some(totals), .. })) = &reply {
                tracing::info!(%cluster, allocations = totals.placed + totals.unplaced, "{done}");
            }
            reply
        };
        tokio::spawn(task.in_current_span()).await.map_err(panicked)?
    }

    /// What a deletion had done when it was cut short.
    async fn earlier_portions(&self, name: &ClusterName) -> Result<Option<Moves>> {
        let name = name.clone();
        let find = move |state: &mut LeaderState| {
            Ok(state
                .ledger
                .cluster(&name)
                .ok()
                .filter(|it| !it.is_probed())
                .map(method_of_portions))
        };
        let Some(method) = self.leader.call(find).await? else { return Ok(None) };
        let mut portions = self.store.receipts_under(&method, self.now()).await?;
        if portions.is_empty() {
            return Ok(None);
        }
        portions.sort_by(|one, other| one.key.id.cmp(&other.key.id));
        let join = move || {
            let mut all = Moves::default();
            for portion in portions {
                all.append(Moves::decode(&portion.reply)?);
            }
            Ok(Some(all))
        };
        spawn_blocking(join).await.map_err(panicked)?
    }

    async fn empty(
        &self,
        work: Arc<Emptying>,
        mut moves: Moves,
        once: Once<Page>,
    ) -> Result<Reply<Page>> {
        let (call, own) = (self.look_up(once.clone(), None).await?, Arc::clone(&work));
        if let Some(reply) =
            self.leader.call_patiently(move |state| own.in_one_step(state, call)).await?
        {
            return Ok(reply);
        }
        let (caller, mut after) = (once.caller, None);
        if let Purpose::Drain(_) = work.purpose {
            self.drain_placements(&work, caller).await?;
        }
        loop {
            let work = Arc::clone(&work);
            let step = move |state: &mut LeaderState| {
                state.caller = caller;
                work.next_portion(state, after)
            };
            let (more, end) = self.leader.call_patiently(step).await?;
            moves.append(more);
            after = end;
            if after.is_none() {
                break;
            }
        }
        let first = self.paginate(Arc::clone(&work), || moves).await?;
        self.once(once, move |state| work.finish(state).map(|()| first)).await
    }

    /// They are reported with their portions, afterwards.
    async fn drain_placements(&self, work: &Arc<Emptying>, caller: Caller) -> Result<()> {
        let name = work.name.clone();
        let portions =
            self.leader.view(move |ledger, _| ledger.portions_of_placements(&name)).await?;
        for (number, portion) in portions.into_iter().enumerate() {
            let work = Arc::clone(work);
            let step = move |state: &mut LeaderState| {
                state.caller = caller;
                if number > 0 {
                    work.check_still_wanted(state)?;
                }
                work.carry_out(state, &portion).map(drop)
            };
            self.leader.call_patiently(step).await?;
        }
        Ok(())
    }

    /// Stores each later page in a commit of its own, and returns the first.
    async fn paginate(
        &self,
        work: Arc<Emptying>,
        moves: impl FnOnce() -> Moves + Send + 'static,
    ) -> Result<Page> {
        let method = work.method_of_pages();
        let pages = spawn_blocking(move || moves().into_pages(&work.about));
        let Pages { first, rest } = pages.await.map_err(panicked)??;
        for (token, page) in rest {
            let method = method.clone();
            let store = move |state: &mut LeaderState| {
                state.store_part(method, token, page);
                Ok(())
            };
            self.leader.call(store).await?;
        }
        Ok(first)
    }
}
