//! What the calls take, refuse and send.

use std::time::Duration;

use berth_testkit::NodeSpec;
use tonic::Streaming;

use super::*;
use crate::accounts::rig::NO_THRESHOLD;
use crate::calls::{cluster, refusal, strings};
use crate::deployment::Mode;

in_both_modes! {
    a_watch_follows_a_placement_to_its_deletion_and_resumes
}

async fn next(watch: &mut Streaming<WatchPlacementsResponse>) -> Result<(Placement, String)> {
    loop {
        let message = watch.message().await?.unwrap();
        if let Some(placement) = message.placement {
            return Ok((placement, message.resume_token));
        }
    }
}

async fn a_watch_follows_a_placement_to_its_deletion_and_resumes(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let watch = async |berth: &Berth, resume_token| {
        let request = WatchPlacementsRequest {
            resume_token,
            tenant: "ml".into(),
            name: "".into(),
            ..Default::default()
        };
        let mut stream = berth.client.placements().watch_placements(request).await?.into_inner();
        stream.message().await.and(Ok(stream))
    };
    let mut stream = watch(&berth, String::new()).await?;
    berth.apply("other/train", cores("1")).await?;
    berth.apply("ml/train", cores("1")).await?;
    let (waiter, _) = next(&mut stream).await?;
    assert_eq!((&*name_of(&waiter), waiter.state()), ("ml/train", PlacementState::Waiting));
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let (placed, token) = next(&mut stream).await?;
    assert_eq!((placed.state(), &placed.clusters), (PlacementState::Placed, &strings(&["a"])));
    assert_eq!(placed.allocations[0].id, berth.placement("ml/train").await?.allocations[0].id);

    assert!(berth.delete_placement("ml/train").await?);
    berth.restart().await?;
    let (gone, _) = next(&mut watch(&berth, token).await?).await?;
    assert_eq!((gone.state(), gone.clusters.len()), (PlacementState::Deleted, 0));
    assert_eq!(
        refusal(berth.placement("ml/train").await),
        (Code::NotFound, "PLACEMENT_NOT_FOUND".into())
    );
    assert_eq!(
        berth.allocation(&placed.allocations[0].id).await?.state(),
        AllocationState::Released
    );
    assert!(!berth.delete_placement("ml/train").await?);
    Ok(())
}

#[tokio::test]
async fn a_late_repeat_undoes_nothing_and_an_owner_keeps_its_placement() -> Result<()> {
    let mut berth = Berth::start(Mode::Embedded).await?;
    let first = ApplyPlacementRequest { request_id: "1".into(), ..asking("ml/train", cores("1")) };
    let deletion = DeletePlacementRequest {
        tenant: "ml".into(),
        name: "train".into(),
        request_id: "2".into(),
        ..Default::default()
    };
    berth.try_apply(first.clone()).await?;
    berth.client.placements().delete_placement(deletion.clone()).await?;
    let by = |owner: &str, force| ApplyPlacementRequest {
        owner: owner.into(),
        force,
        ..asking("ml/train", cores("2"))
    };
    let made = berth.try_apply(by("git", false)).await?.placement.unwrap();
    berth.restart().await?;

    assert_eq!(berth.try_apply(first.clone()).await?.placement.unwrap().spec, made.spec);
    berth.client.placements().delete_placement(deletion.clone()).await?;
    let reused = ApplyPlacementRequest { spec: Some(cores("3")), ..first };
    assert_eq!(refusal(berth.try_apply(reused).await).1, "REQUEST_ID_REUSED");

    let denied = (Code::FailedPrecondition, "OWNED_BY_ANOTHER".into());
    assert_eq!(refusal(berth.try_apply(by("", false)).await), denied);
    let theirs = DeletePlacementRequest { owner: "ci".into(), request_id: "".into(), ..deletion };
    assert_eq!(refusal(berth.client.placements().delete_placement(theirs).await), denied);
    assert_eq!(berth.try_apply(by("git", false)).await?.change(), PlacementChange::Unchanged);
    assert_eq!(berth.try_apply(by("ci", true)).await?.placement.unwrap().owner, "ci");
    Ok(())
}

#[tokio::test]
async fn bad_input_names_its_field_and_stores_nothing() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let with = |change: fn(&mut PlacementSpec)| {
        let mut spec = cores("1");
        change(&mut spec);
        asking("ml/train", spec)
    };
    for (request, words) in [
        (asking("ml/", cores("1")), "name"),
        (asking("no good/train", cores("1")), "tenant"),
        (asking("ml/train", cores("1 core")), "spec.components[0]"),
        (ApplyPlacementRequest { spec: None, ..with(|_| ()) }, "spec"),
        (ApplyPlacementRequest { owner: "x".repeat(513), ..with(|_| ()) }, "owner"),
        (with(|it| it.manifests = "kind: [".into()), "spec."),
        (with(|it| it.cluster_selector = "a in".into()), "spec.cluster_selector"),
        (with(|it| it.pod_selector = "app=x".into()), "namespace"),
        (
            with(|it| it.wait_timeout = Some(berth_proto::duration(Duration::ZERO))),
            "spec.wait_timeout",
        ),
    ] {
        let status = berth.try_apply(request.clone()).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status}");
        assert!(status.message().contains(words), "{request:?}: {status}");
    }
    let pooled = berth.try_apply(with(|it| it.pool = "none".into())).await;
    assert_eq!(refusal(pooled).0, Code::NotFound);
    assert_eq!(berth.placements(Default::default()).await?, []);
    Ok(())
}

#[tokio::test]
async fn lists_filter_and_page_and_a_wait_ends_at_its_timeout() -> Result<()> {
    let berth = Berth::start_with(Mode::Embedded, &[NO_THRESHOLD]).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "2", "16Gi")).await?;
    for name in ["ml/d", "ml/c", "ml/b", "web/b", "ml/a", "web/a"] {
        berth.apply(name, cores("1")).await?;
    }
    let wait_timeout = Some(berth_proto::duration(Duration::from_secs(1)));
    berth.apply("ml/late", PlacementSpec { wait_timeout, ..cores("1") }).await?;
    berth.placement_becomes("ml/late", PlacementState::Expired).await?;

    let all = || ListPlacementsRequest { page_size: 2, ..Default::default() };
    let expired = vec![PlacementState::Expired.into()];
    for (request, names) in [
        (all(), "ml/a ml/b ml/c ml/d ml/late web/a web/b"),
        (ListPlacementsRequest { tenant: "web".into(), ..all() }, "web/a web/b"),
        (ListPlacementsRequest { cluster: "a".into(), ..all() }, "ml/c ml/d"),
        (ListPlacementsRequest { states: expired, ..all() }, "ml/late"),
        (ListPlacementsRequest { queued: true, ..all() }, "web/b web/a ml/b ml/a"),
        (ListPlacementsRequest { queued: true, tenant: "ml".into(), ..all() }, "ml/b ml/a"),
    ] {
        let listed = berth.placements(request.clone()).await?;
        assert_eq!(Vec::from_iter(listed.iter().map(name_of)).join(" "), names, "{request:?}");
    }
    let bad_token = ListPlacementsRequest { page_token: "x".into(), ..all() };
    assert_eq!(refusal(berth.placements(bad_token).await).0, Code::InvalidArgument);
    Ok(())
}
