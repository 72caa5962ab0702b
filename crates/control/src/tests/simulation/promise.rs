//! What Berth owes one allocation, worked out from its calls and the reports, as the docs state it.
//!
//! The model knows whose replica each pod really is, where Berth has to infer it. Where the docs
//! leave Berth a choice, such as which old pod goes last, this takes the one that owes least.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;
use std::time::Duration;

use berth_model::Timestamp;
use berth_model::allocation::AllocationState;

use super::application::{Application, Component, Form, Kind};
use super::cluster::{Cluster, Owner, Pod, Workload};
use super::packing::Replica;
use super::size::Size;

pub const REPLACEMENT_GRACE: Duration = Duration::from_mins(5);

#[derive(Clone, Debug)]
pub struct Promise {
    pub owner: Owner,
    pub cluster: usize,
    pub application: Application,
    pub state: AllocationState,
    pub hold: Option<Hold>,
    /// The nodes that were usable when its daemons were admitted.
    daemon_nodes: Vec<usize>,
    vacancies: Vec<Vacancy>,
    /// Whether the last hold ended because every replica had its pod.
    was_met: bool,
    /// Berth saves a few seconds late where the pods are that come during a hold.
    pub has_unsaved_pods: bool,
    /// Whether the leader changed before that. The hold covers them, but no longer than its TTL.
    pub forgets_pods: bool,
    /// Whether its Job has been seen to finish, or to be deleted, since the last resize.
    pub has_job_ended: bool,
    /// A Job with a higher uid is one that Berth knows to be of the present run.
    pub run_starts_after: usize,
    /// After this, no call and no lost pod is a reason to hold anything.
    quiet_after: Timestamp,
}

/// What an Allocate, a resize or a resume promised.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    pub until: Timestamp,
    /// By component, the requests of the versions that are known to be replaced.
    pub old_sizes: BTreeSet<(&'static str, Size)>,
    /// Pods and Jobs that have the new requests, and are replaced all the same.
    pub restarted: BTreeSet<usize>,
    /// By component, how many old pods may still run when the last new one starts.
    pub surge: BTreeMap<&'static str, usize>,
    /// A resume holds nothing for a Job that has run.
    pub skips_job: bool,
}

/// A replica whose pod was seen, and has gone or is going.
#[derive(Clone, Copy, Debug)]
struct Vacancy {
    pod: Pod,
    /// `None` while the pod is terminating on a node that its successor can have.
    until: Option<Timestamp>,
}

/// Replicas that can stand in for each other: a component's, or a daemon's one on one node.
#[derive(Clone, Copy)]
struct ReplicaSet {
    owner: Owner,
    component: Component,
    count: usize,
    node: Option<usize>,
}

/// The room that an allocation must still find on its cluster.
#[derive(Debug, Default)]
pub struct Debt {
    pub replicas: Vec<Replica>,
    /// Its own pods, whose room those replicas may take over.
    pub outgoing: Vec<Pod>,
    /// What strangers take that Berth cannot tell from its pods.
    pub lookalikes: Size,
}

impl ReplicaSet {
    fn has(&self, pod: &Pod) -> bool {
        pod.is_of(self.owner, self.component.name) && (self.node.is_none() || self.node == pod.node)
    }

    fn running(&self, cluster: &Cluster) -> Vec<Pod> {
        cluster.pods.iter().filter(|pod| self.has(pod) && pod.is_running()).copied().collect()
    }

    fn workload<'a>(&self, cluster: &'a Cluster) -> Option<&'a Workload> {
        let mut workloads = cluster.workloads.iter();
        workloads.find(|it| it.owner == self.owner && it.spec.name == self.component.name)
    }

    /// How many pods are to be replaced if they go. A Job needs none for those that succeeded.
    fn wanted(&self, cluster: &Cluster) -> usize {
        let job = self.workload(cluster).filter(|it| it.spec.kind == Kind::Job);
        job.map_or(self.count, |job| self.count.min(job.spec.replicas - job.succeeded))
    }

    /// How many pods a hold is for. What a Job of an old version has done does not count.
    fn awaited(&self, hold: &Hold, cluster: &Cluster) -> usize {
        match self.workload(cluster) {
            _ if hold.skips_job && self.component.kind == Kind::Job => 0,
            Some(job) if self.is_new(hold, job.uid, job.spec.size) => self.wanted(cluster),
            _ => self.count,
        }
    }

    /// Whether a pod's labels or, failing those, its requests show it to be a replica.
    fn is_recognisable(&self, size: Size) -> bool {
        let Component { kind, size: declared, .. } = self.component;
        self.owner.form != Form::Components
            || (declared.fits_in(size) && (kind != Kind::Job || size.fits_in(declared * 2)))
    }

    /// A version that Berth cannot know to be old passes for the declared one.
    fn is_new(&self, hold: &Hold, uid: usize, size: Size) -> bool {
        let Component { name, size: declared, .. } = self.component;
        let passes = self.is_recognisable(size) && !hold.old_sizes.contains(&(name, size));
        (size == declared || passes) && !hold.restarted.contains(&uid)
    }

    /// The running pods of the declared version, and the others.
    fn new_and_old(&self, hold: &Hold, cluster: &Cluster) -> (Vec<Pod>, Vec<Pod>) {
        self.running(cluster).into_iter().partition(|pod| self.is_new(hold, pod.uid, pod.size))
    }
}

