//! The API over HTTP, with the real curl and `buf curl`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use berth_testkit::{NodeSpec, Port, Server, output_of, tool};
use prost::Message;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic_types::pb::ErrorInfo;

use crate::access::rig::{NAME, Visitor};
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};
use crate::faults::rig::Program;

pub const JSON: &str = "content-type: application/json";
const ALLOCATE: &str = "/berth.v1.AllocatorService/Allocate";
const POOLS: &str = "/berth.v1.PoolService/ListPools";

pub struct Curl {
    origin: String,
    options: Vec<String>,
}

impl Curl {
    pub fn to(berth: &Berth) -> Self {
        Self::at(&berth.address)
    }

    pub fn at(address: &Port) -> Self {
        Self { origin: format!("http://{address}"), options: Vec::new() }
    }

    pub fn of(visitor: &Visitor) -> Self {
        let route = format!("{NAME}:443:{}", visitor.address);
        let mut options =
            ["--cacert", &visitor.trusts, "--connect-to", &route].map(String::from).to_vec();
        options.extend(
            visitor.token.iter().flat_map(|token| ["--oauth2-bearer".into(), token.clone()]),
        );
        if let Some([certificate, key]) = visitor.certificate.clone() {
            options.extend(["--cert".into(), certificate, "--key".into(), key]);
        }
        Self { origin: format!("https://{NAME}"), options }
    }

    fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut curl = tool("curl")?;
        curl.args(["--disable", "--silent", "--show-error", "--max-time", "90"])
            .args(&self.options)
            .args(arguments);
        Ok(curl)
    }

    /// The status and the body for each path, over one connection.
    pub fn each(&self, paths: &[&str], arguments: &[&str]) -> Result<Vec<(u16, Value)>> {
        let mut curl = self.command(arguments)?;
        curl.args(["--write-out", "%{http_code}\n"])
            .args(paths.iter().map(|path| format!("{}{path}", self.origin)));
        let output = output_of(&mut curl)?;
        let lines = Vec::from_iter(output.lines());
        lines
            .chunks(2)
            .map(|pair| {
                Ok((pair.get(1).context("no body")?.parse()?, serde_json::from_str(pair[0])?))
            })
            .collect()
    }

    pub fn send(&self, path: &str, arguments: &[&str]) -> Result<(u16, Value)> {
        self.each(&[path], arguments)?.pop().context("no reply")
    }

    pub fn get(&self, path: &str) -> Result<(u16, Value)> {
        self.send(path, &[])
    }

    pub fn post(&self, path: &str, body: Value) -> Result<(u16, Value)> {
        self.send(path, &["-H", JSON, "-d", &body.to_string()])
    }
}

