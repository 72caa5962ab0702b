//! Chooses a schedule's steps from its seed.

use std::mem::{replace, take};
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_store::Store;
use fastrand::Rng;

use super::calls::Call;
use super::cluster::Traits;
use super::events::Event;
use super::faults::Faults;
use super::shown::Shown;
use super::spec::Spec;
use super::world::{SECOND, World};
use crate::tests::simulation::application::pick;
use crate::tests::simulation::world::History;

const STEPS: usize = 60;
const MOST_PLACEMENTS: usize = 8;

#[derive(Clone, Copy)]
enum Step {
    Create,
    Change,
    Scale,
    Delete,
    Move,
    Cancel,
    EndAllocation,
    DrainOrActivate,
    Relabel,
    Deploy,
    DeployAll,
    Outage,
    Flap,
    CutOff,
    Silence,
    Wait,
    WaitLong,
    Rest,
}

/// Each step with the weights that a schedule may give it.
const WEIGHTS: [(Step, &[usize]); 18] = [
    (Step::Create, &[4, 10]),
    (Step::Change, &[3, 12]),
    (Step::Scale, &[3, 10]),
    (Step::Delete, &[2, 4]),
    (Step::Move, &[2, 7]),
    (Step::Cancel, &[1, 3]),
    (Step::EndAllocation, &[0, 3]),
    (Step::DrainOrActivate, &[1, 6]),
    (Step::Relabel, &[0, 4]),
    (Step::Deploy, &[6, 14]),
    (Step::DeployAll, &[2, 8]),
    (Step::Outage, &[2, 7]),
    (Step::Flap, &[0, 1]),
    (Step::CutOff, &[0, 0, 2]),
    (Step::Silence, &[0, 0, 2]),
    (Step::Wait, &[4]),
    (Step::WaitLong, &[1, 3]),
    (Step::Rest, &[8]),
];

struct Schedule<'a> {
    rng: Rng,
    world: World<'a>,
    regions: usize,
    names: usize,
}

pub async fn run(seed: u64, store: Store, history: &mut History<Event>) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let (clusters, regions) = (rng.usize(4..=5), rng.usize(2..=3));
    let cluster = |index| {
        let traits = Traits { region: index % regions, is_gold: rng.u8(..3) > 0 };
        (pick(&mut rng, &[4, 6, 9, 14]), traits)
    };
    let mut world = World::new(store, (0..clusters).map(cluster).collect(), history).await?;
    world.send(Call::SetQuota(0, rng.usize(4..=12))).await?;
    world.faults = Faults::Random { rng: rng.fork(), percent: pick(&mut rng, &[0, 0, 4, 12]) };
    let steps = WEIGHTS.iter().flat_map(|(step, weights)| vec![*step; pick(&mut rng, weights)]);
    let steps = Vec::from_iter(steps);

    let mut schedule = Schedule { rng, world, regions, names: 0 };
    for index in 0..STEPS {
        let step = if index < 3 { Step::Create } else { pick(&mut schedule.rng, &steps) };
        schedule.take(step).await?;
        if schedule.rng.u8(..4) > 0 {
            schedule.world.pass(SECOND).await?;
        }
    }
    schedule.finish().await
}

