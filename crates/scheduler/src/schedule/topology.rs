//! Where a component's next replica may go, given where its demand's and all other pods are.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::ops::RangeInclusive;

use berth_model::demand::Spread;

use super::Violation;
use crate::node_set::Domains;

/// One rule in one domain. While it keeps a replica off a node, it keeps it off all that share it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Barrier {
    rule: Rule,
    domain: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    Avoided(u32),
    Attracted(u32),
    Skew(u32),
    /// The node is in no domain of some rule, which nothing changes.
    Outside,
}

impl Rule {
    fn at(self, domain: u32) -> RangeInclusive<Barrier> {
        Barrier { rule: self, domain }..=Barrier { rule: self, domain }
    }

    fn everywhere(self) -> RangeInclusive<Barrier> {
        Barrier { rule: self, domain: 0 }..=Barrier { rule: self, domain: u32::MAX }
    }
}

/// The domains of one topology key that have some pod.
pub(super) struct Occupied {
    /// `None` makes each node a domain.
    domains: Option<Domains>,
    others: HashSet<u32>,
    /// How many of the component's own replicas each has, if those are among the pods.
    own: Option<HashMap<u32, u32>>,
}

impl Occupied {
    pub(super) fn new(domains: Option<Domains>) -> Self {
        Self { domains, others: HashSet::new(), own: None }
    }

    fn domain(&self, node: usize) -> Option<u32> {
        self.domains.as_ref().map_or(node.try_into().ok(), |domains| domains[node])
    }

    pub(super) fn add_other(&mut self, node: usize) {
        self.others.extend(self.domain(node));
    }

    /// Counts the component's own replicas from now on, and once only.
    pub(super) fn count_own(&mut self, replicas: &BTreeMap<usize, u32>) {
        if self.own.is_none() {
            self.own = Some(HashMap::new());
            replicas.iter().for_each(|(node, count)| self.add_own(*node, *count));
        }
    }

    fn add_own(&mut self, node: usize, count: u32) {
        if let Some((domain, own)) = self.domain(node).filter(|_| count > 0).zip(self.own.as_mut())
        {
            *own.entry(domain).or_default() += count;
        }
    }

    /// Returns the node's domain, if the replica was the last of them there.
    fn remove_own(&mut self, node: usize) -> Option<u32> {
        let (domain, own) = self.domain(node).zip(self.own.as_mut())?;
        let count = own.get_mut(&domain)?;
        *count -= 1;
        (*count == 0).then(|| own.remove(&domain)).and(Some(domain))
    }

    fn has(&self, domain: u32) -> bool {
        self.others.contains(&domain)
            || self.own.as_ref().is_some_and(|it| it.contains_key(&domain))
    }

    fn awaits_first(&self) -> bool {
        self.others.is_empty() && self.own.as_ref().is_some_and(HashMap::is_empty)
    }
}

/// Pods counted by the domains of a spread constraint.
pub(super) struct Skew {
    max_skew: u32,
    min_domains: u32,
    counts_own: bool,
    /// Each node's domain, if it is in one that counts.
    domains: Vec<Option<u32>>,
    counts: Vec<u32>,
    /// Whether a domain has a node that exists. One that has none counts only once it has a pod.
    exists: Vec<bool>,
    /// How many of the domains that count have each number of pods, and how many they are in all.
    tally: BTreeMap<u32, u32>,
    counted: u32,
    /// The limit when barriers were last lifted.
    known_limit: u32,
}

impl Skew {
    /// The first `existing` of the nodes exist.
    pub(super) fn new(
        rule: &Spread,
        counts_own: bool,
        domains: Vec<Option<u32>>,
        existing: usize,
    ) -> Self {
        let size = domains.iter().flatten().max().map_or(0, |last| *last as usize + 1);
        let (mut exists, mut counted) = (vec![false; size], 0);
        for domain in domains[..existing].iter().flatten() {
            counted += u32::from(!mem::replace(&mut exists[*domain as usize], true));
        }
        let tally = (counted > 0).then_some((0, counted)).into_iter().collect();
        let (&Spread { max_skew, min_domains, .. }, counts) = (rule, vec![0; size]);
        Self {
            max_skew,
            min_domains,
            counts_own,
            domains,
            counts,
            exists,
            tally,
            counted,
            known_limit: 0,
        }
    }

    pub(super) fn add(&mut self, node: usize, pods: u32) {
        self.change(node, |count| count + pods);
    }

