//! Keeps its own record of placements, allocations and tenants, from the calls and the reports.
//!
//! Berth chooses the nodes of held replicas, and a decision does not name them. So the oracle asks
//! two questions: whether something *may* fit, in some arrangement of the holds, and whether it
//! *surely* fits, in all of them. It faults Berth only where neither leaves it a choice.

mod admission;
mod order;
mod preemption;
mod rest;
mod room;
mod statuses;
mod verdict;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use berth_model::Timestamp;

pub use self::verdict::{Saved, Sequel, Verdict};
use super::calls::{Allowance, Call, Spec, TENANTS};
use super::events::Event;
use crate::tests::simulation::CLUSTERS;
use crate::tests::simulation::cluster::{Cluster, Owner, Pod};
use crate::tests::simulation::events::Events;
use crate::tests::simulation::leader::NOW;
use crate::tests::simulation::size::Size;

const PATIENCE: Duration = Duration::from_mins(5);
const HOUR: Duration = Duration::from_hours(1);
const STALE_AFTER: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Live,
    Paused,
    Ended,
    /// `has_pods` while every report since has shown some, so that Berth must know whose they are.
    Preempted {
        has_pods: bool,
    },
}

/// An allocation.
#[derive(Clone, Debug)]
pub struct Promise {
    /// Its number is the promise's index.
    pub owner: Owner,
    /// The number of its placement, or of its call to Allocate.
    pub name: usize,
    pub is_of_placement: bool,
    pub cluster: usize,
    /// As it was admitted or last resized.
    pub spec: Spec,
    pub standing: Standing,
    /// If it was a nominee: until when newcomers may be kept away from its nodes.
    guarded_until: Option<Timestamp>,
}

/// A placement.
#[derive(Clone, Debug)]
pub struct Request {
    pub number: usize,
    pub spec: Spec,
    created: Timestamp,
    promise: Option<usize>,
    wait: Option<Wait>,
}

/// Its times are ranges, since the docs do not say whether a changed spec starts a wait anew.
#[derive(Clone, Debug)]
struct Wait {
    age: RangeInclusive<Timestamp>,
    since: RangeInclusive<Timestamp>,
    nomination: Option<Nomination>,
}

#[derive(Clone, Debug)]
struct Nomination {
    saved: Saved,
    is_preemption: bool,
    /// When room was first saved for it on this cluster, and when on these nodes.
    made: RangeInclusive<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct Tenant {
    allowance: Allowance,
    pub is_suspended: bool,
    /// Until then it may be backing off.
    excused_until: Timestamp,
}

/// What Berth has been told of a cluster.
#[derive(Default)]
struct View {
    seen: Rc<Cluster>,
    /// `None` if the present leader has had no report.
    time: Option<Timestamp>,
    /// Whether Berth last showed a hold on a node that is lost or has been filled.
    has_stranded_hold: bool,
    /// What Berth last showed as free on each node, if that can be relied on.
    offered: Option<Vec<Size>>,
}

#[derive(Default)]
pub struct Oracle {
    pub requests: BTreeMap<usize, Request>,
    pub promises: Vec<Promise>,
    pub tenants: [Tenant; TENANTS],
    pub events: Events<Event>,
    views: [View; CLUSTERS],
    /// What calls to Allocate asked for.
    plain: BTreeMap<usize, Spec>,
    /// Who took from whom, since either last changed its priority.
    preemptions: Vec<(usize, usize)>,
}

impl Default for Tenant {
    fn default() -> Self {
        let allowance = Allowance { weight: 1, millicores: None };
        Self { allowance, is_suspended: false, excused_until: Timestamp(0) }
    }
}

impl Standing {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Live | Self::Paused)
    }
}

impl Wait {
    fn new(age: RangeInclusive<Timestamp>) -> Self {
        Self { age, since: NOW.get()..=NOW.get(), nomination: None }
    }
}

impl Request {
    fn nomination(&self) -> Option<&Nomination> {
        self.wait.as_ref()?.nomination.as_ref()
    }

    fn guard_end(&self) -> Option<Timestamp> {
        self.nomination().map(|_| NOW.get() + HOUR / 2)
    }
}

impl View {
    fn is_fresh(&self) -> bool {
        self.time.is_some_and(|time| NOW.get() < time + STALE_AFTER)
    }
}

impl Oracle {
    pub fn waiters(&self) -> impl Iterator<Item = &Request> {
        self.requests.values().filter(|request| request.wait.is_some())
    }

    pub fn promises_on(&self, cluster: usize) -> impl Iterator<Item = &Promise> {
        self.promises.iter().filter(move |promise| promise.cluster == cluster)
    }

    pub fn promise_of(&self, request: &Request) -> Option<&Promise> {
        request.promise.map(|index| &self.promises[index])
    }

