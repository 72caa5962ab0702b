//! Two replicas and a worker, with mutual TLS at the front and TLS to PostgreSQL and Redis.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use berth_peer::Delegation;
use berth_proto::Client;
use berth_proto::v1::*;
use berth_store::{Keyring, Store};
use berth_testkit::{
    Authority, ControlPlane, NodeSpec, Port, Server, Signal, eventually, output_of,
};
use serde_json::json;
use tonic::{Code, Streaming};

use super::rig::{Secured, Visitor, text};
use super::roles::knock;
use crate::calls::*;
use crate::curl::Curl;
use crate::deployment::{Berth, KEY, Mode, get};

const MANIFESTS: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, resources: {requests: {cpu: 100m}}}]}
";

/// From here on, Berth reaches PostgreSQL and Redis by TLS, with a password and a client certificate.
async fn lock_down(berth: &mut Berth, authority: &Authority) -> Result<()> {
    let (server, client) =
        (authority.issue("storage", "IP:127.0.0.1")?, authority.issue("berth", "")?);
    let (postgres, redis) = berth.backing.as_mut().unwrap();
    postgres.require_tls(authority, &server).await?;
    let files = format!(
        "sslrootcert={}&sslcert={}&sslkey={}",
        text(authority.certificate()),
        text(client.certificate),
        text(client.key)
    );
    berth.settings.extend([
        ("BERTH_DATABASE_URL", format!("{}?sslmode=verify-full&{files}", postgres.url())),
        ("BERTH_REDIS_URL", format!("{}?{files}", redis.serve_tls(authority, &server)?)),
        ("BERTH_TLS_CLIENT_CA_FILE", text(authority.certificate())),
        ("BERTH_TLS_REQUIRE_CLIENT_CERT", "true".into()),
    ]);
    Ok(())
}

