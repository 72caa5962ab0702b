//! Gathers the pods that a component's rules concern, its own demand's and others', into a [`Topology`].

use std::collections::BTreeMap;

use berth_model::demand::{Component, Spread};
use berth_model::observation::{AffinityTerm, PodIdentity};

use super::neighbours::{Neighbour, Neighbours, Presence};
use super::topology::{Occupied, Skew, Topology};
use super::{Applicant, Violation};
use crate::node_set::Domains;
use crate::work;

/// How many of one component's pods are on each node.
pub(crate) type PodsByNode = BTreeMap<usize, u32>;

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
        self.neighbours.within(
            namespace,
            term.selector.as_deref().unwrap_or_default(),
            self.applicant.id,
        )
    }

    fn nobody_by(&self, key: Option<&str>) -> Occupied {
        Occupied::new(key.map(|key| self.neighbours.domains(key)))
    }

    /// Adds the replicas of some components of its own demand.
    fn add_components(&self, occupied: &mut Occupied, counted: &[usize]) {
        for (index, nodes) in
            counted.iter().filter_map(|it| Some((*it, self.pods_by_node.get(*it)?)))
        {
            if !self.neighbours.work.spend(1 + 2 * nodes.len()) {
                return;
            }
            if index == self.own {
                occupied.count_own(nodes);
            } else {
                nodes
                    .iter()
                    .filter(|(_, count)| **count > 0)
                    .for_each(|(node, _)| occupied.add_other(*node));
            }
        }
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
        let Self { own, components, neighbours, applicant, .. } = *self;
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
                self.add_components(entry.or_insert_with(|| self.nobody_by(key)), counted);
            }
        }

        let mut avoid = |violation, key, other: &Neighbour<'_>| {
            let entry = all.entry((violation, key)).or_insert_with(|| self.nobody_by(key));
            neighbours.work.spend(2 * other.nodes.len());
            other.nodes.iter().for_each(|(node, ..)| entry.add_other(*node));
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
        let with_ports =
            (!rules.host_ports.is_empty()).then(|| neighbours.with_ports(applicant.id));
        for other in with_ports.into_iter().flatten() {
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
            let mut occupied = self.nobody_by(Some(&term.topology_key));
            nodes.iter().for_each(|node| occupied.add_other(*node));
            self.add_components(&mut occupied, &own);
            occupied
        };
        terms.iter().map(occupied).collect()
    }

    fn spread_domains(&self) -> Vec<Domains> {
        let rules = self.components[self.own].peers.spread.iter();
        rules.map(|rule| self.neighbours.domains(&rule.topology_key)).collect()
    }

    /// `keys` has the domains of each constraint.
    fn skews(&self, keys: &[Domains]) -> Vec<Skew> {
        let (component, node_set) = (&self.components[self.own], self.neighbours.node_set);
        let (Component { peers, rules, .. }, work) = (component, self.neighbours.work);
        if keys.is_empty()
            || !work.spend(node_set.len() * (work::of_node_rules(rules) + keys.len()))
        {
            return Vec::new();
        }
        let judge = |(index, node): (usize, _)| {
            let has_keys = keys.iter().all(|domains| domains[index].is_some());
            (has_keys, rules.selects(node), rules.untolerated_taint(node).is_none())
        };
        let nodes: Vec<_> = node_set.iter().enumerate().map(judge).collect();
        let skew = |(index, rule): (usize, &Spread)| {
            let domain = |(domain, &(has_keys, is_selected, is_tolerated)): (
                &Option<u32>,
                &(bool, bool, bool),
            )| {
                domain.filter(|_| {
                    has_keys
                        && (is_selected || !rule.honors_affinity)
                        && (is_tolerated || !rule.honors_taints)
                })
            };
            let domains = keys[index].iter().zip(&nodes).map(domain).collect();
            let counts_own = rule.components.contains(&self.own);
            let mut skew = Skew::new(rule, counts_own, domains, node_set.to_come().start);
            let own = rule.components.iter().filter_map(|index| self.pods_by_node.get(*index));
            let own = own.take_while(|nodes| work.spend(1 + 3 * nodes.len()));
            own.flatten().for_each(|(node, count)| skew.add(*node, *count));
            if let Some(constraint) = component.pod_rules().spread.get(index) {
                let home = self.identity().namespace;
                let others = self.neighbours.within(home, &constraint.selector, self.applicant.id);
                let others = others.filter(|it| constraint.counts(home, it.pod));
                let nodes =
                    others.take_while(|it| work.spend(3 * it.nodes.len())).flat_map(|it| &it.nodes);
                nodes.filter(|it| it.2 == Presence::Staying).for_each(|it| skew.add(it.0, it.1));
            }
            skew
        };
        peers.spread.iter().enumerate().map(skew).collect()
    }

    pub(super) fn topology(&self) -> Topology {
        let topology = self.topology_without_spread();
        Topology { skews: self.skews(&topology.spread_domains), ..topology }
    }

    /// Whether a skew is kept depends on the order in which pods come, which the other rules do not.
    pub(super) fn topology_without_spread(&self) -> Topology {
        let rules = work::of_pod_rules(self.components[self.own].pod_rules());
        if !self.neighbours.work.spend(self.components.len() * (1 + rules)) {
            return Topology::default();
        }
        Topology {
            avoided: self.avoided(),
            attracted: self.attracted(),
            spread_domains: self.spread_domains(),
            ..Topology::default()
        }
    }
}
