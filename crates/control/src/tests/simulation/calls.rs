//! The callers' requests, and how each is sent to its use case.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_model::allocation::{Allocation, HoldTtl, PodScope, RequestKey, Workload};
use berth_model::demand::{Component, Demand, Runs};
use berth_model::{AllocationId, ClusterName, Selector};
use berth_scheduler::{Confirmation, Resize};

use super::application::{self, Application, Form, Kind, Scope};
use super::cluster::Owner;
use super::prober::{namespace, template_labels};
use crate::allocate::Allocate;
use crate::allocations::{Decided, ResizeAllocation, ResizeMode};
use crate::tests::rig::{caller, command_for, name, request_key};
use crate::{Control, IdempotencyKey, Once, Reply, Result};

#[derive(Clone, derive_more::Debug)]
#[debug("call {number}: {request:?}")]
pub struct Call {
    /// Its request id.
    pub number: usize,
    pub request: Request,
}

#[derive(Clone, Debug)]
pub enum Request {
    Allocate { application: Application, ttl: Duration, target: Target },
    Change(Owner, Change),
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    AnyCluster,
    Cluster(usize),
    Replacing(Owner),
}

#[derive(Clone, Debug)]
pub enum Change {
    Confirm { pods_created: bool },
    Resize { application: Application, restarts_all: bool, ttl: Duration },
    Pause,
    Resume { ttl: Duration },
    Release,
}

#[derive(Debug)]
pub enum Answer {
    Placed(Arc<Allocation>),
    /// By the attempt of this number.
    Changed(usize),
}

/// One sending of a call.
pub struct Attempt {
    pub number: usize,
    pub answer: Result<Answer>,
    /// Set if the leader made a change for it, whether or not that was then committed.
    pub warnings: Option<Vec<String>>,
}

pub fn cluster_name(cluster: usize) -> ClusterName {
    name(&format!("cluster-{cluster}"))
}

impl Call {
    pub fn key(&self) -> RequestKey {
        request_key(&format!("call-{}", self.number), 1)
    }

    pub async fn send(&self, control: &Control, number: usize) -> Attempt {
        let recorder = Recorder { key: self.key(), attempt: number, warnings: Arc::default() };
        let answer = match &self.request {
            Request::Allocate { application, ttl, target } => {
                let placed = control.allocate(self.command(application, *ttl, *target), caller());
                placed.await.map(|placed| Answer::Placed(placed.allocation))
            }
            Request::Change(owner, change) => recorder.send(control, owner.id, change).await,
        };
        Attempt { number, answer, warnings: recorder.warnings.get().cloned() }
    }

    fn command(&self, application: &Application, ttl: Duration, target: Target) -> Box<Allocate> {
        let scope = PodScope { namespace: namespace(self.number), selector: Selector::default() };
        let mut workload = Workload {
            tenant: Some(name("acme")),
            pods: (application.scope == Scope::Namespace).then_some(scope),
            hold_ttl: hold_ttl(ttl),
            ..Workload::new(demand(application))
        };
        let mut replaces = None;
        match target {
            Target::AnyCluster => workload.application = Some(name(&format!("a{}", self.number))),
            Target::Cluster(only) => {
                let others = (0..super::CLUSTERS).filter(|cluster| *cluster != only);
                workload.exclude_clusters = others.map(cluster_name).collect();
            }
            Target::Replacing(old) => replaces = Some(old.id),
        }
        Box::new(Allocate { replaces, key: Some(self.key()), ..*command_for(workload) })
    }
}

/// Has the attempt's number stored as the reply, so that a retry shows which attempt took effect.
struct Recorder {
    key: RequestKey,
    attempt: usize,
    warnings: Arc<OnceLock<Vec<String>>>,
}

impl Recorder {
    async fn send(&self, control: &Control, id: AllocationId, change: &Change) -> Result<Answer> {
        let none = |_: &Arc<Allocation>| Vec::new();
        let warnings = |it: &Decided| it.decision.iter().flat_map(|d| d.warnings.clone()).collect();
        Ok(match *change {
            Change::Confirm { pods_created } => {
                let confirmation = Confirmation { application: None, pods_created };
                self.answer(control.confirm(id, confirmation, self.once("Confirm", none)).await?)
            }
            Change::Resize { ref application, restarts_all, ttl } => {
                let (demand, hold_ttl) = (demand(application), Some(hold_ttl(ttl)));
                let resize = Resize { hold_ttl, restarts_all, ..demand.into() };
                let command = ResizeAllocation {
                    id,
                    resize,
                    mode: ResizeMode::Normal,
                    may_charge: true,
                    warnings: Vec::new(),
                };
                self.answer(control.resize(command, self.once("Resize", warnings)).await?)
            }
            Change::Pause => self.answer(control.pause(id, false, self.once("Pause", none)).await?),
            Change::Resume { ttl } => {
                let once = self.once("Resume", warnings);
                self.answer(control.resume(id, Some(hold_ttl(ttl)), once).await?)
            }
            Change::Release => self.answer(control.release(id, self.once("Release", none)).await?),
        })
    }

    fn once<T: 'static>(&self, method: &'static str, read: fn(&T) -> Vec<String>) -> Once<T> {
        let (attempt, warnings) = (self.attempt, Arc::clone(&self.warnings));
        let key = IdempotencyKey { method, request: self.key.clone(), tenant: None };
        Once::new(caller(), Some(key), move |result| {
            warnings.set(read(result)).expect("one attempt made its change twice");
            attempt.to_be_bytes().into()
        })
    }

    fn answer<T>(&self, reply: Reply<T>) -> Answer {
        Answer::Changed(match reply {
            Reply::New(_) => self.attempt,
            Reply::Replayed(stored) => usize::from_be_bytes(stored.try_into().unwrap()),
        })
    }
}

fn hold_ttl(ttl: Duration) -> HoldTtl {
    ttl.try_into().unwrap()
}

pub fn demand(application: &Application) -> Demand {
    let component = |given: &application::Component| {
        let is_daemon = given.kind == Kind::DaemonSet;
        let replicas = if is_daemon { 0 } else { given.replicas as u32 };
        let mut component = Component {
            is_daemon,
            surge: Some(given.surge() as u32),
            ..Component::new(name(given.name), replicas, given.size.with_pod_slots(1))
        };
        if application.form == Form::Manifests {
            let mut digest = DefaultHasher::new();
            (given.name, given.size.cpu, given.size.memory, given.image).hash(&mut digest);
            component.template = Some(digest.finish());
            component.pod_labels = template_labels(given);
            component.runs = Some(if given.kind == Kind::Job { Runs::Once } else { Runs::Always });
        }
        component
    };
    Demand::new(application.components.iter().map(component).collect()).unwrap()
}
