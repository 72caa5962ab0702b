//! Quotas, under concurrent callers and through the command line.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::NodeSpec;
use futures::future::join_all;
use tonic::Code;

use super::calls::{acme, for_acme, run, said, suspend, tenants};
use crate::calls::{cluster, component, map, refusal, request};
use crate::deployment::{Berth, Mode};

in_both_modes! { concurrent_requests_never_exceed_a_quota }

async fn concurrent_requests_never_exceed_a_quota(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let add = |name| berth.add(cluster(name), NodeSpec::several(4, "16", "64Gi"));
    let _planes = tokio::try_join!(add("a"), add("b"))?;
    said(&berth, "tenant update acme --quota cpu=10,applications=30").await?;

    let over = (Code::ResourceExhausted, "QUOTA_EXCEEDED".to_owned());
    let replies = join_all((0..64).map(|_| berth.allocate(for_acme(request(1, "1"))))).await;
    let (placed, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Result::is_ok);
    assert_eq!(placed.len(), 10);
    assert!(refused.into_iter().all(|reply| refusal(reply) == over));

    berth.restart().await?;
    assert_eq!(refusal(berth.allocate(for_acme(request(1, "1"))).await), over);
    said(&berth, "tenant update acme --quota cpu=13").await?;
    let grow = async |allocation: Allocation| {
        let components = vec![component(2, "1", "1Gi")];
        let resize =
            ResizeAllocationRequest { id: allocation.id, components, ..Default::default() };
        berth.client.allocator().resize_allocation(resize).await.is_ok()
    };
    let resizes = join_all(placed.into_iter().flatten().map(grow));
    let more = join_all(
        (0..10).map(|_| async { berth.allocate(for_acme(request(1, "1"))).await.is_ok() }),
    );
    let (resizes, more) = tokio::join!(resizes, more);
    assert_eq!(resizes.iter().chain(&more).filter(|is_granted| **is_granted).count(), 3);
    let tenant = acme(&berth).await?;
    assert_eq!(
        (&*tenant.used["cpu"], tenant.quota),
        ("13", map(&[("applications", "30"), ("cpu", "13")]))
    );
    berth.allocate(AllocateRequest { tenant: "other".into(), ..request(1, "1") }).await?;
    Ok(())
}

#[tokio::test]
async fn the_command_line_shows_use_against_quota_and_bad_settings_are_named() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(2, "8", "32Gi")).await?;
    berth.allocate(for_acme(request(3, "1"))).await?;
    said(&berth, "tenant update zeta --quota storage=1Ti").await?;
    said(&berth, "tenant update acme --quota cpu=4,memory=1Gi,nvidia.com/gpu=0").await?;
    said(&berth, "tenant update acme --remove-quota memory --object-storage-user acme-s3").await?;
    let described = "\
        Tenant        acme\nState         active\nStorage user  acme-s3\n\n\
        RESOURCE        USED  QUOTA  SHARE\n\
        applications    1     -      -\n\
        cpu             3     4      ████░  75%\n\
        memory          3Gi   -      -\n\
        nvidia.com/gpu  0     0      -\n\
        storage         2Gi   -      -\n";
    assert_eq!(said(&berth, "tenant get acme").await?, described);
    let table = "\
        NAME  STATE   APPS  CPU  MEMORY  STORAGE\n\
        acme  active  1     3/4  3Gi     2Gi\n\
        zeta  active  0     0    0       0/1Ti\n";
    assert_eq!(said(&berth, "tenant list").await?, table);
    let first = ListTenantsRequest { page_size: 1, ..Default::default() };
    let page_token =
        tenants(&berth).list_tenants(first.clone()).await?.into_inner().next_page_token;
    let last = tenants(&berth)
        .list_tenants(ListTenantsRequest { page_token, ..first })
        .await?
        .into_inner();
    assert_eq!((&*last.tenants[0].name, &*last.next_page_token), ("zeta", ""));

    let storage = "cluster update a --object-storage-secret s3/root --object-storage";
    for (line, code, words) in [
        ("allocate big --tenant acme --cpu 2", 3, "quota of cpu (2 more needed, 3 of 4 used)"),
        ("tenant update acme --quota memory=8GB", 1, "tenant.quota: memory: "),
        ("tenant update acme --quota gpu=1", 1, "\"gpu\" cannot be limited"),
        ("tenant update acme", 1, "nothing to change"),
        ("tenant suspend a,b", 1, "name: \"a,b\" is not a label value"),
        (
            &*format!("{storage} https://me:s3cret@s3.invalid"),
            1,
            "object_storage.endpoint: must be a host",
        ),
        ("cluster update a --status-annotation=kubernetes.io/x", 1, "is reserved for Kubernetes"),
    ] {
        let (exit, output) = run(&berth, line).await?;
        let joined = output.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            exit == code && joined.contains(words) && !output.contains("s3cret"),
            "{line}: {output}"
        );
    }
    let stale = Tenant { name: "acme".into(), etag: "1".into(), ..Default::default() };
    let update = UpdateTenantRequest { tenant: Some(stale), ..Default::default() };
    assert_eq!(refusal(tenants(&berth).update_tenant(update).await).1, "ETAG_MISMATCH");
    assert_eq!(refusal(suspend(&berth, "").await).0, Code::InvalidArgument);

    let again = SuspendTenantRequest { name: "zeta".into(), request_id: "once".into() };
    let first = tenants(&berth).suspend_tenant(again.clone()).await?.into_inner();
    assert_eq!(tenants(&berth).suspend_tenant(again).await?.into_inner(), first);
    let output = said(&berth, "tenant suspend zeta").await?;
    assert!(output.contains("found no namespace to suspend"), "{output}");
    assert_eq!(said(&berth, "tenant list --state suspended -o name").await?, "zeta\n");
    Ok(())
}