    fn pods_of(&self, promise: &Promise) -> impl Iterator<Item = &Pod> {
        let owner = Some(promise.owner);
        self.views[promise.cluster].seen.pods.iter().filter(move |pod| pod.owner == owner)
    }

    pub fn observe(&mut self, cluster: usize, seen: Rc<Cluster>) {
        for promise in self.promises.iter_mut().filter(|it| it.cluster == cluster) {
            if let Standing::Preempted { has_pods } = &mut promise.standing {
                *has_pods &= seen.pods.iter().any(|pod| pod.owner == Some(promise.owner));
            }
        }
        self.views[cluster] = View { seen, time: Some(NOW.get()), ..View::default() };
    }

    pub fn change_leader(&mut self) {
        self.views.iter_mut().for_each(|view| view.time = None);
    }

    /// Takes in a call that was committed. What Berth decided for it comes as a [`Verdict`].
    pub fn accept(&mut self, call: Call) {
        match call {
            Call::Apply(number, spec) => self.apply(number, spec),
            Call::Delete(number, _) => {
                self.forfeit_nomination(number);
                if let Some(promise) = self.requests.remove(&number).and_then(|it| it.promise) {
                    self.promises[promise].standing = Standing::Ended;
                }
            }
            Call::Allocate(number, spec) => _ = self.plain.insert(number, spec),
            Call::Release(owner) | Call::ReportFailure(owner) => {
                if self.promises[owner.number].is_of_placement {
                    self.events.count(Event::LostToReleaseOrFailure);
                }
                self.end(owner.number, Standing::Ended);
            }
            Call::UpdateTenant(tenant, allowance) => self.tenants[tenant].allowance = allowance,
            Call::Suspend(tenant) => {
                self.tenants[tenant].is_suspended = true;
                let own = self.promises.iter_mut().filter(|it| it.spec.tenant == tenant);
                own.filter(|it| it.standing.is_open())
                    .for_each(|it| it.standing = Standing::Paused);
            }
            Call::Resume(tenant) => self.tenants[tenant].is_suspended = false,
        }
    }

    fn apply(&mut self, number: usize, spec: Spec) {
        let now = NOW.get();
        let Some(old) = self.requests.get(&number).cloned() else {
            let wait = Some(Wait::new(now..=now));
            self.requests
                .insert(number, Request { number, spec, created: now, promise: None, wait });
            return;
        };
        if old.spec == spec {
            return;
        }
        if old.spec.priority != spec.priority {
            self.preemptions.retain(|(taker, victim)| ![*taker, *victim].contains(&number));
        }
        self.forfeit_nomination(number);
        let is_met = self.promise_of(&old).is_some_and(|it| it.spec.replicas == spec.replicas);
        let wait = match old.wait.clone() {
            _ if is_met => None,
            Some(Wait { age, since, nomination }) => {
                Some(Wait { age: *age.start()..=now, since: *since.start()..=now, nomination })
            }
            None => Some(Wait::new(old.created..=now)),
        };
        self.requests.insert(number, Request { spec, wait, ..old });
    }

    /// A placement that loses its allocation waits again, with the age that it had. What was
    /// saved for its growth goes with the allocation.
    fn end(&mut self, promise: usize, standing: Standing) {
        self.promises[promise].standing = standing;
        let number = self.promises[promise].name;
        self.forfeit_nomination(number);
        let Some(request) = self.requests.get_mut(&number) else { return };
        let mut wait = Wait::new(request.created..=request.created);
        if let Some(growth) = request.wait.take() {
            wait.since = *growth.since.start()..=NOW.get();
        }
        (request.promise, request.wait) = (None, Some(wait));
    }

    /// A tenant whose nomination comes to nothing backs off, for an hour at most.
    fn forfeit_nomination(&mut self, number: usize) {
        if let Some(request) = self.requests.get(&number).filter(|it| it.nomination().is_some()) {
            self.tenants[request.spec.tenant].excused_until = NOW.get() + HOUR + PATIENCE;
        }
    }

    pub fn describe(&self) -> String {
        let mut text = format!("at {:?}, with {:?}", NOW.get(), self.tenants);
        for (cluster, view) in self.views.iter().enumerate() {
            text += &format!("\ncluster {cluster} at {:?}: {:?}", view.time, view.seen.nodes);
            text.extend(view.seen.pods.iter().map(|pod| format!("\n  {pod:?}")));
            let matters = |it: &&Promise| it.standing.is_open() || self.pods_of(it).count() > 0;
            for Promise { owner, name, spec, standing, .. } in
                self.promises_on(cluster).filter(matters)
            {
                text += &format!("\n  {owner:?} of p{name}: {spec:?}, {standing:?}");
            }
        }
        text.extend(
            self.waiters().map(|it| format!("\np{}: {:?}, {:?}", it.number, it.spec, it.wait)),
        );
        text
    }
}
