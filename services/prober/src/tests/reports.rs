//! When a watcher probes its cluster, and what it reports.

use std::future::ready;

use berth_kube::ClusterError;
use berth_model::health::HealthStatus;
use berth_model::observation::{Checked, Node, Observation, Outline};
use berth_store::Assignment;
use tokio::sync::watch;
use tokio::time::Instant;

use super::*;
use crate::requests::Requests;
use crate::watcher::{Source, Watcher};

/// What a watcher is given: the test says what its cluster has, and whether probes succeed.
struct Inputs {
    cluster: ClusterId,
    cache: watch::Sender<Option<Observation>>,
    is_up: watch::Sender<bool>,
    requests: watch::Sender<Requests>,
}

fn with_nodes(count: usize) -> Observation {
    let node = |index| Node {
        name: format!("n{index}").parse().unwrap(),
        labels: Default::default(),
        taints: Vec::new(),
        ready: true,
        cordoned: false,
        capacity: Default::default(),
        allocatable: Default::default(),
    };
    Observation { nodes: (0..count).map(node).collect(), ..Default::default() }
}

fn observed(nodes: usize) -> ReportBody {
    ReportBody::Observed(with_nodes(nodes).into())
}

impl Inputs {
    fn set_nodes(&self, count: usize) {
        self.cache.send_replace(Some(with_nodes(count)));
    }

    fn send(&self, request: ProbeRequest) {
        self.requests.send_modify(|all| all.add(&request));
    }
}

/// A watcher of a cluster with one node, and its first report.
async fn start() -> (Leader, Inputs, Report) {
    let mut leader = Leader::start().await;
    let Cluster { id: cluster, name, .. } = leader.register("a").await;
    leader.shared.lease_end.send_replace(Instant::now() + Duration::from_hours(1));
    let inputs = Inputs {
        cluster,
        cache: watch::Sender::new(Some(with_nodes(1))),
        is_up: watch::Sender::new(true),
        requests: watch::Sender::default(),
    };
    let assignment = Assignment { cluster, name, credentials_revision: 0, epoch: 7 };
    let mut watcher =
        Watcher::new(Arc::clone(&leader.shared), assignment, inputs.requests.subscribe());
    // No nodes stands for watches that are failing.
    let failure = |cache: &Option<Observation>| {
        let (action, wait) = ("watch pods".into(), 3 * INTERVAL);
        cache.as_ref()?.nodes.is_empty().then_some(ClusterError::Throttled { action, wait })
    };
    let source = Source { cache: inputs.cache.subscribe(), observe: Clone::clone, failure };
    let is_up = inputs.is_up.subscribe();
    let probe = move || {
        let down = || ClusterError::Server("it is down".into());
        ready(is_up.borrow().then(|| "v1.34.0".to_owned()).ok_or_else(down))
    };
    tokio::spawn(async move { watcher.follow(probe, source).await });
    let first = leader.report().await;
    (leader, inputs, first)
}

#[tokio::test(start_paused = true)]
async fn a_steady_cluster_is_observed_once_and_then_gets_a_heartbeat_at_each_interval() {
    let (mut leader, inputs, first) = start().await;
    assert_eq!((&first.body, first.health.status), (&observed(1), HealthStatus::Healthy));
    assert_eq!((first.version.epoch, &*first.health.version), (7, "v1.34.0"));
    let mut last = first.version;
    for _ in 0..3 {
        let heartbeat = leader.report_after(INTERVAL).await;
        assert_eq!(heartbeat.body, ReportBody::Unchanged(first.version));
        assert_eq!(heartbeat.checked, Some(Checked::Unchanged(first.version)));
        assert!(heartbeat.version > last);
        last = heartbeat.version;
    }
    let history = leader.shared.store.health_history(inputs.cluster, None, 10).await.unwrap();
    assert_eq!(history.len(), 1, "heartbeats must write nothing");
}

#[tokio::test(start_paused = true)]
async fn changes_within_a_second_become_one_observation_of_the_latest_state() {
    let (mut leader, inputs, _) = start().await;
    inputs.set_nodes(2);
    leader.expect_silence(SECOND / 2).await;
    inputs.set_nodes(3);
    assert_eq!(leader.report_after(SECOND / 2).await.body, observed(3));
    leader.expect_silence(5 * SECOND).await;
}

#[tokio::test(start_paused = true)]
async fn a_change_after_a_quiet_second_is_reported_at_once_and_heartbeats_then_name_it() {
    let (mut leader, inputs, _) = start().await;
    leader.expect_silence(SECOND).await;
    inputs.set_nodes(2);
    let second = leader.report().await;
    assert_eq!((second.body, second.health.nodes.ready), (observed(2), 2));
    let heartbeat = leader.report_after(INTERVAL - SECOND).await;
    assert_eq!(heartbeat.body, ReportBody::Unchanged(second.version));
}

