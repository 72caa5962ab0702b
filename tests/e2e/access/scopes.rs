//! Tokens that are limited to some tenants, or to some clusters.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, User};
use serde_json::{Value, json};

use super::rig::Secured;
use crate::calls::*;

/// One field of each item in a list.
fn each(list: &Value, field: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|item| item[field].as_str().unwrap().into()).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_limited_token_neither_sees_nor_touches_what_is_not_its_own() -> Result<()> {
    let rig = Secured::embedded().await?;
    let add = |name| rig.berth.add(cluster(name), NodeSpec::several(2, "8", "32Gi"));
    let (a, _b) = tokio::try_join!(add("a"), add("b"))?;
    let acme = rig.visitor("acme-ci", "ALLOCATOR", json!({"tenants": ["acme"]}))?;
    let pair = rig.visitor("pair", "ALLOCATOR", json!({"tenants": ["acme", "zeta"]}))?;
    let of_a = rig.visitor("team-a", "ADMIN", json!({"clusters": ["a"]}))?;

    let watch = WatchAllocationsRequest::default();
    let mut acmes = acme.client()?.allocator().watch_allocations(watch.clone()).await?.into_inner();
    let mut on_a = of_a.client()?.allocator().watch_allocations(watch).await?.into_inner();
    let foreign = |tenant: &str, namespace: &str| {
        let (tenant, namespace) = (tenant.into(), namespace.into());
        rig.berth.allocate(pinned("b", AllocateRequest { tenant, namespace, ..request(1, "1") }))
    };
    let foreign = [foreign("rival", "rival-shop").await?, foreign("", "nobodys").await?];
    let shop = json!({"application": "shop", "namespace": "shop", "cluster_selector": "name=a", "request_id": "1"});
    let placed = acme.call("Allocator/Allocate", shop.clone())?;
    assert_eq!(
        acme.call("Allocator/Allocate", shop)?["allocation"]["id"],
        placed["allocation"]["id"]
    );
    assert_eq!(placed["allocation"]["tenant"], "acme");
    assert_eq!(placed["decision"]["caller"], "acme-ci@127.0.0.1");
    let own = placed["allocation"]["id"].as_str().unwrap();
    for stream in [&mut acmes, &mut on_a] {
        let first = loop {
            if let Some(allocation) = stream.message().await?.unwrap().allocation {
                break allocation;
            }
        };
        assert_eq!(first.id, own);
    }

    let estimate =
        acme.call("Capacity/EstimateCapacity", json!({"application": {"spread_group": "g"}}))?;
    assert_eq!(estimate["copies"], 2);
    for application in [json!({"tenant": "rival"}), json!({"namespace": "rival-shop"})] {
        acme.is_denied("Capacity/EstimateCapacity", json!({"application": application}));
    }
    of_a.is_denied("Capacity/EstimateCapacity", json!({"application": {}}));

    for visitor in [&acme, &of_a] {
        assert_eq!(
            each(&visitor.call("Capacity/GetUsage", json!({}))?["rows"], "tenant"),
            ["acme"]
        );
        visitor.is_denied("Capacity/GetUsage", json!({"tenant": "rival", "cluster": "b"}));
        visitor.is_denied("Capacity/SimulateFleet", json!({}));
        visitor.call("Allocator/ConfirmAllocation", json!({"id": own}))?;
        visitor.call("Allocator/GetDecision", json!({"id": placed["decision"]["id"]}))?;
        assert_eq!(
            each(&visitor.call("Allocator/ListAllocations", json!({}))?["allocations"], "id"),
            [own]
        );
        assert_eq!(
            each(&visitor.call("Allocator/ListDecisions", json!({}))?["decisions"], "tenant"),
            ["acme"]
        );
        for list in [
            "Allocator/ListAllocations",
            "Allocator/WatchAllocations",
            "Environment/ListEnvironments",
        ] {
            visitor.is_denied(list, json!({"tenant": "rival", "cluster": "b"}));
        }
        for other in &foreign {
            for verb in ["Get", "Confirm", "Resize", "Pause", "Resume", "Release"] {
                visitor.is_denied(&format!("Allocator/{verb}Allocation"), json!({"id": other.id}));
            }
            visitor.is_denied("Allocator/ExtendHold", json!({"id": other.id}));
            visitor.is_denied("Allocator/ReportFailure", json!({"id": other.id}));
            visitor.is_denied("Allocator/GetDecision", json!({"id": other.decision_id}));
            visitor.is_denied("Allocator/Allocate", json!({"replaces": other.id}));
            visitor.is_denied("Allocator/Allocate", json!({"namespace": other.namespace}));
            visitor.is_denied("Environment/IssueCredentials", json!({"allocation_id": other.id}));
        }
        visitor.is_refused("Allocator/GetAllocation", json!({"id": "none"}), "Code: NotFound");
        visitor.is_denied("Allocator/Allocate", json!({"tenant": "rival"}));
        visitor.is_denied(
            "Allocator/AdoptAllocation",
            json!({"cluster": "b", "tenant": "acme", "namespace": "x"}),
        );
        visitor.is_denied("Environment/DeleteEnvironment", json!({"tenant": "rival", "name": "x"}));
        visitor.is_denied("Cluster/ListNamespaces", json!({"cluster": "b"}));
        visitor.is_denied("Tenant/GetTenant", json!({"name": "rival"}));
        visitor.is_denied("Tenant/ListTenants", json!({}));
        visitor.is_denied("Pool/GetPool", json!({"name": "any"}));
        visitor
            .is_denied("Access/CreateToken", json!({"token": {"name": "x", "role": "ROLE_ADMIN"}}));
    }
    of_a.is_denied("Pool/ListPools", json!({}));
    for other in &foreign {
        assert_eq!(rig.berth.allocation(&other.id).await?, *other);
    }
    pair.is_refused(
        "Allocator/ListAllocations",
        json!({}),
        "name one of this token's tenants: acme, zeta",
    );
    let moved = pair.call("Allocator/Allocate", json!({"replaces": own}))?;
    assert_eq!(
        (&moved["allocation"]["tenant"], &moved["allocation"]["cluster"]),
        (&json!("acme"), &json!("b"))
    );

    assert_eq!(each(&of_a.call("Cluster/ListClusters", json!({}))?["clusters"], "name"), ["a"]);
    let mut fleet = of_a
        .client()?
        .clusters()
        .watch_clusters(WatchClustersRequest::default())
        .await?
        .into_inner();
    let mut seen = Vec::new();
    while let Some(news) = fleet.message().await?.filter(|n| n.event() != ClusterEvent::Current) {
        seen.extend(news.cluster.map(|cluster| cluster.name));
    }
    assert_eq!(seen, ["a"]);
    let exported = of_a.call("Cluster/ExportKubeconfig", json!({"name": "a"}))?;
    assert!(exported["kubeconfig"].as_str().unwrap().contains("token"));
    for method in ["Cluster/ExportKubeconfig", "Cluster/DeleteCluster", "Cluster/GetCluster"] {
        of_a.is_denied(method, json!({"name": "b"}));
    }

    // A tenant cannot call off its own suspension, and sees nothing of another's.
    let suspend = |name| rig.admin.call("Tenant/SuspendTenant", json!({"name": name}));
    let [ours, theirs] =
        [suspend("acme")?, suspend("rival")?].map(|r| json!({"id": r["operation"]["id"]}));
    acme.call("Operation/GetOperation", ours.clone())?;
    let listed = each(&acme.call("Operation/ListOperations", json!({}))?["operations"], "tenant");
    assert!(!listed.is_empty() && listed.iter().all(|tenant| tenant == "acme"), "{listed:?}");
    for visitor in [&acme, &of_a] {
        for (verb, operation) in
            [("Get", &theirs), ("Watch", &theirs), ("Cancel", &ours), ("Retry", &ours)]
        {
            visitor.is_denied(&format!("Operation/{verb}Operation"), operation.clone());
        }
    }

    assert_eq!(
        rig.audited(json!({"method": "ExportKubeconfig"}))?,
        ["team-a ExportKubeconfig OK", "team-a ExportKubeconfig PERMISSION_DENIED"]
    );
    assert_eq!(
        rig.audited(json!({"tenant": "rival", "caller": "acme-ci"}))?,
        ["acme-ci IssueCredentials PERMISSION_DENIED"]
    );
    let of_its_cluster = of_a.call("Access/ListAuditEvents", json!({}))?;
    assert_eq!(each(&of_its_cluster["events"], "method"), ["ExportKubeconfig", "RegisterCluster"]);
    assert_eq!(of_its_cluster["events"][1]["request"]["kubeconfig"], "(not recorded)");
    let written =
        rig.admin.call("Access/ListAuditEvents", json!({}))?.to_string() + &rig.berth.logs();
    let kubeconfig = a.kubeconfig(User::Berth)?;
    let secrets = [&acme, &of_a, &rig.admin].map(|visitor| visitor.token.as_deref());
    for secret in secrets.into_iter().chain([kubeconfig["users"][0]["user"]["token"].as_str()]) {
        assert!(!written.contains(secret.unwrap()));
    }
    Ok(())
}
