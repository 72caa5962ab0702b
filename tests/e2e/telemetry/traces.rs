//! One caller's trace, followed through every process.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_testkit::members::Front;
use berth_testkit::otlp::{Received, Receiver, Span};
use berth_testkit::{ControlPlane, NodeSpec, Postgres, Redis, User};
use http::Method;
use serde_json::Value;

use super::*;
use crate::calls::cluster;
use crate::deployment::{KEY, Mode};
use crate::faults::rig::Program;

const REGISTER: &str = "berth.v1.ClusterService/RegisterCluster";
const SERVICES: [&str; 3] = ["berth-allocator", "berth-prober", "berth-bootstrapper"];

/// The spans from the caller's down to the first of `service` that `is_meant`.
fn path_to(received: &Received, service: &str, is_meant: fn(&Span) -> bool) -> Result<Vec<Span>> {
    let spans: Vec<_> = received.spans.iter().filter(|span| span.trace == TRACE).collect();
    let last = spans.iter().find(|span| span.service == service && is_meant(span));
    let mut path = vec![Span::clone(last.with_context(|| format!("{service}: {spans:?}"))?)];
    while path[0].parent != CALLER_SPAN {
        let parent = spans.iter().find(|span| span.id == path[0].parent);
        path.insert(0, Span::clone(parent.with_context(|| format!("an orphan: {path:#?}"))?));
    }
    Ok(path)
}

fn told(path: &[Span]) -> Vec<String> {
    let kind = |span: &Span| span.kind.trim_start_matches("SPAN_KIND_").to_lowercase();
    path.iter().map(|span| format!("{} {} {}", span.service, kind(span), span.name)).collect()
}

#[tokio::test]
async fn a_registration_is_one_trace_from_a_standby_to_the_workers_calls() -> Result<()> {
    let receiver = Receiver::start(None).await?;
    let endpoint = format!("http://{}", receiver.port());
    let settings = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_BSP_SCHEDULE_DELAY", "200"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "1000"),
        ("BERTH_LOG_LEVEL", "trace"),
    ];
    let (mut berth, plane) = tokio::try_join!(
        Berth::start_with(Mode::Separate, &settings),
        ControlPlane::start(NodeSpec::several(1, "4", "8Gi")),
    )?;
    let _components =
        (plane.start_scheduler()?, plane.start_controllers()?, plane.start_kubelet()?);
    let front = Front::start(&plane, User::Berth).await?;
    berth.settings.insert("OTEL_SERVICE_NAME", "standby".into());
    let standby = Program::start(&berth, "berth-allocator").await?;

    let kubeconfig = front.kubeconfig().to_string();
    let request =
        RegisterClusterRequest { cluster: Some(cluster("a")), kubeconfig, ..Default::default() };
    let reply = standby.client().clusters().register_cluster(in_trace(request)).await?.into_inner();
    assert_eq!(outcome(&berth, reply.operation).await?, OperationState::Succeeded);

    let [applied, probed, reported] = eventually(async || {
        let received = receiver.received();
        Ok([
            path_to(&received, SERVICES[2], |span| span.name == "PATCH")?,
            path_to(&received, SERVICES[1], |span| span.name == "GET")?,
            path_to(&received, SERVICES[0], |span| span.name.starts_with("berth.internal."))?,
        ])
    })
    .await?;
    let calls =
        [format!("standby server {REGISTER}"), format!("berth-allocator server {REGISTER}")];
    for path in [&applied, &probed, &reported] {
        assert_eq!(told(&path[..2]), calls);
    }
    let operation = "berth-bootstrapper consumer bootstrap";
    assert_eq!(
        told(&applied[2..]),
        [operation, "berth-bootstrapper internal step", "berth-bootstrapper client PATCH"]
    );
    assert_eq!(told(&probed[2..]), ["berth-prober consumer probe", "berth-prober client GET"]);
    assert_eq!(told(&reported)[2], operation);
    let (call, patch) = (&applied[1].attributes, &applied[4].attributes);
    assert_eq!([&call["rpc.method"], &call["rpc.response.status_code"]], [REGISTER, "OK"]);
    assert!(patch["http.response.status_code"].starts_with("20"), "{patch:?}");
    assert!(patch["url.full"].contains("/api") && !patch["url.full"].contains('?'), "{patch:?}");
    assert!(applied.iter().all(|span| !span.has_failed), "{applied:#?}");
    for call in [&applied[4], &probed[3]] {
        assert!(front.trace_parents().contains(&format!("00-{TRACE}-{}-01", call.id)));
    }

    eventually(async || {
        let received = receiver.received();
        let own = ["berth.cluster.cpu.cores", "berth.probe.duration", "berth.operation.duration"];
        for (service, metric) in SERVICES.into_iter().zip(own) {
            let metrics = received.metrics.get(service);
            ensure!(metrics.is_some_and(|all| all.contains(metric)), "{service}: {metrics:?}");
            let mut logs = received.logs.iter().filter(|log| log.service == service);
            ensure!(logs.any(|log| log.attributes.get("cluster").is_some_and(|name| name == "a")));
        }
        let end = received.logs.iter().find(|log| log.body == "succeeded");
        ensure!(end.is_some_and(|log| log.trace == TRACE && log.attributes["kind"] == "bootstrap"));
        Ok(())
    })
    .await?;

    let path = "/api/v1/namespaces/berth-build/secrets/registry-credentials";
    let secret = plane.request(Method::GET, path, Value::Null).await?;
    let encoded = secret["data"][".dockerconfigjson"].as_str().unwrap();
    let logins: Value = serde_json::from_slice(&STANDARD.decode(encoded)?)?;
    let login = logins["auths"].as_object().unwrap().values().next().unwrap();
    let received = receiver.received();
    let (exported, token) = (String::from_utf8_lossy(&received.bytes), plane.secret(User::Berth)?);
    let password = login["password"].as_str().unwrap();
    for secret in [&token, encoded, password, KEY, Postgres::PASSWORD, Redis::PASSWORD] {
        assert!(!exported.contains(secret), "{secret} was exported");
    }
    // Steady probes and watches are in no trace.
    let probers = received.spans.iter().filter(|span| span.service == SERVICES[1]);
    assert_eq!(probers.map(|span| &*span.trace).collect::<BTreeSet<_>>(), [TRACE].into());
    let instances = received.resources.iter().map(|resource| &resource["service.instance.id"]);
    assert_eq!(instances.collect::<BTreeSet<_>>().len(), 4);
    let logs = berth.logs();
    assert!(!logs.contains("otel.") && !logs.contains("ERROR"), "{logs}");
    Ok(())
}
