//! Every RPC, called with each role and with none, by gRPC and over HTTP.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use berth_proto::Client;
use berth_testkit::{Port, built, eventually};
use prost::Message;
use serde_json::json;
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use super::rig::{Secured, Visitor};
use crate::curl::{Curl, JSON};
use crate::deployment::{Berth, Mode};

/// With an empty request.
pub async fn knock(client: &Client, path: &str) -> Result<(), Status> {
    let mut grpc = tonic::client::Grpc::new(client.channel());
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let codec = ProstCodec::<(), ()>::default();
    grpc.server_streaming(Request::new(()), path.parse().unwrap(), codec).await.map(drop)
}

fn paths() -> Vec<String> {
    let mut paths = Vec::new();
    for file in prost_types::FileDescriptorSet::decode(berth_proto::API_DESCRIPTORS).unwrap().file {
        for service in &file.service {
            let name = format!("{}.{}", file.package(), service.name());
            paths.extend(service.method.iter().map(|method| format!("/{name}/{}", method.name())));
        }
    }
    paths
}

/// The names of the RPCs that do not answer with `refusal`, which must be the same in JSON.
async fn admitted(visitor: &Visitor, refusal: Code) -> Result<BTreeSet<String>> {
    let (client, paths, mut names) = (visitor.client()?, paths(), BTreeSet::new());
    let all = Vec::from_iter(paths.iter().map(String::as_str));
    let replies = Curl::of(visitor).each(&all, &["--http1.1", "-H", JSON, "-d", "{}"])?;
    assert_eq!(replies.len(), paths.len());
    for (path, (http_status, reply)) in paths.iter().zip(replies) {
        let status = knock(&client, path).await.err();
        let code = status.as_ref().map(Status::code);
        assert!(code != Some(Code::Unimplemented), "{path} is not served");
        if path.contains("/Watch") {
            assert_eq!(http_status, 415, "{path}");
        } else {
            let expected = match code {
                None => 200,
                Some(Code::Unauthenticated) => 401,
                Some(Code::PermissionDenied) => 403,
                Some(Code::NotFound) => 404,
                Some(Code::ResourceExhausted) => 429,
                Some(_) => 400,
            };
            // A refusal to place names its own decision.
            let is_same = |it: &Status| expected == 429 || reply["message"] == it.message();
            assert!(
                http_status == expected && status.iter().all(is_same),
                "{path}: {reply}, {status:?}"
            );
        }
        if code != Some(refusal) {
            assert!(code != Some(Code::Unauthenticated), "{path}");
            names.insert(path.rsplit('/').next().unwrap().to_owned());
        }
    }
    Ok(names)
}

fn set(names: &str) -> BTreeSet<String> {
    names.split_whitespace().map(Into::into).collect()
}

