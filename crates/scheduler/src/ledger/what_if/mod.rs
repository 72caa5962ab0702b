//! Questions about what would fit. Each makes the ledger's own calls on a [snapshot](Ledger::snapshot),
//! within an allowance of work, and says so if that was too little.

mod estimate;
mod leftovers;
mod purchase;
mod simulation;

pub use self::estimate::{ClusterCapacity, Estimate};
pub use self::purchase::{NodeAddition, NodeKind};
pub use self::simulation::{Displacement, Scenario, SimulatedPlacement, Simulation, Tally};
use super::Ledger;

/// The steps of making an allocation, and of filtering and scoring one cluster for it.
const STEPS_AN_ALLOCATION: u64 = 2000;
const STEPS_A_CLUSTER: u64 = 4;

impl Ledger {
    /// A decision counts only its fits, which is all that can make a single one long.
    fn spend_on_decisions(&self, decisions: usize, clusters: usize) {
        let each = STEPS_AN_ALLOCATION + STEPS_A_CLUSTER * clusters as u64;
        self.effort.spend(decisions as u64 * each);
    }
}
