//! The examples' Placement through its life, with a stand-in for Argo CD.

use anyhow::Result;
use regex::Regex;
use serde_json::{Value, json};

use super::rig::*;
use crate::accounts::rig::NO_THRESHOLD;
use crate::curl::Curl;
use crate::deployment::{Berth, Mode, get};

/// What the example's ResourceSet would be given.
fn flux_inputs(berth: &Berth) -> Result<String> {
    let example = example("flux.yaml")?;
    let path = &Regex::new(r"url: https://[^/]+(/flux/\S+)")?.captures(&example).unwrap()[1];
    let (status, reply) = Curl::to(berth).get(path)?;
    assert_eq!(status, 200, "{reply}");
    let reference = Regex::new(r"<< inputs\.(\w+)")?;
    for input in reply["inputs"].as_array().unwrap() {
        assert_eq!(input["id"], input["name"]);
        for used in reference.captures_iter(&example) {
            assert!(input[&used[1]].is_string(), "{input} lacks {}", &used[1]);
        }
    }
    Ok(shares(&json!({"status": {"clusters": reply["inputs"]}})))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_placement_is_deployed_to_two_regions_scaled_failed_over_and_deleted() -> Result<()> {
    let (mut berth, hub, eu1, eu2, us1) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &[NO_THRESHOLD]),
        Hub::start(),
        Member::start("eu-1"),
        Member::start("eu-2"),
        Member::start("us-1"),
    )?;
    hub.serve(&mut berth)?;
    let operators = tokio::try_join!(start_operator(&berth), start_operator(&berth))?;
    tokio::try_join!(eu1.join(&berth, "eu"), us1.join(&berth, "us"))?;
    let (mut argo, all) = (application_set()?, planes(&[&eu1, &eu2, &us1]));
    let argos_own = example("argocd.yaml")?;
    hub.plane.kubectl("apply -f -", argos_own.rsplit_once("---").unwrap().0)?;

    let first: Value = serde_json::from_str(
        &hub.plane.kubectl("apply -o json -f -", &example("placement.yaml")?)?,
    )?;
    hub.plane.kubectl("wait -n argocd --for=condition=Ready placement/web --timeout=90s", "")?;
    let reader = "--as system:serviceaccount:argocd:argocd-applicationset-controller";
    let table = hub.plane.kubectl(&format!("get placements -n argocd {reader}"), "")?;
    let columns = Regex::new(
        r"^NAME +TENANT +SYNCED +READY +STATUS +CLUSTERS +QUEUE +AGE\nweb +shop +True +True +Placed +(eu-1,us-1|us-1,eu-1) ",
    )?;
    assert!(columns.is_match(&table), "{table}");
    assert_eq!(
        [berth.millicores("eu-1").await?, berth.millicores("us-1").await?],
        [[0, 1000, 3000]; 2]
    );
    assert_eq!(flux_inputs(&berth)?, "eu-1:2 us-1:2");
    argo.sync(&hub.plane, &all).await?;
    tokio::try_join!(eu1.runs(&berth, 2), us1.runs(&berth, 2))?;

    hub.scale(WEB, 10).await?;
    hub.shows(WEB, "eu-1:5 us-1:5", "True").await?;
    argo.sync(&hub.plane, &all).await?;
    tokio::try_join!(eu1.runs(&berth, 5), us1.runs(&berth, 5))?;
    // Growth that has no room is not deployed.
    hub.scale(WEB, 17).await?;
    hub.shows(WEB, "eu-1:5 us-1:5", "False Degraded: it keeps its old size").await?;
    hub.scale(WEB, 6).await?;
    hub.change(WEB, json!({"failoverAfter": "1s"})).await?;
    hub.shows(WEB, "eu-1:3 us-1:3", "True").await?;
    argo.sync(&hub.plane, &all).await?;
    tokio::try_join!(eu1.runs(&berth, 3), us1.runs(&berth, 3), eu2.join(&berth, "eu"))?;

    eu1.relay.set_cut(true);
    let moving = hub.shows(WEB, "eu-1:3 eu-2:3 us-1:3", "True").await?;
    let leaving = argo.parameters(&moving)?.into_iter().filter(|it| it["leaving"] == "true");
    assert_eq!(Vec::from_iter(leaving.map(|it| it["name"].clone())), ["eu-1"]);
    assert_eq!(argo.sync(&hub.plane, &planes(&[&eu2, &us1])).await?, [""; 0]);
    hub.shows(WEB, "eu-2:3 us-1:3", "True").await?;
    assert_eq!(flux_inputs(&berth)?, "eu-2:3 us-1:3");
    eu1.relay.set_cut(false);
    assert_eq!(argo.sync(&hub.plane, &all).await?, ["eu-1"]);
    tokio::try_join!(eu1.runs(&berth, 0), eu2.runs(&berth, 3), us1.runs(&berth, 3))?;
    for event in [
        "Placed: eu-2",
        "Left: eu-1",
        "Scaled: from 2 to 5 on us-1",
        "Degraded: it keeps its old size",
    ] {
        hub.tells(WEB, event).await?;
    }
    let listed =
        hub.versions_after(&first)?.into_iter().map(|it| argo.parameters(&it).unwrap().len());
    let listed = Vec::from_iter(listed.skip_while(|count| *count == 0));
    assert!(listed.len() > 4 && listed.iter().all(|count| *count >= 2), "{listed:?}");

    hub.plane.kubectl("delete -f -", &example("placement.yaml")?)?;
    assert_eq!(berth.all_placements().await?, []);
    // To Argo CD a missing object is an error, so the pods stay, and count, until the set goes too.
    assert!(argo.sync(&hub.plane, &all).await.is_err());
    assert_eq!(berth.millicores("eu-2").await?, [1500, 0, 2500]);
    assert_eq!(argo.delete(&all)?, ["eu-2", "us-1"]);
    tokio::try_join!(eu2.runs(&berth, 0), us1.runs(&berth, 0))?;
    let metrics = get(&operators.0.http, "/metrics").await?;
    assert!(metrics.contains("berth_operator_reconciles_total{outcome=\"done\""), "{metrics}");
    Ok(())
}
