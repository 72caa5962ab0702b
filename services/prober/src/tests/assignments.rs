//! Which clusters have a watcher. None can be connected to, so each watcher reports why not.

use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::advance;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::fleet::Fleet;

const NO_KUBECONFIG: &str = "it has no kubeconfig";

struct Prober {
    requests: mpsc::Sender<ProbeRequest>,
    is_ready: watch::Receiver<bool>,
    shutdown: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

/// A prober of one cluster, which has reported once.
async fn start() -> (Leader, Prober, Cluster) {
    let mut leader = Leader::start().await;
    let cluster = leader.register("a").await;
    let ((requests, incoming), (readiness, is_ready)) = (mpsc::channel(8), watch::channel(false));
    let fleet = Fleet::new(Arc::clone(&leader.shared), holder("prober"), readiness);
    let shutdown = CancellationToken::new();
    let task = tokio::spawn(fleet.run(incoming, shutdown.clone()));
    let report = leader.report().await;
    assert_eq!((report.cluster, failure(&report)), (cluster.id, NO_KUBECONFIG));
    (leader, Prober { requests, is_ready, shutdown, task }, cluster)
}

impl Prober {
    /// Lets a second pass, and waits for the renewal that it brings.
    async fn renew(&mut self, leader: &Leader) {
        self.is_ready.mark_unchanged();
        advance(SECOND).await;
        leader.clock.without_time_passing(self.is_ready.changed()).await.unwrap();
    }

    async fn expect_silence(&mut self, leader: &mut Leader, seconds: u64) {
        for _ in 0..seconds {
            self.renew(leader).await;
        }
        leader.expect_silence(Duration::ZERO).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_connection_is_tried_again_only_after_the_interval() {
    let (mut leader, mut prober, _) = start().await;
    prober.expect_silence(&mut leader, INTERVAL.as_secs() - 1).await;
    prober.renew(&leader).await;
    assert_eq!(failure(&leader.report().await), NO_KUBECONFIG);
}

#[tokio::test(start_paused = true)]
async fn a_new_cluster_gets_a_watcher_within_a_second_and_the_others_keep_theirs() {
    let (mut leader, mut prober, _) = start().await;
    let new = leader.register("b").await;
    prober.renew(&leader).await;
    assert_eq!(leader.report().await.cluster, new.id);
    prober.expect_silence(&mut leader, 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_for_a_cluster_that_was_just_registered_is_answered_at_once() {
    let (mut leader, prober, _) = start().await;
    let new = leader.register("b").await;
    prober.requests.send(request(new.id, 3)).await.unwrap();
    let report = leader.report().await;
    assert_eq!((report.cluster, report.answers.serial), (new.id, 3));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_cluster_loses_its_watcher() {
    let (mut leader, mut prober, cluster) = start().await;
    let mut batch = Batch::default();
    batch.changes.clusters.insert(cluster.id, None);
    leader.commit(batch).await;
    prober.expect_silence(&mut leader, 2 * INTERVAL.as_secs()).await;
}

#[tokio::test(start_paused = true)]
async fn new_credentials_replace_the_watcher_and_the_new_one_goes_on_from_the_old() {
    let (mut leader, mut prober, mut cluster) = start().await;
    prober.requests.send(request(cluster.id, 3)).await.unwrap();
    let old = leader.report().await;
    cluster.credentials_revision += 1;
    let mut batch = Batch::default();
    batch.kubeconfigs.insert(cluster.id, "{}".into());
    batch.changes.clusters.insert(cluster.id, Some(cluster));
    leader.commit(batch).await;

    prober.renew(&leader).await;
    let new = leader.report().await;
    assert_ne!(failure(&new), NO_KUBECONFIG);
    assert_eq!(new.answers, old.answers);
    assert!(new.version > old.version);
    // The old watcher would have tried again by now.
    prober.expect_silence(&mut leader, INTERVAL.as_secs() - 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_prober_that_loses_the_database_is_not_ready_and_stops_reporting() {
    let (mut leader, mut prober, _) = start().await;
    leader.shared.store.clone().close().await.unwrap();
    for _ in 0..2 * INTERVAL.as_secs() {
        prober.renew(&leader).await;
    }
    assert!(!*prober.is_ready.borrow());
    assert_eq!(leader.reports.next().now_or_never(), None);
}

#[tokio::test(start_paused = true)]
async fn a_prober_that_shuts_down_hands_its_clusters_over_at_once() {
    let (leader, prober, cluster) = start().await;
    prober.shutdown.cancel();
    leader.clock.without_time_passing(prober.task).await.unwrap().unwrap();
    let taken = leader.shared.store.claim_clusters(&holder("other")).await.unwrap();
    assert_eq!(Vec::from_iter(taken.iter().map(|one| one.cluster)), [cluster.id]);
}
