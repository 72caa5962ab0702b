//! The simulation of placements: tenants, priorities and late owners around a real queue.
//!
//! Its oracle takes its rules from `docs/queue.md`. It knows the calls, the reports, the recorded
//! decisions, the placements' statuses and the clusters' usage, and nothing of the ledger.

mod calls;
mod events;
mod oracle;
mod owners;
mod schedule;
mod world;

use super::Simulator;

const SCHEDULES: u64 = 80;

#[test]
fn no_room_is_given_twice_no_waiter_that_fits_waits_and_no_preemption_is_needless() {
    Simulator::new().run_all(schedule::run, SCHEDULES);
}

#[test]
fn a_seed_always_gives_the_same_schedule() {
    Simulator::new().check_repeatable(schedule::run, 3);
}

#[test]
fn nothing_is_saved_early_for_a_waiter_that_only_a_nominee_keeps_out() {
    Simulator::new().run(&schedule::run, 1137).1.unwrap();
}
