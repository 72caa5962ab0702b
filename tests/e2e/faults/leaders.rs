//! A leader that dies or freezes.

use anyhow::{Result, ensure};
use berth_proto::Client;
use berth_proto::v1::*;
use berth_testkit::Signal;
use berth_testkit::relay::Mishap;
use tokio::task::JoinHandle;
use tonic::Status;

use super::rig::Rig;
use crate::calls::{cluster, mask};

/// Only a commit with a new allocation sends it to the database. The bare word is also in the text
/// of a query that the leader makes every second.
pub const A_PLACEMENT: &str = r#""state":"RESERVED""#;

/// A change to a cluster, which is committed in a transaction of several statements.
pub fn describe(rig: &Rig, description: &str) -> JoinHandle<Result<UpdateClusterResponse, Status>> {
    let request = UpdateClusterRequest {
        cluster: Some(Cluster { description: description.into(), ..cluster("a") }),
        update_mask: mask(&["description"]),
        // Not the same text, which the audit log would then send to the database first.
        request_id: hex::encode(description),
        ..Default::default()
    };
    let update = move |client: Client| {
        let request = request.clone();
        async move { client.clusters().update_cluster(request).await }
    };
    let mut caller = rig.callers.clone();
    tokio::spawn(async move { caller.retry(update).await })
}

/// Callers are served while the old leader is still frozen.
async fn thaw_when_succeeded(rig: &mut Rig, leader: usize) -> Result<()> {
    rig.is_succeeded(leader).await?;
    rig.callers.are_served().await?;
    rig.replicas[leader].signal(Signal::CONT)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_leader_that_is_killed_or_frozen_is_succeeded_and_nothing_is_lost() -> Result<()> {
    let mut rig = Rig::with_clusters().await?;
    let leader = rig.leader().await?;
    rig.survives("kill -9 between a commit and its answers", async |rig| {
        let _committed = rig.relay.trap(A_PLACEMENT, Mishap::HoldReply).await?;
        rig.callers.are_all_waiting().await?;
        rig.replicas[leader].signal(Signal::KILL)?;
        rig.is_succeeded(leader).await
    })
    .await?;
    rig.replicas[leader].restart().await?;

    rig.survives("a freeze outside a transaction", async |rig| {
        let leader = rig.leader().await?;
        let committed = rig.relay.trap(A_PLACEMENT, Mishap::HoldReply).await?;
        rig.callers.are_all_waiting().await?;
        // It wakes to a commit that succeeded, and with decisions for the next that are out of date.
        rig.replicas[leader].signal(Signal::STOP)?;
        drop(committed);
        thaw_when_succeeded(rig, leader).await
    })
    .await?;

    rig.survives("a freeze in a transaction", async |rig| {
        let leader = rig.leader().await?;
        let written = rig.relay.trap("half-written", Mishap::HoldReply);
        let update = describe(rig, "half-written");
        let written = written.await?;
        rig.replicas[leader].signal(Signal::STOP)?;
        drop(written);
        thaw_when_succeeded(rig, leader).await?;
        ensure!(rig.backing().0.log().contains("due to idle-in-transaction timeout"));
        ensure!(update.await??.cluster.unwrap().description == "half-written");
        Ok(())
    })
    .await
}