impl Schedule<'_> {
    async fn take(&mut self, step: Step) -> Result<()> {
        let clusters = self.world.clusters.len();
        let cluster = self.rng.usize(..clusters);
        match step {
            Step::Deploy => {
                let mut numbers = self.world.concerned_with(cluster);
                numbers.retain(|_| self.rng.u8(..4) > 0);
                self.world.deploy(cluster, &numbers, self.rng.bool()).await;
                self.world.pass(SECOND).await
            }
            Step::DeployAll => self.world.deploy_all().await,
            Step::Outage => {
                let down = self.world.clusters.iter().position(|it| !it.is_up);
                let cluster = down.filter(|_| self.rng.u8(..3) > 0).unwrap_or(cluster);
                self.toggle(cluster);
                self.world.wait(self.rng.usize(..9)).await
            }
            Step::Flap => {
                for _ in 0..4 {
                    self.toggle(cluster);
                    self.world.wait(self.rng.usize(1..=5)).await?;
                    self.world.deploy_all().await?;
                }
                Ok(())
            }
            Step::CutOff => self.cut_off().await,
            Step::Silence => {
                let is_back = self.world.clusters.iter().any(|it| !it.has_prober);
                let silent = if is_back || self.rng.bool() { 0..clusters } else { 0..cluster + 1 };
                self.world.note(format!("the probers of {silent:?} report: {is_back}"));
                self.world.clusters[silent].iter_mut().for_each(|it| it.has_prober = is_back);
                self.world.wait(self.rng.usize(..5)).await
            }
            Step::Wait => self.world.wait(self.rng.usize(1..=4)).await,
            Step::WaitLong => {
                let minutes = pick(&mut self.rng, &[6, 35, 61]);
                self.world.note(format!("{minutes} minutes pass"));
                self.world.pass(Duration::from_mins(minutes)).await
            }
            Step::Rest => self.rest().await,
            _ => match self.call(step, cluster) {
                Some(call) => self.world.send(call).await.map(drop),
                None => Ok(()),
            },
        }
    }

    fn call(&mut self, step: Step, cluster: usize) -> Option<Call> {
        let (rng, oracle) = (&mut self.rng, &self.world.oracle);
        let is_aimed = rng.u8(..4) == 0;
        let mut choose = |suits: fn(&Shown) -> bool| {
            let all = Vec::from_iter(oracle.listing.iter().filter(|(_, it)| suits(it)));
            rng.choice(all).map(|(number, shown)| (*number, oracle.spec(*number), shown))
        };
        Some(match step {
            Step::Create if oracle.listing.len() < MOST_PLACEMENTS => {
                self.names += 1;
                Call::Apply(self.names, Spec::random(rng))
            }
            Step::Change => choose(|_| true).map(|it| Call::Apply(it.0, it.1.changed(rng)))?,
            // Chance seldom outgrows the clusters that a placement has.
            Step::Scale if is_aimed => {
                let narrow = oracle.listing.iter().find(|(number, it)| {
                    (1..oracle.spec(**number).most()).contains(&it.parts.len())
                });
                let (number, spec) = narrow.map(|(number, _)| (*number, oracle.spec(*number)))?;
                Call::Apply(number, Spec { web: spec.web + rng.usize(2..=6), ..spec })
            }
            Step::Scale => {
                let placed = oracle.listing.iter().filter(|(_, it)| !it.parts.is_empty());
                let specs = placed.map(|(number, _)| (*number, oracle.spec(*number)));
                let (number, mut spec) =
                    rng.choice(Vec::from_iter(specs.filter(|it| it.1.is_divided)))?;
                spec.scale(rng);
                Call::Apply(number, spec)
            }
            Step::Move => {
                let (number, spec, shown) =
                    choose(|it| !it.parts.is_empty() && it.moves.is_empty())?;
                let is_open = shown.on(cluster).is_none() && oracle.allows(&spec, cluster);
                let to = (is_open && rng.bool()).then_some(cluster);
                Call::Move { number, spec, from: rng.choice(&shown.parts)?.cluster, to }
            }
            Step::Cancel => choose(|it| !it.moves.is_empty()).map(|it| Call::Cancel(it.0, it.1))?,
            Step::EndAllocation => {
                let (number, _, shown) = choose(|it| !it.parts.is_empty())?;
                let part = *rng.choice(&shown.parts)?;
                if rng.bool() {
                    Call::Release(number, part)
                } else {
                    Call::ReportFailure(number, part)
                }
            }
            // Chance seldom hits the new cluster of a move.
            Step::DrainOrActivate if is_aimed => {
                let moves = oracle.listing.values().flat_map(|it| &it.moves);
                Call::Drain(rng.choice(Vec::from_iter(moves.flat_map(|it| it.to.clone())))?)
            }
            Step::DrainOrActivate => match oracle.sites.iter().position(|it| it.is_drained) {
                Some(drained) if rng.u8(..4) > 0 => Call::Activate(drained),
                _ => Call::Drain(cluster),
            },
            Step::Relabel => {
                let mut traits = oracle.sites[cluster].traits;
                match rng.u8(..3) {
                    0 => traits.region = rng.usize(..self.regions),
                    _ => traits.is_gold ^= true,
                }
                Call::Relabel(cluster, traits)
            }
            _ => choose(|_| true).map(|it| Call::Delete(it.0, it.1))?,
        })
    }

    fn toggle(&mut self, cluster: usize) {
        self.world.clusters[cluster].is_up ^= true;
        let is_up = self.world.clusters[cluster].is_up;
        self.world.note(format!("c{cluster} is {}", if is_up { "up" } else { "down" }));
    }

    /// Most of the fleet or all of it goes, and all but one of those come back one by one.
    async fn cut_off(&mut self) -> Result<()> {
        let clusters = 0..self.world.clusters.len();
        let mut gone = Vec::from_iter(clusters.filter(|it| self.world.clusters[*it].is_up));
        self.rng.shuffle(&mut gone);
        gone.truncate(self.rng.usize(3..=5));
        gone.iter().for_each(|it| self.toggle(*it));
        self.world.wait(self.rng.usize(3..=7)).await?;
        self.world.rest().await?;
        for cluster in gone.into_iter().skip(1) {
            self.toggle(cluster);
            self.world.wait(self.rng.usize(..=2)).await?;
        }
        self.world.wait(4).await
    }

    async fn rest(&mut self) -> Result<()> {
        self.world.rest().await?;
        let before = self.world.oracle.listing.clone();
        let Some(&number) = self.rng.choice(before.keys()) else { return Ok(()) };
        let faults = replace(&mut self.world.faults, Faults::None);
        self.world.send(Call::Apply(number, self.world.oracle.spec(number))).await?;
        self.world.faults = faults;
        self.world.oracle.events.count(Event::Reapplied);
        ensure!(before == self.world.oracle.listing, "an unchanged spec has changed something");
        Ok(())
    }

    /// With the fleet mended and every owner prompt, each move ends. Then all room must be free.
    async fn finish(mut self) -> Result<()> {
        self.world.faults = Faults::None;
        self.world.note("the fleet is mended".into());
        self.world.clusters.iter_mut().for_each(|it| (it.is_up, it.has_prober) = (true, true));
        self.world.wait(2).await?;
        for _ in 0..2 {
            self.world.deploy_all().await?;
            self.world.rest().await?;
        }
        for number in Vec::from_iter(self.world.oracle.listing.keys().copied()) {
            self.world.send(Call::Delete(number, self.world.oracle.spec(number))).await?;
        }
        self.world.deploy_all().await?;
        self.world.rest().await?;
        self.world.history.events = take(&mut self.world.oracle.events);
        Ok(())
    }
}
