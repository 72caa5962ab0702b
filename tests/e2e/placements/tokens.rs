//! What a tenant's token may ask for, and what it learns of other tenants.

use berth_testkit::{NodeSpec, PodSpec};
use serde_json::{Value, json};

use super::*;
use crate::access::rig::Secured;
use crate::accounts::rig::NO_THRESHOLD;
use crate::calls::cluster;
use crate::deployment::Mode;

fn components(cpu: &str) -> Value {
    json!([{"requests": {"cpu": cpu, "memory": "64Mi"}}])
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_token_keeps_to_its_priority_and_learns_no_other_tenants_names() -> Result<()> {
    let rig = Secured::start(Mode::Embedded, async |berth, _| {
        berth.settings.extend([NO_THRESHOLD, IMPATIENT].map(|(name, it)| (name, it.into())));
        Ok(())
    })
    .await?;
    let (berth, admin) = (&rig.berth, &rig.admin);
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    plane.add_pod(PodSpec::new("old", "1", "1Gi").on("node-1")).await?;
    berth.millicores_become("a", [1000, 0, 3000]).await?;
    let acme = rig.visitor("acme-ci", "ALLOCATOR", json!({"tenants": ["acme"]}))?;
    let rival = rig.visitor("rival-ci", "ALLOCATOR", json!({"tenants": ["rival"]}))?;
    let of_a = rig.visitor("team-a", "ADMIN", json!({"clusters": ["a"]}))?;
    let is_discreet = |said: String, names: [&str; 2]| {
        assert!(names.iter().all(|name| !said.contains(name)), "{said}");
    };

    berth.apply("rival/secret", cores("4")).await?;
    let nominee = berth.is_nominated("rival/secret").await?;
    let small = json!({"components": components("1")});
    admin.is_refused("Allocator/Allocate", small.clone(), "rival/secret");
    acme.is_refused("Allocator/Allocate", small.clone(), "saved for a waiting placement");
    let waiter = json!({"name": "shop", "spec": small, "dry_run": true});
    for said in [
        acme.call("Allocator/Allocate", small.clone()).unwrap_err().to_string(),
        acme.call("Allocator/Allocate", json!({"components": components("1"), "dry_run": true}))?
            .to_string(),
        acme.call("Placement/ApplyPlacement", waiter)?.to_string(),
        acme.call("Placement/ApplyPlacement", json!({"name": "shop", "spec": small}))?.to_string(),
        acme.call("Placement/ListPlacements", json!({"queued": true}))?.to_string(),
        acme.call("Placement/GetPlacement", json!({"tenant": "acme", "name": "shop"}))?.to_string(),
        acme.call("Allocator/ListDecisions", json!({}))?.to_string(),
    ] {
        is_discreet(said, ["rival", "secret"]);
    }
    acme.call("Placement/DeletePlacement", json!({"name": "shop"}))?;
    for field in [json!({"current_clusters": ["a"]}), json!({"current_revision": "1"})] {
        let mut request = json!({"name": "shop", "spec": small});
        json_patch::merge(&mut request, &field);
        acme.is_refused("Placement/ApplyPlacement", request, "no check of fit");
    }
    acme.is_denied("Allocator/GetDecision", json!({"id": nominee.decision_id}));
    for verb in ["ApplyPlacement", "GetPlacement", "DeletePlacement"] {
        for visitor in [&acme, &of_a] {
            visitor.is_denied(
                &format!("Placement/{verb}"),
                json!({"tenant": "rival", "name": "secret"}),
            );
        }
    }
    for verb in ["ListPlacements", "WatchPlacements"] {
        acme.is_denied(&format!("Placement/{verb}"), json!({"tenant": "rival"}));
    }

    berth.apply("rival/secret", PlacementSpec { preemptible: true, ..cores("3") }).await?;
    let urgent = |priority| json!({"components": components("3"), "priority": priority});
    let apply = |priority| json!({"name": "shop", "spec": urgent(priority)});
    acme.is_refused("Placement/ApplyPlacement", apply(1), "max_priority");
    acme.is_refused("Allocator/Allocate", urgent(1), "max_priority");
    let raise = json!({"tenant": {"name": "acme", "max_priority": 5}, "update_mask": {"paths": ["max_priority"]}});
    acme.is_denied("Tenant/UpdateTenant", raise.clone());
    admin.call("Tenant/UpdateTenant", raise)?;
    acme.is_denied("Placement/ApplyPlacement", apply(6));
    let reply = acme.call("Placement/ApplyPlacement", apply(5))?;
    assert_eq!(reply["decision"]["victims"].as_array().unwrap().len(), 1);
    let decision = json!({"id": reply["decision"]["id"]});
    assert_eq!(
        admin.call("Allocator/GetDecision", decision.clone())?["decision"]["victims"][0]["name"],
        "secret"
    );
    is_discreet(
        format!("{reply} {}", acme.call("Allocator/GetDecision", decision)?),
        ["rival", "secret"],
    );
    for method in
        ["Placement/ListPlacements", "Allocator/ListAllocations", "Allocator/ListDecisions"]
    {
        is_discreet(rival.call(method, json!({}))?.to_string(), ["acme", "shop"]);
    }

    assert_eq!(
        rig.audited(json!({"tenant": "acme", "method": "DeletePlacement"}))?,
        ["acme-ci DeletePlacement OK"]
    );
    let applied = rig.audited(json!({"caller": "acme-ci", "method": "ApplyPlacement"}))?;
    assert_eq!(applied.last().unwrap(), "acme-ci ApplyPlacement OK");
    Ok(())
}
