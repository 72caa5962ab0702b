//! Nothing is pruned, whatever fails or is restored.

use anyhow::{Result, ensure};
use berth_proto::v1::MovePlacementRequest;
use berth_testkit::{Signal, eventually};
use serde_json::{Value, json};

use super::rig::*;
use crate::accounts::rig::NO_THRESHOLD;
use crate::curl::Curl;
use crate::deployment::{Berth, Mode};
use crate::faults::rig::Program;
use crate::manual::backups::{back_up, restore};

const FLUX: &str = "/flux/v1/placements/shop/web";

/// The first answer that is no error must be the right one.
async fn flux_is_told(curl: &Curl, expected: &str) -> Result<()> {
    let answer = eventually(async || {
        let (status, reply) = curl.get(FLUX)?;
        ensure!(status == 200, "{reply}");
        Ok(shares(&json!({"status": {"clusters": reply["inputs"]}})))
    });
    assert_eq!(answer.await?, expected);
    Ok(())
}

fn small(selector: &str) -> Value {
    json!({"components": [{"requests": {"cpu": "100m"}}], "clusterSelector": selector})
}

async fn has_only(berth: &Berth, expected: &str) -> Result<()> {
    eventually(async || {
        let all = berth.all_placements().await?;
        let all =
            Vec::from_iter(all.iter().map(|it| format!("{}@{}", it.name, it.clusters.concat())));
        ensure!(all.join(" ") == expected, "{all:?}");
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_crash_or_restore_prunes_anything_and_what_was_deleted_meanwhile_is_released()
-> Result<()> {
    let (mut berth, hub, a, b) = tokio::try_join!(
        Berth::start_with(Mode::Separate, &[NO_THRESHOLD]),
        Hub::start(),
        Member::start("a"),
        Member::start("b"),
    )?;
    hub.serve(&mut berth)?;
    let mut operators =
        <[_; 2]>::from(tokio::try_join!(start_operator(&berth), start_operator(&berth))?);
    let (mut argo, all) = (application_set()?, planes(&[&a, &b]));
    a.join(&berth, "eu").await?;
    hub.plane.kubectl(
        "apply -f -",
        &example("placement.yaml")?.replace("minClusters: 2", "minClusters: 1"),
    )?;
    for object in ["argocd/gone", "argocd/in-outage", "argocd/unwatched"] {
        hub.create(object, small("")).await?;
        hub.shows(object, "a:1", "True").await?;
    }
    hub.shows(WEB, "a:4", "True").await?;
    argo.sync(&hub.plane, &all).await?;
    b.join(&berth, "us").await?;
    let backup = berth.folder.path().join("backup");
    back_up(&mut berth, &backup).await?;

    // What the backup lacks: a move, a larger size, a deletion and a new object.
    let request =
        MovePlacementRequest { tenant: "shop".into(), name: "web".into(), ..Default::default() };
    berth.client.placements().move_placement(request).await?;
    hub.shows(WEB, "a:4 b:4", "True").await?;
    argo.sync(&hub.plane, &all).await?;
    hub.shows(WEB, "b:4", "True").await?;
    hub.scale(WEB, 7).await?;
    let settled = hub.shows(WEB, "b:7", "True").await?;
    assert_eq!(argo.sync(&hub.plane, &all).await?, ["a"]);
    b.runs(&berth, 7).await?;
    let pods = b.pods().await?;
    hub.delete("argocd/gone").await?;
    hub.is_gone("argocd/gone").await?;
    hub.create("argocd/later", small("region=eu")).await?;
    let later = hub.shows("argocd/later", "a:1", "True").await?;

    berth.kill();
    hub.delete("argocd/in-outage").await?;
    hub.create("argocd/unanswered", small("region=eu")).await?;
    hub.change(WEB, json!({"priority": 1})).await?;
    hub.comes_to(WEB, |it| {
        condition(it, "Synced").starts_with("Unknown BerthUnavailable: cannot reach Berth")
    })
    .await?;
    hub.tells("argocd/unanswered", "BerthUnavailable: cannot reach Berth").await?;
    assert_eq!(hub.get("argocd/unanswered").await?.get("status"), None);
    assert_eq!(shares(&hub.get("argocd/in-outage").await?), "a:1");
    assert_eq!(argo.sync(&hub.plane, &all).await?, [""; 0]);
    berth.restart().await?;
    hub.is_gone("argocd/in-outage").await?;
    hub.shows("argocd/unanswered", "a:1", "True").await?;

    berth.backing.as_mut().unwrap().0.stop();
    hub.change(WEB, json!({"priority": 2})).await?;
    hub.comes_to(WEB, |it| condition(it, "Synced").starts_with("Unknown")).await?;
    // The leader may answer from memory until its lease ends.
    let (status, reply) = Curl::to(&berth).get(FLUX)?;
    assert!(status == 503 || reply["inputs"][0]["id"] == "b", "{reply}");
    berth.backing.as_mut().unwrap().0.restart().await?;
    hub.shows(WEB, "b:7", "True").await?;

    operators[0].signal(Signal::KILL)?;
    hub.change(WEB, json!({"minClusters": 0, "priority": 3, "pool": "not a name"})).await?;
    hub.shows(WEB, "b:7", "False InvalidField: spec.pool").await?;
    operators[1].signal(Signal::KILL)?;
    hub.change(WEB, json!({"pool": null})).await?;
    hub.delete("argocd/unwatched").await?;
    operators[0].restart().await?;
    hub.is_gone("argocd/unwatched").await?;
    hub.shows(WEB, "b:7", "True").await?;
    has_only(&berth, "later@a unanswered@a web@b").await?;

    // The restored Berth has it on a, and b has no room for a second copy. It asks for too much, too.
    operators[0].signal(Signal::KILL)?;
    restore(&mut berth, &backup).await?;
    has_only(&berth, "gone@a in-outage@a unwatched@a web@a").await?;
    let (status, reply) = Curl::to(&berth).get(FLUX)?;
    assert!(status == 503 && reply.to_string().contains("may be from a backup"), "{reply}");
    hub.scale(WEB, 20).await?;
    let [first, second] = &mut operators;
    tokio::try_join!(first.restart(), second.restart())?;
    has_only(&berth, "later@a unanswered@a web@b").await?;
    hub.shows(WEB, "b:7", "False Degraded").await?;
    hub.scale(WEB, 7).await?;
    hub.shows(WEB, "b:7", "True").await?;
    b.runs(&berth, 7).await?;
    berth.millicores_become("a", [0, 200, 3800]).await?;

    // Operators that run through a restore notice it too.
    restore(&mut berth, &backup).await?;
    flux_is_told(&Curl::to(&berth), "b:7").await?;
    has_only(&berth, "later@a unanswered@a web@b").await?;
    b.runs(&berth, 7).await?;
    assert_eq!(argo.sync(&hub.plane, &all).await?, [""; 0]);
    assert_eq!(b.pods().await?, pods);

    // A replica that stays up tells its operator of the next leader.
    let standby = Program::start(&berth, "berth-allocator").await?;
    berth.settings.insert("BERTH_ADDR", standby.address.to_string());
    drop(operators);
    let _operator = start_operator(&berth).await?;
    berth.servers[0].signal(Signal::TERM)?;
    berth.servers[0].ended().await?;
    flux_is_told(&Curl::at(&standby.address), "b:7").await?;
    for (since, expected) in [(&settled, "b:7"), (&later, "a:1")] {
        let versions = Vec::from_iter(hub.versions_after(since)?.iter().map(shares));
        assert!(!versions.is_empty() && versions.iter().all(|it| it == expected), "{versions:?}");
    }
    Ok(())
}
