//! Updating, probing, draining and deleting clusters, and their pools.

use std::time::Duration;

use berth_bootstrap::Data;
use berth_model::Reason;
use berth_model::allocation::HoldTtl;
use berth_model::cluster::{ClusterPatch, ClusterSettings, ClusterState};
use berth_model::operation::OperationState;
use berth_model::pool::PoolSettings;
use tokio::time::Instant;

use super::rig::*;
use crate::connection::KubeconfigFile;
use crate::drain::{DeleteCluster, DrainCluster};
use crate::registration::{RegisterCluster, UpdateCluster};

#[tokio::test(start_paused = true)]
async fn a_kubeconfig_that_cannot_be_read_registers_nothing() {
    let rig = Rig::start(&[]).await;
    let kubeconfig = KubeconfigFile { text: "{".into(), context: String::new() };
    let command = RegisterCluster {
        name: name("a"),
        settings: ClusterSettings::default(),
        kubeconfig,
        bootstrap: None,
    };
    let refusal = rig.control.register_cluster(command, no_key()).await.unwrap_err();
    assert_eq!(refusal.field.as_deref(), Some("kubeconfig"));
    assert!(rig.control.fleet().await.unwrap().1.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_is_made_active_again_is_usable_on_return() {
    let rig = Rig::start(&[4]).await;
    let set = async |state| {
        let patch = ClusterPatch { state: Some(state), ..Default::default() };
        let command =
            UpdateCluster { name: name("a"), etag: String::new(), patch, kubeconfig: None };
        new(rig.control.update_cluster(command, no_key()).await)
    };
    set(ClusterState::Inactive).await;
    assert_eq!(rig.control.probe(name("a")).await.unwrap_err().reason, Reason::ForbiddenTransition);
    assert!(set(ClusterState::Active).await.utilisation.is_some());
    assert_eq!(rig.allocate(1).await.cluster, name("a"));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_no_prober_answers_fails_after_fifteen_seconds() {
    let rig = Rig::start(&[4]).await;
    rig.clusters.lock().unwrap().clear();
    let (mut requests, start) = (rig.bus.probes.subscribe().await, Instant::now());
    let wait = async {
        requests.next().await;
        // Answered after the probe's own step, whose caller has begun to wait by then.
        rig.control.fleet().await.unwrap();
        tokio::time::advance(Duration::from_secs(15)).await;
    };
    let (probed, ()) = tokio::join!(rig.control.probe(name("a")), wait);
    assert_eq!(
        (probed.unwrap_err().reason, start.elapsed().as_secs()),
        (Reason::NoFreshObservation, 15)
    );
}

#[tokio::test(start_paused = true)]
async fn a_drains_dry_run_changes_nothing_and_foretells_the_drain() {
    let rig = Rig::start(&[8]).await;
    for cores in [3, 3, 1] {
        rig.allocate(cores).await;
    }
    rig.register("b", 4).await;
    let drain = async |is_dry_run| {
        let command = DrainCluster { name: name("a"), hold_ttl: HoldTtl::default(), is_dry_run };
        let moved = new(rig.control.drain_cluster(command, no_key()).await).reassignments;
        let state = rig.control.cluster(name("a")).await.unwrap().cluster.settings.state;
        let placed: Vec<_> = moved.iter().map(|it| it.replacement.is_some()).collect();
        (placed, state, rig.free_cores("b").await, rig.rows().await)
    };
    assert_eq!(drain(true).await, (vec![true, false, true], ClusterState::Active, 4, [3, 3, 0]));
    assert_eq!(
        drain(false).await,
        (vec![true, false, true], ClusterState::Maintenance, 0, [5, 6, 0])
    );
}

#[tokio::test(start_paused = true)]
async fn deleting_a_cluster_cancels_its_operations_unless_it_is_refused() {
    let rig = Rig::start(&[4]).await;
    rig.allocate(1).await;
    new(rig.control.unbootstrap(name("a"), Data::Keep, no_key()).await);
    rig.register("b", 4).await;
    let delete = async |reassign| {
        let command = DeleteCluster { name: name("a"), etag: String::new(), reassign };
        rig.control.delete_cluster(command, no_key()).await
    };
    assert_eq!(delete(false).await.unwrap_err().reason, Reason::ClusterInUse);
    assert_eq!(rig.operations().await[0].state, OperationState::Pending);

    assert_eq!(new(delete(true).await).reassignments[0].replacement.as_ref().unwrap().cluster, "b");
    assert_eq!(rig.operations().await[0].state, OperationState::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn each_pool_of_a_page_shows_its_own_members() {
    let rig = Rig::start(&[1, 1, 1]).await;
    for (pool, members) in [("p", "a"), ("q", "a b"), ("r", "c"), ("s", "b")] {
        let settings =
            PoolSettings { clusters: members.split(' ').map(name).collect(), ..Default::default() };
        new(rig.control.create_pool(name(pool), settings, no_key()).await);
    }
    let page = rig.control.pools(|pool| pool.as_str() > "p", 2).await.unwrap();
    let members =
        page.iter().map(|pool| pool.members().map(|it| it.cluster.name.as_str()).collect());
    assert_eq!(members.collect::<Vec<String>>(), ["ab", "c"]);
}
