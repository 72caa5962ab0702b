//! The pods that a cluster has or has promised room to, as other pods' rules see them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use berth_model::AllocationId;
use berth_model::allocation::Workload;
use berth_model::objects::Lookup;
use berth_model::observation::{AffinityTerm, PodGroup, PodIdentity, PodRules};

use crate::capacity::Held;
use crate::node_set::NodeSet;

/// Kubernetes counts them differently for each kind of rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Staying,
    Terminating,
    /// A DaemonSet's pod on a node that is still to come.
    WithNode,
}

/// Pods that are alike.
pub(super) struct Neighbour<'a> {
    pub(super) pod: PodIdentity<'a>,
    pub(super) rules: &'a PodRules,
    /// The allocation whose replicas they are, where it is the one being judged that matters.
    owner: Option<AllocationId>,
    /// Each node, with how many it has.
    pub(super) nodes: Vec<(usize, u32, Presence)>,
}

/// Places in the list of neighbours, by namespace. Those under `None` may concern any.
type Index<'a> = HashMap<Option<&'a str>, Vec<usize>>;

/// Each node's value of one label, as a number.
pub(super) type Domains = Rc<[Option<usize>]>;

pub(crate) struct Neighbours<'a> {
    pub(super) node_set: &'a NodeSet,
    /// Whether it has every pod. Pods with no rules of their own need only those with an anti-affinity.
    is_whole: bool,
    all: Vec<Neighbour<'a>>,
    by_namespace: Index<'a>,
    repelling: Index<'a>,
    with_ports: Vec<usize>,
    of_holds: HashMap<(AllocationId, usize), usize>,
    domains: RefCell<HashMap<String, Domains>>,
}

impl<'a> Neighbours<'a> {
    pub(crate) fn none(node_set: &'a NodeSet) -> Self {
        Self {
            node_set,
            is_whole: false,
            all: Vec::new(),
            by_namespace: Index::new(),
            repelling: Index::new(),
            with_ports: Vec::new(),
            of_holds: HashMap::new(),
            domains: RefCell::default(),
        }
    }

    /// The pods that have a node. `owner` is given a group's place in the observation.
    pub(crate) fn of_pods(
        node_set: &'a NodeSet,
        is_whole: bool,
        owner: impl Fn(usize) -> Option<AllocationId>,
    ) -> Self {
        let mut neighbours = Self { is_whole, ..Self::none(node_set) };
        let groups = &node_set.observation.pod_groups;
        let every = (0..groups.len()).filter(|_| is_whole);
        for index in every.chain(node_set.repelling.iter().copied().filter(|_| !is_whole)) {
            let bound = groups[index].pods.iter().filter_map(|pod| {
                Some((
                    pod.node?,
                    1,
                    if pod.terminating { Presence::Terminating } else { Presence::Staying },
                ))
            });
            let (pod, rules) = (groups[index].identity(), groups[index].pod_rules());
            neighbours.add(pod, rules, || Neighbour {
                pod,
                rules,
                owner: owner(index),
                nodes: bound.collect(),
            });
        }
        for kind in &node_set.templates {
            for (namespace, daemon) in node_set.daemons_of(kind) {
                let (namespace, rules) = (Some(namespace), &daemon.pod_rules);
                let pod = PodIdentity { namespace, labels: &daemon.labels, selected_by: None };
                neighbours.expect_daemon(pod, rules, kind.to_come.clone());
            }
        }
        neighbours
    }

    /// Adds a DaemonSet's pods on nodes that are still to come.
    pub(super) fn expect_daemon(
        &mut self,
        pod: PodIdentity<'a>,
        rules: &'a PodRules,
        nodes: impl Iterator<Item = usize>,
    ) {
        let nodes = nodes.map(|node| (node, 1, Presence::WithNode));
        self.add(pod, rules, || Neighbour { pod, rules, owner: None, nodes: nodes.collect() });
    }

    /// Adds a pod that waits for the scheduler, on the node that it is expected to get.
    pub(crate) fn expect(&mut self, group: &'a PodGroup, node: usize, owner: Option<AllocationId>) {
        let (pod, rules) = (group.identity(), group.pod_rules());
        self.add(pod, rules, || Neighbour {
            pod,
            rules,
            owner,
            nodes: vec![(node, 1, Presence::Staying)],
        });
    }

