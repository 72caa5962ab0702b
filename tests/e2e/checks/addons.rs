//! Add-ons, their settings, and the placements that a required one stops.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, NodeSpec, User, eventually};
use tonic::Code;
use tonic_types::StatusExt;

use super::status;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

const MESH: &str = "/api/v1/namespaces/default/services/mesh:80/proxy/ready";

in_both_modes! {
    a_required_addon_stops_placements_while_it_is_down
}

async fn a_required_addon_stops_placements_while_it_is_down(mode: Mode) -> Result<()> {
    let (mut berth, plane) = tokio::try_join!(
        Berth::start(mode),
        ControlPlane::borrow(NodeSpec::several(1, "4", "8Gi"))
    )?;
    let front = Front::start(&plane, User::Berth).await?;
    front.answer(MESH, 500, "");
    berth.register_with(cluster("a"), front.kubeconfig().to_string()).await?;
    berth.millicores_become("a", [0, 0, 4000]).await?;
    let lists = front.lists("/api/v1/pods");

    let mesh = "name=mesh,category=network,check=service/default/mesh:80/ready";
    berth
        .assert_says(&format!("cluster update a --addon {mesh} --addon name=cni"), 0, &["addons"])
        .await;
    let (_, checks) =
        berth.checked("a", |health, _| health.status() == HealthStatus::Degraded).await?;
    let statuses: Vec<_> = checks.addons.iter().map(|addon| status(&addon.finding)).collect();
    assert_eq!(statuses, [CheckStatus::Unhealthy, CheckStatus::Unsupported]);
    assert!(berth.fits(request(1, "1")).await?, "it is not required yet");

    berth.assert_says(&format!("cluster update a --addon {mesh},required"), 0, &[]).await;
    berth.checked("a", |health, _| health.message.contains("required add-on")).await?;
    let why = "the required add-on mesh is down: the Service default/mesh:80 answers /ready with status 500";
    let rejection = berth.dry_run(request(1, "1")).await?.rejections.remove(0);
    assert_eq!((rejection.reason(), &*rejection.message), (RejectionReason::AddonDown, why));
    berth
        .assert_says("cluster describe a", 0, &["add-on mesh unhealthy", "(network, required)"])
        .await;
    berth
        .gauge_becomes("check_status", &[("check", "required_addon"), ("status", "unhealthy")], 1.0)
        .await?;

    berth.restart().await?;
    eventually(async || {
        let decision = berth.dry_run(request(1, "1")).await?;
        assert_ne!(decision.outcome(), Outcome::Placed, "a restart opened the cluster");
        ensure!(decision.rejections[0].message == why);
        Ok(())
    })
    .await?;

    front.answer(MESH, 200, "");
    berth.checked("a", |health, _| health.status() == HealthStatus::Healthy).await?;
    assert!(berth.fits(request(1, "1")).await?);

    berth.assert_says("cluster update a --remove-addon mesh", 0, &[]).await;
    berth.checked("a", |_, checks| checks.addons.len() == 1).await?;
    assert_eq!(front.lists("/api/v1/pods"), lists + 1, "only the restart lists the pods again");
    Ok(())
}

#[tokio::test]
async fn bad_check_settings_are_refused_by_field_and_change_nothing() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let _plane = berth.add(cluster("a"), []).await?;
    let etag = berth.cluster("a").await?.etag;
    let addon = |check: &str, required| Addon {
        name: "x".into(),
        check: check.into(),
        required,
        ..Default::default()
    };
    let listing = |addons| Cluster { addons, ..cluster("a") };
    let one = map(&[("cp", "127.0.0.1:1")]);
    for (given, field) in [
        (listing(vec![addon("service/a/b/../../secrets", false)]), "cluster.addons[0].check"),
        (listing(vec![addon("", true)]), "cluster.addons[0].required"),
        (listing(vec![addon("", false); 2]), "cluster.addons[1].name"),
        (listing(vec![addon("", false); 33]), "cluster.addons"),
        (Cluster { members: map(&[("cp", "a b")]), ..cluster("a") }, "cluster.members"),
        (
            Cluster { members: one.clone(), member_overrides: one, ..cluster("a") },
            "cluster.member_overrides",
        ),
    ] {
        let status = berth.update(given, &[]).await.unwrap_err();
        let violations = status.get_details_bad_request().unwrap().field_violations;
        assert_eq!((status.code(), &*violations[0].field), (Code::InvalidArgument, field));
    }
    assert_eq!(berth.cluster("a").await?.etag, etag);
    Ok(())
}
