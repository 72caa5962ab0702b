//! Keeps its own record of every call and report, and says when Berth departs from it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use berth_model::Timestamp;
use berth_model::allocation::Allocation;
use berth_model::allocation::AllocationState::{Active, Expired, Paused, Released, Reserved};
use berth_scheduler::{ClusterUsage, Usage};

use super::CLUSTERS;
use super::application::{Application, Component, Form};
use super::calls::{Call, Change, cluster_name, demand};
use super::cluster::{Cluster, Owner, Pod};
use super::prober::Message;
use super::promise::{Hold, Promise};
use super::room::Room;
use super::size::Size;

const PODS_CREATED_GRACE: Duration = Duration::from_secs(30);

/// What Berth has been told of a cluster.
#[derive(Default)]
struct View {
    state: Rc<Cluster>,
    time: Timestamp,
    /// The sequences of the last report and the last observation that the present leader got.
    report: u64,
    observation: Option<u64>,
    /// Whether Berth last showed a hold on a node that is lost or has been filled. It does not
    /// rearrange the other holds for such a one, as an exact packing would.
    has_stranded_hold: bool,
}

#[derive(Default)]
pub struct Oracle {
    /// By the number of the call that made the allocation.
    pub promises: BTreeMap<usize, Promise>,
    views: [View; CLUSTERS],
}

impl Oracle {
    pub fn room(&self, cluster: usize) -> Room<'_> {
        let promises = self.promises.values().filter(|promise| promise.cluster == cluster);
        Room { seen: &self.views[cluster].state, promises: promises.collect() }
    }

    pub fn change_leader(&mut self) {
        for view in &mut self.views {
            (view.report, view.observation) = (0, None);
        }
        for promise in self.promises.values_mut() {
            promise.forgets_pods |= promise.has_unsaved_pods;
        }
    }

    /// The leader has had the time to store what it had put off.
    pub fn expect_saved(&mut self) {
        self.promises.values_mut().for_each(|promise| promise.has_unsaved_pods = false);
    }

    /// Takes in a report that reached the leader of `epoch`, unless that must ignore it.
    pub fn observe(&mut self, message: &Message, epoch: i64) {
        let view = &mut self.views[message.cluster];
        if message.sequence <= view.report || message.epoch != epoch {
            return;
        }
        view.report = message.sequence;
        if message.is_heartbeat() && view.observation != Some(message.observation) {
            return;
        }
        for promise in self.promises.values_mut().filter(|it| it.cluster == message.cluster) {
            promise.observe(&view.state, &message.state, message.made_at);
        }
        (view.state, view.time) = (Rc::clone(&message.state), message.made_at);
        view.observation = Some(message.observation);
    }

    pub fn allocate(
        &mut self,
        call: &Call,
        application: &Application,
        until: Timestamp,
        made: &Allocation,
    ) -> Result<()> {
        if let Some(earlier) = self.promises.get(&call.number) {
            ensure!(earlier.owner.id == made.id, "call {} made two allocations", call.number);
            return Ok(());
        }
        let cluster = (0..CLUSTERS).find(|it| cluster_name(*it) == made.cluster).unwrap();
        let view = &self.views[cluster];
        ensure!(view.observation.is_some(), "this leader has no report of its own on the cluster");
        let Application { form, scope, .. } = *application;
        let owner = Owner { number: call.number, id: made.id, form, scope };
        let mut promise = Promise::new(owner, cluster, application.clone());
        promise.renew(Hold { until, ..Hold::default() }, &view.state);
        self.admit(promise)
    }

    pub fn change(
        &mut self,
        owner: Owner,
        change: &Change,
        warnings: &[String],
        now: Timestamp,
    ) -> Result<()> {
        let mut promise = self.promises[&owner.number].clone();
        let view = &self.views[promise.cluster];
        let (seen, nothing) = (&*view.state, Cluster::default());
        let known = if view.observation.is_some() { seen } else { &nothing };
        let is_warned = |end| warnings.iter().any(|text| text.contains(end));
        match (change, promise.state) {
            (Change::Release, _) => promise.end(Released),
            (_, Released) | (Change::Confirm { .. }, Paused) => {
                bail!("{change:?} was accepted for {owner:?}, which is {}", promise.state)
            }
            (Change::Pause, _) => promise.end(Paused),
            (Change::Confirm { pods_created }, _) => {
                promise.state = Active;
                if *pods_created {
                    promise.shorten(now + PODS_CREATED_GRACE);
                }
            }
            (Change::Resume { ttl }, Paused) => {
                promise.state = Active;
                let hold = rollout(&promise, &promise.application, false, known, now + *ttl);
                promise.renew(Hold { skips_job: promise.has_job_ended, ..hold }, seen);
                return self.admit(promise);
            }
            (Change::Resume { .. }, _) => {}
            (Change::Resize { application, .. }, Paused) => {
                promise.run_starts_after = usize::MAX;
                promise.application = application.clone();
            }
            (Change::Resize { application, restarts_all, ttl }, _) => {
                let mut hold = rollout(&promise, application, *restarts_all, known, now + *ttl);
                let lacks_surge = is_warned("no room is held for the rollout's surge");
                if lacks_surge {
                    hold.surge.clear();
                }
                (promise.application, promise.has_job_ended) = (application.clone(), false);
                promise.run_starts_after =
                    view.observation.map_or(usize::MAX, |_| seen.objects_created);
                promise.renew(hold, seen);
                if is_warned("of its replicas") {
                    promise.hold = None;
                }
                // A shrink that does not fit stays where its old pods are, even on a lost node.
                if !lacks_surge || seen.usable_nodes().count() == seen.nodes.len() {
                    return self.admit(promise);
                }
            }
        }
        self.promises.insert(owner.number, promise);
        Ok(())
    }

    /// Strangers, lost nodes or the order of pods may have left a promise with no node already. A
    /// newcomer is then not to blame for that, but must still fit beside the pods that run.
    fn admit(&mut self, promise: Promise) -> Result<()> {
        let (owner, cluster) = (promise.owner, promise.cluster);
        let mut before = self.room(cluster);
        let packed_with_it = before.packs();
        before.promises.retain(|promise| promise.owner != owner);
        let packed_before =
            packed_with_it && before.packs() && !self.views[cluster].has_stranded_hold;
        let is_new = self.promises.insert(owner.number, promise).is_none();
        let mut room = self.room(cluster);
        if !packed_before {
            room.promises.retain(|promise| is_new && promise.owner == owner);
        }
        ensure!(room.packs(), "{owner:?} was given room that is not free\n{}", room.describe());
        Ok(())
    }

    pub fn check_usage(&mut self, cluster: usize, usage: &ClusterUsage) -> Result<()> {
        self.views[cluster].has_stranded_hold = usage.nodes.iter().any(|entry| {
            let Usage { allocatable, requested, held, .. } = &entry.usage;
            let room = if entry.node.is_usable() { Size::of(allocatable) } else { Size::ZERO };
            !Size::of(held).fits_in(room - Size::of(requested))
        });
        let (free, held) = (Size::of(&usage.total.free), Size::of(&usage.total.held));
        let (room, view) = (self.room(cluster), &self.views[cluster]);
        ensure!(view.observation.is_some(), "the leader took a report that it did not ask for");
        (room.check_offer(free).and_then(|()| room.check_held(held, view.time)))
            .with_context(|| format!("on cluster {cluster}, with {}", room.describe()))
    }

    /// The database must have exactly what the calls that took effect add up to.
    pub fn check_stored(&mut self, stored: &[Allocation]) -> Result<()> {
        let (found, made) = (stored.len(), self.promises.len());
        ensure!(found == made, "{found} allocations are stored, and {made} were made");
        for promise in self.promises.values_mut() {
            let owner = promise.owner;
            let row = stored.iter().find(|row| row.id == owner.id);
            let row = row.with_context(|| format!("{owner:?} is not stored"))?;
            ensure!(row.cluster == cluster_name(promise.cluster), "{owner:?} changed its cluster");
            let (found, declared) = (&row.workload.demand, demand(&promise.application));
            ensure!(*found == declared, "{owner:?} is stored with {found:?}, not {declared:?}");
            match (promise.state, row.state) {
                (Reserved | Expired, Active) => promise.state = Active,
                (Reserved, Expired) if promise.hold.is_none() => promise.state = Expired,
                (state, found) => ensure!(state == found, "{owner:?} is {found}, and not {state}"),
            }
            let mut pods = self.views[promise.cluster].state.pods.iter();
            let is_replica =
                |pod: &Pod| pod.owner == Some(owner) && pod.template.is_some() && pod.is_running();
            ensure!(row.state != Reserved || !pods.any(is_replica), "{owner:?} is still RESERVED");
        }
        Ok(())
    }
}