#[tokio::test(start_paused = true)]
async fn no_heartbeat_is_sent_while_the_lists_are_being_read_again() {
    let (mut leader, inputs, _) = start().await;
    inputs.cache.send_replace(None);
    leader.expect_silence(2 * INTERVAL).await;
    inputs.set_nodes(2);
    assert_eq!(leader.report().await.body, observed(2));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_takes_a_heartbeat_is_answered_at_once_by_one() {
    let (mut leader, inputs, first) = start().await;
    inputs.send(ProbeRequest { takes_heartbeat: true, ..request(inputs.cluster, 1) });
    let answer = leader.report().await;
    assert_eq!((answer.answers.serial, answer.body), (1, ReportBody::Unchanged(first.version)));
}

#[tokio::test(start_paused = true)]
async fn one_observation_answers_several_requests_if_any_of_them_needs_it() {
    let (mut leader, inputs, _) = start().await;
    inputs.send(request(inputs.cluster, 1));
    inputs.send(ProbeRequest { takes_heartbeat: true, ..request(inputs.cluster, 2) });
    let answer = leader.report_after(SECOND).await;
    assert_eq!((answer.answers.serial, answer.body), (2, observed(1)));
    assert!(matches!(answer.checked, Some(Checked::Found { .. })));
    leader.expect_silence(5 * SECOND).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_is_answered_only_by_a_probe_that_began_after_it() {
    let (mut leader, inputs, _) = start().await;
    inputs.send(request(inputs.cluster, 1));
    leader.expect_silence(SECOND / 2).await;
    inputs.send(request(inputs.cluster, 2));
    assert_eq!(leader.report_after(SECOND / 2).await.answers.serial, 1);
    assert_eq!(leader.report_after(SECOND).await.answers.serial, 2);
}

#[tokio::test(start_paused = true)]
async fn a_request_to_recheck_reads_the_record_again_and_gets_all_results() {
    let (mut leader, inputs, _) = start().await;
    let mut cluster = leader.shared.store.cluster(&"a".parse().unwrap()).await.unwrap().unwrap();
    cluster.checks_revision = 5;
    let mut batch = Batch::default();
    batch.changes.clusters.insert(cluster.id, Some(cluster));
    leader.commit(batch).await;
    inputs.send(ProbeRequest {
        takes_heartbeat: true,
        rechecks: true,
        ..request(inputs.cluster, 1)
    });
    assert!(matches!(leader.report().await.checked, Some(Checked::Found { revision: 5, .. })));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_published_without_the_lease_and_what_changed_meanwhile_follows_its_renewal() {
    let (mut leader, inputs, _) = start().await;
    leader.shared.lease_end.send_replace(Instant::now() + SECOND);
    inputs.set_nodes(2);
    for _ in 0..2 * INTERVAL.as_secs() {
        leader.expect_silence(SECOND).await;
    }
    leader.shared.lease_end.send_replace(Instant::now() + 2 * INTERVAL);
    assert_eq!(leader.report_after(INTERVAL).await.body, observed(2));
}

#[tokio::test(start_paused = true)]
async fn failed_probes_are_an_interval_apart_and_no_observation_is_sent_until_one_succeeds() {
    use HealthStatus::{Healthy, Unhealthy};
    let (mut leader, inputs, _) = start().await;
    inputs.is_up.send_replace(false);
    for status in [Healthy, Healthy, Unhealthy] {
        let report = leader.report_after(INTERVAL).await;
        assert!(failure(&report).contains("it is down"));
        assert_eq!(report.health.status, status);
        inputs.set_nodes(2);
    }
    inputs.is_up.send_replace(true);
    let report = leader.report_after(INTERVAL).await;
    assert_eq!((report.body, report.health.status), (observed(2), Unhealthy));
    assert_eq!(leader.report_after(INTERVAL).await.health.status, Healthy);
}

#[tokio::test(start_paused = true)]
async fn watches_that_fail_are_reported_at_once_and_so_is_their_return() {
    let (mut leader, inputs, _) = start().await;
    leader.expect_silence(2 * SECOND).await;
    inputs.set_nodes(0);
    assert_eq!(failure(&leader.report().await), "server: status 429 on the request to watch pods");
    leader.expect_silence(2 * INTERVAL).await;
    inputs.set_nodes(1);
    assert_eq!(leader.report().await.body, observed(1));
}

#[tokio::test(start_paused = true)]
async fn only_a_leader_that_takes_changes_gets_them_and_a_whole_observation_when_it_asks() {
    let (mut leader, inputs, _) = start().await;
    for (serial, takes_changes) in [(1, true), (2, true), (3, false)] {
        inputs.set_nodes(1);
        inputs.send(ProbeRequest { takes_changes, ..request(inputs.cluster, serial) });
        tokio::time::advance(SECOND).await;
        let mut last = leader.report().await;
        assert_eq!(last.body, observed(1));
        for count in [2, 3] {
            inputs.set_nodes(count);
            let next = leader.report_after(SECOND).await;
            let (changes, _) = Outline::of(&with_nodes(count - 1)).changes_to(&with_nodes(count));
            let changes = ReportBody::Changed(last.version, changes.into());
            assert_eq!(next.body, if takes_changes { changes } else { observed(count) });
            last = next;
        }
    }
}
