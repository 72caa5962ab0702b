//! Who has a cluster to itself for a moment, and what calls wait for.

use std::sync::Arc;

use berth_model::ClusterName;
use berth_model::decision::{Decision, RejectionReason};

use super::{Deferral, Ledger};

/// While any clone of it lasts, no other call is given room on its cluster.
#[derive(Clone, Debug)]
pub struct Turn(Arc<ClusterName>);

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// For another call or a settlement to have had its turn.
    Turn(ClusterName),
    /// For a settlement that begins after the one of this number, and gives out what is withheld.
    Room { cluster: ClusterName, after: u64 },
}

impl Ledger {
    pub fn take_turn(&mut self, cluster: &ClusterName) -> Result<Turn, Wait> {
        if self.is_taken(cluster) {
            return Err(Wait::Turn(cluster.clone()));
        }
        let turn = Arc::new(cluster.clone());
        self.turns.retain(|_, turn| turn.strong_count() > 0);
        self.turns.insert(cluster.clone(), Arc::downgrade(&turn));
        Ok(Turn(turn))
    }

    pub fn is_over(&self, wait: &Wait) -> bool {
        match wait {
            Wait::Turn(cluster) => !self.is_taken(cluster),
            Wait::Room { cluster, after } => {
                self.observed(cluster).is_none_or(|observed| observed.settlement > *after)
            }
        }
    }

    pub(super) fn is_taken_by_call(&self, cluster: &ClusterName) -> bool {
        self.turns.get(cluster).is_some_and(|turn| turn.strong_count() > 0)
    }

    fn is_taken(&self, cluster: &ClusterName) -> bool {
        self.is_taken_by_call(cluster) || self.inboxes.get(cluster).is_some_and(|it| it.has_turn())
    }

    pub(super) fn has_turn(&self, cluster: Option<&ClusterName>) -> bool {
        let turn = self.effort.preparation.as_ref().and_then(|it| it.turn.as_ref());
        turn.is_some_and(|Turn(own)| cluster.is_none_or(|cluster| *cluster == **own))
    }

    /// Has the present attempt wait, if `decision` is to give room out of turn, or refuses a cluster
    /// that is about to have more.
    pub(super) fn wait_if_early(&self, decision: &Decision, granted_on: Option<&ClusterName>) {
        use RejectionReason::{InsufficientResources, NoNodeFits, OverThreshold};
        let Some(preparation) = &self.effort.preparation else { return };
        if let Some(cluster) = granted_on {
            if self.is_taken(cluster) && !self.has_turn(Some(cluster)) {
                self.effort.defer(Deferral::Wait(Wait::Turn(cluster.clone())));
            }
            return;
        }
        let full = decision.rejections.iter().filter(|it| {
            !preparation.has_waited_for_room
                && matches!(it.reason, InsufficientResources | NoNodeFits | OverThreshold)
        });
        for cluster in full.map(|rejection| &rejection.cluster) {
            let (Some(observed), inbox) = (self.observed(cluster), self.inboxes.get(cluster))
            else {
                continue;
            };
            if !observed.capacity.withheld.is_empty() || inbox.is_some_and(|it| it.follows_call()) {
                let wait = Wait::Room { cluster: cluster.clone(), after: self.settlement_serial };
                return self.effort.defer(Deferral::Wait(wait));
            }
        }
    }
}