    fn change(&mut self, node: usize, change: impl FnOnce(u32) -> u32) {
        let Some(domain) = self.domains[node].map(|it| it as usize) else { return };
        let (old, exists) = (self.counts[domain], self.exists[domain]);
        self.counts[domain] = change(old);
        if exists || old > 0 {
            self.counted -= 1;
            match self.tally.get_mut(&old) {
                Some(domains @ 2..) => *domains -= 1,
                _ => drop(self.tally.remove(&old)),
            }
        }
        if exists || self.counts[domain] > 0 {
            self.counted += 1;
            *self.tally.entry(self.counts[domain]).or_default() += 1;
        }
    }

    /// The most pods that a domain may have.
    fn limit(&self) -> u32 {
        let fewest = self.tally.keys().next().filter(|_| self.counted >= self.min_domains);
        fewest.unwrap_or(&0).saturating_add(self.max_skew)
    }

    fn admits(&self, domain: u32) -> bool {
        self.counts[domain as usize] + u32::from(self.counts_own) <= self.limit()
    }
}

/// One component's rules about other pods, ready to be asked about any node.
#[derive(Default)]
pub(crate) struct Topology {
    pub(super) avoided: Vec<(Violation, Occupied)>,
    pub(super) attracted: Vec<Occupied>,
    /// Of its spread constraints. A node that is in no domain of one takes no replica.
    pub(super) spread_domains: Vec<Domains>,
    pub(super) skews: Vec<Skew>,
    pub(super) lifted: Vec<RangeInclusive<Barrier>>,
}

impl Topology {
    /// The steps of asking about one node.
    pub(super) fn steps(&self) -> usize {
        3 * (self.avoided.len() + self.attracted.len())
            + self.spread_domains.len()
            + self.skews.len()
    }

    pub(crate) fn violation(&self, node: usize) -> Option<Violation> {
        self.barrier(node).map(|(violation, _)| violation)
    }

    pub(super) fn barrier(&self, node: usize) -> Option<(Violation, Barrier)> {
        let at = |violation, rule, domain| Some((violation, Barrier { rule, domain }));
        for ((violation, occupied), place) in self.avoided.iter().zip(0..) {
            if let Some(domain) = occupied.domain(node).filter(|it| occupied.has(*it)) {
                return at(*violation, Rule::Avoided(place), domain);
            }
        }
        // The first of the pods that want to be together may go anywhere.
        let is_first = self.attracted.iter().all(Occupied::awaits_first);
        for (occupied, place) in self.attracted.iter().zip(0..) {
            match occupied.domain(node) {
                None => return at(Violation::Affinity, Rule::Outside, 0),
                Some(domain) if is_first || occupied.has(domain) => {}
                Some(domain) => return at(Violation::Affinity, Rule::Attracted(place), domain),
            }
        }
        if self.spread_domains.iter().any(|domains| domains[node].is_none()) {
            return at(Violation::Spread, Rule::Outside, 0);
        }
        self.skews.iter().zip(0..).find_map(|(skew, place)| match skew.domains[node] {
            None => at(Violation::Spread, Rule::Outside, 0),
            Some(domain) if skew.admits(domain) => None,
            Some(domain) => at(Violation::Spread, Rule::Skew(place), domain),
        })
    }

    /// Counts a replica on `node`.
    pub(crate) fn add(&mut self, node: usize) {
        self.avoided.iter_mut().for_each(|(_, occupied)| occupied.add_own(node, 1));
        for (occupied, place) in self.attracted.iter_mut().zip(0..) {
            occupied.add_own(node, 1);
            self.lifted.extend(occupied.domain(node).map(|it| Rule::Attracted(place).at(it)));
        }
        self.skews.iter_mut().filter(|skew| skew.counts_own).for_each(|skew| skew.add(node, 1));
    }

    /// Takes back a replica that is counted on `node`.
    pub(crate) fn remove(&mut self, node: usize) {
        for ((_, occupied), place) in self.avoided.iter_mut().zip(0..) {
            self.lifted.extend(occupied.remove_own(node).map(|it| Rule::Avoided(place).at(it)));
        }
        for (occupied, place) in self.attracted.iter_mut().zip(0..) {
            occupied.remove_own(node);
            self.lifted
                .extend(occupied.awaits_first().then(|| Rule::Attracted(place).everywhere()));
        }
        for (skew, place) in self.skews.iter_mut().zip(0..).filter(|(skew, _)| skew.counts_own) {
            skew.change(node, |count| count.saturating_sub(1));
            self.lifted.extend(skew.domains[node].map(|it| Rule::Skew(place).at(it)));
        }
    }

    /// The barriers that may have gone since the last call.
    pub(super) fn take_lifted(&mut self) -> Vec<RangeInclusive<Barrier>> {
        for (skew, place) in self.skews.iter_mut().zip(0..) {
            let limit = skew.limit();
            if mem::replace(&mut skew.known_limit, limit) < limit {
                self.lifted.push(Rule::Skew(place).everywhere());
            }
        }
        mem::take(&mut self.lifted)
    }
}
