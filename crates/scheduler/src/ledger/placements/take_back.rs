//! Gives a placement back the clusters that its caller knows it to have, and a restore has lost.
//!
//! Nothing is fitted: a refusal would have a deploy tool delete an application that runs.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Hold, NodeAssignments, Workload};
use berth_model::decision::{Action, Decision, Outcome};
use berth_model::demand::{Component, Demand};
use berth_model::placement::{
    Arrival, Departure, Loss, LossCause, Move, Part, PartState, Placement, PlacementKey,
    PlacementSpec, Revision, Waiting,
};
use berth_model::tenant::QuotaUse;
use berth_model::{AllocationId, ClusterName, Error, NodeName, Reason, Timestamp};

use super::arrangement::replicas_of;
use crate::ledger::Ledger;
use crate::ledger::accounts::declared_share;
use crate::node_set::NodeSet;
use crate::schedule::{self, Applicant};

/// No node can have this name, so each replica that is held there is moved to a pod or to a real node.
const NO_NODE: &str = "(none yet)";

/// A placement as its caller last saw it.
#[derive(Clone, Debug, Default)]
pub struct Current {
    pub revision: Option<Revision>,
    pub shares: Vec<CurrentShare>,
    pub lost_cluster: Option<ClusterName>,
    pub has_expired: bool,
    /// Whether it is held to the quota. A tenant could else delete a placement, spend what that
    /// frees, and have the placement given back.
    pub is_a_tenants: bool,
}

#[derive(Clone, Debug)]
pub struct CurrentShare {
    pub cluster: ClusterName,
    /// The id of its allocation, which no stored one of anything else may have.
    pub allocation: Option<AllocationId>,
    /// With its daemons counted. `None` leaves all to the spec.
    pub granted: Option<Demand>,
    /// Whether that is an earlier spec's.
    pub is_outdated: bool,
    /// Why a move leaves it.
    pub departure: Option<Departure>,
    pub has_finished: bool,
}

impl Current {
    pub(super) fn is_forgotten_by(&self, placement: Option<&Arc<Placement>>) -> bool {
        match placement {
            Some(placement) => self.revision.is_some_and(|seen| placement.has_forgotten(seen)),
            None => self.revision.is_some() || !self.shares.is_empty(),
        }
    }
}

impl CurrentShare {
    pub fn on(cluster: ClusterName) -> Self {
        let (allocation, granted, is_outdated, departure, has_finished) = Default::default();
        Self { cluster, allocation, granted, is_outdated, departure, has_finished }
    }

    /// As that at `index` of `count`. It is as large as it was, so that growth is still checked.
    fn workload(&self, spec: &PlacementSpec, (index, count): (u32, u32)) -> Arc<Workload> {
        match &self.granted {
            None => {
                let even = |whole: u32| whole / count + u32::from(index < whole % count);
                spec.workload_with(&Vec::from_iter(spec.whole().into_iter().map(even)))
            }
            Some(granted) if self.is_outdated => Arc::new(Workload {
                demand: granted.with_daemons_uncounted(),
                pod_overhead: None,
                pays_overhead: false,
                ..Workload::clone(spec.workload())
            }),
            Some(granted) => spec.workload_scaled_as(granted).into(),
        }
    }

    /// For a cluster whose nodes are not known.
    fn with_daemons_counted(&self, demand: &Demand) -> Demand {
        demand.changed(|_, component| {
            let had = self
                .granted
                .iter()
                .flat_map(Demand::components)
                .find(|it| it.name == component.name);
            component.replicas =
                had.filter(|_| component.is_daemon).map_or(component.replicas, |it| it.replicas);
        })
    }
}

fn unassigned(component: &Component, node_set: Option<&NodeSet>) -> NodeAssignments {
    if !component.is_daemon {
        let all = (NodeName::trusted(NO_NODE), component.replicas);
        return Some(all).filter(|_| component.replicas > 0).into_iter().collect();
    }
    let nodes = node_set.into_iter().flat_map(|it| &it.observation.nodes);
    nodes
        .filter(|it| component.rules.obstacle(it).is_none())
        .map(|it| (it.name.clone(), 1))
        .collect()
}

/// In all that a live allocation cannot be given without a check.
fn is_the_same(one: &Workload, other: &Workload) -> bool {
    (&one.pods, &one.spread_group, &one.demand) == (&other.pods, &other.spread_group, &other.demand)
}

