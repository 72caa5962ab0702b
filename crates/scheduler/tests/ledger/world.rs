//! Callers, controllers and an autoscaler that act on a fleet, one random event at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::observation::*;
use berth_model::pool::*;
use berth_model::*;
use berth_scheduler::{AllocationRequest, Confirmation, Fault, Scheduled};
use proptest::sample::Index;

use crate::fleet::*;
use crate::shorthand::*;
use crate::tenants::acme;

pub const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const NODES: [&[i64]; 3] = [&[4, 4, 8], &[16], &[2, 2, 6, 6]];

#[derive(Clone, Debug)]
pub enum Event {
    Allocate {
        replicas: i32,
        cores: i64,
        application: Option<u8>,
        is_spread: bool,
        strategy: Strategy,
    },
    Confirm(Index, bool),
    Release(Index),
    Fail(Index),
    Resize(Index, i32, i64),
    Pause(Index),
    Resume(Index),
    Move(Index),
    Drain(&'static str),
    Adopt(&'static str),
    /// The scheduler binds one more of an allocation's pods, on any node that really has room.
    StartPod(Index, Index),
    /// A controller removes the youngest pod of an earlier size.
    RetirePod(Index),
    StopPods(Index),
    Observe(&'static str),
    Wait(u64),
    Restart,
    ForeignPod(&'static str, i64, Option<Index>),
    ToggleCordon(&'static str, Index),
    Autoscale(&'static str),
    AddNode(&'static str),
    Replace(usize),
    /// Every application is the tenant's from now on, with this many cores between them.
    Limit(i64),
    SuspendTenant,
    ResumeTenant(&'static str),
}

pub struct World {
    pub fleet: Fleet,
    pub ids: Vec<AllocationId>,
    pub tenant: Option<TenantName>,
}

fn is_of(group: &PodGroup, id: AllocationId) -> bool {
    group.labels.get(ALLOCATION_LABEL) == Some(&id.to_string())
}

fn cores_of(size: &Resources) -> i64 {
    size.cpu.0 / 1000
}

/// The cores of each of an allocation's pods.
fn pods_of(cluster: &Observation, id: AllocationId) -> Vec<i64> {
    let own = cluster.pod_groups.iter().filter(|group| is_of(group, id));
    own.map(|group| cores_of(&group.requests)).collect()
}

fn bound_cores(cluster: &Observation, node: usize) -> i64 {
    let on_node = cluster.pod_groups.iter().filter(|group| group.pods[0].node == Some(node));
    on_node.map(|group| cores_of(&group.requests)).sum()
}

/// The replicas and cores of the first component.
fn shape(allocation: &Allocation) -> (i64, i64) {
    let component = &allocation.workload.demand.components()[0];
    (component.replicas.into(), cores_of(&component.requests))
}

impl World {
    pub fn new() -> Self {
        Self { fleet: Fleet::new(&NODES), ids: Vec::new(), tenant: None }
    }

    /// Applies an event, and checks what must hold after any.
    pub fn step(&mut self, event: &Event) {
        // Room that is given up while its pods are unseen is outside the promise.
        if let Event::Release(_) | Event::Fail(_) | Event::Pause(_) | Event::Resize(..) = event {
            self.fleet.observe_all();
        }
        if let Event::Adopt(cluster) = event {
            self.fleet.observe(cluster);
        }
        self.fleet.commit();
        if self.apply(event).is_err() {
            assert!(!self.fleet.commit(), "a refused call changed something");
        }
        assert_eq!(self.fleet.ledger.audit(), [""; 0]);
    }

    fn place(&mut self, request: AllocationRequest) -> Result<(), Error> {
        let Fleet { ledger, now, .. } = &mut self.fleet;
        let foretold = ledger.dry_run(request.clone(), *now)?;
        let scheduled = ledger.allocate(request, *now)?;
        assert_eq!(scheduled.decision.cluster(), foretold.cluster());
        if let Some(new) = scheduled.allocation {
            let usage = ledger.cluster_usage(&new.cluster, *now)?;
            let assignments = &new.hold.as_ref().unwrap().assignments[0];
            let mut used =
                usage.nodes.iter().filter(|entry| assignments.contains_key(&entry.node.name));
            assert!(used.all(|entry| entry.node.is_usable() && entry.usage.free.cpu.0 >= 0));
            assert!(usage.total.free.cpu.0 >= 0);
            assert_eq!(i64::from(assignments.values().sum::<u32>()), shape(&new).0);
            self.ids.push(new.id);
        }
        Ok(())
    }

    fn resize(&mut self, id: AllocationId, replicas: i32, cores: i64) -> Result<(), Error> {
        let (old, Fleet { ledger, now, .. }) = (self.fleet.get(id), &mut self.fleet);
        let resize = resize_to(vec![spec(replicas, cores)]);
        let foretold = ledger.resize(id, resize.clone(), true, *now)?.decision.outcome;
        let Scheduled { decision, .. } = ledger.resize(id, resize, false, *now)?;
        assert_eq!(decision.outcome, foretold);
        if i64::from(replicas) <= shape(&old).0 && cores <= shape(&old).1 {
            assert_eq!(decision.refusal(), None, "shrinking always succeeds");
        }
        Ok(())
    }

    /// A controller keeps to the surge that the hold allows for.
    fn start_pod(&mut self, id: AllocationId, node: Index) {
        let allocation = self.fleet.get(id);
        let ((replicas, cores), Some(hold)) = (shape(&allocation), &allocation.hold) else {
            return;
        };
        let cluster = self.fleet.clusters.get_mut(allocation.cluster.as_str()).unwrap();
        let (new, mut old): (Vec<_>, Vec<_>) =
            pods_of(cluster, id).into_iter().partition(|size| *size == cores);
        for size in hold.rollout.iter().flat_map(|rollout| &rollout.lingering) {
            if let Some(place) = old.iter().position(|old| *old == cores_of(size)) {
                old.remove(place);
            }
        }
        let has_room = |index: &usize| {
            bound_cores(cluster, *index) + cores <= cores_of(&cluster.nodes[*index].allocatable)
        };
        let roomy: Vec<_> = (0..cluster.nodes.len()).filter(has_room).collect();
        if (new.len() as i64) < replicas && old.is_empty() && !roomy.is_empty() {
            self.fleet.now = self.fleet.now + Duration::from_millis(1);
            let pod = pod(Some(id), cores, Some(*node.get(&roomy)));
            cluster.pod_groups.push(born(self.fleet.now, pod));
        }
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), Error> {
        let Self { fleet, ids, tenant } = self;
        let (now, hold_ttl) = (fleet.now, ttl(60));
        match *event {
            Event::Allocate { replicas, cores, application, is_spread, strategy } => {
                let workload = Workload {
                    application: application.map(|number| name(&number.to_string())),
                    spread_group: is_spread.then(|| name("group")),
                    strategy: Some(strategy),
                    tenant: tenant.clone(),
                    hold_ttl,
                    ..workload(replicas, cores)
                };
                self.place(workload.into())?;
            }
            Event::Observe(cluster) => fleet.observe(cluster),
            Event::Wait(seconds) => fleet.wait(seconds),
            Event::Restart => {
                fleet.restart();
                fleet.observe_all();
            }
            Event::ForeignPod(cluster, cores, node) => {
                let cluster = fleet.clusters.get_mut(cluster).unwrap();
                let node = node.map(|node| node.index(cluster.nodes.len()));
                cluster.pod_groups.push(pod(None, cores, node));
            }
            Event::ToggleCordon(cluster, node) => {
                node.get_mut(&mut fleet.clusters.get_mut(cluster).unwrap().nodes).cordoned ^= true
            }
            Event::Autoscale(cluster) => fleet.declare(cluster, vec![template("auto", 4, 2)]),
            Event::AddNode(cluster) => {
                let templates = &fleet.ledger.cluster(&name(cluster))?.settings.node_templates;
                let cluster = fleet.clusters.get_mut(cluster).unwrap();
                let added = cluster.nodes.iter().filter(|node| !node.labels.is_empty()).count();
                if let Some(template) = templates.first().filter(|_| added < 2) {
                    add_node(cluster, template);
                }
            }
            Event::Replace(index) => {
                let moved = fleet.ledger.delete_cluster(&name(CLUSTERS[index]), "", true, now)?;
                ids.extend(moved.iter().filter_map(|moved| Some(moved.replacement.as_ref()?.id)));
                fleet.wait(1);
                fleet.register(CLUSTERS[index], NODES[index]);
            }
            Event::Drain(cluster) => {
                let moved = fleet.ledger.drain_cluster(&name(cluster), hold_ttl, now)?;
                ids.extend(moved.iter().filter_map(|moved| moved.decision.as_ref()?.allocation));
                fleet.set_state(cluster, ClusterState::Active);
            }
            Event::Adopt(cluster) => {
                let report = fleet.observation(cluster);
                fleet.now = now;
                let free = fleet.ledger.trial(|ledger| {
                    ledger.receive(report, now);
                    ledger.cluster_usage(&name(cluster), now).map(|usage| usage.total.free)
                });
                ids.extend(
                    fleet.ledger.adopt(adoption(cluster, ""), false, now)?.decision.allocation,
                );
                assert_eq!(fleet.total(cluster).free, free?);
            }
            Event::Limit(cores) => {
                *tenant = Some(acme());
                fleet.limit(&[("cpu", &cores.to_string())]);
            }
            Event::SuspendTenant => fleet.ledger.suspend_tenant(&acme(), now),
            Event::ResumeTenant(cluster) => {
                fleet.ledger.resume_tenant(&acme(), false);
                fleet.retake(cluster)?;
            }
            _ if ids.is_empty() => {}
            Event::Confirm(which, pods_created) => {
                let confirmation = Confirmation { application: None, pods_created };
                fleet.ledger.confirm(*which.get(ids), confirmation, now)?;
            }
            Event::Release(which) => drop(fleet.ledger.release(*which.get(ids), now)?),
            Event::Fail(which) => {
                let (_, scheduled) = fleet.ledger.report_failure(
                    *which.get(ids),
                    String::new(),
                    Fault::Cluster,
                    true,
                    now,
                )?;
                ids.extend(scheduled.and_then(|scheduled| scheduled.decision.allocation));
            }
            Event::Pause(which) => drop(fleet.ledger.pause(*which.get(ids), now)?),
            Event::Resume(which) => drop(fleet.ledger.resume(*which.get(ids), None, now)?),
            Event::Resize(which, replicas, cores) => {
                let id = *which.get(ids);
                self.resize(id, replicas, cores)?;
            }
            Event::Move(which) => {
                let request = replacing(&fleet.get(*which.get(ids)));
                self.place(request)?;
            }
            Event::StartPod(which, node) => {
                let id = *which.get(ids);
                self.start_pod(id, node);
            }
            Event::RetirePod(which) => {
                let own = fleet.get(*which.get(ids));
                let pods = &mut fleet.clusters.get_mut(own.cluster.as_str()).unwrap().pod_groups;
                let is_old =
                    |g: &PodGroup| is_of(g, own.id) && cores_of(&g.requests) != shape(&own).1;
                if let Some(youngest) = pods.iter().rposition(is_old) {
                    pods.remove(youngest);
                }
            }
            Event::StopPods(which) => {
                for cluster in fleet.clusters.values_mut() {
                    cluster.pod_groups.retain(|group| !is_of(group, *which.get(ids)));
                }
            }
        }
        Ok(())
    }

    /// For each hold on a cluster: the cores that it has a node for, and those of its pods.
    fn holds(&self, name: &str) -> impl Iterator<Item = (i64, i64)> {
        let allocations = self.ids.iter().map(|id| self.fleet.get(*id));
        allocations.filter(move |a| a.cluster.as_str() == name).filter_map(move |allocation| {
            let replicas: u32 = allocation.hold.as_ref()?.assignments[0].values().sum();
            let pods = pods_of(&self.fleet.clusters[name], allocation.id);
            Some((i64::from(replicas) * shape(&allocation).1, pods.iter().sum()))
        })
    }

    /// Cores that pods take, and cores that holds still wait for, counted without the ledger's sums.
    pub fn recount(&self, name: &str) -> [i64; 2] {
        let cluster = &self.fleet.clusters[name];
        let requested = (0..cluster.nodes.len()).map(|node| bound_cores(cluster, node)).sum();
        [requested, self.holds(name).map(|(promised, running)| promised - running).sum()]
    }

    /// The cores that the tenant has asked for and may be running, with a pair counted once.
    pub fn tenants_cores(&self) -> i64 {
        let cores = |id: AllocationId| {
            let allocation = self.fleet.get(id);
            let is_running =
                matches!(allocation.state, AllocationState::Reserved | AllocationState::Active);
            let cores = cores_of(&allocation.workload.demand.total());
            i64::from(is_running && allocation.workload.tenant.is_some()) * cores
        };
        let shared = |id: AllocationId| self.fleet.get(id).replaced_by.map_or(0, cores);
        // A deletion names again the replacements that were made before it.
        let ids = BTreeSet::from_iter(&self.ids);
        ids.into_iter().map(|id| (cores(*id) - shared(*id)).max(0)).sum()
    }

    /// The least that must be held while pods of earlier sizes run.
    pub fn growth_to_come(&self, name: &str) -> i64 {
        self.holds(name).map(|(promised, running)| (promised - running).max(0)).sum()
    }
}
