//! Counts the work of a fit, so that a large one can be stopped.
//!
//! The unit is a step: about one look at one node, and about ten nanoseconds. The count does not
//! depend on the machine or on its load.

use std::cell::Cell;

use berth_model::Requirement;
use berth_model::demand::NodeRules;
use berth_model::observation::PodRules;

/// The most that one decision may take, on all the clusters that it tries.
pub(crate) const WORK_LIMIT: u64 = 200_000_000;

/// Finding a label by its key.
pub(crate) const LOOKUP: usize = 10;

/// Once it is over its limit, whatever is worked out with it is to be thrown away.
#[derive(Debug)]
pub(crate) struct Work {
    limit: Cell<u64>,
    spent: Cell<u64>,
}

impl Work {
    pub(crate) fn up_to(limit: u64) -> Self {
        Self { limit: Cell::new(limit), spent: Cell::new(0) }
    }

    /// To be called before the work. Returns whether it may be done.
    pub(crate) fn spend(&self, steps: usize) -> bool {
        self.spent.set(self.spent.get().saturating_add(steps as u64));
        !self.is_over()
    }

    /// Runs one cluster's `fit` with half of what is left of [`WORK_LIMIT`], so that the others can
    /// still be tried. `None` if that, or its own limit, was too little.
    pub(crate) fn with_half<T>(&self, fit: impl FnOnce() -> T) -> Option<T> {
        if self.is_over() {
            return None;
        }
        let (limit, end) = (self.limit.get(), self.spent().midpoint(WORK_LIMIT));
        self.limit.set(limit.min(end));
        let result = Some(fit()).filter(|_| !self.is_over());
        self.limit.set(limit);
        if end <= limit {
            self.spent.set(self.spent().min(end));
        }
        result
    }

    pub(crate) fn is_over(&self) -> bool {
        self.spent.get() > self.limit.get()
    }

    pub(crate) fn spent(&self) -> u64 {
        self.spent.get()
    }
}

fn of_requirements<'a>(all: impl Iterator<Item = &'a Requirement>) -> usize {
    all.map(|rule| LOOKUP + rule.values.len()).sum()
}

/// The steps of asking whether a node suits these rules.
pub(crate) fn of_node_rules(rules: &NodeRules) -> usize {
    if rules.is_empty() {
        return 1;
    }
    let terms = rules.affinity.iter().flat_map(|term| term.labels.iter().chain(&term.names));
    1 + LOOKUP * rules.node_selector.iter().count()
        + rules.tolerations.len()
        + of_requirements(terms)
}

/// The steps of asking whether these rules select a pod.
pub(crate) fn of_pod_rules(rules: &PodRules) -> usize {
    let namespaces: usize = rules.terms().map(|term| 1 + term.namespaces.len()).sum();
    namespaces
        + rules.spread.len()
        + rules.host_ports.len()
        + of_requirements(rules.selectors().flatten())
}
