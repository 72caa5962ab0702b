//! What an allocation shows of its pods, and what happens when they drift from its demand.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::kubelet::Fault;
use berth_testkit::{NodeSpec, Signal};

use super::rig::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode, get};
use crate::environments::samples::web;

#[tokio::test]
async fn pending_unready_and_stale_pods_show_in_the_list_the_watch_and_the_gauges() -> Result<()> {
    let (berth, mut site) = tokio::try_join!(
        Berth::start(Mode::Embedded),
        Site::start(NodeSpec::several(1, "8", "16Gi"))
    )?;
    berth.register(cluster("a"), &site.plane).await?;
    let id = berth.allocate(application("shop", &web(3, "web:1", "1"))).await?.id;
    let mut watch = berth
        .client
        .allocator()
        .watch_allocations(WatchAllocationsRequest::default())
        .await?
        .into_inner();
    site.create("shop", &web(2, "web:1", "1")).await?;
    berth.comes_to(&id, |_, seen| seen.ready_pods == 2).await?;
    site.kubelet.break_image("web:1", Fault::ImagePull);
    site.scale("shop", 3).await?;
    let seen = berth.comes_to(&id, |_, seen| seen.pending_pods == 1).await?.observed.unwrap();
    assert_eq!((seen.ready_pods, seen.requests), (2, map(&[("cpu", "3"), ("memory", "192Mi")])));
    berth.comes_to_say("allocation list", "active 2/3").await?;
    site.kubelet.break_image("web:1", Fault::NeverReady);
    berth.comes_to_say("allocation get shop", "2/3 (1 not ready)").await?;
    let metrics = get(&berth.http[0], "/metrics").await?;
    let gauge = regex::Regex::new(r#"berth_cluster_allocated_pods\{[^}]*state="ready"[^}]*\} 2"#)?;
    assert!(gauge.is_match(&metrics), "{metrics}");

    site.plane.signal(Signal::KILL)?;
    berth.comes_to_say("allocation list", "stale ?/3").await?;
    berth.comes_to_say("allocation get shop", "2/3 (1 not ready, stale)").await?;
    let is_stale =
        |it: Allocation| it.observed.is_some_and(|seen| seen.stale && seen.ready_pods == 2);
    while !watch.message().await?.unwrap().allocation.is_some_and(is_stale) {}
    Ok(())
}

#[tokio::test]
async fn what_is_scaled_behind_berths_back_is_charged_found_moved_and_mended() -> Result<()> {
    let (berth, site) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &[("BERTH_REPLACEMENT_GRACE", "2s")]),
        Site::start(NodeSpec::several(1, "32", "64Gi")),
    )?;
    berth.register(cluster("a"), &site.plane).await?;
    berth.output("tenant update acme --quota cpu=4").await?;
    let id = berth.allocate(application("shop", &web(2, "web:1", "1"))).await?.id;
    berth.allocate(request(1, "1")).await?;
    site.create("shop", &web(2, "web:1", "1")).await?;
    berth.allocation_becomes(&id, AllocationState::Active, 2).await?;
    assert_eq!(berth.output("allocation list --drifted -o name").await?.matches(&id).count(), 0);

    site.scale("shop", 20).await?;
    berth.comes_to_say("allocation list --drifted", "drifted 20/2").await?;
    assert_eq!(berth.output("allocation list --drifted -o name").await?.trim(), id);
    assert_eq!(berth.charged("cpu").await?, "20");
    let more = AllocateRequest { tenant: "acme".into(), ..request(1, "1") };
    assert_eq!(refusal(berth.allocate(more).await).1, "QUOTA_EXCEEDED");

    let _roomy = berth.add(cluster("b"), NodeSpec::several(1, "32", "64Gi")).await?;
    berth
        .comes_to_say("cluster drain a --dry-run", "warning: acme/shop: its pods request more")
        .await?;
    let moved = berth
        .allocate(AllocateRequest { replaces: id.clone(), inherit: true, ..Default::default() })
        .await?;
    assert_eq!(
        (berth.millicores("b").await?[1], berth.charged("cpu").await?),
        (20_000, "20".into())
    );
    berth.release(&moved.id).await?;

    berth.output("allocation resize shop --to-observed").await?;
    let mended = berth.allocation(&id).await?;
    assert_eq!(
        (mended.components[0].replicas, mended.observed.unwrap().drifted),
        (Some(20), false)
    );

    // Fewer pods are held for the grace period, and are drift after it.
    site.scale("shop", 1).await?;
    berth.comes_to_say("allocation list --drifted", "drifted 1/20").await?;
    berth.millicores_become("a", [1000, 1000, 30_000]).await?;
    assert_eq!(berth.charged("cpu").await?, "20");
    Ok(())
}