#[tokio::test]
async fn every_rpc_is_refused_without_a_token_and_outside_its_role() -> Result<()> {
    let rig = Secured::embedded().await?;
    let all = admitted(&rig.admin, Code::PermissionDenied).await?;
    assert_eq!(all.len(), paths().len());

    let revoked = rig.visitor("gone", "ADMIN", json!({}))?;
    revoked.call("Pool/ListPools", json!({}))?;
    rig.revoke("gone")?;
    for stranger in [rig.admin.with_token(None), rig.admin.with_token(Some("guess")), revoked] {
        assert_eq!(admitted(&stranger, Code::Unauthenticated).await?, set(""));
        stranger.is_refused("Pool/ListPools", json!({}), "Unauthenticated");
        knock(&stranger.client()?, "/grpc.health.v1.Health/Check").await?;
    }

    let is_read = |name: &&String| {
        ["Get", "List", "Watch", "Check", "Estimate", "Simulate"]
            .iter()
            .any(|v| name.starts_with(v))
    };
    let reads: BTreeSet<_> = all.iter().filter(is_read).cloned().collect();
    let reads = &reads - &set("ListTokens ListAuditEvents GetRevision");
    let viewer = rig.visitor("viewer", "VIEWER", json!({}))?;
    assert_eq!(admitted(&viewer, Code::PermissionDenied).await?, reads);
    viewer.is_refused("Allocator/Allocate", json!({}), "Allocate needs the role allocator");

    let changes =
        set("Allocate AdoptAllocation ResizeAllocation PauseAllocation ResumeAllocation \
         ConfirmAllocation ExtendHold ReportFailure ReleaseAllocation DeployEnvironment \
         RestoreEnvironment PauseEnvironment ResumeEnvironment DeleteEnvironment IssueCredentials \
         PlanEnvironment MoveEnvironment GetRevision CancelOperation RetryOperation \
         ApplyPlacement DeletePlacement MovePlacement");
    let allocator = rig.visitor("allocator", "ALLOCATOR", json!({}))?;
    assert_eq!(admitted(&allocator, Code::PermissionDenied).await?, &reads | &changes);
    allocator.is_denied("Cluster/ExportKubeconfig", json!({"name": "a"}));

    for (path, code) in [
        ("/berth.internal.v1.WorkerService/StartOperation", Code::Unauthenticated),
        ("/berth.v1.PoolService/Unheard", Code::Unimplemented),
    ] {
        assert_eq!(knock(&rig.berth.client, path).await.unwrap_err().code(), code);
    }

    let brief = json!({"token": {"name": "brief", "role": "ROLE_VIEWER"}, "ttl": "0.001s"});
    let brief =
        rig.admin.with_token(rig.admin.call("Access/CreateToken", brief)?["secret"].as_str());
    eventually(async || {
        let said = format!("{:?}", brief.call("Pool/ListPools", json!({})));
        ensure!(said.contains("the token brief has expired"), "{said}");
        Ok(())
    })
    .await
}

in_both_modes! { a_token_is_made_and_revoked_once_however_often_that_is_asked }