/// Berth tells old pods of an unchanged size by their age, so only those that it has seen are old.
fn rollout(
    promise: &Promise,
    next: &Application,
    restarts_all: bool,
    seen: &Cluster,
    until: Timestamp,
) -> Hold {
    let Hold { old_sizes, mut restarted, .. } = promise.hold.clone().unwrap_or_default();
    restarted.retain(|uid| seen.pods.iter().any(|pod| pod.uid == *uid));
    let mut hold = Hold { until, old_sizes, restarted, ..Hold::default() };
    for new @ &Component { name, .. } in &next.components {
        let Some(old) = promise.application.component(name) else { continue };
        let pods: Vec<_> = seen.pods.iter().filter(|pod| pod.is_of(promise.owner, name)).collect();
        let is_resized = old.size != new.size;
        let is_restarted = !is_resized
            && (restarts_all || (next.form == Form::Manifests && old.image != new.image));
        let sizes = pods.iter().map(|pod| pod.size).chain([old.size]);
        let replaced = sizes.filter(|size| is_resized || !new.size.fits_in(*size));
        hold.old_sizes.extend(replaced.map(|size| (name, size)));
        if is_restarted {
            hold.restarted.extend(pods.iter().map(|pod| pod.uid));
            let job =
                seen.workloads.iter().find(|it| (it.owner, it.spec.name) == (promise.owner, name));
            hold.restarted
                .extend(job.filter(|it| it.is_finished() || !pods.is_empty()).map(|it| it.uid));
        }
        // Where several old versions run, it is not said which of them the surge is of.
        if (is_resized || is_restarted) && pods.iter().all(|pod| pod.size == old.size) {
            let running = pods.iter().filter(|pod| pod.is_running());
            hold.surge.insert(name, new.surge().min(running.count()));
        }
    }
    hold
}
