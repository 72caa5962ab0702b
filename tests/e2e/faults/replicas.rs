//! A replica that does not lead, and one that hands over.

use anyhow::{Result, ensure};
use berth_proto::v1::allocator_service_client::AllocatorServiceClient;
use berth_proto::v1::*;
use berth_testkit::Signal;
use tonic::codec::CompressionEncoding;
use tonic::transport::Endpoint;
use tonic::{Code, Request, Streaming};
use tonic_types::StatusExt;

use super::overload::unfinished;
use super::rig::Rig;
use crate::calls::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replica_passes_calls_to_the_leader_as_they_came_and_only_once() -> Result<()> {
    let mut rig = Rig::with_clusters().await?;
    let leader = rig.leader().await?;
    let [direct, other] = [leader, 1 - leader].map(|replica| rig.replicas[replica].client());
    rig.berth.client = other.clone();

    let retried = AllocateRequest { request_id: "r".into(), ..request(2, "3") };
    let answer = rig.berth.try_allocate(retried.clone()).await?;
    assert_eq!(direct.allocator().allocate(retried.clone()).await?.into_inner(), answer);
    let mut gzipping = other.allocator().send_compressed(CompressionEncoding::Gzip);
    assert_eq!(gzipping.allocate(retried).await?.into_inner(), answer);
    let status = rig.berth.allocate(request(1, "5")).await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert!(status.get_details_error_info().unwrap().metadata.contains_key("decision_id"));
    let huge = AllocateRequest { manifests: "#".repeat(21 << 20), ..Default::default() };
    assert_eq!(refusal(rig.berth.allocate(huge).await).0, Code::InvalidArgument);

    // Only Linux has more than one loopback address to call from.
    let source = if cfg!(target_os = "linux") { "127.0.0.2" } else { "127.0.0.1" };
    let endpoint = Endpoint::from_shared(format!("http://{}", rig.replicas[1 - leader].address))?;
    let channel = endpoint.local_address(Some(source.parse()?)).connect().await?;
    let reply = AllocatorServiceClient::new(channel).allocate(request(1, "1")).await?;
    assert_eq!(reply.into_inner().decision.unwrap().caller, format!("anonymous@{source}"));

    let marked = || {
        let mut marked = Request::new(request(1, "1"));
        marked.metadata_mut().insert("berth-forwarded", "anonymous@127.0.0.9".parse().unwrap());
        marked
    };
    let reply = direct.allocator().allocate(marked()).await?;
    assert_eq!(reply.into_inner().decision.unwrap().caller, "anonymous@127.0.0.1");
    assert_eq!(
        refusal(other.allocator().allocate(marked()).await),
        (Code::Unavailable, "NO_LEADER".into())
    );

    rig.replicas[leader].signal(Signal::STOP)?;
    let allocation = answer.allocation.unwrap();
    assert_eq!(rig.berth.allocation(&allocation.id).await?, allocation, "reads need no leader");
    Ok(())
}

async fn ends_as_unavailable<T>(stream: &mut Streaming<T>) -> Result<()> {
    let status = loop {
        match stream.message().await {
            Ok(message) => ensure!(message.is_some(), "it ended as if it were complete"),
            Err(status) => break status,
        }
    };
    ensure!(
        status.code() == Code::Unavailable && status.get_details_retry_info().is_some(),
        "{status:?}"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_sigterm_the_lease_goes_first_and_open_streams_cannot_hold_up_the_end() -> Result<()> {
    let mut rig = Rig::with_clusters().await?;
    let leader = rig.leader().await?;
    let [direct, other] = [leader, 1 - leader].map(|replica| rig.replicas[replica].client());
    let stuck = tokio::spawn(unfinished(direct.clone(), request(1, "1")));
    let mut allocations = direct
        .allocator()
        .watch_allocations(WatchAllocationsRequest::default())
        .await?
        .into_inner();
    let mut clusters =
        direct.clusters().watch_clusters(WatchClustersRequest::default()).await?.into_inner();
    let mut forwarded =
        other.clusters().watch_clusters(WatchClustersRequest::default()).await?.into_inner();

    rig.survives("SIGTERM for the leader", async |rig| {
        rig.replicas[leader].signal(Signal::TERM)?;
        ends_as_unavailable(&mut allocations).await?;
        ensure!(rig.holder()? != Some(leader), "a stream was closed before the hand-over");
        ends_as_unavailable(&mut clusters).await?;
        ends_as_unavailable(&mut forwarded).await?;
        rig.is_succeeded(leader).await
    })
    .await?;
    assert!(rig.replicas[leader].ended().await?);
    assert!(stuck.await?.is_err());

    // A replica that stops ends the streams that it was passing on, too.
    rig.replicas[leader].restart().await?;
    let standby = &mut rig.replicas[leader];
    let watch = standby.client().clusters().watch_clusters(WatchClustersRequest::default()).await?;
    standby.signal(Signal::TERM)?;
    ends_as_unavailable(&mut watch.into_inner()).await?;
    assert!(standby.ended().await?);
    rig.audit().await
}
