//! The same cases in memory and on Redis.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use berth_bus::{Bus, ProbeRequest};
use berth_model::demand::*;
use berth_model::health::*;
use berth_model::observation::*;
use berth_model::*;
use berth_testkit::{Redis, eventually};

fn on(redis: &Redis) -> Bus {
    Bus::redis(&redis.url().into()).unwrap()
}

fn cluster() -> ClusterId {
    "01a2abad-f92e-7001-b984-612f58d5b62e".parse().unwrap()
}

fn request(serial: u64) -> ProbeRequest {
    ProbeRequest {
        clusters: vec![cluster()],
        id: ProbeId { epoch: 3, serial },
        takes_heartbeat: true,
        takes_changes: serial.is_multiple_of(3),
        rechecks: serial.is_multiple_of(2),
        trace_context: format!("00-{serial:032x}-00f067aa0ba902b7-01"),
    }
}

fn report(body: ReportBody) -> Report {
    let health = Health {
        status: HealthStatus::Degraded,
        message: "1 of 2 nodes are ready".into(),
        nodes: NodeCount { ready: 1, total: 2 },
        version: "v1.34.3".into(),
        probe_time: Some(Timestamp(1_800_000_000_123)),
        latency: Duration::from_micros(1500),
    };
    let (version, answers) =
        (ReportVersion { epoch: 4, sequence: 5 }, ProbeId { epoch: 6, serial: 7 });
    let checked = Some(match body {
        ReportBody::Unchanged(version) => Checked::Unchanged(version),
        _ => {
            let api_server = checks::Finding::unhealthy("/readyz fails etcd");
            Checked::Found {
                revision: 2,
                checks: Arc::new(checks::Checks { api_server, ..Default::default() }),
            }
        }
    });
    Report {
        cluster: cluster(),
        version,
        answers,
        made_at: Timestamp(8),
        interval: Some(std::time::Duration::from_secs(7)),
        health,
        body,
        checked,
    }
}

/// With every field set, and one pod on node number `node`.
fn observation(node: usize) -> ReportBody {
    let labels = Labels::trusted([("k".into(), "v".into())].into());
    let mut size = Resources::new(Millicores(1), Bytes(2), 3);
    size.set_extended(&ResourceName::trusted("nvidia.com/gpu"), 4);
    let requirement =
        |operator| vec![Requirement { key: "k".into(), operator, values: vec!["1".into()] }];
    let rules = NodeRules {
        node_selector: labels.clone(),
        tolerations: vec![
            Toleration::parse("", "Exists", "", "").unwrap(),
            Toleration::parse("k", "", "", "NoExecute").unwrap(),
        ],
        affinity: vec![NodeTerm {
            labels: requirement(Operator::Gt),
            names: requirement(Operator::NotIn),
        }],
    };
    let pods = [(Some(node), true, Phase::Ready), (None, false, Phase::Pending)].map(
        |(node, terminating, phase)| Pod { create_time: Timestamp(9), node, terminating, phase },
    );
    let term = AffinityTerm {
        topology_key: "zone".into(),
        selector: Some(requirement(Operator::In)),
        namespaces: vec!["ns".into()],
        namespace_selector: Some(Vec::new()),
    };
    let traits = PodTraits {
        rules: PodRules {
            anti_affinity: vec![term],
            host_ports: vec![HostPort::new(80, "", "")],
            ..PodRules::default()
        },
        claims: vec!["data".into()],
        device_claims: vec![DeviceClaim::Named("gpu".into())],
        low_priority: Some(-1),
        is_stuck: true,
    };
    let mut objects = berth_model::objects::ClusterObjects::unread(&"why".into());
    objects.storage_classes = Default::default();
    objects.storage_classes.set("disk".into(), Some(Default::default()));
    let group = PodGroup {
        namespace: Namespace::trusted("ns"),
        labels: labels.clone(),
        requests: size.clone(),
        rules,
        traits: Some(Arc::new(traits)),
        controller: "web".into(),
        is_daemon: true,
        is_job: true,
        pods: pods.into(),
    };
    let job = Job {
        template: group.clone(),
        create_time: Timestamp(6),
        parallelism: 3,
        wanted: 2,
        is_finished: true,
        is_periodic: true,
    };
    ReportBody::Observed(Arc::new(Observation {
        nodes: vec![Node {
            name: NodeName::trusted("n"),
            labels: labels.clone(),
            taints: vec![Taint {
                key: "k".into(),
                value: "v".into(),
                effect: TaintEffect::PreferNoSchedule,
            }],
            ready: false,
            cordoned: true,
            capacity: size.clone(),
            allocatable: Resources::default(),
        }],
        pod_groups: vec![group],
        jobs: vec![job],
        jobs_unread: Some("why".into()),
        objects: Arc::new(objects),
        lacks_traits: false,
    }))
}

/// With something added to each list and table, and something kept.
fn changes() -> ReportBody {
    let ReportBody::Observed(next) = observation(0) else { unreachable!() };
    let (mut changes, _) = Outline::of(&Observation::default()).changes_to(&next);
    changes.pod_groups.push(Edit::Keep(2..5));
    ReportBody::Changed(ReportVersion { epoch: 4, sequence: 3 }, changes.into())
}

