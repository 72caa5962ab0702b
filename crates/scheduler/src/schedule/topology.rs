//! Where a component's next replica may go, given where its demand's and all other pods are.

use std::collections::{BTreeMap, HashSet};

use berth_model::demand::{Component, Spread};
use berth_model::observation::{AffinityTerm, PodIdentity};

use super::neighbours::{Domains, Neighbour, Neighbours, Presence};
use super::{Applicant, Violation};

/// How many of one component's pods are on each node.
pub(crate) type PodsByNode = BTreeMap<usize, u32>;

/// The domains of one topology key that have some pod.
struct Occupied {
    /// `None` makes each node a domain.
    domains: Option<Domains>,
    taken: HashSet<usize>,
    /// Whether the component's own replicas are among those pods.
    counts_own: bool,
}

impl Occupied {
    fn new(neighbours: &Neighbours<'_>, key: Option<&str>) -> Self {
        let domains = key.map(|key| neighbours.domains(key));
        Self { domains, taken: HashSet::new(), counts_own: false }
    }

    fn domain(&self, node: usize) -> Option<usize> {
        self.domains.as_ref().map_or(Some(node), |domains| domains[node])
    }

    fn add(&mut self, node: usize) {
        self.taken.extend(self.domain(node));
    }

    fn add_own(&mut self, counted: &[usize], own: usize, pods_by_node: &[PodsByNode]) {
        let nodes = counted.iter().filter_map(|index| pods_by_node.get(*index)).flatten();
        nodes.filter(|(_, count)| **count > 0).for_each(|(node, _)| self.add(*node));
        self.counts_own |= counted.contains(&own);
    }

    fn has(&self, node: usize) -> bool {
        self.domain(node).is_some_and(|domain| self.taken.contains(&domain))
    }
}

/// Pods counted by the domains of a spread constraint.
struct Skew<'a> {
    rule: &'a Spread,
    /// Each node's domain, if it is in one that counts.
    domains: Vec<Option<usize>>,
    /// `None` for a domain that does not count, or whose nodes are all still to come and have no pod.
    counts: Vec<Option<u32>>,
    counts_own: bool,
    fewest: u32,
}

impl Skew<'_> {
    fn add(&mut self, node: usize, pods: u32) {
        if let Some(domain) = self.domains[node] {
            *self.counts[domain].get_or_insert(0) += pods;
        }
    }

    /// Returns whether the fewest changed.
    fn recount(&mut self) -> bool {
        let counts = || self.counts.iter().flatten().copied();
        let has_enough = counts().count() >= self.rule.min_domains as usize;
        let fewest = counts().min().filter(|_| has_enough).unwrap_or(0);
        std::mem::replace(&mut self.fewest, fewest) != fewest
    }

    fn admits(&self, node: usize) -> bool {
        let limit = self.fewest.saturating_add(self.rule.max_skew);
        let count = self.domains[node].map(|domain| self.counts[domain].unwrap_or(0));
        count.is_some_and(|count| count + u32::from(self.counts_own) <= limit)
    }
}

/// A component among the pods of its cluster.
#[derive(Clone, Copy)]
pub(super) struct Company<'s, 'a> {
    pub(super) own: usize,
    pub(super) components: &'a [Component],
    pub(super) pods_by_node: &'s [PodsByNode],
    pub(super) neighbours: &'s Neighbours<'a>,
    pub(super) applicant: Applicant<'a>,
}

