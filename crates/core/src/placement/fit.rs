//! Lays replicas on nodes as kube-scheduler would.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BinaryHeap};

use crate::node_rules::Obstacle;
use crate::resources::Resource;
use crate::room::Room;
use crate::{Component, ComponentName, Demand, Node, NodeRules, Resources, Spots};

/// A node that a replica fits on. The scheduler's choice compares greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bid {
    /// The bits of a float that is not negative, which order as the float does.
    score: u64,
    node: Reverse<usize>,
}

impl Bid {
    /// The scheduler adds the mean of the free shares of cpu and memory to their balance,
    /// `1 - |difference| / 2`. That sum is 1 plus the smaller share, so this ranks by the latter.
    fn of(index: usize, node: &Node, free: &Resources, requests: &Resources) -> Option<Self> {
        if free.lacks(requests).is_some() {
            return None;
        }
        let share = |resource| {
            let left = free.get(resource).saturating_sub(requests.get(resource));
            left.max(0) as f64 / node.allocatable.get(resource).max(1) as f64
        };
        let score = share(Resource::Cpu).min(share(Resource::Memory));
        Some(Self { score: score.to_bits(), node: Reverse(index) })
    }
}

/// Nodes, with replicas laid on them for trial.
pub(crate) struct Layout<'a> {
    nodes: &'a [Node],
    free: &'a [Resources],
    /// Overrides `free` where something was laid.
    left: BTreeMap<usize, Resources>,
}

impl<'a> Layout<'a> {
    pub(crate) fn new(nodes: &'a [Node], free: &'a [Resources]) -> Self {
        Self { nodes, free, left: BTreeMap::new() }
    }

    fn free(&self, index: usize) -> &Resources {
        self.left.get(&index).unwrap_or(&self.free[index])
    }

    fn bids(&self, requests: &Resources, rules: &NodeRules) -> impl Iterator<Item = Bid> {
        let allowed =
            self.nodes.iter().enumerate().filter(|(_, node)| rules.obstacle(node).is_none());
        allowed.filter_map(|(index, node)| Bid::of(index, node, self.free(index), requests))
    }

    /// The node that the scheduler would give one pod.
    pub(crate) fn best_node(&self, requests: &Resources, rules: &NodeRules) -> Option<usize> {
        self.bids(requests, rules).max().map(|bid| bid.node.0)
    }

    /// Lays every replica, or returns the number of the first that fits nowhere.
    fn lay(&mut self, component: &Component) -> Result<Spots, u32> {
        let mut bids: BinaryHeap<Bid> = self.bids(&component.requests, &component.rules).collect();
        let mut spots = Spots::new();
        for replica in 1..=component.replicas {
            let index = bids.pop().ok_or(replica)?.node.0;
            let node = &self.nodes[index];
            let left = self.left.entry(index).or_insert_with(|| self.free[index].clone());
            *left -= &component.requests;
            bids.extend(Bid::of(index, node, left, &component.requests));
            *spots.entry(node.name.clone()).or_default() += 1;
        }
        Ok(spots)
    }

    /// Says what keeps a replica off each node, in the manner of the scheduler's own events.
    fn explain(&self, component: &Component, replica: u32) -> String {
        let mut obstacles = BTreeMap::<Obstacle<'_>, u32>::new();
        let mut shortages = Vec::<(Resource<'_>, u32, i64)>::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let free = self.free(index);
            if let Some(obstacle) = component.rules.obstacle(node) {
                *obstacles.entry(obstacle).or_default() += 1;
            } else if let Some(resource) = free.lacks(&component.requests) {
                let has = free.get(resource).max(0);
                match shortages.iter_mut().find(|(short, ..)| *short == resource) {
                    Some((_, count, most)) => (*count, *most) = (*count + 1, has.max(*most)),
                    None => shortages.push((resource, 1, has)),
                }
            }
        }

        let shortages = shortages.into_iter().map(|(resource, count, most)| match resource {
            Resource::Pods => format!("{count} with no pod slot"),
            _ => format!(
                "{count} short of {resource} ({} needed, at most {} free)",
                resource.readable(component.requests.get(resource)),
                resource.readable(most),
            ),
        });
        // A cluster may give every node a taint of its own.
        let obstacles = obstacles.into_iter().take(6).map(|(obstacle, count)| match obstacle {
            Obstacle::NotReady => format!("{count} not ready"),
            Obstacle::Cordoned => format!("{count} cordoned"),
            Obstacle::Selector => format!("{count} outside its node selector"),
            Obstacle::Taint(key) => format!("{count} tainted with {key}"),
        });
        let causes = shortages.chain(obstacles).collect::<Vec<_>>().join(", ");
        match component.replicas {
            1 => format!("no node fits {}: {causes}", component.name),
            all => {
                format!("no node fits replica {replica} of {all} of {}: {causes}", component.name)
            }
        }
    }
}

/// Where every replica of a demand goes.
#[derive(Debug)]
pub(crate) struct Fit {
    /// By component.
    pub(crate) spots: Vec<Spots>,
    /// The order in which the pods must be created, where the request's own would strand one.
    pub(crate) order: Option<Vec<ComponentName>>,
}

/// Lays `demand` in the order given or, failing that, with the hardest components first.
/// The error is a sentence about the first attempt.
pub(crate) fn fit(room: &Room, demand: &Demand) -> Result<Fit, String> {
    let components = demand.components();
    let attempt = |order: &[usize]| {
        let mut layout = Layout::new(&room.observation.nodes, &room.free);
        let mut spots = vec![Spots::new(); components.len()];
        for &index in order {
            let component = &components[index];
            spots[index] = layout.lay(component).map_err(|n| layout.explain(component, n))?;
        }
        Ok(spots)
    };

    let mut order: Vec<usize> = (0..components.len()).collect();
    let misfit = match attempt(&order) {
        Ok(spots) => return Ok(Fit { spots, order: None }),
        Err(misfit) => misfit,
    };
    let layout = Layout::new(&room.observation.nodes, &room.free);
    let choices: Vec<usize> =
        components.iter().map(|c| layout.bids(&c.requests, &c.rules).count()).collect();
    let hardest_first = |a: &usize, b: &usize| -> Ordering {
        let size = |i: &usize| (components[*i].requests.cpu, components[*i].requests.memory);
        choices[*a].cmp(&choices[*b]).then(size(b).cmp(&size(a)))
    };
    order.sort_by(hardest_first);
    if order.is_sorted() {
        return Err(misfit);
    }
    let spots = attempt(&order).map_err(|_: String| misfit)?;
    Ok(Fit { spots, order: Some(order.iter().map(|i| components[*i].name.clone()).collect()) })
}
