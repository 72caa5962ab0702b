//! Gives a placement back the clusters that its caller knows it to have, and a restore has lost.
//!
//! Nothing is fitted: a refusal would have a deploy tool delete an application that runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Hold, NodeAssignments, Workload};
use berth_model::decision::{Action, Decision, Outcome};
use berth_model::demand::Component;
use berth_model::placement::{
    Arrival, Departure, Move, OPERATOR_PREFIX, Part, PartState, Placement, PlacementKey,
    PlacementSpec, Revision, Waiting,
};
use berth_model::tenant::QuotaUse;
use berth_model::{
    AllocationId, ClusterName, ComponentName, Error, NodeName, Reason, Resources, Timestamp,
};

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
    /// Whether it is held to the quota. A tenant could else delete a placement, spend what that
    /// frees, and have the placement given back.
    pub is_a_tenants: bool,
}

#[derive(Clone, Debug)]
pub struct CurrentShare {
    pub cluster: ClusterName,
    /// The replicas of each, and what one requests where that is known. `None` leaves all to the spec.
    pub components: Option<BTreeMap<ComponentName, (u32, Option<Resources>)>>,
    pub is_leaving: bool,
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
        Self { cluster, components: None, is_leaving: false, has_finished: false }
    }

    /// As that at `index` of `count`. It is no larger than it was, so that growth is still checked.
    fn workload(&self, spec: &PlacementSpec, (index, count): (u32, u32)) -> Arc<Workload> {
        let Some(had) = &self.components else {
            let even = |whole: u32| whole / count + u32::from(index < whole % count);
            return spec.workload_with(&Vec::from_iter(spec.whole().into_iter().map(even)));
        };
        let demand = spec.workload().demand.changed(|_, component| {
            let (replicas, requests) = had.get(&component.name).cloned().unwrap_or_default();
            if !component.is_daemon && replicas != component.replicas {
                component.scale_to(replicas);
            }
            if let Some(mut requests) = requests {
                requests.pods = component.requests.pods;
                component.requests = component.requests.at_most(&requests);
            }
        });
        Arc::new(Workload { demand, ..Workload::clone(spec.workload()) })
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

impl Ledger {
    /// Whether it may be from a backup, for all that this ledger has heard from its operator.
    pub fn is_unconfirmed(&self, placement: &Placement) -> bool {
        self.unconfirmed.contains(&placement.ticket) && placement.owner.starts_with(OPERATOR_PREFIX)
    }

    /// Its operator has seen nothing later than `seen`.
    pub fn confirm_placement(&mut self, key: &PlacementKey, seen: Revision) {
        if let Some(placement) = self.placements.get(key).filter(|it| !it.has_forgotten(seen)) {
            self.unconfirmed.remove(&placement.ticket);
        }
    }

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
            shares.iter().any(|share| share.cluster == it.cluster && !share.has_finished)
        };
        // Its record must not follow allocations that are half made.
        self.edit_placement(key, now, |new| {
            (new.parts, new.moves, new.landings, new.former) = Default::default();
            (new.loss, new.abandoned, new.has_given_up) = (None, None, false);
            new.waiting = Some(Waiting::new(new.ticket, now));
        });
        for gone in self.live_allocations_of(&old).iter().filter(|it| !stays(it)) {
            self.end_allocation(gone, "its placement had left before a restore".into(), false, now);
        }

        let (mut parts, mut decisions) = (Vec::new(), Vec::new());
        for (index, share) in (0..).zip(&shares) {
            let cluster = share.cluster.clone();
            if share.has_finished {
                let part = Part::new(cluster, AllocationId(self.ids.next(now)));
                parts.push(Part { state: PartState::Finished, ..part });
                continue;
            }
            let workload = share.workload(&old.spec, (index, shares.len() as u32));
            let own = self.allocation_on(&old, &cluster).cloned();
            let id = match own {
                Some(own)
                    if own.workload.pods == workload.pods
                        && own.workload.demand == workload.demand =>
                {
                    self.edit_allocation(&own, |new| {
                        (new.replaced_by, new.handed_over) = (None, None)
                    });
                    own.id
                }
                own => {
                    let (id, decision) = self.record_as_it_is(&cluster, own, workload, now)?;
                    decisions.push(decision);
                    id
                }
            };
            let is_paused = self.allocation(id)?.state == AllocationState::Paused;
            let state = if is_paused { PartState::Paused } else { PartState::Running };
            parts.push(Part { state, ..Part::new(cluster, id) });
        }

        let under_way = self.resume_move(&old.spec, &shares, &mut parts, now);
        let growth = self.use_of(key).beyond(&used);
        let tenant = key
            .tenant
            .as_ref()
            .and_then(|it| self.tenants.get(it))
            .filter(|_| current.is_a_tenants);
        if let Some(excess) = tenant.and_then(|it| it.quota.excess(&used, &growth)) {
            let problem = format!(
                "Berth has lost its record of {key}, and taking that back would pass the tenant's quota of {excess}"
            );
            return Err(Error::new(Reason::QuotaExceeded, problem));
        }
        self.edit_placement(key, now, |new| {
            (new.parts, new.moves) = (parts, Vec::from_iter(under_way));
            new.decision = decisions.last().and_then(|it: &Decision| it.id).or(new.decision);
            current.revision.into_iter().for_each(|seen| new.remember(seen));
        });
        for made in &decisions {
            if let Some((cluster, id)) = made.cluster().zip(made.allocation) {
                self.follow_change(cluster, id, now);
            }
        }
        Ok(decisions)
    }

    fn use_of(&self, key: &PlacementKey) -> QuotaUse {
        let account = key.tenant.as_ref().and_then(|it| self.accounts.get(it));
        account.map(|it| it.used.clone()).unwrap_or_default()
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
                    "it is on {cluster}, which is not registered: register that, or exclude it in the spec"
                );
                Err(Error::new(Reason::ClusterNotFound, problem).at("current_clusters"))
            }
            None => Ok(known),
        }
    }

    /// Makes or rewrites an allocation whose pods are its own if they exist, and are held for if not.
    fn record_as_it_is(
        &mut self,
        cluster: &ClusterName,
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
        if let Some(own) = &own {
            (new.id, new.create_time, new.state) = (own.id, own.create_time, own.state);
            decision.allocation = Some(own.id);
        }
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
        let expire_time = workload.hold_end(None, now);
        new.hold = Some(Hold {
            expire_time,
            assignments,
            prior_pods: None,
            rollout: None,
            is_grace: false,
        });

        let id = new.id;
        match own {
            Some(own) => drop(self.edit_allocation(&own, |it| *it = new)),
            None => {
                let new = Arc::new(new);
                self.supersede_expired(&workload);
                self.write(Arc::clone(&new));
                self.inherit_budget(&new);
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
        let is_told = spec.is_divided() || shares.iter().any(|it| it.is_leaving);
        let surplus = shares.len().saturating_sub(spec.most_clusters());
        let (mut from, mut to) = (Vec::new(), Vec::new());
        for (index, (share, part)) in shares.iter().zip(&*parts).enumerate() {
            let Some(own) = self.allocations.live(Some(part.allocation)).cloned() else { continue };
            if share.is_leaving || (!is_told && index < surplus) {
                from.push(own);
            } else {
                to.push(Arrival { allocation: own.id, before: Some(replicas_of(&own)) });
            }
        }
        if from.is_empty() || to.is_empty() {
            return None;
        }
        for old in &from {
            self.set_handed_over(old.id, declared_share(old));
        }
        let from = Vec::from_iter(from.iter().map(|it| it.id));
        for part in parts.iter_mut().filter(|it| from.contains(&it.allocation)) {
            part.departure = Some(Departure::Requested { to: None, knows_of_outage: false });
        }
        Some(Move { from, to, start_time: now, give_up_time: now + self.config.moves.timeout })
    }
}
