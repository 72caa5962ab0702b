//! Pools.

use anyhow::Result;
use berth_proto::v1::*;
use tonic::Code;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    pools_are_managed_and_decide_where_requests_go
}

async fn pools_are_managed_and_decide_where_requests_go(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let _planes = berth.add_three().await?;
    let mut pools = berth.client.pools();
    assert_eq!(refusal(berth.create_pool(pool("empty", &[])).await).0, Code::InvalidArgument);
    let unknown = berth.create_pool(pool("typos", &["x", "a", "y"])).await.unwrap_err();
    assert_eq!(
        (unknown.code(), unknown.message()),
        (Code::NotFound, "pool.clusters: there is no cluster named x, y")
    );

    let many = Pool {
        clusters: (0..5000).map(|number| format!("x{number:04}")).collect(),
        ..pool("typos", &[])
    };
    assert!(berth.create_pool(many).await.unwrap_err().message().ends_with("x0257 and 4742 more"));

    let goes_to =
        async |berth: &Berth| berth.dry_run(request(1, "1")).await.map(|d| (d.pool, d.cluster));
    let first = berth.create_pool(Pool { priority: Some(2), ..pool("first", &["b"]) }).await?;
    assert_eq!(first.strategy(), Strategy::WeightedResource);
    assert_eq!(
        refusal(berth.create_pool(pool("first", &["a"])).await),
        (Code::AlreadyExists, "NAME_TAKEN".into())
    );
    assert_eq!(goes_to(&berth).await?, ("first".into(), "b".into()));
    berth.create_pool(Pool { is_default: true, ..pool("second", &["c"]) }).await?;
    assert_eq!(goes_to(&berth).await?, ("second".into(), "c".into()));

    let update = |pool, paths| UpdatePoolRequest {
        pool: Some(pool),
        update_mask: mask(paths),
        ..Default::default()
    };
    pools.update_pool(update(Pool { is_default: true, ..pool("first", &["a", "b"]) }, &[])).await?;
    pools
        .update_pool(update(Pool { disabled: true, ..pool("second", &[]) }, &["disabled"]))
        .await?;
    assert_eq!(
        refusal(pools.update_pool(update(pool("first", &[]), &["clusters"])).await).0,
        Code::InvalidArgument
    );
    assert_eq!(refusal(pools.update_pool(update(first, &["*"])).await).0, Code::Aborted);
    let through = |pool: &str| AllocateRequest { pool: pool.into(), ..request(1, "1") };
    assert_eq!(
        refusal(berth.allocate(through("second")).await),
        (Code::FailedPrecondition, "POOL_DISABLED".into())
    );
    assert_eq!(
        refusal(berth.allocate(through("third")).await),
        (Code::NotFound, "POOL_NOT_FOUND".into())
    );

    berth.restart().await?;
    let mut pools = berth.client.pools();
    let page = pools
        .list_pools(ListPoolsRequest { page_size: 1, ..Default::default() })
        .await?
        .into_inner();
    let rest = pools
        .list_pools(ListPoolsRequest { page_size: 1, page_token: page.next_page_token })
        .await?
        .into_inner();
    let shown = |pool: &Pool| {
        (
            pool.is_default,
            pool.priority,
            pool.members.iter().map(|c| c.name.clone()).collect::<String>(),
        )
    };
    assert_eq!(
        [&page.pools[0], &rest.pools[0]].map(shown),
        [(true, Some(2), "ab".into()), (false, None, "c".into())]
    );
    assert_eq!(berth.cluster("b").await?.pools, ["first"]);

    berth.millicores_become("a", [0, 0, 16_000]).await?;
    let allocation = berth.allocate(pinned("a", through("first"))).await?;
    let deletion =
        DeletePoolRequest { name: "first".into(), request_id: "d".into(), ..Default::default() };
    for _ in 0..2 {
        pools.delete_pool(deletion.clone()).await?;
    }
    assert_eq!(
        refusal(pools.get_pool(GetPoolRequest { name: "first".into() }).await).0,
        Code::NotFound
    );
    assert_eq!(
        (goes_to(&berth).await?.0.as_str(), berth.allocation(&allocation.id).await?),
        ("", allocation)
    );
    Ok(())
}
