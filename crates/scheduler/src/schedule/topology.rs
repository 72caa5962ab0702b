//! Where a component's next replica may go, given where its demand's other pods are.

use std::collections::{BTreeMap, HashMap};

use berth_model::demand::{Component, Spread};

use crate::node_set::NodeSet;

/// How many of one component's pods are on each node.
pub(crate) type PodsByNode = BTreeMap<usize, u32>;

/// Which rule keeps a replica off a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Violation {
    Avoidance,
    Spread,
}

/// Pods counted by the domains of one topology key.
struct DomainCounts {
    /// Each node's domain, if it is in one.
    domains: Vec<Option<usize>>,
    /// `None` for a domain whose nodes are all still to come, and have no pod.
    counts: Vec<Option<u32>>,
    /// Whether the component's own replicas are counted.
    counts_own: bool,
}

impl DomainCounts {
    fn new(node_set: &NodeSet, key: Option<&str>, is_eligible: impl Fn(usize) -> bool) -> Self {
        let (mut numbers, mut counts) = (HashMap::new(), Vec::new());
        let mut domains = Vec::new();
        for (index, node) in node_set.iter().enumerate() {
            let value = key.map_or(Some(node.name.as_str()), |key| node.labels.get(key));
            domains.push(value.filter(|_| is_eligible(index)).map(|value| {
                *numbers.entry(value).or_insert_with(|| {
                    counts.push(node_set.exists(index).then_some(0));
                    counts.len() - 1
                })
            }));
        }
        Self { domains, counts, counts_own: false }
    }

    fn counting(mut self, counted: &[usize], own: usize, pods_by_node: &[PodsByNode]) -> Self {
        for (node, count) in counted.iter().filter_map(|index| pods_by_node.get(*index)).flatten() {
            self.add(*node, *count);
        }
        Self { counts_own: counted.contains(&own), ..self }
    }

    fn add(&mut self, node: usize, pods: u32) {
        if let Some(domain) = self.domains[node] {
            *self.counts[domain].get_or_insert(0) += pods;
        }
    }

    fn at(&self, node: usize) -> Option<u32> {
        Some(self.counts[self.domains[node]?].unwrap_or(0))
    }
}

struct Skew<'a> {
    rule: &'a Spread,
    tally: DomainCounts,
    fewest: u32,
}

impl Skew<'_> {
    /// Returns whether the fewest changed.
    fn recount(&mut self) -> bool {
        let counts = || self.tally.counts.iter().flatten().copied();
        let has_enough = counts().count() >= self.rule.min_domains as usize;
        let fewest = counts().min().filter(|_| has_enough).unwrap_or(0);
        std::mem::replace(&mut self.fewest, fewest) != fewest
    }

    fn admits(&self, node: usize) -> bool {
        let limit = self.fewest.saturating_add(self.rule.max_skew);
        self.tally.at(node).is_some_and(|count| count + u32::from(self.tally.counts_own) <= limit)
    }
}

/// One component's peer rules, ready to be asked about any node.
pub(super) struct Topology<'a> {
    avoided: Vec<DomainCounts>,
    skews: Vec<Skew<'a>>,
}

impl<'a> Topology<'a> {
    pub(super) fn of(
        own: usize,
        components: &'a [Component],
        pods_by_node: &[PodsByNode],
        node_set: &NodeSet,
    ) -> Self {
        let Component { peers, rules, .. } = &components[own];
        let mut by_key = BTreeMap::<Option<&str>, Vec<usize>>::new();
        for (index, component) in components.iter().enumerate() {
            for rule in &component.peers.avoid {
                let key = rule.topology_key.as_deref();
                if index == own {
                    by_key.entry(key).or_default().extend(&rule.components);
                } else if rule.components.contains(&own) {
                    by_key.entry(key).or_default().push(index);
                }
            }
        }
        let avoided = by_key.into_iter().map(|(key, counted)| {
            DomainCounts::new(node_set, key, |_| true).counting(&counted, own, pods_by_node)
        });

        let skew = |rule: &'a Spread| {
            let is_eligible = |index: usize| {
                let node = &node_set[index];
                peers.spread.iter().all(|any| node.labels.get(&any.topology_key).is_some())
                    && (!rule.honors_affinity || rules.selects(node))
                    && (!rule.honors_taints || rules.untolerated_taint(node).is_none())
            };
            let tally = DomainCounts::new(node_set, Some(&rule.topology_key), is_eligible);
            let mut skew = Skew {
                rule,
                tally: tally.counting(&rule.components, own, pods_by_node),
                fewest: 0,
            };
            skew.recount();
            skew
        };
        Self { avoided: avoided.collect(), skews: peers.spread.iter().map(skew).collect() }
    }

    pub(super) fn violation(&self, node: usize) -> Option<Violation> {
        if self.avoided.iter().any(|tally| tally.at(node).is_some_and(|count| count > 0)) {
            return Some(Violation::Avoidance);
        }
        (!self.skews.iter().all(|skew| skew.admits(node))).then_some(Violation::Spread)
    }

    /// Counts a replica on `node`. Returns whether that may have lifted a [`Violation::Spread`].
    pub(super) fn add(&mut self, node: usize) -> bool {
        for tally in self.avoided.iter_mut().filter(|tally| tally.counts_own) {
            tally.add(node, 1);
        }
        let mut has_lifted = false;
        for skew in self.skews.iter_mut().filter(|skew| skew.tally.counts_own) {
            skew.tally.add(node, 1);
            has_lifted |= skew.recount();
        }
        has_lifted
    }
}
