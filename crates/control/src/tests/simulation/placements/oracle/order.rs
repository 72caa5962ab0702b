//! What tenants are charged, and from that their quotas and the queue's order.

use std::cmp::Ordering;

use super::{Oracle, Promise, Request, Standing};
use crate::tests::simulation::placements::calls::{NO_TENANT, Spec};
use crate::tests::simulation::size::Size;

impl Oracle {
    /// The least and the most that the docs allow.
    fn charge_of(&self, promise: &Promise) -> [Size; 2] {
        let Spec { size, replicas, .. } = promise.spec;
        let pods = self.pods_of(promise).filter(|pod| !pod.is_terminating).count();
        let [least, most] = match promise.standing {
            Standing::Live => [replicas.max(pods); 2],
            Standing::Preempted { has_pods: true } => [pods; 2],
            Standing::Preempted { .. } | Standing::Paused => [0, pods],
            Standing::Ended => [0; 2],
        };
        match (self.views[promise.cluster].time, promise.standing) {
            (Some(_), _) => [size * least, size * most],
            // A new leader goes by what was last stored, which may be from any earlier report.
            (None, Standing::Live) => [size * replicas, size * 4],
            (None, Standing::Ended) => [Size::ZERO; 2],
            (None, _) => [Size::ZERO, size * 4],
        }
    }

    fn charge(&self, tenant: usize, gone: &dyn Fn(&Promise) -> bool) -> [Size; 2] {
        let own = self.promises.iter().filter(|it| it.spec.tenant == tenant && !gone(it));
        let charges = own.filter(|_| tenant != NO_TENANT).map(|it| self.charge_of(it));
        charges.fold([Size::ZERO; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]])
    }

    pub(super) fn is_surely_within_quota(&self, request: &Request) -> bool {
        let Spec { tenant, size, replicas, .. } = request.spec;
        let more =
            replicas.saturating_sub(self.promise_of(request).map_or(0, |it| it.spec.replicas));
        let total = self.charge(tenant, &|_| false)[1] + size * more;
        self.tenants[tenant].allowance.millicores.is_none_or(|limit| total.cpu <= limit)
    }

    pub(super) fn may_be_within_quota(
        &self,
        request: &Request,
        gone: &dyn Fn(&Promise) -> bool,
    ) -> bool {
        let Spec { tenant, size, replicas, .. } = request.spec;
        let has = self.promise_of(request).map_or(Size::ZERO, |it| self.charge_of(it)[1]);
        let more = size * replicas - has;
        let total = self.charge(tenant, gone)[0] + more;
        more.cpu == 0 || self.tenants[tenant].allowance.millicores.is_none_or(|it| total.cpu <= it)
    }

    /// The least and the most. `None` while the size of the fleet is in doubt.
    fn weighted_share(&self, tenant: usize) -> Option<[f64; 2]> {
        let nodes = self
            .views
            .iter()
            .flat_map(|view| view.seen.usable_nodes().map(|node| view.seen.nodes[node].size));
        let fleet: Size = nodes.sum();
        let share = |it: Size| {
            let (cpu, memory) = (it.cpu as f64, it.memory as f64);
            let dominant = (cpu / fleet.cpu as f64).max(memory / fleet.memory as f64);
            dominant / f64::from(self.tenants[tenant].allowance.weight)
        };
        let is_known = fleet.cpu > 0 && self.views.iter().all(|view| view.is_fresh());
        is_known.then(|| self.charge(tenant, &|_| false).map(share))
    }

    /// `None` where the docs allow either order.
    pub(super) fn compare_shares(&self, one: usize, other: usize) -> Option<Ordering> {
        if one == other {
            return Some(Ordering::Equal);
        }
        let ([least, most], [other_least, other_most]) =
            (self.weighted_share(one)?, self.weighted_share(other)?);
        let (low, high) = (least.total_cmp(&other_most), most.total_cmp(&other_least));
        (low == high).then_some(low)
    }

    pub(super) fn surely_precedes(&self, one: &Request, other: &Request) -> bool {
        let (Some(wait), Some(other_wait)) = (&one.wait, &other.wait) else { return false };
        if one.spec.priority != other.spec.priority {
            return one.spec.priority > other.spec.priority;
        }
        match self.compare_shares(one.spec.tenant, other.spec.tenant) {
            Some(Ordering::Equal) => wait.age.end() < other_wait.age.start(),
            order => order == Some(Ordering::Less),
        }
    }
}
