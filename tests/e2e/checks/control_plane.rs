//! The API server and its members, and a cluster in which nothing changes.

use anyhow::{Result, ensure};
use berth_proto::v1::CheckStatus::{Healthy, Unhealthy, Unknown};
use berth_proto::v1::*;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, NodeSpec, Port, Signal, User, eventually};

use super::status;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

fn members(checks: &Checks) -> Vec<(&str, CheckStatus)> {
    checks.members.iter().map(|member| (member.name.as_str(), status(&member.finding))).collect()
}

#[tokio::test]
async fn a_member_that_goes_down_is_named_and_so_is_etcd() -> Result<()> {
    let node =
        |name| NodeSpec::new(name, "4", "8Gi").label("node-role.kubernetes.io/control-plane", "");
    let (berth, mut plane) = tokio::try_join!(
        Berth::start(Mode::Embedded),
        ControlPlane::start([node("cp-1"), node("cp-2")])
    )?;
    let mut second = plane.start_member(&[]).await?;
    berth.register(cluster("a"), &plane).await?;
    berth
        .checked("a", |_, checks| members(checks) == [("cp-1", Unknown), ("cp-2", Unknown)])
        .await?;

    let overrides = format!(
        "--member-override cp-1={} --member-override cp-2={}",
        plane.address(),
        second.address()
    );
    berth
        .assert_says(&format!("cluster update a {overrides}"), 0, &["Updated a: member overrides."])
        .await;
    berth
        .checked("a", |_, checks| members(checks) == [("cp-1", Healthy), ("cp-2", Healthy)])
        .await?;

    second.signal(Signal::KILL)?;
    let (health, _) = berth
        .checked("a", |_, checks| members(checks) == [("cp-1", Healthy), ("cp-2", Unknown)])
        .await?;
    assert_eq!(health.message, "2 of 2 nodes are ready; control plane member cp-2: no answer");
    assert_eq!(health.status(), HealthStatus::Healthy);
    let row = format!("member cp-2 unknown no answer ({})", second.address());
    berth.assert_says("cluster describe a", 0, &["member cp-1 healthy /livez passes", &row]).await;
    berth.gauge_becomes("check_status", &[("name", "cp-2"), ("status", "unknown")], 1.0).await?;
    assert!(berth.gauge("check_status", &[("name", "cp-2"), ("status", "healthy")]).await.is_err());

    plane.signal_etcd(Signal::KILL)?;
    let cause = "the API server is not ready: /readyz fails etcd";
    let (health, checks) = berth.checked("a", |health, _| health.message.contains(cause)).await?;
    assert_eq!(status(&checks.api_server), Unhealthy);
    assert_ne!(health.status(), HealthStatus::Healthy);
    berth.assert_says("cluster describe a", 0, &["API server unhealthy /readyz fails etcd"]).await;
    berth
        .gauge_becomes("check_status", &[("check", "api_server"), ("status", "unhealthy")], 1.0)
        .await?;
    let history = berth.health_history("a").await?;
    let is_recorded = |health: &Health| {
        health.message.contains(cause)
            && health.checks.as_ref().is_some_and(|checks| status(&checks.api_server) == Unhealthy)
    };
    assert!(history.iter().any(is_recorded), "{history:#?}");

    berth
        .update(Cluster { state: ClusterState::Inactive.into(), ..cluster("a") }, &["state"])
        .await?;
    assert_eq!(berth.cluster("a").await?.health.unwrap().checks, None);
    eventually(async || {
        ensure!(berth.gauge("health_status", &[]).await.is_err());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_steady_cluster_causes_no_writes_even_with_things_wrong_in_it() -> Result<()> {
    let berth = Berth::start_with(Mode::Separate, &[("BERTH_PROBE_INTERVAL", "100ms")]).await?;
    let (plane, closed) =
        (ControlPlane::borrow(NodeSpec::several(1, "4", "8Gi")).await?, Port::free()?);
    let front = Front::start(&plane, User::Berth).await?;
    let authentication =
        "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    eventually(async || plane.request(http::Method::GET, authentication, ().into()).await).await?;
    let given = Cluster {
        addons: vec![Addon {
            name: "gone".into(),
            check: "deployment/default/gone".into(),
            ..Default::default()
        }],
        members: map(&[("up", &plane.address()), ("down", &closed.to_string())]),
        ..cluster("a")
    };
    berth.register_with(given, front.kubeconfig().to_string()).await?;
    let is_whole = |health: &Health, checks: &Checks| {
        health.status() == HealthStatus::Degraded
            && health.message.contains("member down: no answer")
            && [&checks.api_server, &checks.certificates].map(status) == [Healthy; 2]
    };
    berth.checked("a", is_whole).await?;

    // A row's xmin changes with every write to it. Leases are the processes', and the audit log
    // is the callers'.
    let postgres = &berth.backing.as_ref().unwrap().0;
    let tables = postgres.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename NOT IN ('leases', 'audit_events') ORDER BY 1")?;
    let each: Vec<_> =
        tables.lines().map(|table| format!("SELECT '{table}', xmin::text FROM {table}")).collect();
    let versions = || postgres.query(&format!("{} ORDER BY 1, 2", each.join(" UNION ALL ")));
    let (before, rounds) = (versions()?, front.requests("/readyz"));
    assert!(before.contains("health_records|") && before.contains("clusters|"), "{before}");
    berth.assert_says("cluster probe a", 4, &["the add-on gone is down"]).await;
    eventually(async || {
        ensure!(front.requests("/readyz") >= rounds + 30);
        Ok(())
    })
    .await?;
    assert_eq!(versions()?, before, "{:#?}", berth.health_history("a").await?);
    assert!(berth.gauge("probe_age_seconds", &[("cluster", "a")]).await? < 60.0);
    Ok(())
}
