//! Applications that already run: adopted, resized, paused, moved and drained.

use anyhow::{Result, ensure};
use berth_proto::v1::AllocationState::{Active, Paused, Released, Reserved};
use berth_proto::v1::*;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, eventually};
use http::Method;
use serde_json::Value;
use tonic::{Code, Status};

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    a_full_cluster_is_adopted_and_its_pods_outlive_a_release
    a_drain_holds_room_elsewhere_and_its_dry_run_holds_none
}

async fn start_pod(plane: &ControlPlane, name: &str, cpu: &str, node: &str) -> Result<()> {
    let app = name.split('-').next().unwrap();
    plane.add_pod(PodSpec::new(name, cpu, "1Gi").labels([("app", app)]).on(node)).await
}

async fn remove_pod(plane: &ControlPlane, name: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/default/pods/{name}?gracePeriodSeconds=0");
    plane.request(Method::DELETE, &path, Value::Null).await.map(drop)
}

fn adoption(application: &str) -> AdoptAllocationRequest {
    AdoptAllocationRequest {
        cluster: "a".into(),
        application: application.into(),
        namespace: "default".into(),
        pod_selector: format!("app={application}"),
        ..Default::default()
    }
}

async fn adopt(berth: &Berth, request: AdoptAllocationRequest) -> Result<Allocation, Status> {
    Ok(berth.client.allocator().adopt_allocation(request).await?.into_inner().allocation.unwrap())
}

async fn resize(berth: &Berth, id: &str, to: Component) -> Result<Allocation, Status> {
    let request =
        ResizeAllocationRequest { id: id.into(), components: vec![to], ..Default::default() };
    Ok(berth.client.allocator().resize_allocation(request).await?.into_inner().allocation.unwrap())
}

async fn left_behind_becomes(berth: &Berth, expected: &[&String]) -> Result<()> {
    eventually(async || {
        let filter = ListAllocationsRequest { left_behind: true, ..Default::default() };
        let listed = berth.allocations(filter).await?;
        ensure!(listed.iter().map(|left| &left.id).eq(expected.iter().copied()), "{listed:?}");
        Ok(())
    })
    .await
}

async fn a_full_cluster_is_adopted_and_its_pods_outlive_a_release(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(2, "4", "16Gi")).await?;
    for (name, cpu, node) in [("web-1", "2", "node-1"), ("web-2", "2", "node-1")] {
        start_pod(&plane, name, cpu, node).await?;
    }
    start_pod(&plane, "db-1", "4", "node-2").await?;
    berth.millicores_become("a", [8000, 0, 0]).await?;
    assert!(!berth.fits(request(1, "1m")).await?);

    let foreseen =
        adopt(&berth, AdoptAllocationRequest { dry_run: true, ..adoption("web") }).await?;
    assert_eq!(berth.allocations(Default::default()).await?, []);
    let once = AdoptAllocationRequest { request_id: "once".into(), ..adoption("web") };
    let (web, db) = (adopt(&berth, once.clone()).await?, adopt(&berth, adoption("db")).await?);
    assert_eq!((web.state(), web.observed_replicas, web.hold_expire_time), (Active, 2, None));
    assert_eq!((&web.components, foreseen.id.as_str()), (&foreseen.components, ""));
    assert_eq!(web.components[0].requests, map(&[("cpu", "2"), ("memory", "1Gi")]));
    assert_eq!(adopt(&berth, once).await?, web, "a retry gets the same answer");
    let again = AdoptAllocationRequest { application: "other".into(), ..adoption("web") };
    assert_eq!(refusal(adopt(&berth, again).await).1, "PODS_TAKEN");
    assert_eq!(berth.millicores("a").await?, [8000, 0, 0]);

    berth.restart().await?;
    berth.millicores_become("a", [8000, 0, 0]).await?;
    assert_eq!(berth.cluster("a").await?.applications, 2);
    left_behind_becomes(&berth, &[]).await?;
    berth.release(&db.id).await?;
    left_behind_becomes(&berth, &[&db.id]).await?;
    assert_eq!(berth.millicores("a").await?, [8000, 0, 0]);
    remove_pod(&plane, "db-1").await?;
    left_behind_becomes(&berth, &[]).await?;
    berth.millicores_become("a", [4000, 0, 4000]).await
}