async fn ends_as_revoked<T>(mut stream: Streaming<T>) -> Result<()> {
    let end = async {
        while stream.message().await?.is_some() {}
        Ok(())
    };
    let ended = tokio::time::timeout(Duration::from_mins(1), end).await?;
    assert_eq!(refusal(ended), (Code::Unauthenticated, "UNAUTHENTICATED".into()));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_keep_their_caller_through_a_replica_and_a_worker() -> Result<()> {
    let nodes = NodeSpec::several(1, "4", "8Gi");
    let (mut rig, plane) =
        tokio::try_join!(Secured::start(Mode::Separate, lock_down), ControlPlane::start(nodes))?;
    let _running = (plane.start_scheduler()?, plane.start_controllers()?, plane.start_kubelet()?);
    let (address, http) = (Port::free()?, Port::free()?);
    let mut command = rig.berth.command("berth-allocator")?;
    command.env("BERTH_LISTEN", address.to_string()).env("BERTH_HTTP_LISTEN", http.to_string());
    let mut follower = Server::start(&mut command, &rig.berth.folder.path().join("follower.log"))?;
    follower.until(async || get(&http, "/readyz").await).await?;

    // It is observed only if the streams work.
    rig.berth.client = rig.admin.at(&address).client()?;
    rig.berth.register(cluster("a"), &plane).await?;
    assert_eq!(rig.audited(json!({"cluster": "a"}))?, ["admin RegisterCluster OK"]);
    let bare = Visitor { certificate: None, ..rig.admin.clone() };
    bare.is_refused("Pool/ListPools", json!({}), "a client certificate is required");

    let acme = rig.visitor("acme-ci", "ALLOCATOR", json!({"tenants": ["acme"]}))?.at(&address);
    assert_eq!(
        acme.call("Allocator/Allocate", json!({}))?["decision"]["caller"],
        "acme-ci@127.0.0.1"
    );
    acme.is_denied("Allocator/Allocate", json!({"tenant": "rival"}));
    let allocate =
        |visitor, body| Curl::of(visitor).post("/berth.v1.AllocatorService/Allocate", body);
    assert_eq!(allocate(&acme, json!({}))?.1["decision"]["caller"], "acme-ci@127.0.0.1");
    assert_eq!(
        [allocate(&acme, json!({"tenant": "rival"}))?.0, allocate(&bare, json!({}))?.0],
        [403, 401]
    );
    let viewer = rig.visitor("viewer", "VIEWER", json!({}))?.at(&address);
    let forwarded =
        viewer.client()?.clusters().watch_clusters(WatchClustersRequest::default()).await?;
    let local =
        viewer.client()?.allocator().watch_allocations(WatchAllocationsRequest::default()).await?;
    rig.revoke("viewer")?;
    tokio::try_join!(ends_as_revoked(forwarded.into_inner()), ends_as_revoked(local.into_inner()))?;
    viewer.is_refused("Allocator/ListAllocations", json!({}), "Unauthenticated");

    rig.berth.servers[2].signal(Signal::STOP)?;
    let deploy = json!({"tenant": "acme", "name": "shop", "manifests": MANIFESTS});
    let id = json!({"id": acme.call("Environment/DeployEnvironment", deploy)?["operation"]["id"]});
    rig.revoke("acme-ci")?;
    rig.berth.servers[2].signal(Signal::CONT)?;
    let operation = eventually(async || {
        let operation = rig.admin.call("Operation/GetOperation", id.clone())?["operation"].take();
        ensure!(operation["endTime"].is_string(), "{operation}\n{}", rig.berth.logs());
        Ok(operation)
    })
    .await?;
    assert_eq!(operation["state"], "OPERATION_STATE_SUCCEEDED", "{operation}");
    assert_eq!(operation["caller"], "acme-ci@127.0.0.1");

    only_a_fresh_seal_for_the_very_rpc_is_believed(&rig).await?;

    // The next leader has another key.
    rig.berth.servers[0].signal(Signal::TERM)?;
    let admin = rig.admin.at(&address);
    let environment = json!({"tenant": "acme", "name": "shop"});
    let paused =
        eventually(async || admin.call("Environment/PauseEnvironment", environment.clone()))
            .await?;
    eventually(async || {
        let reply =
            admin.call("Operation/GetOperation", json!({"id": paused["operation"]["id"]}))?;
        ensure!(reply["operation"]["state"] == "OPERATION_STATE_SUCCEEDED", "{reply}");
        Ok(())
    })
    .await?;
    storage_that_is_not_trusted_is_named_without_its_password(&rig).await
}

async fn only_a_fresh_seal_for_the_very_rpc_is_believed(rig: &Secured) -> Result<()> {
    const POOLS: &str = "/berth.v1.PoolService/ListPools";
    const INTERNAL: &str = "/berth.internal.v1.WorkerService/SetGate";
    let url = rig.berth.settings["BERTH_DATABASE_URL"].as_str().into();
    let store = Store::connect_postgres(&url, Keyring::parse(&KEY.into())?).await?;
    let mut leader = store.incumbent().await?.unwrap().holder;
    let client = Client::over(berth_peer::endpoint(&leader).unwrap());
    let caller = String::from("someone");
    let work = Delegation::Work { caller: caller.clone() };
    let forward = Delegation::Forward { caller, token: None };
    for (delegation, sealed_for, minutes_ago, called, expected) in [
        (&work, POOLS, 0, POOLS, Code::Ok),
        (&work, POOLS, 2, POOLS, Code::Unavailable),
        (&work, POOLS, 0, "/berth.v1.ClusterService/ListClusters", Code::Unauthenticated),
        (&forward, POOLS, 0, POOLS, Code::Unauthenticated),
        (&forward, INTERNAL, 0, INTERNAL, Code::Unauthenticated),
    ] {
        let time = SystemTime::now() - Duration::from_mins(minutes_ago);
        let header = delegation.seal_at(&store, sealed_for, time.into()).unwrap();
        let answer =
            knock(&client.clone().with_header(berth_peer::HEADER, header.parse()?), called).await;
        assert_eq!(
            answer.map_or_else(|status| status.code(), |()| Code::Ok),
            expected,
            "{delegation:?} {called}"
        );
    }
    assert_eq!(knock(&client, POOLS).await.unwrap_err().code(), Code::Unauthenticated);

    leader.id = "another".into();
    berth_peer::PeerKey::generate()?.name_in(&mut leader);
    let misled = Client::over(berth_peer::endpoint(&leader).unwrap());
    let refused = knock(&misled, "/grpc.health.v1.Health/Check").await.unwrap_err();
    assert!(format!("{refused:?}").contains("UnknownIssuer"), "{refused:?}");
    Ok(())
}

async fn storage_that_is_not_trusted_is_named_without_its_password(rig: &Secured) -> Result<()> {
    let stranger = Authority::new("stranger")?;
    let (own, other) = (text(rig.authority.certificate()), text(stranger.certificate()));
    let start = |setting: &str, from: &str, to: &str| {
        let mut command = rig.berth.command("berth-prober")?;
        command.env(setting, rig.berth.settings[setting].replace(from, to));
        command.env("BERTH_HTTP_LISTEN", "127.0.0.1:0");
        anyhow::Ok(command)
    };
    let (database, redis) = (berth_testkit::Postgres::PASSWORD, berth_testkit::Redis::PASSWORD);
    for (setting, from, to, cause) in [
        ("BERTH_DATABASE_URL", &*own, &*other, "UnknownIssuer"),
        ("BERTH_DATABASE_URL", database, "s3cret", "password authentication failed"),
        ("BERTH_DATABASE_URL", "verify-full", "disable", "no encryption"),
        ("BERTH_REDIS_URL", &own, "/none", "cannot read the sslrootcert"),
        ("BERTH_REDIS_URL", "rediss:", "redis:", "need rediss://"),
    ] {
        let said = output_of(&mut start(setting, from, to)?).unwrap_err().to_string();
        // Its first line is the command, with its environment.
        let (_, said) = said.split_once('\n').unwrap();
        assert!(said.contains(cause), "{cause}: {said}");
        assert!(![database, redis, "s3cret"].iter().any(|secret| said.contains(secret)), "{said}");
    }
    for (from, to, cause) in [(&*own, &*other, "UnknownIssuer"), (redis, "s3cret", "WRONGPASS")] {
        let log = tempfile::NamedTempFile::new()?;
        let prober = Server::start(&mut start("BERTH_REDIS_URL", from, to)?, log.path())?;
        eventually(async || {
            ensure!(prober.log().contains(cause), "{}", prober.log());
            Ok(())
        })
        .await?;
        assert!(![redis, "s3cret"].iter().any(|secret| prober.log().contains(secret)));
    }
    Ok(())
}
