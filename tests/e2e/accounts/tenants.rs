//! Where a tenant may run, what its token sees of that, and its own request ids.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::NodeSpec;
use serde_json::json;

use crate::access::rig::Secured;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    two_tenants_can_use_one_request_id_and_each_gets_its_own_replay
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_tenant_runs_only_in_its_pools_and_its_token_sees_no_more_than_a_picker_needs()
-> Result<()> {
    let rig = Secured::embedded().await?;
    let _planes = rig.berth.add_three().await?;
    rig.berth.create_pool(Pool { is_default: true, ..pool("shared", &["a", "b"]) }).await?;
    rig.berth.create_pool(Pool { admission_threshold: Some(0.9), ..pool("eu", &["c"]) }).await?;
    let update = |tenant, mask| {
        rig.admin.call(
            "Tenant/UpdateTenant",
            json!({"tenant": tenant, "update_mask": {"paths": [mask]}}),
        )
    };
    update(json!({"name": "acme", "pools": ["eu"]}), "pools")?;
    let by_an_old_client = update(json!({"name": "acme", "quota": {"cpu": "8"}}), "*")?;
    assert_eq!(by_an_old_client["tenant"]["pools"], json!(["eu"]));

    let acme = rig.visitor("acme-ci", "ALLOCATOR", json!({"tenants": ["acme"]}))?;
    let placed = acme.call("Allocator/Allocate", json!({}))?;
    assert_eq!(
        (&placed["allocation"]["cluster"], placed["decision"].get("rejections")),
        (&json!("c"), None)
    );
    for visitor in [&acme, &rig.admin] {
        visitor.is_refused(
            "Allocator/Allocate",
            json!({"tenant": "acme", "pool": "shared"}),
            "Code: PermissionDenied\n  Message: pool: tenant acme may not use pool shared, only eu",
        );
    }
    let picked = json!({"name": "c", "state": "CLUSTER_STATE_ACTIVE", "health": {"status": "HEALTH_STATUS_HEALTHY"}});
    let without_default = |mut reply: serde_json::Value, at: &str| {
        reply.pointer_mut(at).unwrap().as_object_mut().unwrap().remove("isDefault");
        reply
    };
    let clusters = acme.call("Cluster/ListClusters", json!({"view": "CLUSTER_VIEW_PICKER"}))?;
    assert_eq!(without_default(clusters, "/clusters/0"), json!({"clusters": [picked]}));
    let pools = without_default(acme.call("Pool/ListPools", json!({}))?, "/pools/0/members/0");
    assert_eq!(pools, json!({"pools": [{"name": "eu", "clusters": ["c"], "members": [picked]}]}));
    for method in ["Cluster/ListClusters", "Cluster/WatchClusters", "Cluster/GetDefaultCluster"] {
        acme.is_denied(method, json!({}));
    }
    acme.is_denied("Cluster/GetCluster", json!({"name": "c"}));
    acme.is_denied("Pool/GetPool", json!({"name": "eu"}));

    update(json!({"name": "acme"}), "pools")?;
    assert_eq!(acme.call("Pool/ListPools", json!({}))?["pools"].as_array().map(Vec::len), Some(2));
    Ok(())
}

async fn two_tenants_can_use_one_request_id_and_each_gets_its_own_replay(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(2, "8", "16Gi")).await?;
    let deploy = async |berth: &Berth, tenant: &str, replicas| {
        let request_id = "deploy-1".to_owned();
        let first = AllocateRequest {
            tenant: tenant.into(),
            request_id: request_id.clone(),
            ..request(1, "1")
        };
        let (id, components) =
            (berth.allocate(first).await?.id, vec![component(replicas, "1", "1Gi")]);
        let resize = ResizeAllocationRequest { id, components, request_id, ..Default::default() };
        berth.client.allocator().resize_allocation(resize).await.map(tonic::Response::into_inner)
    };
    let mut replies = Vec::new();
    for tenant in ["acme", "zeta", ""] {
        replies.push((tenant, deploy(&berth, tenant, 2).await?));
    }
    berth.restart().await?;
    for (tenant, reply) in replies {
        assert_eq!(deploy(&berth, tenant, 2).await?, reply);
        assert_eq!(refusal(deploy(&berth, tenant, 3).await).1, "REQUEST_ID_REUSED");
    }
    assert_eq!(berth.allocations(ListAllocationsRequest::default()).await?.len(), 3);
    Ok(())
}