/// It then asks for a whole observation.
#[test]
fn to_the_first_release_changes_are_a_heartbeat_for_an_observation_that_it_lacks() {
    use berth_bus::Entry;
    use berth_proto::bus::report::Sighting;
    let sent =
        <berth_proto::bus::Report as prost::Message>::decode(&*report(changes()).encode()).unwrap();
    assert_eq!(sent.sighting, sent.stamp.map(Sighting::Unchanged));
}

async fn every_reader_gets_every_later_entry_whole_and_in_order(bus: Bus) {
    bus.probes.publish(request(0)).await.unwrap();
    let readers = [bus.probes.subscribe().await, bus.probes.subscribe().await];
    let mut reports = bus.observations.subscribe().await;
    for serial in 1..=300 {
        bus.probes.publish(request(serial)).await.unwrap();
    }
    for mut reader in readers {
        for serial in 1..=300 {
            assert_eq!(reader.next().await, request(serial));
        }
    }
    for body in [
        observation(0),
        changes(),
        ReportBody::Unchanged(ReportVersion { epoch: 1, sequence: 2 }),
        ReportBody::Failed("route".into()),
    ] {
        bus.observations.publish(report(body.clone())).await.unwrap();
        assert_eq!(reports.next().await, report(body));
    }
}

#[tokio::test]
async fn in_memory_every_reader_gets_every_later_entry() {
    every_reader_gets_every_later_entry_whole_and_in_order(Bus::in_process()).await;
}

#[tokio::test]
async fn on_redis_every_reader_gets_every_later_entry() {
    let redis = Redis::start().await.unwrap();
    every_reader_gets_every_later_entry_whole_and_in_order(on(&redis)).await;
}

#[tokio::test]
async fn entries_that_cannot_be_read_are_skipped() {
    let redis = Redis::start().await.unwrap();
    let stream = on(&redis).observations;
    let mut reader = stream.subscribe().await;
    redis.command(&["XADD", "berth:observations", "*", "m", "garbage"]).unwrap();
    redis.command(&["XADD", "berth:observations", "*", "other", "field"]).unwrap();
    stream.publish(report(observation(1))).await.unwrap();
    stream.publish(report(observation(0))).await.unwrap();
    assert_eq!(reader.next().await, report(observation(0)));
}

#[tokio::test]
async fn in_memory_a_reader_that_falls_behind_loses_only_the_oldest() {
    let stream = Bus::in_process().probes;
    let mut reader = stream.subscribe().await;
    for serial in 0..5000 {
        stream.publish(request(serial)).await.unwrap();
    }
    for serial in 5000 - 4096..5000 {
        assert_eq!(reader.next().await, request(serial));
    }
}

#[tokio::test]
async fn on_redis_a_reader_goes_on_after_its_place_is_trimmed_or_flushed() {
    let redis = Redis::start().await.unwrap();
    redis.command(&["XADD", "berth:probes", "1000-0", "m", "ancient"]).unwrap();
    let stream = on(&redis).probes;
    let mut reader = stream.subscribe().await;
    for serial in 0..2 {
        stream.publish(request(serial)).await.unwrap();
    }
    assert_eq!(redis.command(&["XLEN", "berth:probes"]).unwrap().trim(), "2");
    assert_eq!([reader.next().await, reader.next().await], [request(0), request(1)]);

    redis.command(&["FLUSHALL"]).unwrap();
    stream.publish(request(2)).await.unwrap();
    assert_eq!(reader.next().await, request(2));
}

#[tokio::test]
async fn both_ends_carry_on_after_redis_restarts() {
    let mut redis = Redis::start().await.unwrap();
    let stream = on(&redis).probes;
    let mut reader = stream.subscribe().await;
    let read = tokio::spawn(async move { reader.next().await });
    redis.stop();
    let error = stream.publish(request(0)).await.unwrap_err().to_string();
    assert!(!error.contains(Redis::PASSWORD), "{error}");

    redis.restart().await.unwrap();
    let is_heard = async || {
        stream.publish(request(1)).await?;
        anyhow::ensure!(read.is_finished(), "the reader has heard nothing");
        Ok(())
    };
    eventually(is_heard).await.unwrap();
    assert_eq!(read.await.unwrap(), request(1));
}

fn operation(number: u8) -> OperationId {
    format!("01a2abad-f92e-7001-b984-612f58d5b6{number:02x}").parse().unwrap()
}

#[tokio::test]
async fn each_operation_goes_to_one_worker() {
    let redis = Redis::start().await.unwrap();
    for bus in [Bus::in_process(), on(&redis)] {
        let [mut one, mut two] = ["one", "two"].map(|name| bus.operations.consumer(name).unwrap());
        for number in 0..3 {
            bus.operations.publish(operation(number)).await.unwrap();
        }
        assert_eq!(
            [one.next().await, two.next().await, one.next().await],
            [0, 1, 2].map(operation)
        );
    }
}

#[tokio::test]
async fn a_dead_workers_entry_is_reclaimed_and_a_flush_is_outlived() {
    let redis = Redis::start().await.unwrap();
    let queue = on(&redis).operations;
    queue.publish(operation(1)).await.unwrap();
    assert_eq!(queue.consumer("dead").unwrap().next().await, operation(1));
    let mut heir = queue.consumer("heir").unwrap();
    assert_eq!(heir.next().await, operation(1));

    redis.command(&["FLUSHALL"]).unwrap();
    for number in [2, 3] {
        queue.publish(operation(number)).await.unwrap();
        assert_eq!(heir.next().await, operation(number));
    }
    assert_eq!(redis.command(&["XLEN", "berth:operations"]).unwrap().trim(), "1");
}
