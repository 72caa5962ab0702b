//! Allocates, confirms and releases, with retries.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use berth_proto::{Client, v1};
use tonic::{Code, Response, Status};

/// Sends the same request again, which its `request_id` makes safe.
async fn call<T, F>(rpc: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(2))
        .with_max_times(30)
        .with_jitter();
    // tonic reports a passed deadline as CANCELLED, and a broken connection as UNKNOWN.
    let may_pass = |status: &Status| {
        matches!(
            status.code(),
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled | Code::Unknown
        )
    };
    let reply = rpc
        .retry(backoff)
        .when(may_pass)
        .notify(|status, _| eprintln!("retrying: {}", status.message()));
    Ok(reply
        .await
        .map_err(|status| anyhow!("{:?}: {}", status.code(), status.message()))?
        .into_inner())
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut berth = Client::new(&env::var("BERTH_ADDR").unwrap_or("127.0.0.1:50051".into()))?;
    if let Ok(token) = env::var("BERTH_TOKEN") {
        berth = berth.with_header("authorization", format!("Bearer {token}").parse()?);
    }
    let request = v1::AllocateRequest {
        request_id: format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?),
        tenant: "acme".into(),
        application: "shop".into(),
        components: vec![v1::Component {
            name: "web".into(),
            replicas: Some(2),
            requests: [("cpu".into(), "500m".into()), ("memory".into(), "512Mi".into())].into(),
            ..Default::default()
        }],
        ..Default::default()
    };
    let reply = call(async || berth.allocator().allocate(request.clone()).await).await?;
    let v1::Allocation { id, cluster, .. } = reply.allocation.context("no allocation")?;
    println!("placed on {cluster}");

    // Deploy here, with the allocation's pod_labels on each pod.

    let confirm = v1::ConfirmAllocationRequest { id: id.clone(), ..Default::default() };
    call(async || berth.allocator().confirm_allocation(confirm.clone()).await).await?;
    println!("confirmed");
    let release = v1::ReleaseAllocationRequest { id, ..Default::default() };
    call(async || berth.allocator().release_allocation(release.clone()).await).await?;
    println!("released");
    Ok(())
}
