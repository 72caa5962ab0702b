//! `WatchAllocations` and `WatchClusters`, resumed on the same leader and on the next.

use std::time::Duration;

use anyhow::{Context, Result};
use berth_proto::v1::AllocationState::{Active, Expired, Released, Reserved};
use berth_proto::v1::ClusterEvent::{Changed, Current, Deleted, Reset};
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, Signal};
use serde_json::json;
use tokio::time::timeout;
use tonic::{Code, Status, Streaming};

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    watches_tell_of_expiry_and_failure_and_resume_where_they_were
}

/// The messages up to the first that `is_last`.
async fn until<T: std::fmt::Debug>(
    stream: &mut Streaming<T>,
    is_last: impl Fn(&T) -> bool,
) -> Result<Vec<T>> {
    let mut messages = Vec::new();
    let read = async {
        while !messages.last().is_some_and(&is_last) {
            messages.push(stream.message().await?.context("the stream ended")?);
        }
        anyhow::Ok(())
    };
    timeout(Duration::from_secs(90), read)
        .await
        .with_context(|| format!("only {messages:?}"))??;
    Ok(messages)
}

/// One tenant's.
async fn allocations(
    berth: &Berth,
    token: &str,
) -> Result<Streaming<WatchAllocationsResponse>, Status> {
    let request = WatchAllocationsRequest {
        resume_token: token.into(),
        tenant: "ours".into(),
        ..Default::default()
    };
    Ok(berth.client.allocator().watch_allocations(request).await?.into_inner())
}

/// The changes up to `last`, and the token after them.
async fn changes(
    stream: &mut Streaming<WatchAllocationsResponse>,
    last: (&str, AllocationState),
) -> Result<(Vec<(String, AllocationState)>, String)> {
    let change = |m: &WatchAllocationsResponse| {
        m.allocation.as_ref().map(|a| (a.application.clone(), a.state()))
    };
    let messages = until(stream, |m| change(m) == Some((last.0.into(), last.1))).await?;
    Ok((
        messages.iter().filter_map(change).collect(),
        messages.last().unwrap().resume_token.clone(),
    ))
}

async fn clusters(berth: &Berth, token: &str) -> Result<Streaming<WatchClustersResponse>, Status> {
    let request = WatchClustersRequest { resume_token: token.into() };
    Ok(berth.client.clusters().watch_clusters(request).await?.into_inner())
}

/// The events before the next CURRENT, with their clusters' names, and the token after them.
async fn news(
    stream: &mut Streaming<WatchClustersResponse>,
) -> Result<(Vec<(ClusterEvent, String)>, String)> {
    let mut messages = until(stream, |message| message.event() == Current).await?;
    let token = messages.pop().unwrap().resume_token;
    let event = |m: WatchClustersResponse| (m.event(), m.cluster.unwrap_or_default().name);
    Ok((messages.into_iter().map(event).collect(), token))
}

async fn watches_tell_of_expiry_and_failure_and_resume_where_they_were(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let nodes = || NodeSpec::several(1, "4", "16Gi");
    let (_a, b) =
        tokio::try_join!(berth.add(cluster("a"), nodes()), berth.add(cluster("b"), nodes()))?;
    let app = |tenant: &str, name: &str| AllocateRequest {
        tenant: tenant.into(),
        application: name.into(),
        ..pinned("a", request(1, "100m"))
    };
    let everything = [(Reset, String::new()), (Changed, "a".into()), (Changed, "b".into())];

    let old = berth.allocate(app("ours", "old")).await?;
    let (mut ours, mut fleet) = (allocations(&berth, "").await?, clusters(&berth, "").await?);
    assert_eq!(until(&mut ours, |_| true).await?[0].allocation, None);
    assert_eq!(news(&mut fleet).await?.0, everything);
    berth.allocate(app("theirs", "other")).await?;
    let hold_ttl = Some(Duration::from_secs(1).try_into()?);
    berth.allocate(AllocateRequest { hold_ttl, ..app("ours", "brief") }).await?;
    let (seen, our_token) = changes(&mut ours, ("brief", Expired)).await?;
    assert!(seen.iter().all(|(name, _)| name == "brief"), "{seen:?}");

    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    b.patch("/api/v1/nodes/node-1/status", down).await?;
    let health = |m: &WatchClustersResponse| Some(m.cluster.as_ref()?.health.as_ref()?.status());
    let seen = until(&mut fleet, |m| health(m) == Some(HealthStatus::Unhealthy)).await?;
    assert_eq!(seen.last().unwrap().cluster.as_ref().unwrap().name, "b");
    let fleet_token = news(&mut fleet).await?.1;
    drop((ours, fleet));

    let confirm = ConfirmAllocationRequest {
        id: berth.allocate(app("ours", "new")).await?.id,
        ..Default::default()
    };
    berth.client.allocator().confirm_allocation(confirm).await?;
    berth.release(&old.id).await?;
    berth
        .client
        .clusters()
        .delete_cluster(DeleteClusterRequest { name: "b".into(), ..Default::default() })
        .await?;
    let mut fleet = clusters(&berth, &fleet_token).await?;
    let seen = until(&mut fleet, |message| message.event() == Deleted).await?;
    assert!(seen.iter().all(|message| message.event() != Reset), "{seen:?}");
    assert_eq!(seen.last().unwrap().cluster, Some(cluster("b")));
    let fleet_token = news(&mut fleet).await?.1;

    berth.servers[0].signal(Signal::TERM)?;
    berth.servers[0].ended().await?;
    berth.restart().await?;
    berth.millicores_become("a", [0, 200, 3800]).await?;
    berth.allocate(app("ours", "later")).await?;
    let (seen, latest) =
        changes(&mut allocations(&berth, &our_token).await?, ("later", Reserved)).await?;
    assert_eq!(
        seen,
        [("new".into(), Active), ("old".into(), Released), ("later".into(), Reserved)]
    );
    assert_eq!(news(&mut clusters(&berth, &fleet_token).await?).await?.0, everything[..2]);

    // As from a database that has since been restored to an earlier state.
    let mut ahead = allocations(&berth, &format!("7f{latest}")).await?;
    berth.allocate(app("ours", "last")).await?;
    changes(&mut ahead, ("last", Reserved)).await?;
    let expired = (Code::FailedPrecondition, "RESUME_TOKEN_EXPIRED".into());
    assert_eq!(refusal(allocations(&berth, "1.1").await), expired);
    assert_eq!(refusal(allocations(&berth, "nonsense").await).0, Code::InvalidArgument);
    assert_eq!(refusal(clusters(&berth, "nonsense").await).0, Code::InvalidArgument);
    Ok(())
}