impl Ledger {
    /// Returns a decision for each allocation that it makes or changes.
    pub(super) fn take_back(
        &mut self,
        key: &PlacementKey,
        current: &Current,
        now: Timestamp,
    ) -> Result<Vec<Decision>, Error> {
        self.withdraw_nominations(key, now);
        let old = Arc::clone(self.placement(key)?);
        let shares = self.known_shares(&old.spec, current)?;
        let used = self.use_of(key);
        let stays = |it: &Arc<Allocation>| {
            let is_it = |share: &CurrentShare| {
                share.cluster == it.cluster && share.allocation.is_none_or(|id| id == it.id)
            };
            shares.iter().any(|share| is_it(share) && !share.has_finished)
        };
        // Its record must not follow allocations that are half made.
        self.edit_placement(key, now, |new| {
            (new.parts, new.moves, new.landings, new.former) = Default::default();
            (new.loss, new.abandoned, new.has_given_up) = (None, None, current.has_expired);
            new.waiting = (!current.has_expired).then(|| Waiting::new(new.ticket, now));
        });
        for gone in self.live_allocations_of(&old).iter().filter(|it| !stays(it)) {
            self.end_allocation(gone, "its placement had left before a restore".into(), false, now);
        }

        let (mut parts, mut decisions) = (Vec::new(), Vec::new());
        for (index, share) in (0..).zip(&shares) {
            let workload = share.workload(&old.spec, (index, shares.len() as u32));
            let own = self.allocation_on(&old, &share.cluster).cloned();
            let id = match own {
                Some(own) if is_the_same(&own.workload, &workload) => {
                    self.edit_allocation(&own, |new| {
                        (new.replaced_by, new.handed_over) = (None, None)
                    });
                    own.id
                }
                own => {
                    let (id, decision) = self.record_as_it_is(share, own, workload, now)?;
                    decisions.push(decision);
                    id
                }
            };
            let state = match self.allocation(id)?.state {
                _ if share.has_finished && share.is_outdated => PartState::Due,
                _ if share.has_finished => PartState::Finished,
                AllocationState::Paused => PartState::Paused,
                _ => PartState::Running,
            };
            parts.push(Part { state, ..Part::new(share.cluster.clone(), id) });
        }

        let under_way = self.resume_move(&old.spec, &shares, &mut parts, now);
        let loss = current.lost_cluster.clone().map(|cluster| Loss {
            cluster,
            allocation: AllocationId(self.ids.next(now)),
            cause: LossCause::Forgotten,
        });
        self.edit_placement(key, now, |new| {
            (new.parts, new.moves, new.loss) = (parts, Vec::from_iter(under_way), loss);
            new.decision = decisions.last().and_then(|it: &Decision| it.id).or(new.decision);
            current.revision.into_iter().for_each(|seen| new.remember(seen));
        });
        self.doubt(&old);
        for made in &decisions {
            if let Some(own) = self.allocations.live(made.allocation).cloned() {
                self.follow_change(&own.cluster, own.id, now);
            }
        }
        if current.is_a_tenants && self.check_growth(key, &used).is_err() {
            // Its spec may ask for less by now.
            decisions.extend(self.resize_in_place(key, now)?);
            self.check_growth(key, &used)?;
        }
        Ok(decisions)
    }

    fn use_of(&self, key: &PlacementKey) -> QuotaUse {
        let account = key.tenant.as_ref().and_then(|it| self.accounts.get(it));
        account.map(|it| it.used.clone()).unwrap_or_default()
    }

    /// `used` is what its tenant was charged before.
    fn check_growth(&self, key: &PlacementKey, used: &QuotaUse) -> Result<(), Error> {
        let (tenant, growth) = (
            key.tenant.as_ref().and_then(|it| self.tenants.get(it)),
            self.use_of(key).beyond(used),
        );
        let Some(excess) = tenant.and_then(|it| it.quota.excess(used, &growth)) else {
            return Ok(());
        };
        let problem =
            format!("{key} would pass the tenant's quota of {excess}: raise that, or ask for less");
        Err(Error::new(Reason::QuotaExceeded, problem))
    }

