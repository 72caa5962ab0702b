//! Add-ons, by Service and by workload.

use anyhow::Result;
use berth_model::checks::{CheckSettings, CheckStatus, Checks, Finding};
use berth_model::health::HealthStatus;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, User};
use serde_json::json;

use crate::rig::{Monitored, addon, create, set_status, verdict};

fn says(expected: Finding) -> impl Fn(&Checks) -> bool {
    move |checks| checks.addons.first().is_some_and(|check| check.finding == expected)
}

#[tokio::test]
async fn a_service_is_asked_through_the_proxy_and_its_faults_are_told_from_the_api_servers()
-> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let front = Front::start(&plane, User::Admin).await?;
    let addons = vec![addon("mesh", "service/default/mesh:80/ready?full=1")?];
    let settings = CheckSettings { addons, ..Default::default() };
    let mut monitor = Monitored::start(&front.kubeconfig(), settings).await?;
    let down = |why| Finding::unhealthy(format!("the Service default/mesh:80 {why}"));
    monitor.until(says(down("does not exist"))).await?;

    // With no endpoints, the API server dials nothing.
    let service = json!({"metadata": {"name": "mesh"}, "spec": {"clusterIP": "None", "ports": [{"port": 81}]}});
    create(&plane, "/api/v1/namespaces/default/services", service).await?;
    monitor.until(says(down("has no such port"))).await?;
    plane
        .patch(
            "/api/v1/namespaces/default/services/mesh",
            json!({"spec": {"ports": [{"port": 80}]}}),
        )
        .await?;
    create(&plane, "/api/v1/namespaces/default/endpoints", json!({"metadata": {"name": "mesh"}}))
        .await?;
    monitor.until(says(down("has no ready endpoints"))).await?;

    let own = |message| json!({"kind": "Status", "message": message}).to_string();
    for (status, body, expected) in [
        (
            204,
            String::new(),
            Finding::healthy("the Service default/mesh:80 answers at /ready?full=1"),
        ),
        (403, "go away".into(), down("answers /ready?full=1 with status 403")),
        (
            503,
            own("error trying to reach service: connect: connection refused"),
            down("refuses connections"),
        ),
        (
            503,
            own("i/o timeout"),
            Finding::unknown("the API server cannot reach the Service default/mesh:80"),
        ),
    ] {
        front.answer("/api/v1/namespaces/default/services/mesh:80/proxy/ready", status, body);
        monitor.until(says(expected)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_required_workload_stops_placements_until_it_is_available() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let mut monitor =
        Monitored::start(&plane.kubeconfig(User::Admin)?, CheckSettings::default()).await?;
    assert_eq!(monitor.complete().await?.addons, []);

    let labels = json!({"app": "dns"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "pause"}]}});
    let replicas = json!({"replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    let daemons = json!({"desiredNumberScheduled": 1, "numberReady": 1, "numberAvailable": 1});
    for (kind, wanted, available) in
        [("deployment", 1, &replicas), ("statefulset", 1, &replicas), ("daemonset", 0, &daemons)]
    {
        let addons = vec![addon("dns", &format!("{kind}/default/dns"))?, addon("cni", "")?];
        monitor.remote.follow(CheckSettings { addons, ..Default::default() });
        let down = |why| Finding::unhealthy(format!("the {kind} default/dns {why}"));
        monitor.until(says(down("does not exist".into()))).await?;

        let collection = format!("/apis/apps/v1/namespaces/default/{kind}s");
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        create(&plane, &collection, json!({"metadata": {"name": "dns"}, "spec": spec})).await?;
        let checks =
            monitor.until(says(down(format!("has 0 of {wanted} replicas available")))).await?;
        assert!(
            checks.placement_stop().is_some_and(|why| why.contains("required add-on dns is down"))
        );
        assert_eq!(verdict(&checks).status, HealthStatus::Degraded);
        assert_eq!(checks.addons[1].finding.status, CheckStatus::Unsupported);

        set_status(&plane, &format!("{collection}/dns"), available.clone()).await?;
        let checks = monitor
            .until(says(Finding::healthy(format!("the {kind} default/dns is available"))))
            .await?;
        assert_eq!(
            (checks.placement_stop(), verdict(&checks).status),
            (None, HealthStatus::Healthy)
        );
    }
    Ok(())
}
