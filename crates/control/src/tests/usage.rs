//! Usage over a day on the test clock.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::allocation::Workload;
use berth_model::demand::{ComponentSpec, Demand};
use berth_model::metering::{Grouping, HOUR};
use berth_model::{AllocationId, Timestamp};

use super::rig::*;
use crate::allocate::Allocate;
use crate::allocations::{ResizeAllocation, ResizeMode};
use crate::controllers::{Controller, RetentionController, UsageController};
use crate::leader::LeaderState;
use crate::messages::text;
use crate::usage::UsageQuery;

const BY_TENANT: Grouping = Grouping { by_tenant: true, by_application: false, by_cluster: false };
const BY_ALL: Grouping = Grouping { by_tenant: true, by_application: true, by_cluster: true };

/// With 2 GiB of memory for each core, and 10 GiB of storage.
fn sized(cores: i64) -> Demand {
    let requests =
        [("cpu".into(), cores.to_string()), ("memory".into(), format!("{}Gi", 2 * cores))];
    let spec =
        ComponentSpec { requests: requests.into(), storage: "10Gi".into(), ..Default::default() };
    Demand::resolve(vec![spec], &mut Vec::new()).unwrap()
}

/// `application` is `tenant/name`, or only a name.
fn on(cluster: &str, application: &str, cores: i64) -> Box<Allocate> {
    let (tenant, application) = application.split_once('/').unwrap_or(("", application));
    command_for(Workload {
        tenant: tenant.parse().ok(),
        application: Some(name(application)),
        cluster_selector: name(&format!("name={cluster}")),
        hold_ttl: DAY.try_into().unwrap(),
        ..Workload::new(sized(cores))
    })
}

struct Day {
    rig: Rig,
    midnight: Timestamp,
}

impl Day {
    async fn start() -> Self {
        let rig = Rig::start(&[32, 32]).await;
        Self { midnight: rig.control.now(), rig }
    }

    fn time(&self, hour: u64, minute: u64) -> Timestamp {
        self.midnight + Duration::from_mins(60 * hour + minute)
    }

    fn pass_until(&self, hour: u64, minute: u64) {
        pass(self.time(hour, minute).since(self.rig.control.now()));
    }

    async fn at(&self, hour: u64, minute: u64) -> &crate::Control {
        self.pass_until(hour, minute);
        for cluster in ["a", "b"] {
            self.rig.control.probe(name(cluster)).await.unwrap();
        }
        &self.rig.control
    }

    async fn allocate(&self, hour: u64, minute: u64, command: Box<Allocate>) -> AllocationId {
        self.at(hour, minute).await.allocate(command, caller()).await.unwrap().allocation.id
    }

    async fn resize(&self, hour: u64, minute: u64, id: AllocationId, cores: i64) {
        let (resize, mode, warnings) = (sized(cores).into(), ResizeMode::Normal, Vec::new());
        let command = ResizeAllocation { id, resize, mode, may_charge: true, warnings };
        new(self.at(hour, minute).await.resize(command, no_key()).await);
    }

    /// Hours of cpu, memory and storage.
    async fn used(&self, grouping: Grouping, from: u64, to: u64) -> BTreeMap<String, [f64; 3]> {
        let (start, end) = (Some(self.time(from, 0)), Some(self.time(to, 0)));
        let query = UsageQuery { start, end, grouping, ..Default::default() };
        let rows = self.rig.control.usage(query, None, 100).await.unwrap().rows;
        let row = |(key, hours): (berth_model::metering::UsageKey, BTreeMap<String, f64>)| {
            let names = [text(key.tenant), text(key.application), text(key.cluster)].join(" ");
            let hours =
                ["cpu", "memory", "storage"].map(|it| hours.get(it).copied().unwrap_or(0.0));
            (names.trim().into(), hours)
        };
        rows.into_iter().map(row).collect()
    }
}

/// From core-hours, and the hours for which there was storage.
fn expected<const N: usize>(rows: [(&str, f64, f64); N]) -> BTreeMap<String, [f64; 3]> {
    rows.map(|(names, cpu, hours)| (names.into(), [cpu, 2.0 * cpu, 10.0 * hours])).into()
}

