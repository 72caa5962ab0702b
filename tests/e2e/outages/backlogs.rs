//! Work that is too much for one commit. `./dev bench backlog` has it at full size.

use std::collections::BTreeSet;

use berth_testkit::output_of;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::Code;

use super::*;
use crate::deployment::Mode;

const COUNT: usize = 1200;
/// An allocation counts for as many rows as it has components, whose long tolerations fill a reply.
const COMPONENTS: usize = 12;

/// `a` has them all.
async fn crowded() -> Result<(Berth, StubFleet)> {
    let (berth, fleet) = (Berth::start(Mode::Separate).await?, stub_fleet(70)?);
    berth.add_stub(&fleet, "a").await?;
    let tolerations =
        vec![Toleration { key: format!("{0}.{0}/{0}", "x".repeat(60)), ..Default::default() }];
    let part = |number| Component {
        name: format!("part-{number}"),
        tolerations: tolerations.clone(),
        ..component(1, "10m", "1Mi")
    };
    let request =
        AllocateRequest { components: (0..COMPONENTS).map(part).collect(), ..Default::default() };
    let allocate = |number| {
        // Every hundredth can go nowhere else.
        let request =
            if number % 100 == 99 { pinned("a", request.clone()) } else { request.clone() };
        berth.allocate(AllocateRequest { application: format!("app-{number}"), ..request })
    };
    stream::iter(0..COUNT).map(allocate).buffered(32).try_collect::<Vec<_>>().await?;
    Ok((berth, fleet))
}

/// By PostgreSQL's own account: the rows that one transaction wrote last have one `xmin`.
fn largest_commit(berth: &Berth) -> Result<usize> {
    berth.number(
        "SELECT max(count) FROM (SELECT count(*) FROM allocations GROUP BY xmin::text) commits",
    )
}

fn count(berth: &Berth, which: &str) -> Result<usize> {
    berth.number(&format!("SELECT count(*) FROM allocations WHERE {which}"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn holds_that_ran_out_during_a_stop_end_in_small_commits_while_callers_are_served()
-> Result<()> {
    let (mut berth, _fleet) = crowded().await?;
    berth.kill();
    let ran_out = r#"regexp_replace(record, '"expire_time":\d+', '"expire_time":1')"#;
    berth.postgres().query(&format!("UPDATE allocations SET record = {ran_out}"))?;
    berth.restart_with("BERTH_LOG_LEVEL", "info".into()).await?;
    resumes(async || Ok(berth.allocate(small("first")).await?)).await?;
    eventually(async || {
        ensure!(count(&berth, "state = 'EXPIRED'")? == COUNT, "some have not expired");
        Ok(())
    })
    .await?;
    assert!(largest_commit(&berth)? <= COUNT / 3);
    berth.millicores_become("a", [0, 10, 70 * 64_000 - 10]).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_large_drain_and_deletion_outlast_their_caller_and_a_crash_and_come_in_pages()
-> Result<()> {
    let (mut berth, fleet) = crowded().await?;
    berth.add_stub(&fleet, "b").await?;
    let (placed, unplaced) = (COUNT - COUNT / 100, COUNT / 100);
    let totals = Some(ReassignmentTotals { placed: placed as u32, unplaced: unplaced as u32 });
    let has_begun = async |berth: &Berth, which| {
        eventually(async || (count(berth, which)? > 0).then_some(()).context("not yet")).await
    };

    let drain =
        DrainClusterRequest { name: "a".into(), request_id: "drain".into(), ..Default::default() };
    let mut clusters = berth.client.clusters();
    tokio::select! {
        _ = clusters.drain_cluster(drain.clone()) => panic!("it was done in no time"),
        begun = has_begun(&berth, "cluster = 'b'") => begun?,
    }
    let first = clusters.drain_cluster(drain.clone()).await?.into_inner();
    assert_eq!((first.totals, first.next_page_token.is_empty()), (totals, false));
    assert!(first.reassignments.iter().position(|it| it.replacement.is_some()) == Some(unplaced));
    assert!(
        first.encoded_len() > 4_000_000
            && clusters.drain_cluster(drain.clone()).await?.into_inner() == first
    );
    assert_eq!(count(&berth, "cluster = 'b'")?, placed);
    let page_token = first.next_page_token.clone();
    let misplaced = DeleteClusterRequest { name: "a".into(), page_token, ..Default::default() };
    assert_eq!(refusal(clusters.delete_cluster(misplaced).await).0, Code::InvalidArgument);
    let other =
        DrainClusterRequest { name: "b".into(), page_token: first.next_page_token, ..drain };
    assert_eq!(
        refusal(clusters.drain_cluster(other).await),
        (Code::InvalidArgument, "INVALID_FIELD".into())
    );
    let listed = berth
        .command("berth")?
        .args(["cluster", "drain", "a", "--dry-run", "-o", "name"])
        .output()?;
    assert_eq!(BTreeSet::from_iter(String::from_utf8(listed.stdout)?.lines()).len(), placed);

    let etag = berth.cluster("a").await?.etag;
    let mut delete = DeleteClusterRequest {
        name: "a".into(),
        reassign: true,
        etag,
        request_id: "delete".into(),
        ..Default::default()
    };
    tokio::select! {
        _ = clusters.delete_cluster(delete.clone()) => panic!("it was done in no time"),
        begun = has_begun(&berth, "state = 'RELEASED'") => begun?,
    }
    berth.restart_with("BERTH_LOG_LEVEL", "info".into()).await?;
    assert_ne!(
        count(&berth, "cluster = 'a' AND state = 'RESERVED'")?,
        0,
        "the crash came too late"
    );
    let stale = DeleteClusterRequest { etag: "stale".into(), ..delete.clone() };
    assert_eq!(refusal(berth.client.clusters().delete_cluster(stale).await).0, Code::Aborted);
    let mut moved = Vec::new();
    loop {
        let page = berth.client.clusters().delete_cluster(delete.clone()).await?.into_inner();
        assert_eq!(page.totals, totals);
        moved.extend(page.reassignments.into_iter().map(|it| it.allocation.unwrap()));
        delete.page_token = page.next_page_token;
        if delete.page_token.is_empty() {
            break;
        }
    }
    assert!(moved.is_sorted_by_key(|it| (it.state() == AllocationState::Released, &it.id)));
    assert_eq!(
        (moved.len(), BTreeSet::from_iter(moved.iter().map(|it| &it.id)).len()),
        (COUNT, COUNT)
    );
    assert_eq!(
        (count(&berth, "state = 'RESERVED'")?, count(&berth, "state = 'FAILED'")?),
        (placed, unplaced)
    );
    assert!(largest_commit(&berth)? <= COUNT / 10);
    assert_eq!(output_of(berth.command("berth")?.args(["cluster", "list", "-o", "name"]))?, "b\n");
    Ok(())
}
