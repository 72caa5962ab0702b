//! More calls than Berth takes, and callers that give up.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_proto::Client;
use berth_proto::v1::*;
use berth_testkit::relay::Mishap;
use berth_testkit::{NodeSpec, Signal, eventually};
use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::{Code, Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_prost::ProstCodec;
use tonic_types::StatusExt;

use super::leaders::A_PLACEMENT;
use super::rig::{CLUSTERS, Rig};
use crate::calls::*;
use crate::deployment::{Berth, Mode, get};

/// Sends an `Allocate`, and never says that the request is complete.
pub async fn unfinished(
    client: Client,
    request: AllocateRequest,
) -> Result<AllocateResponse, Status> {
    let mut grpc = tonic::client::Grpc::new(client.channel());
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let body = Request::new(stream::iter([request]).chain(stream::pending()));
    let path = "/berth.v1.AllocatorService/Allocate".parse().unwrap();
    Ok(grpc.client_streaming(body, path, ProstCodec::default()).await?.into_inner())
}

#[track_caller]
fn assert_shed(status: &Status, cause: &str) {
    assert_eq!(
        refusal::<()>(Err(status.clone())),
        (Code::Unavailable, "OVERLOADED".into()),
        "{status:?}"
    );
    assert!(
        status.message().contains(cause) && status.get_details_retry_info().is_some(),
        "{status}"
    );
}

fn small(number: u64) -> AllocateRequest {
    AllocateRequest { request_id: format!("r{number}"), ..request_for(component(1, "10m", "1Mi")) }
}

fn ids(allocations: impl IntoIterator<Item = Allocation>) -> BTreeSet<String> {
    allocations.into_iter().map(|allocation| allocation.id).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn overload_is_shed_at_once_and_what_was_shed_leaves_nothing() -> Result<()> {
    const MAX_CALLS: usize = 32;
    let berth =
        Berth::start_with(Mode::Embedded, &[("BERTH_MAX_CALLS", &MAX_CALLS.to_string())]).await?;
    let _plane = berth
        .add(cluster("a"), [NodeSpec::new("n", "64", "64Gi").resource("pods", "5000")])
        .await?;
    let answers = join_all((0..3000).map(|number| berth.allocate(small(number)))).await;
    answers
        .iter()
        .filter_map(|answer| answer.as_ref().err())
        .for_each(|status| assert_shed(status, "calls"));
    let mut granted = ids(answers.into_iter().flatten());
    assert!((MAX_CALLS..3000).contains(&granted.len()), "{}", granted.len());

    // Calls that never end take every place, and then large ones the whole budget of 128 MiB.
    for (calls, bytes, cause) in [(MAX_CALLS + 1, 0, "calls"), (19, 7 << 20, "large requests")] {
        // As they are dropped they count as complete, and may still be carried out.
        let request =
            AllocateRequest { manifests: "#".repeat(bytes), dry_run: true, ..Default::default() };
        let mut stuck: JoinSet<_> =
            (0..calls).map(|_| unfinished(berth.client.clone(), request.clone())).collect();
        assert_shed(&stuck.join_next().await.unwrap()?.unwrap_err(), cause);
        get(&berth.http[0], "/readyz").await?;
        if bytes > 0 {
            granted.insert(berth.allocate(small(3000)).await?.id);
        }
        stuck.shutdown().await;
        let places_are_free = async || {
            let reads = (0..MAX_CALLS).map(|_| berth.cluster("a"));
            ensure!(join_all(reads).await.iter().all(Result::is_ok), "still overloaded");
            Ok(())
        };
        eventually(places_are_free).await?;
    }
    assert_eq!(ids(berth.allocations(ListAllocationsRequest::default()).await?), granted);

    let watch = async || {
        berth.client.allocator().watch_allocations(WatchAllocationsRequest::default()).await
    };
    let mut open = Vec::new();
    for _ in 0..1024 {
        open.push(watch().await?);
    }
    assert_shed(&watch().await.unwrap_err(), "watches");
    open.pop();
    eventually(async || Ok(watch().await?)).await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_caller_that_gives_up_leaves_a_whole_allocation_or_none() -> Result<()> {
    const CALLS: u64 = 150;
    let mut rig = Rig::with_clusters().await?;
    let (berth, clients) = (&rig.berth, rig.replicas.each_ref().map(|replica| replica.client()));
    let committed = tokio::select! {
        biased;
        committed = rig.relay.trap(A_PLACEMENT, Mishap::HoldReply) => committed?,
        answer = berth.allocate(small(0)) => panic!("answered before its commit: {answer:?}"),
    };
    drop(committed);
    // The others give up at every stage, from before the call is sent to after it is answered.
    for number in 1..100 {
        let mut client = clients[number as usize % 2].allocator();
        timeout(Duration::from_millis(number / 2 % 10), client.allocate(small(number))).await.ok();
    }

    // Those who give up on a stalled leader share a connection to it with one who waits.
    let through_standby = async |number| clients[1].allocator().allocate(small(number)).await;
    rig.replicas[0].signal(Signal::STOP)?;
    let stall = async {
        join_all((101..CALLS).map(|it| timeout(Duration::from_millis(500), through_standby(it))))
            .await;
        // The standby has heard of them all once it has answered a later call of its own.
        HealthClient::new(clients[1].channel()).check(HealthCheckRequest::default()).await?;
        rig.replicas[0].signal(Signal::CONT)
    };
    let (patient, stall) = tokio::join!(through_standby(100), stall);
    stall?;
    patient?;

    let left = berth.allocations(ListAllocationsRequest::default()).await?;
    let retries = (0..CALLS)
        .map(|number| eventually(async move || Ok(berth.try_allocate(small(number)).await?)));
    let answers: Vec<_> = join_all(retries).await.into_iter().collect::<Result<_>>()?;
    assert_eq!(left.last(), answers[0].allocation.as_ref());
    assert!(
        answers.iter().all(|answer| answer.decision.as_ref().unwrap().outcome() == Outcome::Placed)
    );
    let granted = ids(answers.into_iter().filter_map(|answer| answer.allocation));
    assert!(granted.len() as u64 == CALLS && granted.is_superset(&ids(left)));
    assert_eq!(ids(berth.allocations(ListAllocationsRequest::default()).await?), granted);
    assert_eq!(
        rig.query("SELECT count(*) FROM decisions WHERE outcome = 'placed'")?,
        CALLS.to_string()
    );
    let [a, b] = CLUSTERS.map(|name| berth.millicores(name));
    assert_eq!(a.await?[1] + b.await?[1], 10 * CALLS as i64);
    Ok(())
}
