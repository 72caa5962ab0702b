//! Finds the likeliest node for one pod after another during a settlement, without a look at every
//! node for each of them.

use std::collections::HashMap;

use berth_model::Resources;
use berth_model::demand::NodeRules;

use super::settle::Nodes;
use crate::schedule::{Applicant, NodeQueue, NodeScore, Topology};

/// Each queue must hear of every change, so only so many kinds of pod get one.
const MAX_QUEUES: usize = 128;

/// Which nodes a pod may get.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Among {
    All,
    Existing,
    ToCome,
}

/// All that decides a pod's node, but for its size and its rules about other pods.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Choice<'a> {
    pub(super) rules: &'a NodeRules,
    /// It preempts the placeholders of a lower priority.
    pub(super) priority: i32,
    pub(super) among: Among,
    /// Whether it may take room that is held.
    pub(super) ignores_holds: bool,
}

/// A queue, and how many of the [changes](Nodes::changed) it has heard of.
pub(super) struct Search {
    queue: NodeQueue,
    heard: usize,
}

/// What the pods that are alike share.
#[derive(Default)]
pub(super) struct Searches<'a> {
    /// A kind of pod gets its queue when a second pod is of it.
    queues: HashMap<(Choice<'a>, &'a Resources), Option<Search>>,
    built: usize,
    /// Sizes that no node had room for, each with how many changes there had been by then.
    failures: HashMap<Choice<'a>, Vec<(&'a Resources, usize)>>,
}

impl<'a> Nodes<'a> {
    fn score(&self, choice: Choice<'_>, size: &Resources, node: usize) -> Option<NodeScore> {
        let is_among = match choice.among {
            Among::All => true,
            Among::Existing => self.node_set.exists(node),
            Among::ToCome => !self.node_set.exists(node),
        };
        let free = if choice.ignores_holds { &self.unrequested } else { &self.free };
        let around = self.around(free, Applicant::nobody(&self.node_set.observation.objects));
        let score = is_among.then(|| around.score(choice.priority, node, size)).flatten()?;
        choice.rules.obstacle(&self.node_set[node]).is_none().then_some(score)
    }

    fn scores(&self, choice: Choice<'_>, size: &Resources) -> impl Iterator<Item = NodeScore> {
        let nodes = match (choice.rules.pinned_node(), choice.among) {
            (Some(name), _) => self.node_set.find(&name).map_or(0..0, |node| node..node + 1),
            (None, Among::ToCome) => self.node_set.to_come(),
            (None, _) => 0..self.node_set.len(),
        };
        nodes.filter_map(move |node| self.score(choice, size, node))
    }

    /// It looks at every node.
    pub(super) fn best_of(
        &self,
        choice: Choice<'_>,
        size: &Resources,
        open: &[bool],
    ) -> Option<usize> {
        self.scores(choice, size).filter(|it| open[it.node()]).max().map(NodeScore::node)
    }

    pub(super) fn begin_search(&self, choice: Choice<'_>, size: &Resources) -> Search {
        Search { queue: NodeQueue::new(self.scores(choice, size)), heard: self.changed.len() }
    }

    /// The best node that `peers` allow. One that `is_open` has once failed is not offered again.
    pub(super) fn go_on(
        &self,
        search: &mut Search,
        (choice, size): (Choice<'_>, &Resources),
        peers: &mut Topology,
        is_open: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        match &self.changed[search.heard..] {
            news if news.len() > self.node_set.len() => *search = self.begin_search(choice, size),
            news => news.iter().for_each(|node| search.queue.add(self.score(choice, size, *node))),
        }
        search.heard = self.changed.len();
        let is_valid =
            |it: NodeScore| self.score(choice, size, it.node()) == Some(it) && is_open(it.node());
        search.queue.best(peers, is_valid)
    }

    /// For a pod that has no claims, and that no rule among pods concerns.
    pub(super) fn best_node(
        &self,
        searches: &mut Searches<'a>,
        choice: Choice<'a>,
        size: &'a Resources,
    ) -> Option<usize> {
        let Searches { queues, built, failures } = searches;
        let failures = failures.entry(choice).or_default();
        while let Some(place) = failures.iter().position(|(failed, _)| size.covers(failed)) {
            let (failed, heard) = &mut failures[place];
            if self.changed[*heard..].iter().all(|node| self.score(choice, failed, *node).is_none())
            {
                *heard = self.changed.len();
                return None;
            }
            failures.swap_remove(place);
        }

        let is_first = !queues.contains_key(&(choice, size));
        let search = queues.entry((choice, size)).or_default();
        if search.is_none()
            && !is_first
            && *built < MAX_QUEUES
            && choice.rules.pinned_node().is_none()
        {
            (*search, *built) = (Some(self.begin_search(choice, size)), *built + 1);
        }
        let found = match search {
            Some(search) => self.go_on(search, (choice, size), &mut Topology::default(), |_| true),
            None => self.scores(choice, size).max().map(NodeScore::node),
        };
        if found.is_none() {
            failures.retain(|(failed, _)| !failed.covers(size));
            failures.push((size, self.changed.len()));
        }
        found
    }
}
