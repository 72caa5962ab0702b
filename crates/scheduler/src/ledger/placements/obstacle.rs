//! Says why a placement waits, and what could let it in.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::decision::{Decision, RejectionReason};
use berth_model::placement::{Nomination, Placement, WaitReason};
use berth_model::{Reason, Resource, TenantName, Timestamp, listed};

use super::Progress;
use super::admission::{Admission, Occasion};
use super::division::{Division, Outlook};
use super::emptying::Emptying;
use super::failover::Pause;
use super::goal::{Goal, Slot};
use super::supposition::Want;
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::schedule::{self, Scope};

const SPELLED_OUT: usize = 3;

/// Whether the caller may be told the names of a tenant's placements.
pub(super) type MayKnow<'a> = &'a dyn Fn(Option<&TenantName>) -> bool;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub reason: WaitReason,
    pub message: String,
}

/// What would have to happen for a cluster to take a waiter, the likeliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hope {
    Room,
    Quota,
    Cluster,
    None,
}

fn abridged(mut items: Vec<String>, separator: &str, before_rest: &str) -> String {
    let more = items.len().saturating_sub(SPELLED_OUT);
    items.truncate(SPELLED_OUT);
    let rest = if more > 0 { format!("{before_rest}and {more} more") } else { String::new() };
    items.join(separator) + &rest
}

impl Ledger {
    pub(super) fn obstacle(
        &mut self,
        placement: &Arc<Placement>,
        may_know: MayKnow<'_>,
        now: Timestamp,
    ) -> Obstacle {
        let say = |reason, message| Obstacle { reason, message };
        let admit = |it: &mut Self| {
            it.admit(&placement.key, Occasion::Queue, None, &mut Progress::default(), now)
        };
        let mut refusal = match self.trial(admit) {
            Admission::Refused(refusal) => refusal,
            Admission::Met | Admission::Unfinished => {
                return say(WaitReason::Turn, "it fits now, and is about to have its turn".into());
            }
            Admission::Paused(pause @ Pause::Rate) => {
                return say(WaitReason::Turn, pause.to_string());
            }
            Admission::Paused(pause) => return say(WaitReason::FailoverPaused, pause.to_string()),
            Admission::Barred(error) if error.reason == Reason::TenantSuspended => {
                return say(WaitReason::Suspension, format!("{error}: it waits for a resume"));
            }
            Admission::Barred(error) if error.reason == Reason::InvalidField => {
                return say(WaitReason::NeverFits, error.message);
            }
            Admission::Barred(error) => return say(WaitReason::Cluster, error.message),
        };
        refusal.name_waiters(may_know);
        let (why, mut causes) =
            (refusal.refusal().map(|it| it.message).unwrap_or_default(), Vec::new());
        let goal = self.unmet_goals(placement, now).next().zip(self.scope_of(placement).ok());
        let hope = goal.map_or(Hope::Room, |(goal, scope)| {
            self.hope((&goal, scope), &refusal, &mut causes, now)
        });
        match (hope, self.scope_for(placement)) {
            (Hope::None, _) if !(causes.is_empty() && refusal.is_over_quota()) => {
                let shortfall = refusal.shortfall.iter().map(|it| format!("{}; ", it.message));
                let causes = if causes.is_empty() {
                    why
                } else {
                    shortfall.chain([abridged(causes, "; ", "; ")]).collect()
                };
                let message = format!(
                    "it could never fit on the clusters as they are, even if they were empty: {causes}"
                );
                say(WaitReason::NeverFits, message)
            }
            (_, Err(excess)) => say(WaitReason::Quota, format!("it waits for quota: {excess}")),
            _ if refusal.is_over_quota() => {
                say(WaitReason::Quota, format!("it waits for quota: {why}"))
            }
            _ if !placement.nominations().is_empty() => self.saved_room(placement),
            (Hope::Room, _) if let Some(end) = self.backoff_end(placement, now) => {
                let minutes = end.since(now).as_secs() / 60 + 1;
                let message = format!(
                    "it waits for room, and none is saved for up to {minutes} min, since its tenant's \
                     last nomination ended unused; {why}"
                );
                say(WaitReason::Room, message)
            }
            (Hope::Room, _) => say(WaitReason::Room, format!("it waits for room: {why}")),
            (Hope::Quota, _) => {
                say(WaitReason::Quota, format!("it waits for its namespace's quota: {why}"))
            }
            (Hope::Cluster | Hope::None, _) => {
                say(WaitReason::Cluster, format!("it waits for a cluster: {why}"))
            }
        }
    }

