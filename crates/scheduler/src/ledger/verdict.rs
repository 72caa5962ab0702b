//! Gets the scheduler's verdict on a placement: afresh, or from a rehearsal if that still holds.

use std::sync::Arc;

use berth_model::allocation::Workload;
use berth_model::demand::Component;
use berth_model::pool::Rotation;
use berth_model::{ClusterName, Timestamp};

use super::{AllocationRequest, Ledger};
use crate::schedule::{self, Footprint, Query, Scope, Verdict};
use crate::work::Work;

struct Rehearsed {
    workload: Arc<Workload>,
    leaving: Option<ClusterName>,
    /// As it was beforehand.
    rotation: Rotation,
    verdict: Verdict,
    footprint: Option<Footprint>,
}

impl Ledger {
    /// For a plain first placement. The caller changes what is otherwise.
    pub(super) fn query<'a>(
        &'a self,
        request: &'a AllocationRequest,
        scope: Scope<'a>,
        work: &'a Work,
        now: Timestamp,
    ) -> Query<'a> {
        static START: Rotation = Rotation::START;
        let (workload, pool) = (&*request.workload, scope.pool());
        let placement = workload.is_of_placement.then(|| self.placement_of(workload)).flatten();
        let namesakes =
            placement.into_iter().flat_map(|_| self.allocations.with_same_name(workload));
        Query {
            workload,
            total: workload.demand.with_overhead(workload.pod_overhead.as_ref()).total(),
            storage: workload.demand.storage(),
            tolerates_cordon: workload.demand.components().iter().any(Component::tolerates_cordon),
            unchecked: request.warnings.iter().find(|warning| warning.is_unchecked()),
            scope,
            strategy: workload.strategy.or(pool.map(|it| it.settings.strategy)).unwrap_or_default(),
            rotation: self.rotations.get(&pool.map(|it| it.name.clone())).unwrap_or(&START),
            thresholds: self.config.thresholds,
            spread_over: self.allocations.spread_of(workload),
            leaving: None,
            placement: placement.map(|it| &**it),
            siblings: None,
            making_way_on: namesakes
                .filter(|it| it.is_making_way())
                .map(|it| &it.cluster)
                .collect(),
            nominees: &self.placements.nominees,
            is_exhaustive: false,
            is_terse: false,
            verification: request.verification.as_deref(),
            hides_other_pools: self.limited_tenant(workload.tenant.as_ref()).is_some(),
            work,
            now,
        }
    }

    /// `workload` is the query's. `among` are the positions of the only clusters to look at.
    pub(super) fn verdict(
        &self,
        query: &Query<'_>,
        workload: &Arc<Workload>,
        among: Option<&[usize]>,
    ) -> Verdict {
        let is_same =
            |it: &Rehearsed| it.leaving.as_ref() == query.leaving && it.workload == *workload;
        let verdict = match self.effort.recall(is_same).filter(|it| self.still_holds(it, query)) {
            Some(rehearsed) => {
                let mut verdict = rehearsed.verdict.clone();
                verdict.rotation.take_if(|_| rehearsed.rotation != *query.rotation);
                verdict
            }
            None => {
                let verdict = match among {
                    Some(some) => schedule::place(
                        some.iter().map(|it| self.clusters.summarised_at(*it)),
                        query,
                    ),
                    None => schedule::place(self.clusters.summarised(), query),
                };
                self.effort.end_work(query.work);
                verdict
            }
        };
        self.effort.record(|| Rehearsed {
            workload: Arc::clone(workload),
            leaving: query.leaving.cloned(),
            rotation: query.rotation.clone(),
            footprint: self.footprint(&verdict, query),
            verdict: verdict.clone(),
        });
        verdict
    }

    fn footprint(&self, verdict: &Verdict, query: &Query<'_>) -> Option<Footprint> {
        let (fit, cluster) = (verdict.fit.as_ref()?, &verdict.candidates.first()?.cluster);
        let demand = fit.admitted.as_ref().unwrap_or(query.demand_on(cluster));
        Some(Footprint::of(&self.observed(cluster)?.capacity, demand, &fit.assignments))
    }

    /// A refusal was right when it was made, which was during the call. The winner need not still
    /// be the best, as long as it passes the filters and has the room.
    fn still_holds(&self, rehearsed: &Rehearsed, query: &Query<'_>) -> bool {
        let Rehearsed { verdict, footprint: Some(footprint), .. } = rehearsed else {
            return true;
        };
        let winner =
            verdict.candidates.first().and_then(|it| self.clusters.with_summary(&it.cluster));
        let Some((entry, summary)) = winner else { return false };
        // A busy rotation never stands still, so a call that has had to take a turn goes without.
        let is_next = verdict.rotation.is_none()
            || rehearsed.rotation == *query.rotation
            || self.has_turn(None);
        let is_there = is_next
            && schedule::filter(entry, summary, query).is_ok()
            && entry.observed.as_ref().is_some_and(|observed| footprint.fits(&observed.capacity))
            && verdict.fit.iter().all(|fit| query.check_saved_room(entry, fit).is_ok());
        let acceptance = query.verification.and_then(|it| it.acceptance(&entry.cluster.name));
        let accepted = acceptance.map(|it| it.workload(query.workload));
        self.effort.confirms(entry, accepted.as_ref().unwrap_or(query.workload), is_there)
    }
}