    /// A cluster that is not registered may only have been forgotten too, so the spec must give it up.
    fn known_shares<'a>(
        &self,
        spec: &PlacementSpec,
        current: &'a Current,
    ) -> Result<Vec<&'a CurrentShare>, Error> {
        let (known, unknown): (Vec<_>, Vec<_>) =
            current.shares.iter().partition(|it| self.clusters.contains(&it.cluster));
        match unknown.iter().find(|it| !spec.workload().exclude_clusters.contains(&it.cluster)) {
            Some(CurrentShare { cluster, .. }) => {
                let problem = format!(
                    "it is on {cluster}, which is not registered: register that, or add it to exclude_clusters"
                );
                Err(Error::new(Reason::ClusterNotFound, problem).at("current_clusters"))
            }
            None => Ok(known),
        }
    }

    /// Makes or rewrites an allocation whose pods are its own if they exist, and are held for if not.
    fn record_as_it_is(
        &mut self,
        share @ CurrentShare { cluster, .. }: &CurrentShare,
        own: Option<Arc<Allocation>>,
        workload: Arc<Workload>,
        now: Timestamp,
    ) -> Result<(AllocationId, Decision), Error> {
        self.check_active(&workload)?;
        let mut decision =
            Decision::new(Action::Adopt, Arc::clone(&workload), workload.pool.clone(), now);
        decision.outcome = Outcome::Placed;
        let mut new = self.new_allocation(&mut decision, cluster.clone());
        // Its pods may be known by its id.
        match &own {
            Some(own) => {
                (new.id, new.create_time, new.state) = (own.id, own.create_time, own.state);
                // The store tells a new allocation by the decision that made it.
                new.decision = own.decision;
            }
            None => {
                new.id = share
                    .allocation
                    .filter(|it| self.allocations.get(*it).is_none())
                    .unwrap_or(new.id)
            }
        }
        decision.allocation = Some(new.id);
        let entry = self.entry(cluster)?;
        decision.candidates.push(entry.candidate(0.0, false, now));
        let node_set = entry.observed.as_ref().map(|it| &*it.capacity.node_set);
        let applicant = node_set
            .map(|it| (Applicant::new(Some(new.id), &workload, &it.observation.objects), it));
        new.overhead = workload.overhead_on(&entry.cluster).cloned();
        let demand = schedule::admit(&workload.demand, new.overhead.as_ref(), applicant).demand;
        let assignments =
            Vec::from_iter(demand.components().iter().map(|it| unassigned(it, node_set)));
        new.record_fit(&demand, &assignments);
        if node_set.is_none() {
            new.laid =
                Some(share.with_daemons_counted(&demand)).filter(|it| *it != workload.demand);
        }
        let expire_time = workload.hold_end(None, now);
        new.hold = Some(Hold {
            expire_time,
            assignments,
            prior_pods: None,
            rollout: None,
            is_grace: false,
        });

        if share.has_finished {
            new.end(AllocationState::Released, "its Jobs have finished".into(), now);
        }

        let id = new.id;
        match own {
            Some(own) => drop(self.edit_allocation(&own, |it| *it = new)),
            None => {
                let new = Arc::new(new);
                self.supersede_expired(&workload);
                self.write(Arc::clone(&new));
                if !share.has_finished {
                    self.inherit_budget(&new);
                }
            }
        }
        self.edit_observed(cluster, |observed| observed.has_unassigned = true);
        Ok((id, decision))
    }

    /// Has the clusters that it was leaving wait for the pods on the others. Of too many copies, the
    /// first are taken for the old ones, so that none goes before Berth has seen the rest run.
    fn resume_move(
        &mut self,
        spec: &PlacementSpec,
        shares: &[&CurrentShare],
        parts: &mut [Part],
        now: Timestamp,
    ) -> Option<Move> {
        let is_told = spec.is_divided() || shares.iter().any(|it| it.departure.is_some());
        let surplus = shares.len().saturating_sub(spec.most_clusters());
        let (mut from, mut to) = (Vec::new(), Vec::new());
        for (index, (share, part)) in shares.iter().zip(parts).enumerate() {
            let Some(own) = self.allocations.live(Some(part.allocation)).cloned() else { continue };
            let presumed = Departure::Requested { to: None, knows_of_outage: false };
            match share.departure.clone().or((!is_told && index < surplus).then_some(presumed)) {
                Some(departure) => from.push((own, part, departure)),
                None => to.push(Arrival { allocation: own.id, before: Some(replicas_of(&own)) }),
            }
        }
        if from.is_empty() || to.is_empty() {
            return None;
        }
        let leave = |(old, part, departure): (Arc<Allocation>, &mut Part, Departure)| {
            self.set_handed_over(old.id, declared_share(&old));
            (part.is_drained, part.departure) = (departure == Departure::Drain, Some(departure));
            old.id
        };
        let from = from.into_iter().map(leave).collect();
        Some(Move { from, to, start_time: now, give_up_time: now + self.config.moves.timeout })
    }
}
