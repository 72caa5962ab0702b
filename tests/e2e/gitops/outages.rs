//! Nothing is pruned, whatever fails or is restored.

use anyhow::{Context, Result, ensure};
use berth_proto::v1::MovePlacementRequest;
use berth_testkit::{NodeSpec, Signal, eventually, output_of};
use serde_json::{Value, json};

use super::rig::*;
use crate::accounts::rig::NO_THRESHOLD;
use crate::calls::cluster;
use crate::curl::Curl;
use crate::deployment::{Berth, KEY, Mode, get};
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
    // As after a failed commit, the same replica leads a new term.
    let (postgres, _) = berth.backing.as_ref().unwrap();
    postgres.query("UPDATE leases SET epoch = 100 WHERE name = 'ledger'")?;
    eventually(async || berth.logs().find("leading epoch=101").context("no new term")).await?;
    flux_is_told(&Curl::at(&standby.address), "b:7").await?;
    berth.servers[0].signal(Signal::TERM)?;
    berth.servers[0].ended().await?;
    flux_is_told(&Curl::at(&standby.address), "b:7").await?;
    for (since, expected) in [(&settled, "b:7"), (&later, "a:1")] {
        let versions = Vec::from_iter(hub.versions_after(since)?.iter().map(shares));
        assert!(!versions.is_empty() && versions.iter().all(|it| it == expected), "{versions:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_a_restore_no_waiter_gets_what_others_hold_and_no_waiting_change_is_granted()
-> Result<()> {
    let settings = [NO_THRESHOLD, ("BERTH_KEYS", KEY)];
    let (mut berth, hub) =
        tokio::try_join!(Berth::start_with(Mode::Embedded, &settings), Hub::start())?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "16", "64Gi")).await?;
    let backup = berth.folder.path().join("backup");
    back_up(&mut berth, &backup).await?;
    berth.restart().await?;
    hub.serve(&mut berth)?;
    let _operators = tokio::try_join!(start_operator(&berth), start_operator(&berth))?;
    let cores = |cpu: i32, priority: i32| json!({"components": [{"name": "app", "requests": {"cpu": cpu}}], "priority": priority, "preemptible": priority < 0});
    let mut objects =
        vec![("argocd/victim".to_owned(), cores(6, -9)), ("argocd/spared".into(), cores(2, -1))];
    objects.extend((0..7).map(|it| (format!("argocd/holder-{it}"), cores(2, 0))));
    for (object, spec) in &objects {
        hub.create(object, spec.clone()).await?;
        hub.shows(object, "a:1", "True").await?;
    }
    // Each would fit, or could preempt, if any holder were still to be taken back.
    for waiter in ["argocd/a-waiter", "argocd/z-waiter"] {
        hub.create(waiter, cores(4, 5)).await?;
        objects.push((waiter.into(), hub.shows(waiter, "", "False Waiting").await?));
    }
    let renamed = json!({"components": [{"name": "renamed", "requests": {"cpu": 99}}]});
    hub.change("argocd/holder-0", renamed).await?;
    hub.shows("argocd/holder-0", "a:1", "False Degraded").await?;
    hub.shows("argocd/victim", "", "False Waiting").await?;
    let mut before = Vec::new();
    for (object, _) in &objects {
        before.push(hub.get(object).await?["status"].take());
    }

    restore(&mut berth, &backup).await?;
    for ((object, _), before) in objects.iter().zip(before) {
        let is_settled = |it: &Value| {
            it["status"]["revision"] != before["revision"]
                && it["status"]["state"] == before["state"]
        };
        assert_eq!(
            hub.comes_to(object, is_settled).await?["status"]["clusters"],
            before["clusters"],
            "{object}"
        );
    }
    assert_eq!(berth.millicores("a").await?, [0, 16_000, 0]);
    eventually(async || {
        let reply = Curl::to(&berth).get("/flux/v1/placements/argocd/victim")?;
        ensure!(reply == (200, json!({"inputs": []})), "{reply:?}");
        Ok(())
    })
    .await?;
    hub.delete("argocd/holder-1").await?;
    // Once confirmed, they wait in the ordinary way.
    hub.shows("argocd/spared", "", "False Waiting").await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_tenant_at_its_quota_gets_all_back_whatever_the_backup_charged_it() -> Result<()> {
    let (mut berth, hub) = tokio::try_join!(Berth::start(Mode::Separate), Hub::start())?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "64", "64Gi")).await?;
    output_of(berth.command("berth")?.args(["tenant", "update", "default", "--quota", "cpu=8"]))?;
    hub.serve(&mut berth)?;
    let operator = start_operator(&berth).await?;
    let pods =
        |replicas: i32| json!({"components": [{"replicas": replicas, "requests": {"cpu": 1}}]});
    let place = async |name: &str, replicas, shares: &str, ready| {
        hub.create(&format!("default/{name}"), pods(replicas)).await?;
        hub.shows(&format!("default/{name}"), shares, ready).await
    };
    place("gone", 4, "a:4", "True").await?;
    place("shrunk", 4, "a:4", "True").await?;
    let backup = berth.folder.path().join("backup");
    back_up(&mut berth, &backup).await?;
    hub.delete("default/gone").await?;
    hub.scale("default/shrunk", 1).await?;
    for name in ["n1", "n2", "n3", "n4", "n5", "n6", "n7"] {
        place(name, 1, "a:1", "True").await?;
    }
    place("a-waiter", 1, "", "False Waiting").await?;

    restore(&mut berth, &backup).await?;
    has_only(&berth, "a-waiter@ n1@a n2@a n3@a n4@a n5@a n6@a n7@a shrunk@a").await?;
    berth.millicores_become("a", [0, 8000, 56_000]).await?;

    // The next restore undoes a higher quota.
    hub.delete("default/a-waiter").await?;
    hub.is_gone("default/a-waiter").await?;
    output_of(berth.command("berth")?.args(["tenant", "update", "default", "--quota", "cpu=99"]))?;
    place("large", 20, "a:20", "True").await?;
    hub.delete("default/n7").await?;
    hub.is_gone("default/n7").await?;
    restore(&mut berth, &backup).await?;
    let stuck = hub.shows("default/large", "a:20", "False QuotaExceeded").await?;
    assert!(condition(&stuck, "Synced").contains("Berth has lost its record"), "{stuck}");
    eventually(async || {
        let metrics = get(&operator.http, "/metrics").await?;
        metrics.find("outcome=\"not_taken_back\"").context(metrics)
    })
    .await?;
    hub.scale("default/large", 1).await?;
    hub.shows("default/large", "a:1", "True").await?;
    berth.millicores_become("a", [0, 8000, 56_000]).await
}
