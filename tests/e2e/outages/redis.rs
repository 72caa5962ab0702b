//! A Redis that goes silent, is demoted, or fills up.

use berth_testkit::Port;
use berth_testkit::relay::Relay;

use super::*;
use crate::deployment::{Mode, get};

/// A probe on request needs both streams: the leader's to the prober, and the prober's back.
async fn streams_work(berth: &Berth) -> Result<()> {
    let mut clusters = berth.client.clusters();
    let probe = clusters.probe_cluster(ProbeClusterRequest { name: "a".into() });
    tokio::time::timeout(Duration::from_secs(2), probe).await??;
    get(&berth.http[1], "/readyz").await?;
    ensure!(get(&berth.http[0], "/readyz").await?.ends_with("ok\n"));
    Ok(())
}

async fn the_fault_shows(berth: &Berth, cause: &str) -> Result<()> {
    eventually(async || {
        let prober = get(&berth.http[1], "/readyz").await.err().context("the prober is ready")?;
        ensure!(prober.to_string().ends_with("Redis takes no writes\n"), "{prober}");
        let allocator = get(&berth.http[0], "/readyz").await?;
        ensure!(allocator.ends_with("ready, but Redis takes no writes\n"), "{allocator}");
        ensure!(
            get(&berth.http[0], "/metrics")
                .await?
                .lines()
                .any(|line| { line.starts_with("berth_redis_writable") && line.ends_with(" 0") })
        );
        Ok(())
    })
    .await?;
    let (is_well, said) = berth.doctor(&[])?;
    ensure!(!is_well && said.contains("✗ Redis: ") && said.contains(cause), "{said}");
    berth.allocate(small(cause)).await.context("placement must go on")?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_streams_follow_a_failover_and_replace_silent_connections() -> Result<()> {
    let (mut berth, fleet) = (Berth::start(Mode::Separate).await?, stub_fleet(1)?);
    let (address, promoted) = tokio::try_join!(Relay::start(&berth.redis().port), Redis::start())?;
    berth.restart_with("BERTH_REDIS_URL", address.redis_url()).await?;
    berth.add_stub(&fleet, "a").await?;

    // It follows nobody, so its readers would hear nothing more either.
    let nobody = Port::free()?;
    berth.redis().command(&["REPLICAOF", "127.0.0.1", &nobody.number().to_string()])?;
    the_fault_shows(&berth, "read only").await?;
    address.lead_to(&promoted.port);
    resumes(async || streams_work(&berth).await).await?;
    resumes(async || {
        let workers = promoted.command(&["XINFO", "CONSUMERS", "berth:operations", "workers"])?;
        ensure!(workers.starts_with("name"), "{workers}");
        Ok(())
    })
    .await?;

    address.strand();
    resumes(async || streams_work(&berth).await).await?;
    assert!(berth.doctor(&[])?.1.contains("✓ Redis: it takes writes"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_full_redis_is_trimmed_where_the_streams_filled_it_and_named_where_they_did_not()
-> Result<()> {
    let (berth, fleet) = (Berth::start(Mode::Separate).await?, stub_fleet(1)?);
    berth.add_stub(&fleet, "a").await?;
    // A script that has begun to write may pass the limit.
    let fill = |command: &str| {
        berth.redis().command(&["CONFIG", "SET", "maxmemory", "8mb"])?;
        let script = format!("for n = 1, 16 do redis.call({command}, string.rep('x', 2^20)) end");
        let refusal = berth.redis().command(&["EVAL", &script, "0"])?;
        ensure!(refusal.trim().is_empty(), "{refusal}");
        Ok(())
    };
    fill("'XADD', 'berth:observations', '*', 'old'")?;
    resumes(async || streams_work(&berth).await).await?;

    fill("'RPUSH', 'another-program'")?;
    the_fault_shows(&berth, "maxmemory").await?;
    berth.redis().command(&["DEL", "another-program"])?;
    resumes(async || streams_work(&berth).await).await
}
