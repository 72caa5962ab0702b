//! `berth doctor`.

use anyhow::Result;
use berth_testkit::{ControlPlane, Signal, User, eventually, shipped_rules};
use http::Method;
use serde_json::json;

use super::terminal::{assert_fits, masked};
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

fn doctor(berth: &Berth, arguments: &[&str]) -> Result<(bool, String)> {
    let output = berth.command("berth")?.arg("doctor").args(arguments).output()?;
    let said = String::from_utf8(output.stdout)?;
    assert_fits(&said);
    Ok((output.status.success(), masked(&said).replace('\n', " ")))
}

in_both_modes! { the_doctor_says_what_each_cluster_allows_and_what_is_broken }

async fn the_doctor_says_what_each_cluster_allows_and_what_is_broken(mode: Mode) -> Result<()> {
    let (mut berth, mut plane) = tokio::try_join!(Berth::start(mode), ControlPlane::start([]))?;
    berth.register_with(cluster("a"), plane.kubeconfig(User::Berth)?.to_string()).await?;
    let (is_well, said) = doctor(&berth, &[])?;
    assert!(
        is_well
            && said.contains("✓ Cluster a: it allows every feature")
            && said.contains("ppppp leads"),
        "{said}"
    );

    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    plane.request(Method::DELETE, &format!("{roles}/test-berth-tear-down"), json!(null)).await?;
    let says = async |berth: &Berth, arguments: &[&str], is_well, words| {
        eventually(async || {
            let found = doctor(berth, arguments)?;
            anyhow::ensure!(found.0 == is_well && found.1.contains(words), "{found:?}");
            Ok(())
        })
        .await
    };
    says(&berth, &["a"], true, "lacks tear-down (get challenges.acme.cert-manager.io, ").await?;
    for role in ["verify", "tenants", "environments"] {
        plane.request(Method::DELETE, &format!("{roles}/test-berth-{role}"), json!(null)).await?;
    }
    says(&berth, &["a"], true, "environments (").await?;
    let (_, said) = doctor(&berth, &["a"])?;
    let is_long = said.split('(').any(|list| list.len() > 2000);
    assert!(is_long && !said.contains(" more)"), "{said}");
    let rules = &shipped_rules(&["placement"])?[1..];
    plane.patch(&format!("{roles}/test-berth-placement"), json!({"rules": rules})).await?;
    says(
        &berth,
        &[],
        false,
        "Berth may not list nodes, watch nodes: apply deploy/rbac/placement.yaml",
    )
    .await?;
    plane.signal(Signal::KILL)?;
    says(&berth, &[], false, "✗ Cluster a: route: ").await?;
    says(&berth, &["b"], false, "✗ Cluster b: it is not registered").await?;
    says(
        &berth,
        &["--listen=0.0.0.0:1", "--advertise=berth:1"],
        false,
        "✗ Settings: BERTH_LISTEN is",
    )
    .await?;
    berth.settings.insert("BERTH_KEYS", "7".repeat(64));
    says(&berth, &[], false, "✗ Keys: ").await?;
    if let Some((postgres, redis)) = &mut berth.backing {
        postgres.stop();
        redis.stop();
        let (_, said) = doctor(&berth, &[])?;
        assert!(said.contains("✗ Redis: ") && said.contains("✗ Database: "), "{said}");
    }
    Ok(())
}
