//! Whether the order in which a demand's pods are created matters, and which is the safest.
//!
//! kube-scheduler also weighs preferences, and spreads a workload's pods by default. So a pod may
//! land on any node that it fits, and only what holds wherever the others land is safe.

use std::cmp::Reverse;
use std::collections::HashMap;

use berth_model::Resources;
use berth_model::allocation::NodeAssignments;
use berth_model::demand::{Avoidance, Component};

use super::layout::Layout;
use crate::work::{self, LOOKUP};

/// The steps that the checks of one fit's order may take. After them, any order is taken to matter.
pub(super) const ORDERING: u64 = 20_000_000;

/// How many pods of one size fit.
fn slots(room: &Resources, size: &Resources) -> u64 {
    let each = size.amounts().map(|(resource, amount)| (room.get(resource) / amount).max(0));
    each.min().unwrap_or(i64::MAX).unsigned_abs()
}

/// How many of those a pod of the `other` size can push out.
fn displaced(size: &Resources, other: &Resources) -> u64 {
    let each = size.amounts().map(|(resource, amount)| {
        other.get(resource).unsigned_abs().div_ceil(amount.unsigned_abs())
    });
    each.max().unwrap_or(0)
}

fn is_per_node(rule: &Avoidance) -> bool {
    rule.topology_key.as_ref().is_none_or(|key| key == "kubernetes.io/hostname")
}

/// How one pod keeps out another that there is room for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exclusion {
    None,
    Node,
    /// From other nodes too.
    Domain,
}