impl Promise {
    pub fn new(owner: Owner, cluster: usize, application: Application) -> Self {
        Self {
            owner,
            cluster,
            application,
            state: AllocationState::Reserved,
            hold: None,
            daemon_nodes: Vec::new(),
            vacancies: Vec::new(),
            run_starts_after: 0,
            was_met: false,
            has_unsaved_pods: false,
            forgets_pods: false,
            has_job_ended: false,
            quiet_after: Timestamp(0),
        }
    }

    /// Replaces all that was promised before.
    pub fn renew(&mut self, hold: Hold, seen: &Cluster) {
        self.quiet_after = self.quiet_after.max(hold.until);
        (self.hold, self.vacancies, self.was_met) = (Some(hold), Vec::new(), false);
        self.daemon_nodes = seen.usable_nodes().collect();
        self.has_unsaved_pods = true;
        self.end_hold_if_met(seen);
    }

    /// The caller says that every pod exists, so Berth need wait only until a report can show them.
    pub fn shorten(&mut self, until: Timestamp) {
        if let Some(hold) = &mut self.hold {
            hold.until = hold.until.min(until);
        }
        if !self.was_met {
            self.vacancies.clear();
        }
    }

    pub fn end(&mut self, state: AllocationState) {
        (self.state, self.hold, self.vacancies) = (state, None, Vec::new());
    }

    fn replica_sets(&self) -> Vec<ReplicaSet> {
        let sets = self.application.components.iter().flat_map(|&component| {
            let set = |count, node| ReplicaSet { owner: self.owner, component, count, node };
            match component.kind {
                Kind::DaemonSet => self.daemon_nodes.iter().map(|it| set(1, Some(*it))).collect(),
                _ => vec![set(component.replicas, None)],
            }
        });
        sets.collect()
    }

    fn end_hold_if_met(&mut self, seen: &Cluster) {
        let sets = self.replica_sets();
        let met = self.hold.take_if(|hold| {
            sets.iter().all(|set| set.new_and_old(hold, seen).0.len() >= set.awaited(hold, seen))
        });
        self.was_met |= met.is_some();
    }

    /// Takes in a report that was made at `time`.
    pub fn observe(&mut self, before: &Cluster, seen: &Cluster, time: Timestamp) {
        self.hold.take_if(|hold| time > hold.until);
        self.end_hold_if_met(seen);
        let is_job = |it: &&Workload| it.owner == self.owner && it.spec.kind == Kind::Job;
        self.has_job_ended |= match seen.workloads.iter().find(is_job) {
            Some(job) => job.is_finished(),
            None => before.workloads.iter().any(|it| is_job(&it)),
        };
        let may_be_lost = |pod: &Pod| {
            !seen.pods.contains(pod) || (pod.is_terminating && before.nodes != seen.nodes)
        };
        if before.pods.iter().filter(|pod| pod.owner == Some(self.owner)).any(may_be_lost) {
            self.quiet_after = self.quiet_after.max(time + REPLACEMENT_GRACE);
        }
        if self.state == AllocationState::Active {
            let sets = self.replica_sets().into_iter();
            self.vacancies = sets.flat_map(|set| self.vacancies(set, before, seen, time)).collect();
        }
        let has_come = |pod: &Pod| pod.owner == Some(self.owner) && !before.pods.contains(pod);
        self.has_unsaved_pods =
            !self.was_met && (self.has_unsaved_pods || seen.pods.iter().any(has_come));
        self.forgets_pods = false;
    }

    fn vacancies(
        &self,
        set: ReplicaSet,
        before: &Cluster,
        seen: &Cluster,
        time: Timestamp,
    ) -> Vec<Vacancy> {
        let (had, has) = (set.running(before), set.running(seen));
        let mut open: Vec<_> =
            self.vacancies.iter().filter(|it| set.has(&it.pod)).copied().collect();
        let lost = had.iter().filter(|pod| {
            !has.contains(pod) && !self.forgets_pods && set.is_recognisable(pod.size)
        });
        open.extend(lost.map(|&pod| Vacancy { pod, until: None }));
        for vacancy in &mut open {
            let is_drained = vacancy.pod.node.is_some_and(|node| !seen.is_usable(node));
            if is_drained || seen.pods.iter().all(|pod| pod.uid != vacancy.pod.uid) {
                vacancy.until.get_or_insert(time + REPLACEMENT_GRACE);
            }
        }
        // A new pod is taken to fill the vacancy that would have lasted longest.
        open.sort_by_key(|vacancy| (vacancy.until.is_none(), vacancy.until));
        let arrived = has.iter().filter(|pod| !had.contains(pod)).count();
        let lacking = set.wanted(seen).saturating_sub(has.len());
        open.truncate(open.len().saturating_sub(arrived).min(lacking));
        open.retain(|vacancy| vacancy.until.is_none_or(|until| time <= until));
        open
    }

