//! Has the decisions of a placement with several clusters speak of them as a set.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::decision::{Action, Decision, Member, Rejection, RejectionReason, Shortfall};
use berth_model::placement::{PlacementKey, PlacementSpec};
use berth_model::{ClusterName, Timestamp, listed};

use super::division::{Closest, NoDivision};
use super::goal::Goal;
use super::shares::sum;
use crate::ledger::Ledger;
use crate::schedule;

/// How many domains a refusal names.
const NAMED: usize = 10;

impl Ledger {
    fn member(&self, spec: &PlacementSpec, cluster: &ClusterName, share: &[u32]) -> Member {
        let domain =
            spec.terms().spread_by.as_ref().and_then(|key| self.cluster(cluster).ok()?.label(key));
        Member {
            cluster: cluster.clone(),
            domain: domain.map(Into::into),
            replicas: spec.divided().map(|it| it.name.clone()).zip(share.iter().copied()).collect(),
            allocation: None,
        }
    }

    /// The last of them is the one that a reply shows, so it has the others' warnings too.
    pub(super) fn explain_set(&self, key: &PlacementKey, decisions: &mut [Decision]) {
        let Some(placement) = self.placements.get(key) else {
            return;
        };
        let members = placement.members().filter_map(|part| {
            let share =
                placement.spec.share_in(&self.allocations.get(part.allocation)?.workload.demand);
            Some(Member {
                allocation: Some(part.allocation),
                ..self.member(&placement.spec, &part.cluster, &share)
            })
        });
        let members: Vec<_> = members.collect();
        decisions.iter_mut().for_each(|it| it.members.clone_from(&members));
        let Some((last, others)) = decisions.split_last_mut() else { return };
        for warning in others.iter().flat_map(|it| &it.warnings) {
            if !last.warnings.contains(warning) {
                last.warnings.push(warning.clone());
            }
        }
    }

    /// For a division that has no cluster to try.
    pub(super) fn bare_refusal(&self, goal: &Goal, now: Timestamp) -> Decision {
        let mut refusal =
            Decision::new(Action::Resize, Arc::clone(goal.spec().workload()), None, now);
        let rejection = |cluster: &ClusterName| Rejection {
            cluster: cluster.clone(),
            reason: RejectionReason::Excluded,
            message: "it takes no more replicas while it does not answer, or is to be left".into(),
            saved_for: None,
        };
        refusal.rejections.extend(goal.seats.iter().map(|it| rejection(&it.cluster)));
        refusal
    }

    /// `made` are the decisions before the refusal, which have been undone.
    pub(super) fn explain_shortfall(
        &self,
        goal: &Goal,
        made: &[Decision],
        no_division: Option<NoDivision>,
        refusal: &mut Decision,
    ) {
        let spec = goal.spec();
        if !spec.may_have_several() || refusal.is_over_quota() {
            return;
        }
        let new = made.iter().filter_map(|it| it.cluster()).filter(|it| goal.seat_on(it).is_none());
        let all = goal.seats.iter().map(|it| &it.cluster).chain(new);
        let mut found: Closest = all.map(|it| (it.clone(), Vec::new())).collect();
        let too_small = refusal.rejections.first().filter(|_| refusal.action == Action::Resize);
        let shortfall = match (no_division, too_small) {
            (Some(NoDivision::WorkLimit), _) => {
                let message =
                    "the work limit was reached before a division of its replicas was found";
                Shortfall { message: message.into(), domains: Vec::new() }
            }
            (Some(NoDivision::NoRoom(closest)), _) => {
                found = closest;
                self.shortfall(goal, &found)
            }
            (None, Some(Rejection { cluster, .. })) => {
                found.retain(|it| it.0 != *cluster);
                let domains = Vec::from_iter(self.member(spec, cluster, &[]).domain);
                in_domains(spec, "it grows on all its clusters or on none".into(), domains)
            }
            (None, None) => self.shortfall(goal, &found),
        };
        refusal.members =
            found.iter().map(|(cluster, share)| self.member(spec, cluster, share)).collect();
        refusal.shortfall = Some(shortfall.into());
    }

    /// Where the clusters that were `found` are too few, or take too few replicas.
    fn shortfall(&self, goal: &Goal, found: &Closest) -> Shortfall {
        let (spec, count, least) = (goal.spec(), found.len(), *goal.clusters.start());
        let may_have_more = count < least.max(*goal.clusters.end());
        let domains = if may_have_more { self.other_domains(goal, found) } else { Vec::new() };
        let mut message = match count {
            _ if count >= least && spec.is_divided() => too_few_replicas(goal, found),
            0 => format!("it needs {least} cluster(s), and none would do"),
            _ => format!(
                "it needs {least} clusters, and only {} would do",
                listed(found.iter().map(|it| &it.0))
            ),
        };
        if let Some(key) =
            spec.terms().spread_by.as_ref().filter(|_| domains.is_empty() && count < least)
        {
            message += &match count {
                0 => format!(", since none that it may use has the label {key}"),
                _ => format!(", and no other {key} has a cluster that it may use"),
            };
        }
        in_domains(spec, message, domains)
    }

    /// Those that have a cluster which the spec allows, and none of the `found`.
    fn other_domains(&self, goal: &Goal, found: &Closest) -> Vec<String> {
        let (mut siblings, Ok(scope)) = (goal.siblings.clone(), self.scope_of(&goal.placement))
        else {
            return Vec::new();
        };
        found.iter().filter_map(|it| self.cluster(&it.0).ok()).for_each(|it| siblings.add(it));
        let allowed = self.clusters().filter(|it| {
            schedule::check_bounds(it, scope, goal.spec().workload()).is_ok()
                && siblings.check_allowed(it).is_ok()
        });
        let domains: BTreeSet<_> = allowed.filter_map(|it| siblings.domain_of(it)).collect();
        domains.into_iter().take(NAMED).map(Into::into).collect()
    }
}

fn in_domains(spec: &PlacementSpec, mut message: String, domains: Vec<String>) -> Shortfall {
    if let Some(key) = spec.terms().spread_by.as_ref().filter(|_| !domains.is_empty()) {
        message += &format!(", and there is no room in {key} {}", domains.join(" or "));
    }
    Shortfall { message, domains }
}

fn too_few_replicas(goal: &Goal, found: &Closest) -> String {
    let placed = sum(found.iter().map(|it| &it.1), goal.totals.len());
    let Some((index, component)) =
        goal.spec().divided().enumerate().find(|(it, _)| placed[*it] < goal.totals[*it])
    else {
        return "one of its clusters has no room for even one of each divided component".into();
    };
    let shares =
        listed(found.iter().map(|(cluster, share)| format!("{} on {cluster}", share[index])));
    let (name, most) = (&component.name, found.len().max(*goal.clusters.end()));
    format!(
        "up to {most} cluster(s) have room for {} of the {} replicas of {name} ({shares})",
        placed[index], goal.totals[index]
    )
}