impl Layout<'_> {
    fn exclusion(&self, one: usize, other: usize) -> Exclusion {
        let between = |from: usize, to: usize| {
            let peers = &self.components[from].peers;
            let avoided = peers.avoid.iter().filter(move |rule| rule.components.contains(&to));
            let is_spread =
                from != to && peers.spread.iter().any(|rule| rule.components.contains(&to));
            let avoided = avoided
                .map(|rule| if is_per_node(rule) { Exclusion::Node } else { Exclusion::Domain });
            avoided.chain(is_spread.then_some(Exclusion::Domain))
        };
        let pods = self.components[one].pod.as_ref().zip(self.components[other].pod.as_ref());
        let claims = pods.filter(|_| one != other).map(|(one, other)| {
            if one.claims.iter().any(|name| other.claims.contains(name)) {
                Exclusion::Domain
            } else if one.device_claims.is_empty() || other.device_claims.is_empty() {
                Exclusion::None
            } else {
                Exclusion::Node
            }
        });
        between(one, other)
            .chain(between(other, one))
            .chain(claims)
            .max()
            .unwrap_or(Exclusion::None)
    }

    /// The components in the order in which their pods are the least likely to strand one another:
    /// daemons, then those with the fewest nodes to spare, then the largest. One comes after those
    /// that it must be beside.
    pub(super) fn hardest_first(mut self) -> Vec<usize> {
        let mut waiting: Vec<usize> = (0..self.components.len()).collect();
        // Daemons have no choice, and narrow the others'. If one does not fit, no order helps.
        for daemon in waiting.iter().filter(|index| self.components[**index].is_daemon) {
            self.assign_daemon(*daemon).ok();
        }
        let attracting: Vec<_> = waiting.iter().map(|it| self.company(*it).attracting()).collect();
        waiting.sort_by_cached_key(|index| {
            let Component { requests, is_daemon, replicas, peers, .. } = &self.components[*index];
            let topology = self.peers_without_spread(*index);
            let existing = (0..self.node_set.to_come().start).take_while(|_| !self.work.is_over());
            let choices = existing.filter(|node| self.admits(*index, &topology, *node)).count();
            let is_apart =
                self.exclusion(*index, *index) > Exclusion::None || !peers.spread.is_empty();
            let spare = choices.saturating_sub(if is_apart { *replicas as usize } else { 1 });
            (!is_daemon, spare, Reverse((requests.cpu, requests.memory)))
        });
        let mut order = Vec::with_capacity(waiting.len());
        while !waiting.is_empty() {
            let is_ready = |index: &usize| {
                attracting[*index].iter().all(|it| it == index || !waiting.contains(it))
            };
            order.push(waiting.remove(waiting.iter().position(is_ready).unwrap_or(0)));
        }
        order
    }

    /// Says how the scheduler's preferences could put a pod where those that must be beside it do not fit, which
    /// no order prevents. Nothing has been assigned in `self`.
    pub(super) fn misleading_choice(&self) -> Option<String> {
        let (led, leader) = (0..self.components.len()).find_map(|own| {
            let mut leaders = self.company(own).attracting().into_iter();
            Some((own, leaders.find(|leader| self.could_mislead(*leader, own))?))
        })?;
        let [led, leader] = [led, leader].map(|index| &self.components[index].name);
        Some(format!(
            "they may put {leader} where the pods of {led} that must be beside it do not fit"
        ))
    }

    /// Whether a pod of `leader` may go to a domain that then lacks the room for its share of `own`'s.
    fn could_mislead(&self, leader: usize, own: usize) -> bool {
        let Component { requests, rules, replicas, .. } = &self.components[own];
        let first = &self.components[leader];
        let needed = match leader == own {
            true => replicas.saturating_sub(1),
            false => replicas.div_ceil(first.replicas.max(1)),
        };
        if leader != own && !self.likely_nodes(own).is_empty() {
            return false;
        }
        let choices = self.likely_nodes(leader);
        let fitting = |node: usize, room: &Resources| {
            let is_open = rules.obstacle(&self.node_set[node]).is_none();
            if is_open { slots(room, requests).min(needed.into()) } else { 0 }
        };
        let terms = self.components[own].pod_rules().affinity.iter();
        let has_time = || self.work.spend(2 * LOOKUP * self.node_set.len()) && self.may_survey(own);
        terms.take_while(|_| has_time()).any(|term| {
            let domain = |node: usize| self.node_set[node].labels.get(&term.topology_key);
            let mut by_domain = HashMap::<_, u64>::new();
            for node in 0..self.node_set.to_come().end {
                *by_domain.entry(domain(node)).or_default() += fitting(node, &self.room(own, node));
            }
            choices.iter().any(|&node| {
                let room = self.room(own, node);
                let lost = fitting(node, &room) - fitting(node, &room.less(&first.requests));
                let left = domain(node).map_or(0, |_| by_domain[&domain(node)] - lost);
                left < needed.into()
            })
        })
    }

    /// Whether the pods of the `others`, created first, might leave no node for one of `own`'s.
    /// `assignments` show that they all fit in some order. Nothing has been assigned in `self`.
    /// It assumes so, rather than let the work pass `until`.
    pub(super) fn could_strand(
        &self,
        own: usize,
        others: &[usize],
        assignments: &[NodeAssignments],
        until: u64,
    ) -> bool {
        let component = &self.components[own];
        let listed = assignments.iter().map(|nodes| 1 + nodes.len() / 4).sum::<usize>();
        if !self.work.spend(
            listed + others.len() * (component.peers.avoid.len() + component.peers.spread.len()),
        ) {
            return false;
        }
        let count = |index: usize| u64::from(assignments[index].values().sum::<u32>());
        let others = others.iter().filter(|other| **other != own && count(**other) > 0);
        let others: Vec<_> = others.map(|other| (*other, self.exclusion(own, *other))).collect();
        if count(own) == 0 || others.is_empty() || !self.may_survey(own) {
            return false;
        }
        let is_single = |(other, _): &(usize, _)| {
            self.components[*other].is_daemon || self.exclusion(*other, *other) > Exclusion::None
        };
        let are_single: Vec<_> = others.iter().map(is_single).collect();
        let counts: Vec<_> = others.iter().map(|(other, _)| count(*other)).collect();
        let steps = others
            .iter()
            .map(|it| LOOKUP + work::of_node_rules(&self.components[it.0].rules))
            .sum();
        let wanted = count(own);
        let alone = self.exclusion(own, own);
        // Where one replica's node decides another's, only the nodes that were found are known to do.
        let is_tied = alone == Exclusion::Domain
            || !component.peers.spread.is_empty()
            || component.pod.as_ref().is_some_and(|pod| {
                !pod.rules.affinity.is_empty() || pod.has_volumes() || !pod.device_claims.is_empty()
            });
        let (topology, mut rivals) = (self.peers_without_spread(own), vec![false; others.len()]);
        let most = if component.is_daemon || alone == Exclusion::Node { 1 } else { count(own) };
        // How many slots the pods of a rival can take, each of which lands on only one node.
        let loss = |(other, exclusion): &(usize, Exclusion), all: u64| {
            count(*other).saturating_mul(match exclusion {
                Exclusion::None => {
                    displaced(&component.requests, &self.components[*other].requests).min(most)
                }
                Exclusion::Node => most,
                Exclusion::Domain => all,
            })
        };
        let worst = others.iter().map(|it| loss(it, u64::MAX)).fold(0, u64::saturating_add);
        let (mut choices, mut all) = (Vec::new(), 0_u64);
        for (index, node) in self.node_set.iter().enumerate() {
            let most = match assignments[own].get(&node.name) {
                Some(found) if is_tied => (*found).into(),
                Some(_) => most,
                None if !is_tied && !component.is_daemon && self.admits(own, &topology, index) => {
                    most
                }
                None => continue,
            };
            let before = slots(&self.room(own, index), &component.requests).min(most);
            all = all.saturating_add(before);
            if all.saturating_sub(worst) >= wanted {
                return false;
            }
            choices.push((index, node, most, before));
        }
        // The slots that are left if every rival lands on every node.
        let mut safe = 0_u64;
        for (index, node, most, before) in choices {
            if !self.work.spend(steps) || self.work.spent() > until {
                return !self.work.is_over();
            }
            let mut room = self.room(own, index).into_owned();
            let (mut is_closed, mut here) = (false, Vec::new());
            for (place, (other, exclusion)) in others.iter().enumerate() {
                let Component { requests, rules, .. } = &self.components[*other];
                let fitting = slots(&self.room(*other, index), requests).min(counts[place]);
                let pods = if rules.obstacle(node).is_some() {
                    0
                } else if are_single[place] {
                    fitting.min(1)
                } else {
                    fitting
                };
                if pods > 0 || *exclusion == Exclusion::Domain {
                    room -= &requests.times(pods.try_into().unwrap_or(u32::MAX));
                    is_closed |= *exclusion > Exclusion::None;
                    here.push(place);
                }
            }
            let after = if is_closed { 0 } else { slots(&room, &component.requests).min(most) };
            safe = safe.saturating_add(after);
            if safe >= wanted {
                return false;
            }
            here.into_iter().filter(|_| after < before).for_each(|place| rivals[place] = true);
        }
        let lost =
            others.iter().zip(rivals).filter(|(_, is_rival)| *is_rival).map(|it| loss(it.0, all));
        lost.reduce(u64::saturating_add).is_some_and(|lost| all.saturating_sub(lost) < wanted)
    }
}