    pub fn has_vacancy(&self) -> bool {
        self.hold.is_none() && self.vacancies.iter().any(|vacancy| vacancy.until.is_some())
    }

    /// The pods that go on as a set's replicas, what its other replicas lack, and the requests of
    /// pods that stay only somewhere: the surge, and those among which Berth may choose.
    fn sort(&self, set: ReplicaSet, seen: &Cluster) -> (Vec<Pod>, Vec<Size>, Vec<Size>) {
        let size = set.component.size;
        let Some(hold) = &self.hold else {
            let vacancies = self.vacancies.iter().filter(|it| set.has(&it.pod));
            let missing = vacancies.map(|vacancy| vacancy.pod.size.capped_at(size));
            return (set.running(seen), missing.collect(), Vec::new());
        };
        let (new, old) = set.new_and_old(hold, seen);
        let lacking = set.awaited(hold, seen).saturating_sub(new.len());
        let pending = seen.pods.iter().filter(|pod| set.has(pod) && pod.node.is_none());
        let doubtful = pending.filter(|it| it.size != size && set.is_new(hold, it.uid, it.size));
        let missing = doubtful.map(|pod| pod.size.capped_at(size)).chain(repeat(size));

        let surge = hold.surge.get(set.component.name).map_or(0, |surge| *surge);
        let least = old.iter().map(|pod| pod.size).reduce(Size::capped_at).unwrap_or_default();
        let mut movable = vec![least; surge.min(old.len()).min(lacking)];
        let (kept, doubtful): (Vec<_>, Vec<_>) = new.into_iter().partition(|pod| pod.size == size);
        let counted = doubtful.iter().take(set.count.saturating_sub(kept.len()));
        movable.extend(counted.map(|pod| pod.size.capped_at(size)));
        (kept, missing.take(lacking).collect(), movable)
    }

    pub fn debt(&self, seen: &Cluster) -> Debt {
        let (mut debt, mut staying, mut lacks_pod) = (Debt::default(), Vec::new(), false);
        for set in self.replica_sets() {
            if set.node.is_some_and(|node| !seen.is_usable(node)) {
                continue;
            }
            let (mut kept, missing, mut movable) = self.sort(set, seen);
            if kept.len() > set.count {
                let sizes = kept.drain(..).map(|pod| pod.size);
                movable.extend(vec![sizes.fold(set.component.size, Size::capped_at); set.count]);
            }
            lacks_pod |= !missing.is_empty();
            staying.extend(kept);
            let sizes = missing.into_iter().chain(movable);
            debt.replicas.extend(sizes.map(|size| Replica { size, node: set.node }));
        }
        if !lacks_pod {
            return Debt::default();
        }
        for pod in seen.pods.iter().filter(|pod| pod.owner == Some(self.owner)) {
            match pod.template {
                Some(_) if pod.node.is_some() && !staying.contains(pod) => debt.outgoing.push(*pod),
                None if self.owner.form != Form::Manifests => {
                    debt.lookalikes = debt.lookalikes + pod.size;
                }
                _ => {}
            }
        }
        debt
    }

    /// More than this is room that leaks.
    pub fn most_held(&self, seen: &Cluster, time: Timestamp) -> Size {
        let is_open = matches!(self.state, AllocationState::Reserved | AllocationState::Active);
        if !is_open || time > self.quiet_after {
            return Size::ZERO;
        }
        let has_run = |job: &Workload| {
            (job.owner, self.owner.form) == (self.owner, Form::Manifests)
                && job.uid > self.run_starts_after
                && job.is_finished()
                && self.application.components.contains(&job.spec)
        };
        let most = |component: &Component| match component.kind {
            Kind::Job if seen.workloads.iter().any(has_run) => Size::ZERO,
            Kind::DaemonSet => component.size * seen.nodes.len(),
            // The surge is of old pods, which are at most as large as a node.
            _ => component.size * component.replicas + seen.nodes[0].size * component.surge(),
        };
        self.application.components.iter().map(most).sum()
    }
}

impl Debt {
    pub fn total(&self) -> Size {
        let needed: Size = self.replicas.iter().map(|replica| replica.size).sum();
        needed - self.outgoing.iter().map(|pod| pod.size).sum() - self.lookalikes
    }
}
