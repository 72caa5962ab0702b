//! A seeded simulation of callers, clusters and faults around a real leader. It checks that room is
//! never promised twice, and that each acknowledged call happens exactly once.
//!
//! The model and the oracle share no code with the ledger, and take their rules from the docs. They
//! know only what a caller can: the replies, a cluster's usage and the stored allocations.
//!
//! `BERTH_SIMULATION_SCHEDULES` sets how many schedules run, and `BERTH_SIMULATION_SEED` the first.

mod application;
mod calls;
mod cluster;
mod controllers;
mod disturbances;
mod events;
mod fleet;
mod leader;
mod oracle;
mod packing;
mod placements;
mod prober;
mod promise;
mod room;
mod schedule;
mod size;
mod world;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Result, anyhow};
use berth_store::{Keyring, Store};
use berth_testkit::ManualClock;
use secrecy::SecretString;
use strum::IntoEnumIterator;
use tempfile::TempDir;

use self::events::{Event, Events};
use self::world::History;

const CLUSTERS: usize = 2;
const SCHEDULES: u64 = 300;

/// Takes the steps that a seed gives, and notes them in the history.
trait Schedule<E>: AsyncFn(u64, Store, &mut History<E>) -> Result<()> + Sync {}

impl<E, F: AsyncFn(u64, Store, &mut History<E>) -> Result<()> + Sync> Schedule<E> for F {}

/// Runs schedules, each on a copy of one migrated database.
struct Simulator {
    key: SecretString,
    template: TempDir,
}

impl Simulator {
    fn new() -> Self {
        let simulator = Self { key: Keyring::generate_key().unwrap(), template: folder() };
        simulator.with_store(simulator.template.path(), async |_| ());
        simulator
    }

    fn with_store<T>(&self, folder: &Path, work: impl AsyncFnOnce(Store) -> T) -> T {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().start_paused(true).build().unwrap().block_on(async {
            let (clock, keys) = (ManualClock::start(), Keyring::parse(&self.key).unwrap());
            let store = Store::open_sqlite(&folder.join("berth.db"), keys).await.unwrap();
            let output = clock.without_time_passing(Box::pin(work(store.clone()))).await;
            store.close().await.unwrap();
            output
        })
    }

    fn run<E>(&self, schedule: &impl Schedule<E>, seed: u64) -> (History<E>, Result<()>) {
        let (folder, mut history) =
            (folder(), History { steps: Vec::new(), events: Events::default() });
        for file in fs::read_dir(&self.template).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let schedule = async |store| schedule(seed, store, &mut history).await;
        let outcome = catch_unwind(AssertUnwindSafe(|| self.with_store(folder.path(), schedule)));
        (history, outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))))
    }

    /// Returns the events and the number of schedules, unless fewer than `usual` were asked for.
    fn run_all<E>(&self, schedule: impl Schedule<E>, usual: u64) -> Option<(Events<E>, u64)>
    where
        E: Copy + Ord + Debug + Send + IntoEnumIterator,
    {
        let (first, count) =
            (setting("BERTH_SIMULATION_SEED", 0), setting("BERTH_SIMULATION_SCHEDULES", usual));
        let seeds = Mutex::new(first..first + count);
        let (events, failures) = (Mutex::new(Events::default()), Mutex::new(Vec::new()));
        let next_seed = || seeds.lock().unwrap().next();
        let work = || {
            while let Some(seed) = next_seed() {
                match self.run(&schedule, seed) {
                    (history, Ok(())) => events.lock().unwrap().add(history.events),
                    (history, Err(error)) => failures.lock().unwrap().push((seed, history, error)),
                }
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
        });

        let (events, mut failures) = (events.into_inner().unwrap(), failures.into_inner().unwrap());
        println!("{events:?}");
        failures.sort_by_key(|(seed, history, _)| (history.steps.len(), *seed));
        for (seed, history, error) in &failures {
            println!("seed {seed} fails after {} steps: {}", history.steps.len(), headline(error));
        }
        if let Some((seed, history, error)) = failures.first() {
            panic!(
                "{} of {count} schedules failed. The shortest:\n{}\n\n{error:#}\n\n\
             To run it again, set BERTH_SIMULATION_SEED={seed} BERTH_SIMULATION_SCHEDULES=1",
                failures.len(),
                history.steps.join("\n"),
            );
        }

        if count < usual {
            return None;
        }
        assert_eq!(events.rarer_than(count / 20), [], "too rare to have been tested");
        Some((events, count))
    }

    fn check_repeatable<E: Debug + PartialEq>(&self, schedule: impl Schedule<E>, seeds: u64) {
        for seed in 0..seeds {
            assert_eq!(self.run(&schedule, seed).0, self.run(&schedule, seed).0, "seed {seed}");
        }
    }
}

/// In memory where that can be had, since every commit waits for the disk.
fn folder() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn headline(error: &anyhow::Error) -> String {
    error.root_cause().to_string().lines().take(1).collect()
}

#[test]
fn room_is_never_promised_twice_and_each_acknowledged_call_happens_once() {
    if let Some((events, count)) = Simulator::new().run_all(schedule::run, SCHEDULES) {
        assert!(events.of(Event::Allocated).min(events.of(Event::RefusedForRoom)) >= count);
    }
}

#[test]
fn a_seed_always_gives_the_same_schedule() {
    Simulator::new().check_repeatable(schedule::run, 5);
}
