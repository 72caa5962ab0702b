//! What must hold after every fault, checked against the database's own rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;
use serde_json::Value;

use super::callers::MILLICORES;
use super::rig::{CLUSTERS, Rig};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn millicores(resources: &Option<Resources>) -> i64 {
    resources.as_ref().map_or(0, |resources| resources.cpu_millicores)
}

impl Rig {
    /// Call it once the callers have finished.
    pub async fn audit(&mut self) -> Result<()> {
        self.service_has_resumed().await?;
        let rows = self.query("SELECT record FROM allocations")?;
        let records: Vec<Value> =
            rows.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        self.what_was_acknowledged_exists_once(&records)?;
        for name in CLUSTERS {
            let own: Vec<_> = records.iter().filter(|record| record["cluster"] == name).collect();
            let ledger = eventually(async || self.berth.resources(name).await).await?;
            self.room_was_never_exceeded(&own, &ledger).with_context(|| format!("on {name}"))?;
            ledger_equals_a_recount(&own, &ledger).with_context(|| format!("on {name}"))?;
        }
        self.the_watch_missed_nothing(&records).await
    }

    /// Nothing restarts a program but a test, so those that answer here have come through.
    async fn service_has_resumed(&mut self) -> Result<()> {
        let start = SystemTime::now();
        for program in self.replicas.iter_mut().chain(&mut self.probers).filter(|p| p.is_running) {
            program.is_ready().await?;
        }
        for replica in self.replicas.iter().filter(|replica| replica.is_running) {
            self.berth.client = replica.client();
            let mut caller = self.callers.only_through(replica.client());
            for name in CLUSTERS {
                caller.place(&format!("name={name}")).await?;
            }
        }
        for name in CLUSTERS {
            self.is_observed_after(name, start).await?;
        }
        Ok(())
    }

    pub async fn is_observed_after(&self, name: &str, time: SystemTime) -> Result<()> {
        eventually(async || {
            let observed = self.berth.resources(name).await?.observe_time.context("no time")?;
            ensure!(
                SystemTime::try_from(observed)? > time,
                "{name} was last observed at {observed}"
            );
            Ok(())
        })
        .await
    }

    fn what_was_acknowledged_exists_once(&self, records: &[Value]) -> Result<()> {
        let books = self.callers.books();
        let told = books.granted.iter().map(|(id, allocation)| {
            let state = if books.released.contains(id) { "RELEASED" } else { "RESERVED" };
            [id.as_str(), &allocation.application, &allocation.cluster, state]
        });
        let stored = records.iter().map(|record| {
            [
                &record["id"],
                &record["workload"]["application"],
                &record["cluster"],
                &record["state"],
            ]
            .map(text)
        });
        let (told, stored): (BTreeSet<_>, BTreeSet<_>) = (told.collect(), stored.collect());
        let (lost, stray): (Vec<_>, Vec<_>) =
            (told.difference(&stored).collect(), stored.difference(&told).collect());
        ensure!(told == stored, "acknowledged but not stored: {lost:?}; stored only: {stray:?}");
        let decisions = self.query("SELECT count(*) FROM decisions WHERE outcome = 'placed'")?;
        ensure!(decisions == told.len().to_string(), "{decisions} decisions for {}", told.len());
        Ok(())
    }

    /// Replays the cluster's whole history, since a later release would hide an excess.
    fn room_was_never_exceeded(
        &self,
        records: &[&Value],
        ledger: &GetClusterResourcesResponse,
    ) -> Result<()> {
        let room = millicores(&ledger.total.as_ref().context("no total")?.allocatable);
        let (books, mut steps) = (self.callers.books(), BTreeMap::<i64, i64>::new());
        for record in records {
            let size =
                MILLICORES * i64::from(books.granted[text(&record["id"])].components[0].replicas());
            *steps.entry(record["create_time"].as_i64().context("no time")?).or_default() += size;
            *steps.entry(record["end_time"].as_i64().unwrap_or(i64::MAX)).or_default() -= size;
        }
        let mut held = 0;
        for (time, step) in steps {
            held += step;
            ensure!(held <= room, "{held}m of {room}m were held at {time}");
        }
        Ok(())
    }

    async fn the_watch_missed_nothing(&self, records: &[Value]) -> Result<()> {
        let state = |record: &Value| {
            let state = format!("ALLOCATION_STATE_{}", text(&record["state"]));
            (text(&record["id"]).to_owned(), AllocationState::from_str_name(&state).unwrap())
        };
        let stored: BTreeMap<_, _> = records.iter().map(state).collect();
        eventually(async || {
            ensure!(self.mirror.states() == stored, "the watch differs from the database");
            Ok(())
        })
        .await
    }
}

fn ledger_equals_a_recount(records: &[&Value], ledger: &GetClusterResourcesResponse) -> Result<()> {
    let live: Vec<_> = records.iter().filter(|record| record["state"] == "RESERVED").collect();
    let total = ledger.total.as_ref().context("no total")?;
    ensure!(total.applications as usize == live.len(), "{} are live: {total:?}", live.len());
    let mut all = 0;
    for node in &ledger.nodes {
        let replicas =
            live.iter().filter_map(|record| record["hold"]["spots"][0][&node.name].as_i64());
        let (held, usage) =
            (MILLICORES * replicas.sum::<i64>(), node.usage.as_ref().context("no usage")?);
        let free = millicores(&usage.allocatable) - held;
        ensure!(
            free >= 0 && [&usage.held, &usage.free].map(millicores) == [held, free],
            "the database has {held}m held on {node:?}"
        );
        all += held;
    }
    ensure!(millicores(&total.held) == all, "the database has {all}m held: {total:?}");
    Ok(())
}
