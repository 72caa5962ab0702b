//! Sizes a namespace's budget from its allocation, within what the tenant's quota has left.

use std::collections::BTreeMap;

use super::Allotment;
use crate::Bytes;
use crate::demand::{Component, Demand};
use crate::tenant::{Quota, QuotaUse};

/// For each autoscaled workload that cannot have its maximum, as `Kind/name`, the most that it can.
pub type Ceilings = BTreeMap<String, u32>;

/// What each component's pods may request in all, by its name.
pub type Parts = BTreeMap<String, QuotaUse>;

/// One component's pods.
#[derive(Clone)]
struct Pods<'a> {
    declared: &'a Component,
    /// With what the cluster and the caller's overhead add to each.
    laid: &'a Component,
    count: u32,
}

impl Pods<'_> {
    /// A caller may declare any surge, and only a Deployment's usual quarter goes uncharged.
    fn ordinary_surge(&self) -> u32 {
        self.laid.surge().min(self.count.div_ceil(4))
    }
}

fn use_of(component: &Component, pods: u32) -> QuotaUse {
    let mut amounts = QuotaUse::default();
    amounts.add_pods(&component.requests, pods);
    amounts
}

/// What a namespace would have, if the tenant's quota allowed all of it.
pub struct Wants<'a> {
    pods: Vec<Pods<'a>>,
    /// Storage, load balancers and node ports.
    lasting: QuotaUse,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizing {
    pub limit: Allotment,
    pub surge: Allotment,
    pub parts: Parts,
    pub ceilings: Ceilings,
    pub warnings: Vec<String>,
}

impl<'a> Wants<'a> {
    /// Only the components that `runs` passes get pods.
    pub fn of(declared: &'a Demand, laid: &'a Demand, runs: impl Fn(&Component) -> bool) -> Self {
        let pairs = declared.components().iter().zip(laid.components());
        let pods = pairs.filter(|(declared, _)| runs(declared));
        let pods = pods.map(|(declared, laid)| Pods { declared, laid, count: laid.replicas });
        Self { pods: pods.collect(), lasting: QuotaUse::lasting_of(declared) }
    }

    /// What it cannot do without, and with `has_overhead` what is added to its pods too.
    pub fn least(&self, has_overhead: bool) -> QuotaUse {
        let mut least = self.lasting.clone();
        for Pods { declared, laid, count } in &self.pods {
            least += &use_of(if has_overhead { laid } else { declared }, *count);
        }
        least
    }

    /// Gives the declared demand, then the overhead, then the autoscalers' headroom, and with
    /// `has_own_surge` last a surge beyond the ordinary. The error says what `room` lacks for the first.
    pub fn within(mut self, room: &Quota, has_own_surge: bool) -> Result<Sizing, String> {
        room.shortfall(&self.least(false)).map_or(Ok(()), Err)?;
        let (whole, mut sizing) = (self.least(true), Sizing::default());
        let lacking = room.shortfall(&whole);
        sizing.limit.amounts = room.clamp(whole);
        sizing.warnings.extend(lacking.iter().map(|lacking| {
            format!("the tenant's quota is short of {lacking} for the pods' overhead, so some may be refused")
        }));

        self.add_headroom(room, &mut sizing);
        for pods in &self.pods {
            let (ordinary, size) =
                (pods.ordinary_surge(), lacking.as_ref().map_or(pods.laid, |_| pods.declared));
            let more = pods.laid.surge().saturating_sub(ordinary);
            let more = room.times(
                &sizing.limit.amounts,
                &use_of(pods.laid, 1),
                more * u32::from(has_own_surge),
            );
            sizing.limit.amounts += &use_of(pods.laid, more);
            sizing.limit.pods += i64::from(pods.count) + i64::from(more);
            sizing.surge.amounts += &use_of(size, ordinary);
            sizing.surge.pods += i64::from(ordinary);
            sizing.parts.insert(pods.declared.name.to_string(), use_of(pods.laid, pods.count));
        }
        Ok(sizing)
    }

    /// Each autoscaler first gets an equal share of what is left, and then what the others did not take.
    fn add_headroom(&mut self, room: &Quota, sizing: &mut Sizing) {
        let scaled = self.pods.iter_mut().filter_map(|pods| {
            let pod = pods.declared.pod.as_deref()?;
            let claims = pod.claim_templates.iter().map(|it| it.claim.spec.size().units());
            let mut each = use_of(pods.laid, 1);
            each.add_storage(Bytes(claims.fold(0, i64::saturating_add)));
            Some((pod.scaling.as_ref()?, each, pods))
        });
        let mut scaled: Vec<_> = scaled.collect();
        let all = u32::try_from(scaled.len()).unwrap_or(u32::MAX);
        for is_shared in [true, false] {
            for ((scaling, each, pods), waiting) in scaled.iter_mut().zip((1..=all).rev()) {
                let fitting = room.times(&sizing.limit.amounts, each, u32::MAX);
                let share = if is_shared { fitting / waiting } else { fitting };
                let more = share.min(scaling.most.saturating_sub(pods.count));
                sizing.limit.amounts += &each.times(more);
                pods.count += more;
            }
        }
        for (scaling, _, Pods { count, .. }) in scaled.iter().filter(|it| it.2.count < it.0.most) {
            let (workload, most) = (&scaling.workload, scaling.most);
            sizing.ceilings.insert(workload.clone(), *count);
            sizing.warnings.push(format!(
                "{workload}: the tenant's quota allows {count} of its autoscaler's maximum of {most} replicas"
            ));
        }
    }
}
