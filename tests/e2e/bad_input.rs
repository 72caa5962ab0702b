//! Bad input gets INVALID_ARGUMENT with its field named, and changes nothing.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, User};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    each_bad_field_is_named_and_nothing_changes
}

/// Spoils the field that it is paired with.
type Case<T> = (&'static str, fn(&mut T));

#[track_caller]
fn assert_blames<T: std::fmt::Debug>(result: Result<T, Status>, field: &str) {
    let status = result.expect_err(field);
    let blamed =
        status.get_details_bad_request().map(|details| details.field_violations[0].field.clone());
    assert_eq!(
        (status.code(), blamed.as_deref()),
        (Code::InvalidArgument, Some(field)),
        "{status}"
    );
    assert!(status.message().starts_with(field) && status.message().len() < 500, "{status}");
}

fn spoiled<T: Clone>(good: &T, spoil: fn(&mut T)) -> T {
    let mut bad = good.clone();
    spoil(&mut bad);
    bad
}

fn seconds(seconds: i64) -> Option<prost_types::Duration> {
    Some(prost_types::Duration { seconds, nanos: 0 })
}

const REQUESTS: &[Case<AllocateRequest>] = &[
    ("request_id", |r| r.request_id = "x".repeat(100_000)),
    ("application", |r| r.application = "nul\0".into()),
    ("tenant", |r| r.tenant = "two words".into()),
    ("pool", |r| r.pool = "UPPER".into()),
    ("strategy", |r| r.strategy = 99),
    ("preferred_region", |r| r.preferred_region = "é".into()),
    ("cluster_selector", |r| r.cluster_selector = "a in (b".into()),
    ("exclude_clusters[1]", |r| r.exclude_clusters = strings(&["a", ""])),
    ("spread_group", |r| r.spread_group = "two\nlines".into()),
    ("hold_ttl", |r| r.hold_ttl = seconds(-1)),
    ("hold_ttl", |r| r.hold_ttl = seconds(86_401)),
    ("hold_ttl", |r| {
        r.hold_ttl = Some(prost_types::Duration { seconds: i64::MAX, nanos: i32::MAX })
    }),
    ("namespace", |r| r.namespace = "a.b".into()),
    ("pod_selector", |r| r.pod_selector = "app=web".into()),
    ("components", |r| r.components = vec![Component::default(); 201]),
    ("components", |r| r.components = vec![component(5001, "1m", "1"); 2]),
    ("components", |r| {
        r.components[0].tolerations =
            vec![Toleration { key: "k".repeat(60), ..Default::default() }; 5000]
    }),
    ("components[0].kind", |r| r.components[0].kind = -1),
    ("components[0].replicas", |r| r.components[0].replicas = Some(-1)),
    ("components[0].requests[cpu]", |r| r.components[0] = component(1, "-1", "1Gi")),
    ("components[0].requests[memory]", |r| r.components[0] = component(1, "1", "1GB")),
    ("components[0].requests[memory]", |r| r.components[0] = component(1, "1", "1e999")),
    ("components[0].limits", |r| r.components[0].limits = map(&[("CPU", "1")])),
    ("components[0].storage", |r| r.components[0].storage = "lots".into()),
    ("components[0].node_selector", |r| r.components[0].node_selector = map(&[("a b", "c")])),
    ("components[0].tolerations[0]", |r| r.components[0].tolerations = vec![Toleration::default()]),
    ("request", |r| r.application = "x".repeat(21 << 20)),
];

const CLUSTERS: &[Case<Cluster>] = &[
    ("cluster.name", |c| c.name.clear()),
    ("cluster.name", |c| c.name = "Prod_1".into()),
    ("cluster.description", |c| c.description = "x".repeat(4097)),
    ("cluster.region", |c| c.region = "a,b".into()),
    ("cluster.weight", |c| c.weight = Some(-1)),
    ("cluster.labels", |c| c.labels = map(&[("region", "eu")])),
    ("cluster.state", |c| c.state = 9),
    ("cluster.storage_capacity", |c| c.storage_capacity = "1 Ti".into()),
];

const POOLS: &[Case<Pool>] = &[
    ("pool.name", |p| p.name.clear()),
    ("pool.clusters", |p| p.clusters.clear()),
    ("pool.strategy", |p| p.strategy = 99),
    ("pool.admission_threshold", |p| p.admission_threshold = Some(85.0)),
    ("pool.admission_threshold", |p| p.admission_threshold = Some(f64::NAN)),
    ("pool.min_ready_fraction", |p| p.min_ready_fraction = Some(-0.1)),
];

async fn each_bad_field_is_named_and_nothing_changes(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let (etag, kubeconfig) =
        (berth.cluster("a").await?.etag, plane.kubeconfig(User::Berth)?.to_string());

    for (field, spoil) in REQUESTS {
        assert_blames(berth.allocate(spoiled(&request(1, "1"), *spoil)).await, field);
    }
    for (field, spoil) in CLUSTERS {
        assert_blames(
            berth.register_with(spoiled(&cluster("b"), *spoil), kubeconfig.clone()).await,
            field,
        );
        assert_blames(berth.update(spoiled(&cluster("a"), *spoil), &[]).await, field);
    }
    for (field, spoil) in POOLS {
        assert_blames(berth.create_pool(spoiled(&pool("p", &["a"]), *spoil)).await, field);
    }
    for text in [String::new(), "{".into(), format!("{kubeconfig}{}", " ".repeat(5 << 20))] {
        assert_blames(berth.register_with(cluster("b"), text).await, "kubeconfig");
    }
    for path in ["name", "health", "colour"] {
        assert_blames(
            berth.update(Cluster { weight: Some(2), ..cluster("a") }, &["weight", path]).await,
            "update_mask",
        );
    }
    let lists: [Case<ListAllocationsRequest>; 4] = [
        ("page_size", |l| l.page_size = -1),
        ("page_size", |l| l.page_size = 1001),
        ("page_token", |l| l.page_token = "made-up".into()),
        ("application", |l| l.application = "\0".into()),
    ];
    for (field, spoil) in lists {
        assert_blames(
            berth.allocations(spoiled(&ListAllocationsRequest::default(), spoil)).await,
            field,
        );
    }
    let mut raw = tonic::client::Grpc::new(berth.client.channel());
    raw.ready().await?;
    let (path, codec) = (
        "/berth.v1.ClusterService/GetCluster".parse()?,
        tonic_prost::ProstCodec::<Vec<u8>, ()>::default(),
    );
    assert_blames(
        raw.unary(tonic::Request::new(b"not UTF-8: \xff".to_vec()), path, codec).await,
        "request",
    );
    assert_blames(berth.release("").await, "id");
    for id in ["nonsense", "01a2abad-f92e-7001-b984-612f58d5b62e"] {
        assert_eq!(
            refusal(berth.release(id).await),
            (Code::NotFound, "ALLOCATION_NOT_FOUND".into())
        );
        assert_eq!(
            refusal(berth.allocation(id).await),
            (Code::NotFound, "ALLOCATION_NOT_FOUND".into())
        );
    }

    assert_eq!(
        (berth.cluster("a").await?.etag, berth.millicores("a").await?),
        (etag, [0, 0, 4000])
    );
    assert_eq!(refusal(berth.cluster("b").await).0, Code::NotFound);
    assert_eq!(
        berth
            .client
            .allocator()
            .list_decisions(ListDecisionsRequest::default())
            .await?
            .into_inner()
            .decisions,
        []
    );
    assert_eq!(
        berth.client.pools().list_pools(ListPoolsRequest::default()).await?.into_inner().pools,
        []
    );
    assert!(!berth.logs().contains("panicked"));
    Ok(())
}
