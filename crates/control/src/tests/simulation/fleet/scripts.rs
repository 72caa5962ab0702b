//! Fixed stories, for what a seed would seldom give. The oracle judges them too.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_proto::v1::PlacementState;
use berth_store::Store;

use super::calls::Call;
use super::cluster::Traits;
use super::events::Event;
use super::faults::{FAULTS, Faults};
use super::spec::Spec;
use super::world::{SECOND, World};
use crate::tests::simulation::Simulator;
use crate::tests::simulation::world::History;

const FAILOVER_AFTER: Option<Duration> = Some(Duration::from_secs(20));

#[derive(Clone, Copy, Debug)]
enum Cause {
    Failover,
    Drain,
    Request,
}

fn fleet(cores: [usize; 4]) -> Vec<(usize, Traits)> {
    let traits = |index| Traits { region: index % 2, is_gold: index == 0 };
    cores.into_iter().enumerate().map(|(index, cores)| (cores, traits(index))).collect()
}

fn play(
    simulator: &Simulator,
    story: impl AsyncFn(Store, &mut History<Event>) -> Result<()> + Sync,
) {
    let schedule = async |_, store, history: &mut History<Event>| story(store, history).await;
    let (history, outcome) = simulator.run(&schedule, 0);
    outcome.unwrap_or_else(|error| panic!("{}\n\n{error:#}", history.steps.join("\n")));
}

/// A tenant at its quota leaves one of its two clusters. Returns how that ends.
async fn leave(world: &mut World<'_>, cause: Cause, spec: Spec, faults: Faults) -> Result<String> {
    world.send(Call::SetQuota(0, spec.cores_on(2))).await?;
    world.send(Call::Apply(1, spec)).await?;
    world.deploy_all().await?;
    let from = world.oracle.listing[&1].parts[0].cluster;
    world.faults = faults;
    match cause {
        Cause::Failover => world.clusters[from].is_up = false,
        Cause::Drain => while !world.send(Call::Drain(from)).await? {},
        Cause::Request => {
            while !world.send(Call::Move { number: 1, spec, from, to: None }).await? {}
        }
    }
    for _ in 0..20 {
        if world.oracle.listing[&1].on(from).is_some() {
            world.wait(1).await?;
            world.deploy_all().await?;
        }
    }
    world.deploy_all().await?;
    world.rest().await?;
    let shown = &world.oracle.listing[&1];
    ensure!(shown.state == PlacementState::Placed && shown.on(from).is_none(), "it has not moved");
    let pods = Vec::from_iter(world.clusters.iter().map(|it| it.pods.len()));
    Ok(format!("{shown:?}, with the pods {pods:?}"))
}

fn check_every_point(cause: Cause) {
    let simulator = Simulator::new();
    let whole = Spec { web: 3, min: 2, max: 2, failover_after: FAILOVER_AFTER, ..Spec::default() };
    for spec in [whole, Spec { web: 11, side: 1, is_divided: true, max: 3, ..whole }] {
        let end = Mutex::new(None);
        // Returns whether the story has as many points.
        let is_hit = |fault: Option<(usize, _)>| {
            let is_hit = Mutex::new(false);
            play(&simulator, async |store, history| {
                let mut world = World::new(store, fleet([9, 8, 7, 4]), history).await?;
                let faults =
                    fault.map_or(Faults::None, |(points, fault)| Faults::After { points, fault });
                let got = leave(&mut world, cause, spec, faults).await?;
                *is_hit.lock().unwrap() = matches!(world.faults, Faults::None);
                let expected = end.lock().unwrap().get_or_insert_with(|| got.clone()).clone();
                ensure!(got == expected, "it ends as {got}, and with no fault as {expected}");
                Ok(())
            });
            is_hit.into_inner().unwrap()
        };
        is_hit(None);
        let points = (0..).take_while(|point| FAULTS.iter().all(|it| is_hit(Some((*point, *it)))));
        assert!(points.count() >= 2, "{spec:?} must at least start and finish");
    }
}

#[test]
fn a_failover_ends_the_same_wherever_its_leader_dies() {
    check_every_point(Cause::Failover);
}

#[test]
fn a_drain_ends_the_same_wherever_its_leader_dies() {
    check_every_point(Cause::Drain);
}

#[test]
fn a_requested_move_ends_the_same_wherever_its_leader_dies() {
    check_every_point(Cause::Request);
}

#[test]
fn of_many_that_lose_a_cluster_the_highest_priorities_get_the_room_at_the_rate() {
    play(&Simulator::new(), async |store, history| {
        let mut world = World::new(store, fleet([15, 4, 3, 3]), history).await?;
        let one =
            Spec { web: 1, min: 1, max: 1, failover_after: FAILOVER_AFTER, ..Spec::default() };
        let priority = |number| (number * 7 % 15) as i32;
        for number in 0..15 {
            let spec = Spec { priority: priority(number), ..one };
            world.send(Call::Apply(number, Spec { needs_gold: true, ..spec })).await?;
            world.send(Call::Apply(number, spec)).await?;
        }
        world.deploy_all().await?;
        world.clusters[0].is_up = false;
        world.wait(5).await?;
        for _ in 0..6 {
            world.pass(SECOND * 2 / 5).await?;
        }
        world.rest().await?;
        for (number, shown) in &world.oracle.listing {
            ensure!(shown.is_leaving(0) == (priority(*number) >= 5), "p{number} is {shown:?}");
        }
        Ok(())
    });
}