#[tokio::test(start_paused = true)]
async fn a_day_with_two_crashes_adds_up() {
    let mut day = Day::start().await;
    let shop = day.allocate(0, 30, on("a", "acme/shop", 2)).await;
    let train = day.allocate(1, 0, on("b", "ml/train", 8)).await;
    day.resize(3, 15, shop, 4).await;
    UsageController::default().reconcile(&day.rig.control).await.unwrap();
    new(day.at(5, 45).await.pause(train, false, no_key()).await);

    // The pause is only in the journal, and nobody leads for two hours.
    day.rig = day.rig.crash(Duration::from_mins(135)).await;
    new(day.at(9, 30).await.resume(train, None, no_key()).await);
    let brief = day.allocate(10, 15, on("a", "brief", 1)).await;
    new(day.at(10, 45).await.release(brief, no_key()).await);
    assert_eq!(
        day.used(BY_TENANT, 10, 11).await,
        expected([("", 0.5, 0.5), ("acme", 3.0, 0.75), ("ml", 6.0, 0.75)])
    );
    // While both are live, the new one is charged only the two cores more that it has.
    let moved = Box::new(Allocate { replaces: Some(shop), ..*on("b", "acme/shop", 6) });
    let moved = day.allocate(12, 0, moved).await;
    new(day.at(13, 30).await.release(shop, no_key()).await);

    day.rig = day.rig.crash(Duration::from_mins(15)).await;
    day.resize(18, 45, moved, 1).await;
    new(day.at(20, 0).await.release(train, no_key()).await);
    day.pass_until(24, 30);

    let shop_on_a = 2.0 * 2.75 + 4.0 * 10.25;
    let shop_on_b = 2.0 * 1.5 + 6.0 * 5.25 + 1.0 * 5.25;
    let train = 8.0 * (4.75 + 10.5);
    assert_eq!(
        day.used(BY_ALL, 0, 24).await,
        expected([
            ("acme shop a", shop_on_a, 13.0),
            ("acme shop b", shop_on_b, 10.5),
            ("brief a", 0.5, 0.5),
            ("ml train b", train, 19.0),
        ])
    );
    let mut by_hour = BTreeMap::<String, [f64; 3]>::new();
    for hour in 0..24 {
        for (tenant, hours) in day.used(BY_TENANT, hour, hour + 1).await {
            by_hour
                .entry(tenant)
                .or_default()
                .iter_mut()
                .zip(hours)
                .for_each(|(sum, it)| *sum += it);
        }
    }
    assert_eq!(
        by_hour,
        expected([("", 0.5, 0.5), ("acme", shop_on_a + shop_on_b, 23.5), ("ml", train, 19.0)])
    );
}

#[tokio::test(start_paused = true)]
async fn what_a_leader_left_unrecorded_is_put_right_by_the_next() {
    let mut day = Day::start().await;
    let [ended, grown] = [on("a", "acme/ended", 1), on("a", "acme/grown", 1)];
    let (ended, grown) = (day.allocate(0, 0, ended).await, day.allocate(0, 0, grown).await);
    // As 0.1.0 would make them.
    let unrecorded = move |state: &mut LeaderState| {
        state.ledger.release(ended, state.now)?;
        state.ledger.resize(grown, sized(3).into(), false, state.now)?;
        on("b", "acme/new", 2).run(state)?;
        Ok(state.ledger.take_charges(state.now).len())
    };
    assert_eq!(day.at(2, 0).await.leader.call(unrecorded).await, Ok(3));
    day.rig = day.rig.crash(3 * HOUR).await;
    UsageController::default().reconcile(&day.rig.control).await.unwrap();
    day.pass_until(6, 0);
    assert_eq!(
        day.used(BY_ALL, 0, 6).await,
        expected([
            ("acme ended a", 2.0, 2.0),
            ("acme grown a", 8.0, 6.0),
            ("acme new b", 2.0, 1.0)
        ])
    );
}

#[tokio::test(start_paused = true)]
async fn old_hours_are_deleted_but_not_a_charge_that_has_lasted_since() {
    let day = Day::start().await;
    day.allocate(0, 0, on("a", "acme/lasting", 1)).await;
    let ended = day.allocate(0, 0, on("a", "acme/ended", 1)).await;
    new(day.at(1, 0).await.release(ended, no_key()).await);
    assert_eq!(day.used(BY_ALL, 0, 1).await.len(), 2);
    day.pass_until(100, 30);
    RetentionController.reconcile(&day.rig.control).await.unwrap();
    assert_eq!(day.rig.control.store.sweep_usage(day.time(100, 0)).await.unwrap(), 0);
    assert_eq!(day.used(BY_ALL, 0, 101).await, expected([("acme lasting a", 72.5, 72.5)]));
}
