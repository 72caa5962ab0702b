//! PostgreSQL and Redis going away, and old records going for good.

use anyhow::{Result, ensure};
use berth_testkit::relay::Mishap;
use berth_testkit::{Signal, eventually};
use tonic::Code;

use super::leaders::{A_PLACEMENT, describe};
use super::rig::Rig;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn postgres_may_crash_and_its_connections_may_break_at_any_point() -> Result<()> {
    let mut rig = Rig::with_clusters().await?;
    for mishap in [Mishap::LoseRequest, Mishap::LoseReply] {
        rig.survives(&format!("{mishap:?} in a commit"), async |rig| {
            let epoch = "SELECT epoch FROM leases WHERE name = 'ledger'";
            let before: i64 = rig.query(epoch)?.parse()?;
            rig.relay.trap(A_PLACEMENT, mishap).await?;
            rig.callers.are_served().await?;

            let cut = rig.relay.trap("COMMIT", mishap);
            let update = describe(rig, &format!("{mishap:?}"));
            cut.await?;
            ensure!(update.await??.cluster.unwrap().description == format!("{mishap:?}"));
            ensure!(
                rig.query(epoch)?.parse::<i64>()? > before,
                "an uncertain commit ends the term"
            );
            Ok(())
        })
        .await?;
    }

    rig.survives("a crash of PostgreSQL", async |rig| {
        rig.backing().0.stop();
        rig.callers.meet_an_outage().await?;
        for replica in &rig.replicas {
            let answer = replica.client().allocator().allocate(request(1, "1000")).await;
            ensure!(refusal(answer).0 == Code::Unavailable);
        }
        rig.backing().0.restart().await
    })
    .await?;

    rig.survives("connections that go silent", async |rig| {
        rig.relay.strand();
        rig.callers.meet_an_outage().await
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn redis_may_be_flushed_stopped_and_restarted() -> Result<()> {
    let mut rig = Rig::with_clusters().await?;
    rig.survives("a flush", async |rig| rig.backing().1.command(&["FLUSHALL"]).map(drop)).await?;

    rig.survives("an outage, which the leader rides out", async |rig| {
        rig.backing().1.stop();
        rig.callers.are_served().await?;
        rig.backing().1.restart().await
    })
    .await?;

    rig.survives("an outage, in which a new leader has no observation", async |rig| {
        let leader = rig.leader().await?;
        rig.backing().1.stop();
        rig.replicas[leader].signal(Signal::TERM)?;
        rig.is_succeeded(leader).await?;
        rig.berth.client = rig.replicas[1 - leader].client();
        let is_blind = async || {
            let refused = refusal(rig.berth.allocate(request(1, "1")).await);
            ensure!(refused == (Code::Unavailable, "NO_FRESH_OBSERVATION".into()), "{refused:?}");
            Ok(())
        };
        eventually(is_blind).await?;
        rig.backing().1.restart().await
    })
    .await
}

#[tokio::test]
async fn the_leader_deletes_what_is_older_than_its_settings_say() -> Result<()> {
    let settings = [("BERTH_DECISION_RETENTION", "2d"), ("BERTH_ALLOCATION_RETENTION", "4d")];
    let mut berth = Berth::start_with(Mode::Separate, &settings).await?;
    berth.servers[0].signal(Signal::TERM)?;
    berth.servers[0].ended().await?;
    let query = |berth: &Berth, sql| berth.backing.as_ref().unwrap().0.query(sql);
    query(
        &berth,
        "CREATE TEMPORARY VIEW old AS
            SELECT days, time, (lpad(to_hex(time), 12, '0') || repeat('0', 20))::uuid AS id
            FROM unnest('{1.5, 3, 5}'::numeric[]) AS days,
                CAST((extract(epoch FROM now()) - days * 86400) * 1000 AS bigint) AS time;
        INSERT INTO decisions (id, cluster, outcome, body) SELECT id, days, 'placed', '' FROM old;
        INSERT INTO allocations (id, cluster, state, idle_since, record)
            SELECT id, days, 'RELEASED', time, '' FROM old",
    )?;
    berth.restart().await?;
    eventually(async || {
        let ages = "SELECT (SELECT string_agg(cluster, ' ' ORDER BY cluster) FROM decisions),
            (SELECT string_agg(cluster, ' ' ORDER BY cluster) FROM allocations)";
        let ages = query(&berth, ages)?;
        ensure!(ages.trim() == "1.5|1.5 3", "the ages in days are {ages}");
        Ok(())
    })
    .await
}