    /// The least hope of any cluster that a goal needs. `causes` get the reasons why some have none.
    fn hope(
        &self,
        (goal, scope): (&Goal, Scope<'_>),
        refusal: &Decision,
        causes: &mut Vec<String>,
        now: Timestamp,
    ) -> Hope {
        let is_fleet_empty = refusal.rejections.is_empty() && refusal.other_rejections.is_empty();
        // A move is no fault of its spec's.
        let least = if is_fleet_empty || goal.is_move() { Hope::Cluster } else { Hope::None };
        if goal.spec().is_divided() {
            return self.hope_of_division((goal, scope), refusal, now).min(least);
        }
        let (want, slots) = (Want::new(&goal.placement, scope, &[]), goal.slots_of_copies());
        let (pinned, new): (Vec<_>, Vec<_>) = slots.iter().partition(|it| it.cluster.is_some());
        let mut hope_of = |slot: &Slot, count: usize| {
            let mut by_domain = BTreeMap::new();
            for entry in self.within_reach((slot, &want), &goal.siblings) {
                let domain =
                    goal.siblings.domain_of(&entry.cluster).unwrap_or(entry.cluster.name.as_str());
                let best = by_domain.entry(domain).or_insert(Hope::None);
                if *best != Hope::Room {
                    *best = self.hope_on(entry, &want, causes, now).min(*best);
                    if *best == Hope::Room
                        && by_domain.values().filter(|it| **it == Hope::Room).count() == count
                    {
                        break;
                    }
                }
            }
            let mut hopes = Vec::from_iter(by_domain.into_values());
            hopes.sort();
            hopes.get(count - 1).copied().unwrap_or(Hope::None)
        };
        let of_new = new.first().map(|slot| hope_of(slot, new.len()));
        let worst = pinned.iter().map(|slot| hope_of(slot, 1)).chain(of_new).max();
        // A cluster that it has left opens again once its pods there have gone.
        let has_left_any = !goal.placement.former.is_empty();
        worst.unwrap_or(Hope::Room).min(if has_left_any { Hope::Cluster } else { least })
    }

    fn hope_on(
        &self,
        entry: &ClusterEntry,
        want: &Want<'_>,
        causes: &mut Vec<String>,
        now: Timestamp,
    ) -> Hope {
        use RejectionReason::{
            Excluded, InsufficientResources, InsufficientStorage, NamespaceQuota, NoNodeFits,
            NotAdmitted, NotChecked, WorkLimit,
        };
        let Err(rejection) = Emptying::of(self, entry, want, &[], now) else { return Hope::Room };
        match rejection.reason {
            InsufficientResources
            | InsufficientStorage
            | NoNodeFits
            | NotAdmitted
            | NotChecked
            | WorkLimit => {
                causes.push(format!("{}: {}", rejection.cluster, rejection.message));
                Hope::None
            }
            // Its own pods, from before it was preempted, must go.
            Excluded => Hope::Room,
            NamespaceQuota => Hope::Quota,
            _ => Hope::Cluster,
        }
    }

    fn hope_of_division(
        &self,
        (goal, scope): (&Goal, Scope<'_>),
        refusal: &Decision,
        now: Timestamp,
    ) -> Hope {
        let (want, anywhere) = (
            Want::new(&goal.placement, scope, &goal.spec().least_share()),
            Slot { cluster: None, share: Vec::new() },
        );
        let mut hopes =
            self.within_reach((&anywhere, &want), &goal.siblings).into_iter().map(|it| {
                Some(self.hope_on(it, &want, &mut Vec::new(), now))
                    .filter(|it| *it != Hope::Room)
                    .unwrap_or(Hope::None)
            });
        let is_held_up =
            goal.seats.iter().any(|it| it.is_closed) || !goal.placement.former.is_empty();
        if Division::new(self, (goal, scope), Outlook::Emptied, now).fewest().is_ok()
            || self.allocations.with_same_name(goal.spec().workload()).any(|it| it.is_making_way())
            || refusal.rejections.iter().any(|it| it.reason == RejectionReason::SavedRoom)
        {
            Hope::Room
        } else if refusal.rejections.iter().any(|it| it.reason == RejectionReason::NamespaceQuota) {
            Hope::Quota
        } else if is_held_up || hopes.any(|it| it == Hope::Cluster) {
            Hope::Cluster
        } else {
            Hope::None
        }
    }

    fn saved_room(&self, placement: &Placement) -> Obstacle {
        let each = placement
            .nominations()
            .iter()
            .map(|it| self.saved_on(it, placement.nominations().len() > 1));
        let saved = format!("room is saved for it {}", abridged(each.collect(), "; and ", "; "));
        match placement.has_preempted() {
            true => Obstacle {
                reason: WaitReason::Preemption,
                message: format!(
                    "it waits for the owners of preempted placements to remove their pods: {saved}"
                ),
            },
            false => Obstacle {
                reason: WaitReason::Room,
                message: format!("it waits for room: {saved}"),
            },
        }
    }

    fn saved_on(
        &self,
        nomination @ Nomination { cluster, nodes, .. }: &Nomination,
        is_one_of_several: bool,
    ) -> String {
        let left = self
            .observed(cluster)
            .map(|it| schedule::left_to_free(&it.capacity, nomination))
            .unwrap_or_default();
        let amounts = left.amounts().map(|(it, amount)| match it {
            Resource::Pods => format!("{amount} pod slot(s)"),
            _ => format!("{} of {it}", it.readable(amount)),
        });
        let left = match listed(amounts) {
            none if none.is_empty() && is_one_of_several => "it is free".into(),
            none if none.is_empty() => "other pods must still leave".into(),
            some => format!("{some} must still be freed"),
        };
        let names = abridged(nodes.keys().map(ToString::to_string).collect(), ", ", " ");
        format!("on {cluster} ({names}), where {left}")
    }
}
