//! Clients that compress their requests.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::NodeSpec;
use tonic::Code;
use tonic::codec::CompressionEncoding::Gzip;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

#[tokio::test]
async fn a_gzipped_request_is_served_and_held_to_the_limit_once_inflated() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let mut allocator = berth.client.allocator().send_compressed(Gzip);
    let retried = AllocateRequest { request_id: "r".into(), ..request(1, "1") };
    let answer = allocator.allocate(retried.clone()).await?.into_inner();
    assert_eq!(berth.try_allocate(retried).await?, answer);

    let mut watch = allocator.watch_allocations(WatchAllocationsRequest::default()).await?;
    assert!(watch.get_mut().message().await?.is_some());
    // It is audited, and so is read before its handler has it.
    let create = CreatePoolRequest { pool: Some(pool("p", &["a"])), ..Default::default() };
    berth.client.pools().send_compressed(Gzip).create_pool(create).await?;
    let mut health = HealthClient::new(berth.client.channel()).send_compressed(Gzip);
    assert_eq!(health.check(HealthCheckRequest::default()).await?.into_inner().status, 1);

    let bomb = AllocateRequest { manifests: "#".repeat(21 << 20), ..Default::default() };
    let status = allocator.allocate(bomb).await.unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::InvalidArgument, "request: is over 20 MiB")
    );
    let bomb = HealthCheckRequest { service: "#".repeat(2 << 20) };
    assert_eq!(health.check(bomb).await.unwrap_err().message(), "request: is over 1 MiB");
    Ok(())
}