#[tokio::test]
async fn a_resize_keeps_its_hold_until_the_new_pods_exist_and_a_pause_gives_it_up() -> Result<()> {
    let mut berth = Berth::start(Mode::Embedded).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "16", "64Gi")).await?;
    let in_default = AllocateRequest { namespace: "default".into(), ..request(3, "1") };
    let id = berth.allocate(in_default).await?.id;
    for number in 1..=3 {
        start_pod(&plane, &format!("old-{number}"), "1", "node-1").await?;
    }
    berth.millicores_become("a", [3000, 0, 13_000]).await?;

    let too_large = resize(&berth, &id, component(3, "6", "1Gi")).await;
    assert_eq!(refusal(too_large), (Code::ResourceExhausted, "NOTHING_FITS".into()));
    assert!(resize(&berth, &id, component(3, "4", "1Gi")).await?.hold_expire_time.is_some());
    assert_eq!(berth.millicores("a").await?, [3000, 10_000, 3000]);
    berth.restart().await?;
    berth.millicores_become("a", [3000, 10_000, 3000]).await?;
    for (number, requested) in [(1, 6000), (2, 9000)] {
        start_pod(&plane, &format!("new-{number}"), "4", "node-1").await?;
        remove_pod(&plane, &format!("old-{number}")).await?;
        berth.millicores_become("a", [requested, 13_000 - requested, 3000]).await?;
    }
    start_pod(&plane, "new-3", "4", "node-1").await?;
    remove_pod(&plane, "old-3").await?;
    berth.millicores_become("a", [12_000, 0, 4000]).await?;
    assert_eq!(berth.allocation(&id).await?.hold_expire_time, None);

    let mut allocator = berth.client.allocator();
    let pause = PauseAllocationRequest { id: id.clone(), ..Default::default() };
    allocator.pause_allocation(pause).await?;
    plane.delete_pods("default").await?;
    berth.allocation_becomes(&id, Paused, 0).await?;
    let other = berth.allocate(request(1, "5")).await?;
    let resume = ResumeAllocationRequest { id: id.clone(), ..Default::default() };
    assert_eq!(refusal(allocator.resume_allocation(resume.clone()).await).1, "NOTHING_FITS");
    berth.release(&other.id).await?;
    allocator.resume_allocation(resume).await?;
    assert_eq!(berth.millicores("a").await?, [0, 12_000, 4000]);
    Ok(())
}

async fn a_drain_holds_room_elsewhere_and_its_dry_run_holds_none(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "16", "64Gi")).await?;
    start_pod(&plane, "web-1", "3", "node-1").await?;
    berth.millicores_become("a", [3000, 0, 13_000]).await?;
    let web = adopt(&berth, adoption("web")).await?;
    let large = berth.allocate(request(1, "8")).await?;
    let _other = berth.add(cluster("b"), NodeSpec::several(1, "4", "16Gi")).await?;
    let hold_ttl = Some(prost_types::Duration { seconds: 7200, nanos: 0 });
    let drain = async |berth: &Berth, dry_run| {
        let request = DrainClusterRequest {
            name: "a".into(),
            hold_ttl,
            dry_run,
            request_id: "drain".into(),
            ..Default::default()
        };
        anyhow::Ok(berth.client.clusters().drain_cluster(request).await?.into_inner().reassignments)
    };
    let summary = |moves: &[Reassignment]| -> Vec<_> {
        let to = |one: &Reassignment| one.replacement.as_ref().map(|new| new.cluster.clone());
        moves.iter().map(|one| (one.allocation.clone().unwrap().id, to(one))).collect()
    };
    let expected = [(web.id.clone(), Some("b".into())), (large.id.clone(), None)];

    let plan = drain(&berth, true).await?;
    assert_eq!(summary(&plan), expected);
    assert!(plan[1].message.contains("b: short of cpu (8 needed, 1 free)"), "{plan:?}");
    assert_eq!(berth.cluster("a").await?.state(), ClusterState::Active);
    assert_eq!(berth.millicores("b").await?, [0, 0, 4000]);

    let moves = drain(&berth, false).await?;
    assert_eq!(summary(&moves), expected);
    let new = moves[0].replacement.clone().unwrap();
    assert_eq!((new.state(), &new.replaces, &*new.application), (Reserved, &web.id, "web"));
    assert_eq!(new.hold_expire_time.unwrap().seconds - new.create_time.unwrap().seconds, 7200);

    berth.restart().await?;
    berth.millicores_become("b", [0, 3000, 1000]).await?;
    assert_eq!(drain(&berth, false).await?, moves, "a retry gets the same answer");
    assert_eq!(berth.cluster("a").await?.state(), ClusterState::Maintenance);
    assert_eq!(berth.allocation_becomes(&web.id, Active, 1).await?.replaced_by, new.id);
    assert_eq!(berth.release(&web.id).await?.state(), Released);

    berth
        .update(Cluster { state: ClusterState::Active.into(), ..cluster("a") }, &["state"])
        .await?;
    berth.millicores_become("a", [3000, 8000, 5000]).await?;
    let back = AllocateRequest { replaces: new.id, inherit: true, ..Default::default() };
    let back = berth.allocate(back).await?;
    assert_eq!((&*back.cluster, &*back.application, &*back.pod_selector), ("a", "web", "app=web"));
    assert_eq!(back.components, web.components);
    Ok(())
}