    /// Whether [`Self::set_hold`] would keep anything of a workload's.
    pub(crate) fn care_for(&self, workload: &Workload) -> bool {
        self.is_whole
            || workload
                .demand
                .components()
                .iter()
                .any(|it| !it.pod_rules().anti_affinity.is_empty())
    }

    /// Adds an allocation's waiting replicas, or moves them.
    pub(crate) fn set_hold(&mut self, id: AllocationId, workload: &'a Workload, held: &[Held]) {
        for held in held.chunk_by(|one, next| one.component == next.component) {
            let component = &workload.demand.components()[held[0].component];
            let (pod, rules) = (component.identity(workload.pods.as_ref()), component.pod_rules());
            let nodes = held.iter().filter_map(|it| Some((it.node?, it.pods, Presence::Staying)));
            let key = (id, held[0].component);
            if let Some(place) = self.of_holds.get(&key) {
                self.all[*place].nodes = nodes.collect();
            } else if let Some(place) = self.add(pod, rules, || Neighbour {
                pod,
                rules,
                owner: Some(id),
                nodes: nodes.collect(),
            }) {
                self.of_holds.insert(key, place);
            }
        }
    }

    fn add(
        &mut self,
        pod: PodIdentity<'a>,
        rules: &PodRules,
        neighbour: impl FnOnce() -> Neighbour<'a>,
    ) -> Option<usize> {
        let place = self.all.len();
        if !rules.anti_affinity.is_empty() {
            let is_local = rules.anti_affinity.iter().all(AffinityTerm::is_local);
            self.repelling.entry(pod.namespace.filter(|_| is_local)).or_default().push(place);
        } else if !self.is_whole {
            return None;
        }
        if !rules.host_ports.is_empty() {
            self.with_ports.push(place);
        }
        self.by_namespace.entry(pod.namespace).or_default().push(place);
        self.all.push(neighbour());
        Some(place)
    }

    fn among<'s>(
        &'s self,
        places: impl Iterator<Item = &'s usize>,
        except: Option<AllocationId>,
    ) -> impl Iterator<Item = &'s Neighbour<'a>> {
        places
            .map(|place| &self.all[*place])
            .filter(move |it| except.is_none() || it.owner != except)
    }

    /// Those that may be in `namespace`, but for one allocation's own.
    pub(super) fn within(
        &self,
        namespace: Option<&'a str>,
        except: Option<AllocationId>,
    ) -> impl Iterator<Item = &Neighbour<'a>> {
        self.among(listed(&self.by_namespace, namespace), except)
    }

    pub(super) fn with_ports(
        &self,
        except: Option<AllocationId>,
    ) -> impl Iterator<Item = &Neighbour<'a>> {
        self.among(self.with_ports.iter(), except)
    }

    /// Those whose anti-affinity selects `pod`, each with the topology key of a term that does.
    pub(super) fn repelling(
        &self,
        pod: PodIdentity<'a>,
        except: Option<AllocationId>,
        lookup: Lookup<'a>,
    ) -> impl Iterator<Item = (&'a str, &Neighbour<'a>)> {
        self.among(listed(&self.repelling, pod.namespace), except).flat_map(move |other| {
            let terms = other.rules.anti_affinity.iter();
            let terms = terms.filter(move |term| term.selects(other.pod.namespace, pod, &lookup));
            terms.map(move |term| (term.topology_key.as_str(), other))
        })
    }

    pub(crate) fn repel(&self, pod: PodIdentity<'a>, lookup: Lookup<'a>) -> bool {
        !self.repelling.is_empty() && self.repelling(pod, None, lookup).next().is_some()
    }

    pub(super) fn domains(&self, key: &str) -> Domains {
        let number_all = || {
            let mut numbers = HashMap::new();
            let mut number = |value| {
                let next = numbers.len();
                *numbers.entry(value).or_insert(next)
            };
            self.node_set.iter().map(|node| node.labels.get(key).map(&mut number)).collect()
        };
        Rc::clone(self.domains.borrow_mut().entry(key.into()).or_insert_with(number_all))
    }
}

fn listed<'s, 'a>(
    index: &'s Index<'a>,
    namespace: Option<&'a str>,
) -> impl Iterator<Item = &'s usize> + use<'s, 'a> {
    let near = namespace.into_iter().flat_map(|namespace| [Some(namespace), None]);
    let every = namespace.is_none().then(|| index.values()).into_iter().flatten();
    near.filter_map(|key| index.get(&key)).chain(every).flatten()
}
