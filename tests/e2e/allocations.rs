//! An allocation's life, retries, and the lists.

use std::time::Duration;

use anyhow::Result;
use berth_proto::duration;
use berth_proto::v1::AllocationState::{Active, Expired, Failed, Released, Reserved};
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec};
use tonic::Code;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    a_hold_expires_unless_extended_and_late_pods_revive_its_allocation
    a_retry_gets_the_same_answer_even_after_a_crash
    a_failure_is_placed_again_away_from_every_cluster_it_failed_on
    allocations_and_decisions_are_listed_by_filter_and_page
}

fn named(tenant: &str, application: &str) -> AllocateRequest {
    AllocateRequest { tenant: tenant.into(), application: application.into(), ..request(1, "1") }
}

async fn a_hold_expires_unless_extended_and_late_pods_revive_its_allocation(
    mode: Mode,
) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "8", "16Gi")).await?;
    let mut allocator = berth.client.allocator();
    let brief =
        AllocateRequest { hold_ttl: Some(duration(Duration::from_secs(4))), ..request(1, "1") };
    let extended = berth.allocate(brief.clone()).await?;
    let extension = ExtendHoldRequest {
        id: extended.id.clone(),
        hold_ttl: Some(duration(Duration::from_hours(1))),
        ..Default::default()
    };
    allocator.extend_hold(extension).await?;
    let confirmed = berth.allocate(brief.clone()).await?;
    let confirmation = ConfirmAllocationRequest {
        id: confirmed.id.clone(),
        application: "shop".into(),
        ..Default::default()
    };
    for _ in 0..2 {
        let allocation = allocator
            .confirm_allocation(confirmation.clone())
            .await?
            .into_inner()
            .allocation
            .unwrap();
        assert_eq!((allocation.state(), allocation.application.as_str()), (Active, "shop"));
    }
    let neglected = berth.allocate(brief).await?;

    berth.allocation_becomes(&neglected.id, Expired, 0).await?;
    assert_eq!(berth.millicores("a").await?, [0, 1000, 7000]);
    assert_eq!(
        [
            berth.allocation(&extended.id).await?.state(),
            berth.allocation(&confirmed.id).await?.state()
        ],
        [Reserved, Active]
    );
    let too_late = allocator.confirm_allocation(ConfirmAllocationRequest {
        id: neglected.id.clone(),
        ..Default::default()
    });
    assert_eq!(refusal(too_late.await), (Code::FailedPrecondition, "FORBIDDEN_TRANSITION".into()));

    plane
        .add_pod(PodSpec::new("late", "1", "1Gi").labels(&neglected.pod_labels).on("node-1"))
        .await?;
    assert_eq!(berth.allocation_becomes(&neglected.id, Active, 1).await?.end_time, None);
    Ok(())
}

async fn a_retry_gets_the_same_answer_even_after_a_crash(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "8", "16Gi")).await?;
    let mut first = AllocateRequest {
        request_id: "r-1".into(),
        ..named("acme", "Bob's shop; DROP TABLE allocations")
    };
    first.components[0].limits = map(&[("cpu", "500m")]);
    let reply = berth.try_allocate(first.clone()).await?;
    let allocation = reply.allocation.clone().unwrap();
    assert_eq!(
        (&allocation.application, allocation.components[0].limits["cpu"].as_str()),
        (&first.application, "1")
    );
    assert_eq!(reply.warnings.len(), 1);
    assert_eq!(berth.try_allocate(first.clone()).await?, reply);
    let other_content = AllocateRequest { application: "other".into(), ..first.clone() };
    assert_eq!(
        refusal(berth.allocate(other_content).await),
        (Code::InvalidArgument, "REQUEST_ID_REUSED".into())
    );
    let other_id = AllocateRequest { request_id: "r-2".into(), ..first.clone() };
    assert_eq!(
        refusal(berth.allocate(other_id).await),
        (Code::AlreadyExists, "APPLICATION_TAKEN".into())
    );

    let large = AllocateRequest { request_id: "r-3".into(), ..request(1, "8") };
    assert_eq!(refusal(berth.allocate(large.clone()).await).0, Code::ResourceExhausted);
    let confirmation = ConfirmAllocationRequest {
        id: allocation.id.clone(),
        request_id: "c-1".into(),
        ..Default::default()
    };
    let confirmed =
        berth.client.allocator().confirm_allocation(confirmation.clone()).await?.into_inner();
    assert_eq!(berth.release(&allocation.id).await?, berth.release(&allocation.id).await?);

    berth.restart().await?;
    assert_eq!(
        berth.client.allocator().confirm_allocation(confirmation).await?.into_inner(),
        confirmed
    );
    let again = berth.try_allocate(first).await?;
    assert_eq!((again.allocation.unwrap().state(), again.decision), (Released, reply.decision));
    berth.millicores_become("a", [0, 0, 8000]).await?;
    assert_eq!(berth.allocate(large).await?.state(), Reserved, "a refusal is not remembered");
    Ok(())
}

