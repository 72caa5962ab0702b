//! A cluster that guards its namespaces' Pod Security labels.

use anyhow::{Result, ensure};
use berth_testkit::eventually;
use serde_json::json;

use crate::calls::cluster;
use crate::deployment::{Berth, Mode};
use crate::environments::rig::{Acme, LONG, Site, deployment};
use crate::environments::samples::{object, text, workload};

async fn doctor_comes_to_say(berth: &Berth, code: i32, words: &str) -> Result<()> {
    eventually(async || {
        let (found, said) = Acme(berth).cli("doctor")?;
        ensure!(found == code && said.replace('\n', " ").contains(words), "{said}");
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn updatepsa_is_granted_and_is_missed_only_where_it_is_asked_for() -> Result<()> {
    let (berth, site) = tokio::try_join!(Berth::start(Mode::Embedded), Site::start())?;
    site.grant(|rule| {
        if rule["verbs"] == json!(["updatepsa"]) {
            rule["verbs"] = json!(["get"]);
        }
    })?;
    site.join(&berth, cluster("a")).await?;
    doctor_comes_to_say(&berth, 0, "environments, tenants, and lacks").await?;

    site.plane.imitate_rancher().await?;
    let remedy = "updatepsa projects.management.cattle.io: apply deploy/rbac/environments.yaml";
    doctor_comes_to_say(&berth, 1, remedy).await?;
    let awkward = "a\u{85}b \u{2028} c\u{7f}";
    let note = object("v1", "ConfigMap", "note", json!({"data": {"text": "AWKWARD"}}));
    let manifests = text(&[note, workload("Deployment", "web", 1, "web", "100m")])
        .replace("AWKWARD", r"a\u0085b \u2028 c\u007f");
    let acme = Acme(&berth);
    let refused = acme.submit(deployment("shop", manifests.clone(), LONG)).await?;
    let error = acme.end_of(&refused).await?.error.unwrap();
    assert!(error.message.contains("needs updatepsa on projects"), "{error:?}");

    // A refusal of Berth's dry run says nothing of what the caller may deploy.
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    let own = object("v1", "Namespace", "", json!({"metadata": {"name": "own", "labels": labels}}));
    acme.save(&text(&[own, workload("Deployment", "web", 1, "web", "100m")]))?;
    let (verify, gap) = ("allocate -f app.yaml --verify --dry-run", "Rancher refuses Berth");
    acme.says(verify, 0, &[gap]);

    site.grant(|_| ())?;
    doctor_comes_to_say(&berth, 0, "environments, tenants, and lacks").await?;
    assert!(!acme.says(verify, 0, &[]).contains(gap));
    acme.deploy("shop", manifests).await?;
    let note = site.read(&acme.get("shop").await?.namespace, "configmaps/note").await?;
    assert_eq!(note["data"]["text"], awkward);
    Ok(())
}
