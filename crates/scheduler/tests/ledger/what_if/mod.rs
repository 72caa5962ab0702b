//! Estimates and simulations, against figures worked out by hand and against doing the thing itself.

mod estimates;
mod random;
mod simulations;

use berth_model::allocation::Workload;
use berth_model::cluster::NodeTemplate;
use berth_model::*;
use berth_scheduler::{Estimate, NodeAddition, NodeKind, Scenario, Simulation};

use crate::fleet::*;
use crate::placements::PATIENCE;

const AMPLE: u64 = 1 << 40;

fn losing(selector: &str) -> Scenario {
    Scenario { lose: name(selector), additions: Vec::new() }
}

fn adding(cluster: &str, kind: &NodeTemplate, count: u32) -> Scenario {
    let (clusters, kind) = (name(&format!("name={cluster}")), NodeKind::Given(kind.clone()));
    Scenario { lose: Selector::default(), additions: vec![NodeAddition { clusters, kind, count }] }
}

impl Fleet {
    fn estimate(&self, workload: Workload) -> Estimate {
        self.ledger.snapshot().estimate(workload.into(), false, AMPLE, self.now).unwrap()
    }

    fn try_to_simulate(&self, scenario: &Scenario, allowance: u64) -> Result<Simulation, Error> {
        self.ledger.snapshot().simulate(scenario, PATIENCE, allowance, self.now)
    }

    fn simulate(&self, scenario: &Scenario) -> Simulation {
        let simulation = self.try_to_simulate(scenario, AMPLE).unwrap();
        assert!(!simulation.is_incomplete);
        simulation
    }
}