async fn a_failure_is_placed_again_away_from_every_cluster_it_failed_on(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let _planes = berth.add_three().await?;
    let fail = async |id: &str| -> Result<ReportFailureResponse> {
        let report = ReportFailureRequest {
            id: id.into(),
            message: "image pull\nfailed".into(),
            reallocate: true,
            ..Default::default()
        };
        Ok(berth.client.allocator().report_failure(report).await?.into_inner())
    };
    let first = berth
        .allocate(AllocateRequest { exclude_clusters: strings(&["b"]), ..named("acme", "shop") })
        .await?;
    let reply = fail(&first.id).await?;
    assert_eq!(fail(&first.id).await?, reply, "a repeat returns the same replacement");
    let (failed, second) = (reply.allocation.unwrap(), reply.replacement.unwrap());
    assert_eq!(
        (failed.state(), failed.cluster.as_str(), failed.message.as_str()),
        (Failed, "a", "image pull\nfailed")
    );
    assert_eq!(
        (second.state(), second.cluster.as_str(), &second.replaces),
        (Reserved, "c", &first.id)
    );
    assert!(reply.decision.unwrap().fallback_reason.contains("image pull"));
    assert_eq!(berth.cluster("a").await?.health.unwrap().status(), HealthStatus::Degraded);
    assert_eq!(berth.dry_run(request(1, "1")).await?.candidates[2].cluster, "a");

    let last = fail(&second.id).await?;
    assert_eq!((last.allocation.unwrap().state(), last.replacement), (Failed, None));
    assert_eq!(
        last.decision.unwrap().rejections.iter().map(Rejection::reason).collect::<Vec<_>>(),
        [RejectionReason::Excluded; 3]
    );
    Ok(())
}

async fn allocations_and_decisions_are_listed_by_filter_and_page(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "64", "256Gi")).await?;
    let mut allocator = berth.client.allocator();
    for (tenant, application) in [("one", "v"), ("two", "w"), ("one", "x"), ("one", "y")] {
        berth.allocate(named(tenant, application)).await?;
    }
    berth.release(&berth.allocate(named("one", "z")).await?.id).await?;
    berth
        .allocate(AllocateRequest { spread_group: "db".into(), ..named("two", "primary") })
        .await?;
    assert_eq!(
        refusal(
            berth
                .allocate(AllocateRequest { spread_group: "db".into(), ..named("two", "standby") })
                .await
        )
        .0,
        Code::ResourceExhausted
    );
    let dry = berth.try_allocate(AllocateRequest { dry_run: true, ..named("one", "dry") }).await?;
    assert_eq!((dry.allocation.unwrap().id.as_str(), dry.decision.unwrap().id.as_str()), ("", ""));

    let of_one =
        ListAllocationsRequest { tenant: "one".into(), page_size: 2, ..Default::default() };
    for (query, expected) in [
        (of_one.clone(), "zyxv"),
        (
            ListAllocationsRequest {
                states: vec![Released.into(), Failed.into()],
                ..of_one.clone()
            },
            "z",
        ),
        (
            ListAllocationsRequest {
                application: "x".into(),
                cluster: "a".into(),
                ..of_one.clone()
            },
            "x",
        ),
        (ListAllocationsRequest { pool: "none".into(), ..of_one.clone() }, ""),
    ] {
        assert_eq!(
            berth
                .allocations(query)
                .await?
                .iter()
                .map(|a| a.application.as_str())
                .collect::<String>(),
            expected
        );
    }
    let page_token = allocator.list_allocations(of_one).await?.into_inner().next_page_token;
    assert_eq!(
        refusal(
            berth.allocations(ListAllocationsRequest { page_token, ..Default::default() }).await
        )
        .0,
        Code::InvalidArgument
    );

    let all =
        allocator.list_decisions(ListDecisionsRequest::default()).await?.into_inner().decisions;
    assert_eq!(
        all.iter().map(|d| d.application.as_str()).collect::<Vec<_>>(),
        ["standby", "primary", "z", "y", "x", "w", "v"]
    );
    assert_eq!(
        (
            all[1].caller.as_str(),
            all[1].components[0].storage.as_str(),
            all[1].candidates[0].applications
        ),
        ("anonymous@127.0.0.1", "2Gi", 4)
    );
    let refused = ListDecisionsRequest { outcome: Outcome::Refused.into(), ..Default::default() };
    assert_eq!(allocator.list_decisions(refused).await?.into_inner().decisions, all[..1]);
    let mut paged = ListDecisionsRequest { page_size: 4, ..Default::default() };
    paged.page_token = allocator.list_decisions(paged.clone()).await?.into_inner().next_page_token;
    assert_eq!(
        allocator.list_decisions(paged).await?.into_inner(),
        ListDecisionsResponse { decisions: all[4..].into(), next_page_token: String::new() }
    );
    Ok(())
}

#[tokio::test]
async fn an_allocation_that_ended_long_ago_can_still_be_released_again() -> Result<()> {
    let mut berth = Berth::start(Mode::Separate).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "8", "16Gi")).await?;
    let released = berth.release(&berth.allocate(request(1, "1")).await?.id).await?;
    let two_days_ago = "UPDATE allocations SET idle_since = idle_since - 2 * 86400000";
    berth.backing.as_ref().unwrap().0.query(two_days_ago)?;
    berth.restart().await?;
    assert!(berth.logs().contains("clusters=1 allocations=0"));
    assert_eq!(berth.release(&released.id).await?, released);
    Ok(())
}