fn detail<'a>(error: &'a Value, kind: &str) -> &'a Value {
    error["details"].as_array().unwrap().iter().find(|it| it["type"] == kind).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn curl_gets_the_same_answers_and_errors_from_a_standby_as_from_the_leader() -> Result<()> {
    let berth = Berth::start(Mode::Separate).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let standby = Program::start(&berth, "berth-allocator").await?;
    let file = |name: &str, bytes: &[u8]| {
        fs::write(berth.folder.path().join(name), bytes).unwrap();
        format!("@{}", berth.folder.path().join(name).display())
    };
    let shop = json!({"application": "shop", "request_id": "1", "holdTtl": "60s", "components": [{"requests": {"cpu": "1"}}]});
    let long = file("long", format!("{}{shop}", " ".repeat(2 << 20)).as_bytes());
    let huge = file("huge", &vec![b' '; 21 << 20]);
    let [long_zipped, huge_zipped] = ["long", "huge"].map(|name| {
        output_of(Command::new("gzip").arg("--keep").arg(berth.folder.path().join(name))).unwrap();
        format!("@{}.gz", berth.folder.path().join(name).display())
    });

    for (address, version) in [
        (&berth.address, "--http1.1"),
        (&standby.address, "--http1.1"),
        (&standby.address, "--http2-prior-knowledge"),
    ] {
        let curl = Curl { options: vec![version.into()], ..Curl::at(address) };
        let (status, reply) = curl.post(ALLOCATE, shop.clone())?;
        assert_eq!(
            (status, &reply["allocation"]["cluster"], &reply["decision"]["caller"]),
            (200, &json!("a"), &json!("anonymous@127.0.0.1"))
        );
        for (body, encoding) in
            [(&long, "content-encoding: identity"), (&long_zipped, "content-encoding: GZIP")]
        {
            let (_, again) =
                curl.send(ALLOCATE, &["-H", JSON, "-H", encoding, "--data-binary", body])?;
            assert_eq!(again["allocation"]["id"], reply["allocation"]["id"], "{again}");
        }

        let (status, error) =
            curl.post(ALLOCATE, json!({"components": [{"requests": {"cpu": "9"}}]}))?;
        assert_eq!((status, &error["code"]), (429, &json!("resource_exhausted")));
        let info = detail(&error, "google.rpc.ErrorInfo");
        let decoded =
            ErrorInfo::decode(&STANDARD_NO_PAD.decode(info["value"].as_str().unwrap())?[..])?;
        assert_eq!(
            (&*decoded.reason, &info["debug"]["reason"]),
            ("NOTHING_FITS", &json!("NOTHING_FITS"))
        );
        let id = json!({"id": decoded.metadata["decision_id"]});
        assert_eq!(
            curl.post("/berth.v1.AllocatorService/GetDecision", id)?.1["decision"]["outcome"],
            "OUTCOME_REFUSED"
        );

        for (arguments, field, words) in [
            (&["-d", r#"{"tenant": "a b"}"#][..], "tenant", "label"),
            (
                &["-d", r#"{"components": [{"replicas": "two"}]}"#],
                "components[0].replicas",
                "invalid",
            ),
            (&["-d", r#"{"aplication": "shop"}"#], "request", "aplication"),
            (&["-d", "application=shop"], "request", "is not JSON"),
            (&["--data-binary", &huge], "request", "is over 20 MiB"),
            (
                &["--data-binary", &huge_zipped, "-H", "content-encoding: gzip"],
                "request",
                "is over 20 MiB",
            ),
            (&["-d", "{}", "-H", "content-encoding: gzip"], "request", "is not gzip"),
            (&["-d", "{}", "--url-query", "dryRun=true"], "request", "takes no query"),
            (&["-d", "{}", "-H", "connect-timeout-ms: soon"], "connect-timeout-ms", "whole number"),
        ] {
            let (status, error) = curl.send(ALLOCATE, &[&["-H", JSON], arguments].concat())?;
            assert!(status == 400 && error["message"].as_str().unwrap().contains(words), "{error}");
            assert_eq!(
                detail(&error, "google.rpc.BadRequest")["debug"]["fieldViolations"][0]["field"],
                field
            );
        }
        let (status, late) =
            curl.send(POOLS, &["-H", JSON, "-d", "{}", "-H", "connect-timeout-ms: 0"])?;
        assert_eq!((status, &late["code"]), (504, &json!("deadline_exceeded")));
    }
    assert_eq!(berth.millicores("a").await?, [0, 1000, 3000]);

    let curl = Curl::at(&standby.address);
    let create = || {
        curl.post(
            "/berth.v1.PoolService/CreatePool",
            json!({"pool": {"name": "p", "clusters": ["a"]}}),
        )
        .unwrap()
        .0
    };
    assert_eq!([create(), create()], [200, 409]);
    let (_, audit) =
        curl.post("/berth.v1.AccessService/ListAuditEvents", json!({"method": "CreatePool"}))?;
    assert_eq!(
        [&audit["events"][0]["code"], &audit["events"][1]["code"]],
        ["ALREADY_EXISTS", "OK"]
    );
    Ok(())
}

#[tokio::test]
async fn buf_curl_finds_the_schema_calls_watches_and_shows_an_errors_details() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let buf = |method: &str, body: Value| {
        let mut buf = tool("buf").unwrap();
        buf.env("HOME", berth.folder.path()).args([
            "curl",
            "--http2-prior-knowledge",
            "-d",
            &body.to_string(),
        ]);
        buf.arg(format!("http://{}/berth.v1.{method}", berth.address));
        buf
    };
    let log = berth.folder.path().join("watch");
    let mut watch = Server::start(&mut buf("PlacementService/WatchPlacements", json!({})), &log)?;
    let shows = async |words: &str| fs::read_to_string(&log)?.find(words).context("not yet");
    watch.until(async || shows("resumeToken").await).await?;
    let reply =
        output_of(&mut buf("PlacementService/ApplyPlacement", json!({"name": "web", "spec": {}})))?;
    assert_eq!(serde_json::from_str::<Value>(&reply)?["change"], "PLACEMENT_CHANGE_CREATED");
    watch.until(async || shows("PLACEMENT_STATE_WAITING").await).await?;

    for method in ["PlacementService/ApplyPlacement", "PlacementService/WatchPlacements"] {
        let output = buf(method, json!({"tenant": "a b"})).output()?;
        let error: Value = serde_json::from_slice(&output.stderr).context(method)?;
        assert_eq!(error["code"], "invalid_argument");
        assert_eq!(
            detail(&error, "google.rpc.BadRequest")["debug"]["fieldViolations"][0]["field"],
            "tenant"
        );
    }
    Ok(())
}

#[tokio::test]
async fn nothing_that_a_web_page_can_send_reaches_a_berth_without_authentication() -> Result<()> {
    let berth =
        Berth::start_with(Mode::Embedded, &[("BERTH_ALLOW_HOSTS", "berth, berth.internal,")])
            .await?;
    let (curl, create) = (Curl::to(&berth), "/berth.v1.PoolService/CreatePool");
    let body = r#"{"pool": {"name": "p"}}"#;
    for (arguments, expected) in [
        (&["-d", body][..], 415),
        (&["-d", body, "-H", "content-type:"], 415),
        (&["-d", body, "-H", "content-type: text/plain; application/json"], 415),
        (&["-d", body, "-H", "content-type: text/plain", "--http2-prior-knowledge"], 415),
        (&["-d", body, "-H", "content-type: application/grpc"], 415),
        (&["-F", "pool=p"], 415),
        (&["-H", JSON], 405),
        (&["-X", "OPTIONS", "-H", "access-control-request-method: POST"], 405),
        (&["-d", body, "-H", JSON, "-H", "host: rebound.example:50051"], 403),
        (&["-d", body, "-H", JSON, "-H", "host: rebound.example", "--http2-prior-knowledge"], 403),
    ] {
        let headers = berth.folder.path().join("headers").display().to_string();
        let (status, _) = curl.send(
            create,
            &[arguments, &["-H", "origin: https://page.example", "-D", &headers]].concat(),
        )?;
        assert_eq!(status, expected, "{arguments:?}");
        assert!(!fs::read_to_string(headers)?.contains("access-control"));
    }
    assert_eq!(curl.send("/flux/v1/placements/web", &["-H", "host: rebound.example"])?.0, 403);
    for host in ["host: localhost:1", "host: berth.internal"] {
        let reply = curl.send(
            POOLS,
            &["-d", "{}", "-H", "content-type: Application/JSON; charset=utf-8", "-H", host],
        )?;
        assert_eq!(reply, (200, json!({})));
    }
    assert_eq!(curl.post("/berth.internal.v1.WorkerService/StartOperation", json!({}))?.0, 404);
    Ok(())
}

#[tokio::test]
async fn a_caller_that_sends_all_before_it_reads_gets_its_refusal_and_keeps_its_connection()
-> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let mut connection = TcpStream::connect(berth.address.to_string()).await?;
    let head = |kind: &str, length: usize| {
        format!(
            "POST {POOLS} HTTP/1.1\r\nhost: localhost\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n"
        )
    };
    let (long, json) = (" ".repeat(30 << 20), "application/json");
    let cut_short = format!(
        "POST {POOLS} HTTP/1.1\r\nhost: localhost\r\n{JSON}\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n"
    );
    for part in [
        &head("text/plain", long.len()),
        &long,
        &head(json, long.len()),
        &long,
        &head(json, 2),
        "{}",
        &cut_short,
    ] {
        connection.write_all(part.as_bytes()).await?;
    }
    let mut replies = String::new();
    connection.read_to_string(&mut replies).await?;
    let statuses = Vec::from_iter(replies.split("HTTP/1.1 ").skip(1).map(|it| &it[..3]));
    assert_eq!(statuses, ["415", "400", "200", "400"], "{replies}");
    Ok(())
}
