//! Counts the copies of an application that fit, by allocating one after another.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::allocation::PodScope;
use berth_model::decision::{Decision, Rejection, RejectionReason, Warning};
use berth_model::{ClusterName, Error, Namespace, Resources, Selector, Timestamp};

use super::leftovers::{leftovers, nodes_needed, scarce_resource};
use crate::ledger::{AllocationRequest, Ledger};
use crate::schedule::{self, Query, Siblings};

/// Each takes memory until the answer is given.
const MAX_COPIES: u32 = 100_000;
const MAX_WARNINGS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Estimate {
    pub copies: u32,
    /// Whether it stopped before a copy was refused.
    pub is_lower_bound: bool,
    pub over_quota: Option<String>,
    /// Those that the request may use.
    pub clusters: BTreeMap<ClusterName, ClusterCapacity>,
    pub warnings: Vec<Warning>,
}

/// One cluster, once it has its copies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterCapacity {
    pub copies: u32,
    pub new_nodes: usize,
    /// `None` if it has room for more.
    pub limit: Option<Rejection>,
    pub scarce_resource: Option<String>,
    pub free: Resources,
    /// The part of `free` that is on nodes too full for one of the pods.
    pub unusable: Resources,
}

impl Estimate {
    fn count(&mut self, cluster: &ClusterName, decision: &Decision) {
        let own = self.clusters.entry(cluster.clone()).or_default();
        (self.copies, own.copies) = (self.copies + 1, own.copies + 1);
        if own.copies == 1 {
            self.warn(&decision.warnings);
        }
    }

    fn warn(&mut self, warnings: &[Warning]) {
        for warning in warnings.iter().filter(|it| !matches!(it, Warning::ScaleUp(_))) {
            if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(warning) {
                self.warnings.push(warning.clone());
            }
        }
    }
}

impl Ledger {
    /// This ledger is a snapshot, and is left full. The request's name and id are not used.
    /// With `namespace_each`, nor is its namespace.
    pub fn estimate(
        &mut self,
        mut request: AllocationRequest,
        namespace_each: bool,
        allowance: u64,
        now: Timestamp,
    ) -> Result<Estimate, Error> {
        (Arc::make_mut(&mut request.workload).application, request.key) = (None, None);
        let turn_to_copy = |request: &mut AllocationRequest, number: u32| {
            if namespace_each {
                let namespace = Namespace::trusted(format!("berth-copy-{number}"));
                let pods = PodScope { namespace, selector: Selector::default() };
                Arc::make_mut(&mut request.workload).pods = Some(pods);
            }
        };
        turn_to_copy(&mut request, 1);
        self.limit_effort(allowance);
        self.check_active(&request.workload)?;
        let mut estimate = Estimate::default();
        estimate.warn(&request.warnings);

        let needed_before = Vec::from_iter(self.clusters.iter().map(nodes_needed));

        // A cluster that has refused a copy refuses the rest, since only a copy changes it.
        let mut open = Vec::from_iter(0..self.clusters.iter().len());
        let closed = self.rejections(&request, &open, now)?;
        self.leave_out(
            &mut open,
            closed.iter().filter(|it| it.reason != RejectionReason::WorkLimit),
        );
        estimate.is_lower_bound = loop {
            if estimate.copies == MAX_COPIES || self.effort.has_run_out() {
                break true;
            }
            let decision =
                self.allocate_part(request.clone(), &Siblings::default(), Some(&open), now)?;
            self.spend_on_decisions(1, open.len());
            let Some(cluster) = decision.cluster() else {
                let over_quota = decision.rejections.first().filter(|_| decision.is_over_quota());
                estimate.over_quota = over_quota.map(|it| it.message.clone());
                break self.effort.has_run_out();
            };
            estimate.count(cluster, &decision);
            turn_to_copy(&mut request, estimate.copies + 1);
            self.leave_out(&mut open, decision.rejections.iter());
        };

        self.limit_effort(allowance);
        self.describe_clusters(&request, &needed_before, &mut estimate, now)?;
        estimate.is_lower_bound |= self.effort.has_run_out();
        Ok(estimate)
    }

    fn leave_out<'a>(&self, open: &mut Vec<usize>, full: impl Iterator<Item = &'a Rejection>) {
        for position in full.filter_map(|it| self.clusters.position(&it.cluster)) {
            open.binary_search(&position).into_iter().for_each(|place| _ = open.remove(place));
        }
    }

    /// Of those clusters that would take no copy now, whatever the tenant's quota.
    fn rejections(
        &self,
        request: &AllocationRequest,
        among: &[usize],
        now: Timestamp,
    ) -> Result<Vec<Rejection>, Error> {
        let (scope, mut all) = (self.pool_scope(&request.workload)?, Vec::new());
        // Each has a limit of its own, which a large fleet's clusters could not share.
        for position in among.iter().take_while(|_| !self.effort.has_run_out()) {
            let work = self.effort.begin_work();
            let query = Query { is_exhaustive: true, ..self.query(request, scope, &work, now) };
            all.append(&mut self.verdict(&query, &request.workload, Some(&[*position])).rejections);
        }
        Ok(all)
    }

    fn describe_clusters(
        &self,
        request: &AllocationRequest,
        needed_before: &[usize],
        estimate: &mut Estimate,
        now: Timestamp,
    ) -> Result<(), Error> {
        let (scope, workload) = (self.pool_scope(&request.workload)?, &*request.workload);
        let thresholds = self.config.thresholds.within(scope.pool());
        for (position, entry) in self.clusters.iter().enumerate() {
            if schedule::check_bounds(&entry.cluster, scope, workload).is_err() {
                continue;
            }
            let own = estimate.clusters.entry(entry.cluster.name.clone()).or_default();
            own.new_nodes = nodes_needed(entry) - needed_before[position];
            own.limit = self.rejections(request, &[position], now)?.pop();
            let is_open = schedule::check_open(entry, now).is_ok();
            let Some(observed) = entry.observed.as_ref().filter(|_| is_open) else { continue };
            let capacity = &observed.capacity;
            let demand = schedule::admitted(workload, entry, capacity).demand;
            self.effort.spend((capacity.free.len() * demand.components().len()) as u64);
            if self.effort.has_run_out() {
                continue;
            }
            (own.free, own.unusable) = leftovers(capacity, &demand);
            own.scarce_resource = (own.limit.as_ref())
                .and_then(|it| scarce_resource(it.reason, capacity, &demand, thresholds));
        }
        Ok(())
    }
}