async fn a_token_is_made_and_revoked_once_however_often_that_is_asked(mode: Mode) -> Result<()> {
    use berth_proto::v1::access_service_client::AccessServiceClient;
    use berth_proto::v1::*;

    use crate::calls::refusal;

    let berth = Berth::start(mode).await?;
    let mut access = AccessServiceClient::new(berth.client.channel());
    let create = |name: &str, certificate: &str, request_id: &str| {
        let (name, certificate) = (name.into(), certificate.into());
        let token = Token { name, certificate, role: Role::Viewer.into(), ..Default::default() };
        CreateTokenRequest { token: Some(token), ttl: None, request_id: request_id.into() }
    };
    let revoke = |name: &str, request_id: &str| RevokeTokenRequest {
        name: name.into(),
        request_id: request_id.into(),
    };
    let first = access.create_token(create("ci", "", "1")).await?.into_inner();
    let again = access.create_token(create("ci", "", "1")).await?.into_inner();
    assert!(first.token == again.token && first.secret != again.secret);
    assert_eq!(first.warnings, ["authentication is off, so tokens limit nobody yet"]);
    access.create_token(create("host", "a'b", "")).await?;
    for (request, reason) in [
        (create("ci", "", "2"), "NAME_TAKEN"),
        (create("other", "a'b", ""), "NAME_TAKEN"),
        (create("other", "", "1"), "REQUEST_ID_REUSED"),
        (create("anonymous", "", ""), "INVALID_FIELD"),
        (create("other", "a\0", ""), "INVALID_FIELD"),
    ] {
        assert_eq!(refusal(access.create_token(request).await).1, reason);
    }

    let revoked = access.revoke_token(revoke("ci", "r")).await?.into_inner();
    assert_eq!(access.revoke_token(revoke("ci", "")).await?.into_inner(), revoked);
    assert_eq!(refusal(access.create_token(create("ci", "", "1")).await).1, "FORBIDDEN_TRANSITION");
    access.create_token(create("ci", "", "3")).await?;
    assert_eq!(access.revoke_token(revoke("ci", "r")).await?.into_inner(), revoked);
    assert_eq!(refusal(access.revoke_token(revoke("nobody", "")).await).1, "TOKEN_NOT_FOUND");

    for (show_revoked, expected) in [(false, "ci host"), (true, "ci host ci")] {
        let mut request = ListTokensRequest { page_size: 1, show_revoked, ..Default::default() };
        let mut names = Vec::new();
        while names.is_empty() || !request.page_token.is_empty() {
            let page = access.list_tokens(request.clone()).await?.into_inner();
            names.push(page.tokens[0].name.clone());
            request.page_token = page.next_page_token;
        }
        assert_eq!(names.join(" "), expected);
    }
    let revocations = ListAuditEventsRequest { method: "RevokeToken".into(), ..Default::default() };
    let events = access.list_audit_events(revocations.clone()).await?.into_inner().events;
    let outcomes: Vec<_> = events.iter().map(|event| (&*event.code, &*event.reason)).collect();
    assert_eq!(outcomes, [("NOT_FOUND", "TOKEN_NOT_FOUND"), ("OK", ""), ("OK", ""), ("OK", "")]);
    let later =
        prost_types::Timestamp { seconds: events[0].create_time.unwrap().seconds + 2, nanos: 0 };
    let later = ListAuditEventsRequest { start_time: Some(later), ..revocations };
    assert_eq!(access.list_audit_events(later).await?.into_inner().events, []);

    if let Some((postgres, _)) = &berth.backing {
        let dump = postgres.dump()?;
        for form in [again.secret[6..].to_owned(), hex::encode(&again.secret)] {
            assert!(!dump.contains(&form) && !berth.logs().contains(&form));
        }
        postgres.query("ALTER TABLE audit_events ADD CHECK (false) NOT VALID")?;
        let unrecorded = berth.create_pool(crate::calls::pool("p", &[])).await;
        assert_eq!(refusal(unrecorded).1, "DATABASE_UNAVAILABLE");
        assert_eq!(
            berth.client.pools().list_pools(ListPoolsRequest::default()).await?.get_ref().pools,
            []
        );
    }
    Ok(())
}

#[test]
fn unsafe_or_unusable_settings_stop_the_server_with_their_cause() -> Result<()> {
    let (home, authority) = (tempfile::tempdir()?, berth_testkit::Authority::new("first")?);
    let (one, other) = (authority.issue("one", "")?, authority.issue("other", "")?);
    let (certificate, key) = (one.certificate.display(), one.key.display());
    // While this listens, no server can take the wildcard address, whatever it makes of it.
    let port = Port::free()?;
    let _taken = std::net::TcpListener::bind(port.to_string())?;
    for (flags, cause) in [
        (format!("--listen 0.0.0.0:{}", port.number()), "or BERTH_AUTH=off to allow it"),
        (format!("--tls-cert-file {certificate}"), "--tls-key-file"),
        (
            format!("--tls-cert-file none --tls-key-file {key}"),
            "BERTH_TLS_CERT_FILE: cannot read none",
        ),
        (format!("--tls-cert-file {key} --tls-key-file {key}"), "does not hold PEM certificates"),
        (
            format!("--tls-cert-file {certificate} --tls-key-file {}", other.key.display()),
            "cannot be used together",
        ),
        ("--tls-require-client-cert".into(), "needs BERTH_TLS_CLIENT_CA_FILE"),
    ] {
        let mut serve = built("berth")?;
        serve.arg("serve").args(flags.split(' ')).env("HOME", home.path());
        serve.env("BERTH_LISTEN", port.to_string()).env("BERTH_HTTP_LISTEN", "127.0.0.1:0");
        let output = serve.output()?;
        let said = String::from_utf8(output.stderr)?;
        assert!(!output.status.success() && said.contains(cause), "{flags}: {said}");
    }
    Ok(())
}
