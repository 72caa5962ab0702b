//! The API server's readiness, and the monitor's own promises.

use std::time::Duration;

use anyhow::{Result, ensure};
use berth_model::checks::{CheckSettings, CheckStatus, Checks, Finding};
use berth_model::health::HealthStatus;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, Port, Signal, User, eventually};

use crate::rig::{Monitored, addon, addresses, verdict};

const WEB: &str = "/api/v1/namespaces/default/services/web/proxy/";

#[tokio::test]
async fn stopping_etcd_is_reported_with_the_failing_check_and_loses_no_certificate() -> Result<()> {
    let mut plane = ControlPlane::start([]).await?;
    let settings =
        CheckSettings { members: addresses([("cp-1", plane.address())])?, ..Default::default() };
    let mut monitor = Monitored::start(&plane.kubeconfig(User::Admin)?, settings).await?;
    let has_client_ca =
        |checks: &Checks| checks.certificates.list.iter().any(|c| c.name == "client-ca");
    let before = eventually(async || {
        monitor.remote.check_now();
        Some(monitor.complete().await?).filter(has_client_ca).ok_or(anyhow::anyhow!("no client CA"))
    })
    .await?;
    assert_eq!(before.api_server, Finding::healthy("/readyz passes"));

    plane.signal_etcd(Signal::KILL)?;
    monitor.remote.check_now();
    let checks = monitor
        .until(|checks| {
            checks.api_server.reason.starts_with("/readyz fails etcd")
                && checks.members.list[0].finding == Finding::unhealthy("/livez fails etcd")
                && checks.certificates.finding.status == CheckStatus::Unknown
        })
        .await?;
    assert_eq!(checks.certificates.list, before.certificates.list);
    let verdict = verdict(&checks);
    assert_eq!(verdict.status, HealthStatus::Degraded);
    assert!(verdict.message.starts_with("the API server is not ready: /readyz fails etcd"));
    Ok(())
}

#[tokio::test]
async fn healthz_stands_in_for_a_readyz_that_is_missing_or_forbidden() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let front = Front::start(&plane, User::Admin).await?;
    let mut monitor = Monitored::start(&front.kubeconfig(), CheckSettings::default()).await?;
    let failing = "[+]ping ok\n[-]log failed: reason withheld\n[-]etcd failed: reason withheld\n";
    for (readyz, healthz, expected) in [
        (404, (200, "ok"), Finding::healthy("/healthz passes")),
        (403, (500, failing), Finding::unhealthy("/healthz fails etcd, log")),
        (403, (403, ""), Finding::unknown("permission: the user may not get /readyz")),
        (502, (200, "ok"), Finding::unhealthy("/readyz answers with status 502")),
        (401, (200, "ok"), Finding::unknown("credentials: the server refused them")),
    ] {
        front.answer("/readyz", readyz, "");
        front.answer("/healthz", healthz.0, healthz.1);
        monitor.until(|checks| checks.api_server == expected).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_steady_cluster_publishes_no_change_even_with_things_wrong_in_it() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let (front, closed) = (Front::start(&plane, User::Admin).await?, Port::free()?);
    front.answer(WEB, 200, "ok");
    let authentication =
        "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    eventually(async || plane.request(http::Method::GET, authentication, ().into()).await).await?;
    let settings = CheckSettings {
        addons: vec![
            addon("web", "service/default/web")?,
            addon("gone", "deployment/default/gone")?,
        ],
        members: addresses([("up", plane.address()), ("down", closed.to_string())])?,
        ..Default::default()
    };
    let mut monitor = Monitored::start(&front.kubeconfig(), settings.clone()).await?;
    monitor.complete().await?;

    let rounds = |path| front.requests(path);
    let (fast, slow) = (rounds("/readyz"), rounds(authentication));
    eventually(async || {
        ensure!(rounds("/readyz") >= fast + 10);
        Ok(())
    })
    .await?;
    assert_eq!(rounds(authentication), slow, "certificates have a slow interval");
    // Neither a request nor settings that are sent again are a change.
    eventually(async || {
        monitor.remote.check_now();
        monitor.remote.follow(settings.clone());
        monitor.remote.checked().await;
        ensure!(rounds(authentication) >= slow + 5);
        Ok(())
    })
    .await?;
    assert!(!monitor.results.has_changed()?, "{:#?}", monitor.results.borrow());
    Ok(())
}

#[tokio::test]
async fn a_hung_check_hides_no_other() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let front = Front::start(&plane, User::Admin).await?;
    front.hang("/readyz");
    front.hang("/api/v1/nodes");
    front.hang("/api/v1/namespaces/default/services/stuck/proxy/");
    let addons =
        vec![addon("stuck", "service/default/stuck")?, addon("web", "service/default/web")?];
    let settings = CheckSettings { addons, ..Default::default() };
    let mut monitor = Monitored::start(&front.kubeconfig(), settings).await?;
    for (answer, status) in [(200, CheckStatus::Healthy), (500, CheckStatus::Unhealthy)] {
        front.answer(WEB, answer, "");
        monitor
            .until(|checks| checks.addons.get(1).is_some_and(|web| web.finding.status == status))
            .await?;
    }
    let checks = monitor.until(|checks| checks.addons[0].finding.reason == "no answer").await?;
    assert_eq!(checks.certificates.finding.status, CheckStatus::Healthy);
    assert_eq!(checks.members.finding, Finding::default(), "discovery is still waiting");
    assert!(front.requests(WEB) > 2 * front.requests("/readyz"));
    Ok(())
}

#[tokio::test]
async fn a_request_runs_the_checks_before_they_are_due_and_is_answered_when_they_end() -> Result<()>
{
    let plane = ControlPlane::borrow([]).await?;
    let front = Front::start(&plane, User::Admin).await?;
    let settings =
        CheckSettings { addons: vec![addon("web", "service/default/web")?], ..Default::default() };
    let mut monitor =
        Monitored::every(Duration::from_secs(3600), &front.kubeconfig(), settings).await?;
    let before = monitor.complete().await?;
    assert_eq!(before.addons[0].finding.status, CheckStatus::Unhealthy);

    front.answer("/readyz", 500, "[-]shutdown failed: reason withheld");
    front.answer(WEB, 200, "");
    front.answer("/api/v1/nodes", 500, "");
    front.answer("/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt", 500, "");
    monitor.remote.check_now();
    monitor.remote.checked().await;
    let after = monitor.results.borrow().clone();
    assert_eq!(after.api_server, Finding::unhealthy("/readyz fails shutdown"));
    assert_eq!(
        [&after.addons[0].finding, &after.members.finding, &after.certificates.finding]
            .map(|f| f.status),
        [CheckStatus::Healthy, CheckStatus::Unknown, CheckStatus::Unknown]
    );
    assert_eq!(front.requests("/readyz"), 2);
    Ok(())
}
