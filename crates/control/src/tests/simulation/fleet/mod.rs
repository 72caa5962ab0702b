//! The simulation of placements on several clusters: spreading, divided replicas, moves and failover.
//!
//! Its oracle takes its rules from `docs/spreading.md`, `docs/moves.md` and `docs/queue.md`. It
//! knows the calls, the reports and the API's messages, and nothing of the ledger. Every pod
//! requests one core, so it knows each cluster's room by counting.

mod calls;
mod cluster;
mod events;
mod faults;
mod oracle;
mod rounds;
mod schedule;
mod scripts;
mod shown;
mod spec;
mod world;

use super::Simulator;

const SCHEDULES: u64 = 40;

#[test]
fn placements_spread_move_and_fail_over_as_the_manual_says() {
    Simulator::new().run_all(schedule::run, SCHEDULES);
}

#[test]
fn a_seed_always_gives_the_same_schedule() {
    Simulator::new().check_repeatable(schedule::run, 2);
}
