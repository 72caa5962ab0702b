//! The checks of one cluster's room, against the latest report that Berth was given.
//!
//! A pod that came since then either has a promise, which is counted, or is a stranger of which
//! Berth cannot know. So this is the real cluster, less what strangers and lost nodes took unseen.

use anyhow::{Result, ensure};
use berth_model::Timestamp;

use super::cluster::Cluster;
use super::packing::{Replica, can_pack};
use super::promise::Promise;
use super::size::Size;

pub struct Room<'a> {
    pub seen: &'a Cluster,
    pub promises: Vec<&'a Promise>,
}

impl Room<'_> {
    fn unrequested(&self) -> Size {
        self.seen.usable_nodes().map(|node| self.seen.unrequested(node)).sum()
    }

    pub fn owed(&self) -> Size {
        self.promises.iter().map(|promise| promise.debt(self.seen).total()).sum()
    }

    /// Whether every promised replica can be given a node beside the pods that run.
    pub fn packs(&self) -> bool {
        let (mut rest, mut replicas) = (self.seen.clone(), Vec::new());
        for debt in self.promises.iter().map(|promise| promise.debt(self.seen)) {
            rest.pods.retain(|pod| !debt.outgoing.contains(pod));
            let on_lost_nodes =
                debt.outgoing.iter().filter(|pod| pod.node.is_some_and(|it| !rest.is_usable(it)));
            // Which replica these stand in for is Berth's choice, so each is given all of it.
            let credit = debt.lookalikes + on_lost_nodes.map(|pod| pod.size).sum();
            replicas
                .extend(debt.replicas.iter().map(|it| Replica { size: it.size - credit, ..*it }));
        }
        let free = |node| if rest.is_usable(node) { rest.unrequested(node) } else { Size::ZERO };
        can_pack(replicas, (0..rest.nodes.len()).map(free).collect())
    }

    /// What runs, what is promised and what Berth offers as `free` must fit together.
    pub fn check_offer(&self, free: Size) -> Result<()> {
        let (unrequested, owed) = (self.unrequested(), self.owed());
        ensure!(
            free.fits_in(unrequested - owed),
            "Berth offers {free:?}, but pods leave {unrequested:?}, of which {owed:?} is promised"
        );
        Ok(())
    }

    pub fn check_held(&self, held: Size, time: Timestamp) -> Result<()> {
        let most = self.promises.iter().map(|promise| promise.most_held(self.seen, time)).sum();
        ensure!(held.fits_in(most), "Berth holds {held:?}, and has a reason for {most:?} at most");
        Ok(())
    }

    pub fn describe(&self) -> String {
        let mut text = format!("nodes: {:?}", self.seen.nodes);
        for pod in &self.seen.pods {
            text += &format!("\n{pod:?}");
        }
        for promise in &self.promises {
            let debt = promise.debt(self.seen);
            if !debt.replicas.is_empty() {
                text += &format!("\n{:?} is owed {:?}", promise.owner, debt.replicas);
            }
        }
        text
    }
}