impl<'s, 'a> Company<'s, 'a> {
    fn identity(&self) -> PodIdentity<'a> {
        self.applicant.identity(&self.components[self.own])
    }

    fn selects(&self, term: &AffinityTerm, pod: PodIdentity<'_>) -> bool {
        term.selects(self.identity().namespace, pod, &self.applicant.lookup)
    }

    /// The others that a term may select.
    fn in_sight_of(
        &self,
        term: &AffinityTerm,
    ) -> impl Iterator<Item = &'s Neighbour<'a>> + use<'s, 'a> {
        let namespace = self.identity().namespace.filter(|_| term.is_local());
        self.neighbours.within(namespace, self.applicant.id)
    }

    /// The components of its own demand that its pod affinity selects.
    pub(super) fn attracting(&self) -> Vec<usize> {
        let terms = &self.components[self.own].pod_rules().affinity;
        let attracts = |it: &Component| {
            it.has_pods()
                && terms.iter().all(|term| self.selects(term, self.applicant.identity(it)))
        };
        let all = (0..self.components.len()).filter(|_| !terms.is_empty());
        all.filter(|index| attracts(&self.components[*index])).collect()
    }

    fn avoided(&self) -> Vec<(Violation, Occupied)> {
        let Self { own, components, pods_by_node, neighbours, applicant } = *self;
        let mut all = BTreeMap::<(Violation, Option<&str>), Occupied>::new();
        for (index, component) in components.iter().enumerate() {
            for rule in &component.peers.avoid {
                let counted = match index == own {
                    true => &rule.components[..],
                    false if rule.components.contains(&own) => &[index],
                    false => continue,
                };
                let key = rule.topology_key.as_deref();
                let entry = all.entry((Violation::Avoidance, key));
                entry.or_insert_with(|| Occupied::new(neighbours, key)).add_own(
                    counted,
                    own,
                    pods_by_node,
                );
            }
        }

        let mut avoid = |violation, key, other: &Neighbour<'_>| {
            let entry =
                all.entry((violation, key)).or_insert_with(|| Occupied::new(neighbours, key));
            other.nodes.iter().for_each(|(node, ..)| entry.add(*node));
        };
        let rules = components[own].pod_rules();
        for term in &rules.anti_affinity {
            for other in self.in_sight_of(term).filter(|other| self.selects(term, other.pod)) {
                avoid(Violation::Avoided, Some(&*term.topology_key), other);
            }
        }
        for (key, other) in neighbours.repelling(self.identity(), applicant.id, applicant.lookup) {
            avoid(Violation::Repelled, Some(key), other);
        }
        for other in
            neighbours.with_ports(applicant.id).take_while(|_| !rules.host_ports.is_empty())
        {
            if let Some(port) = rules.port_shared_with(other.rules) {
                avoid(Violation::Port(port), None, other);
            }
        }
        all.into_iter().map(|((violation, _), occupied)| (violation, occupied)).collect()
    }

    /// One for each term. As in kube-scheduler, a pod counts only if all the terms select it.
    fn attracted(&self) -> Vec<Occupied> {
        let terms = &self.components[self.own].pod_rules().affinity;
        let Some(first) = terms.first() else { return Vec::new() };
        let others = self.in_sight_of(first);
        let others = others.filter(|other| terms.iter().all(|term| self.selects(term, other.pod)));
        let nodes =
            others.flat_map(|other| &other.nodes).filter(|it| it.2 != Presence::Terminating);
        let (nodes, own): (Vec<_>, _) = (nodes.map(|it| it.0).collect(), self.attracting());
        let occupied = |term: &AffinityTerm| {
            let mut occupied = Occupied::new(self.neighbours, Some(&term.topology_key));
            nodes.iter().for_each(|node| occupied.add(*node));
            occupied.add_own(&own, self.own, self.pods_by_node);
            occupied
        };
        terms.iter().map(occupied).collect()
    }

    fn spread_domains(&self) -> Vec<Domains> {
        let rules = self.components[self.own].peers.spread.iter();
        rules.map(|rule| self.neighbours.domains(&rule.topology_key)).collect()
    }

    fn skews(&self) -> Vec<Skew<'a>> {
        let (component, node_set) = (&self.components[self.own], self.neighbours.node_set);
        let Component { peers, rules, .. } = component;
        let keys = self.spread_domains();
        let skew = |(index, rule): (usize, &'a Spread)| {
            let is_eligible = |node: usize| {
                keys.iter().all(|domains| domains[node].is_some())
                    && (!rule.honors_affinity || rules.selects(&node_set[node]))
                    && (!rule.honors_taints || rules.untolerated_taint(&node_set[node]).is_none())
            };
            let domains = keys[index].iter().enumerate();
            let mut skew = Skew {
                rule,
                domains: domains
                    .map(|(node, domain)| domain.filter(|_| is_eligible(node)))
                    .collect(),
                counts: vec![None; keys[index].iter().flatten().max().map_or(0, |last| last + 1)],
                counts_own: rule.components.contains(&self.own),
                fewest: 0,
            };
            (0..node_set.to_come().start).for_each(|node| skew.add(node, 0));
            let own = rule.components.iter().filter_map(|index| self.pods_by_node.get(*index));
            own.flatten().for_each(|(node, count)| skew.add(*node, *count));
            if let Some(constraint) = component.pod_rules().spread.get(index) {
                let home = self.identity().namespace;
                let others = self.neighbours.within(home, self.applicant.id);
                let nodes =
                    others.filter(|it| constraint.counts(home, it.pod)).flat_map(|it| &it.nodes);
                nodes.filter(|it| it.2 == Presence::Staying).for_each(|it| skew.add(it.0, it.1));
            }
            skew.recount();
            skew
        };
        peers.spread.iter().enumerate().map(skew).collect()
    }
}

/// One component's rules about other pods, ready to be asked about any node.
#[derive(Default)]
pub(crate) struct Topology<'a> {
    avoided: Vec<(Violation, Occupied)>,
    attracted: Vec<Occupied>,
    /// Of its spread constraints. A node that is in no domain of one takes no replica.
    spread_domains: Vec<Domains>,
    skews: Vec<Skew<'a>>,
}

impl<'a> Topology<'a> {
    pub(super) fn of(company: Company<'_, 'a>) -> Self {
        Self { skews: company.skews(), ..Self::without_spread(company) }
    }

    /// Whether a skew is kept depends on the order in which pods come, which the other rules do not.
    pub(super) fn without_spread(company: Company<'_, 'a>) -> Self {
        Self {
            avoided: company.avoided(),
            attracted: company.attracted(),
            spread_domains: company.spread_domains(),
            skews: Vec::new(),
        }
    }

    pub(crate) fn violation(&self, node: usize) -> Option<Violation> {
        if let Some((violation, _)) = self.avoided.iter().find(|(_, occupied)| occupied.has(node)) {
            return Some(*violation);
        }
        // The first of the pods that want to be together may go anywhere.
        let is_first =
            |it: &Occupied| it.counts_own && it.taken.is_empty() && it.domain(node).is_some();
        if !self.attracted.iter().all(|it| it.has(node)) && !self.attracted.iter().all(is_first) {
            return Some(Violation::Affinity);
        }
        let is_spread = self.spread_domains.iter().all(|domains| domains[node].is_some())
            && self.skews.iter().all(|skew| skew.admits(node));
        (!is_spread).then_some(Violation::Spread)
    }

    /// Counts a replica on `node`. Returns whether that may have lifted a [`Violation::Spread`].
    pub(super) fn add(&mut self, node: usize) -> bool {
        let all = self.avoided.iter_mut().map(|it| &mut it.1).chain(&mut self.attracted);
        all.filter(|it| it.counts_own).for_each(|it| it.add(node));
        let mut has_lifted = false;
        for skew in self.skews.iter_mut().filter(|skew| skew.counts_own) {
            skew.add(node, 1);
            has_lifted |= skew.recount();
        }
        has_lifted
    }
}
