//! The settings of the export and the log, and a collector that is no use.

use std::fs;
use std::net::TcpListener;

use berth_testkit::otlp::Receiver;
use berth_testkit::{Port, Signal, built, output_of, tool};
use serde_json::Value;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use super::*;
use crate::calls::{map, request};
use crate::deployment::{Mode, get};

async fn stop(berth: &mut Berth) -> Result<String> {
    berth.servers[0].signal(Signal::TERM)?;
    ensure!(berth.servers[0].ended().await?.success(), "{}", berth.logs());
    Ok(berth.logs())
}

#[tokio::test]
async fn each_signal_takes_its_own_protocol_over_mutual_tls_and_is_flushed() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=otlp \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key -out cert";
    output_of(tool("openssl")?.current_dir(&folder).args(arguments.split_whitespace()))?;
    let [cert, key] = ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
    let pem = fs::read_to_string(&cert)?;
    let tls = ServerTlsConfig::new()
        .identity(Identity::from_pem(&pem, fs::read(&key)?))
        .client_ca_root(Certificate::from_pem(&pem));
    fs::write(&cert, format!("\u{feff}{}", pem.replace('\n', "\r\n")))?;
    let receiver = Receiver::start(Some(tls)).await?;
    let endpoint = format!("https://{}", receiver.port());
    let settings = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
        ("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20s3cret"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", &cert),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &cert),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=berth-eu,deployment.environment.name=staging"),
        // Only the end of the process sends the spans.
        ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
        ("BERTH_LOG_FORMAT", "json"),
        ("BERTH_LOG_LEVEL", "debug"),
    ];
    let mut berth = Berth::start_with(Mode::Embedded, &settings).await?;
    let mut clusters = berth.client.clusters();
    let missing = GetClusterRequest { name: "none".into() };
    clusters.get_cluster(in_trace(missing)).await.unwrap_err();
    let unsampled = format!("00-{TRACE}-{CALLER_SPAN}-00");
    for parent in [&unsampled, "00-nonsense"] {
        clusters.list_clusters(with_parent(ListClustersRequest::default(), parent)).await?;
    }
    let log = stop(&mut berth).await?;

    let received = receiver.received();
    let ways = ["/v1/metrics", "/v1/traces", "LogsService"].map(|way| (way, "Bearer s3cret"));
    assert_eq!(received.ways, map(&ways), "{log}");
    let [refused, fresh] = &received.spans[..] else { panic!("{:#?}", received.spans) };
    assert_eq!(
        (&*refused.service, &*refused.parent, refused.has_failed),
        ("berth-eu", CALLER_SPAN, false)
    );
    assert_eq!(refused.attributes["rpc.response.status_code"], "NOT_FOUND");
    assert!(fresh.parent.is_empty() && fresh.trace != TRACE, "{fresh:?}");
    assert_eq!(received.resources.first().unwrap()["deployment.environment.name"], "staging");
    assert!(received.logs.iter().any(|log| log.body == "shutting down"));

    let lines = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let line = lines.iter().find(|line| line["span_id"] == refused.id).context(log.clone())?;
    assert_eq!(
        ["level", "message", "method", "trace_id"].map(|field| line[field].as_str().unwrap()),
        ["DEBUG", "answered", "berth.v1.ClusterService/GetCluster", TRACE]
    );
    assert!(!log.contains("s3cret") && !log.contains("otel."), "{log}");
    Ok(())
}

#[tokio::test]
async fn a_quiet_log_loses_no_spans_and_a_failed_call_is_marked() -> Result<()> {
    let receiver = Receiver::start(None).await?;
    let endpoint = format!("http://{}/v1/traces", receiver.port());
    let settings =
        [("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &*endpoint), ("BERTH_LOG_LEVEL", "error")];
    let mut berth = Berth::start_with(Mode::Embedded, &settings).await?;
    let mut grpc = tonic::client::Grpc::new(berth.client.channel());
    grpc.ready().await?;
    let made_up = "/berth.v1.ClusterService/MadeUp".parse()?;
    let call = grpc.unary(in_trace(()), made_up, tonic_prost::ProstCodec::<(), ()>::default());
    let code = call.await.unwrap_err().code();
    assert_eq!(stop(&mut berth).await?, "");

    let received = receiver.received();
    let [span] = &received.spans[..] else { panic!("{:#?}", received.spans) };
    assert_eq!((&*span.name, code, span.has_failed), ("_OTHER", tonic::Code::Unimplemented, true));
    assert_eq!(received.ways, map(&[("/v1/traces", "")]));
    Ok(())
}

#[tokio::test]
async fn a_collector_that_hangs_or_is_gone_holds_nothing_up() -> Result<()> {
    // The system accepts its connections, and nothing ever reads them.
    let (hung, gone) = (Port::free()?, Port::free()?);
    let _listener = TcpListener::bind(hung.to_string())?;
    let (hung_url, gone_url) = (format!("http://{hung}"), format!("http://{gone}"));
    let settings = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*hung_url),
        ("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "grpc"),
        // Whatever waited for an export would outlast the test.
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
        ("OTEL_BLRP_MAX_QUEUE_SIZE", "8"),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &gone_url),
        ("OTEL_EXPORTER_OTLP_METRICS_TIMEOUT", "50"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "50"),
        ("BERTH_LOG_LEVEL", "debug"),
    ];
    let mut berth = Berth::start_with(Mode::Embedded, &settings).await?;
    for _ in 0..200 {
        assert!(!berth.fits(request(1, "1")).await?);
    }
    eventually(async || {
        let log = berth.logs();
        let signs =
            ["SpanDroppingStarted", "LogDroppingStarted", "ExportError", "Connection refused"];
        ensure!(signs.iter().all(|sign| log.contains(sign)), "{log}");
        Ok(())
    })
    .await?;
    assert!(get(&berth.http[0], "/metrics").await?.contains("berth_leader{"));
    let log = stop(&mut berth).await?;
    let complaints = log.lines().filter(|line| line.contains("WARN") || line.contains("ERROR"));
    assert!(complaints.count() < 12, "{log}");
    Ok(())
}

#[test]
fn an_export_that_cannot_work_stops_the_start() -> Result<()> {
    let (home, port) = (tempfile::tempdir()?, Port::free()?);
    let empty = home.path().join("empty.pem");
    fs::write(&empty, "")?;
    for protocol in ["grpc", "http/protobuf"] {
        let mut command = built("berth")?;
        command
            .arg("serve")
            .env("HOME", home.path())
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://{port}"))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &empty);
        let said = output_of(&mut command).unwrap_err().to_string();
        assert!(said.contains("CERTIFICATE must name a PEM certificate"), "{said}");
    }
    Ok(())
}
