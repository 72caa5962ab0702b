//! Lists read about as many rows as they return, by PostgreSQL's account of the real statements.

use berth_model::allocation::AllocationState::{Active, Paused, Reserved};

use super::*;

const ROWS: usize = 20_000;
const PAGE: u64 = 100;
/// PostgreSQL may change to a plan for any parameters after five runs on a connection.
const RUNS: usize = 12;

/// The rare values are in the oldest rows, which a scan from the newest finds last.
fn seed(record: &str) -> String {
    let (rows, id) = (ROWS, "lpad(to_hex(i), 32, '0')::uuid");
    let numbers =
        format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})");
    let names = [100, 50, 1000, rows]
        .map(|kinds| format!("CASE WHEN i <= 20 THEN 'rare' ELSE 'n' || (i % {kinds}) END"));
    let names = names.join(", ");
    format!(
        "{numbers} INSERT INTO allocations (id, cluster, pool, tenant, application, state, idle_since, record, version, is_drifted)
        SELECT {id}, {names},
            CASE WHEN i <= 10 THEN 'PAUSED' WHEN i <= 20 THEN 'RESERVED' WHEN i % 10 = 0 THEN 'ACTIVE' ELSE 'RELEASED' END,
            CASE WHEN i > 40 AND i % 10 <> 0 THEN i END, '{record}', i, i <= 5 FROM n;
        {numbers} INSERT INTO decisions (id, cluster, pool, tenant, application, outcome, body)
        SELECT {id}, {names},
            CASE WHEN i <= 20 THEN 'unavailable' WHEN i % 10 = 0 THEN 'refused' ELSE 'placed' END, '{record}' FROM n;"
    )
}

/// Each field, with a rare value and with a common one.
fn filters() -> Vec<Filter> {
    let each = |text| {
        [
            Filter { cluster: Some(name(text)), ..Filter::default() },
            Filter { pool: Some(name(text)), ..Filter::default() },
            Filter { tenant: Some(name(text)), ..Filter::default() },
            Filter { application: Some(name(text)), ..Filter::default() },
        ]
    };
    ["rare", "n33"].into_iter().flat_map(each).chain([Filter::default()]).collect()
}

/// `list` returns how many rows it found.
async fn assert_indexed(postgres: &Postgres, list: impl AsyncFn() -> Result<usize, StoreError>) {
    let logged = postgres.log().len();
    for _ in 0..RUNS {
        assert_ne!(list().await.unwrap(), 0);
    }
    let log = postgres.log();
    let plans: Vec<_> = log[logged..].split("Query Text:").skip(1).collect();
    // A page is read twice: first for the sizes of its rows.
    assert!([RUNS, 2 * RUNS].contains(&plans.len()), "{} plans", plans.len());
    plans.into_iter().for_each(|plan| assert_reads_at_most(ROWS / 20, plan));
}

fn assert_reads_at_most(rows: usize, plan: &str) {
    let counts = ["actual rows=", "Rows Removed by Filter: "]
        .into_iter()
        .flat_map(|label| plan.split(label).skip(1));
    let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let most: usize = counts.filter_map(number).max().unwrap();
    assert!(plan.contains("Index") && !plan.contains("Seq Scan") && most <= rows, "{plan}");
}

#[tokio::test]
async fn every_filter_of_every_list_has_an_index_and_a_new_leader_reads_no_history() {
    let database = Database::Postgres(Postgres::start().await.unwrap());
    let Database::Postgres(postgres) = &database else { unreachable!() };
    database.open().await;
    let record = serde_json::to_string(&allocate(&mut new_ledger().0, "shop", "t").0).unwrap();
    database.execute(&seed(&record)).await;
    database
        .execute(
            "ANALYZE;
            ALTER DATABASE postgres SET session_preload_libraries = auto_explain;
            ALTER DATABASE postgres SET auto_explain.log_min_duration = 0;
            ALTER DATABASE postgres SET auto_explain.log_analyze = on;
            ALTER DATABASE postgres SET auto_explain.log_timing = off",
        )
        .await;
    let (store, any) = (database.open().await, Filter::default());

    let all = AllocationFilter::default();
    let middle = uuid::Uuid::from_u128(ROWS as u128 / 2);
    for before in [None, Some(middle)] {
        let allocations = async |filter: &Filter, which: AllocationFilter<'_>| {
            let page = store.allocations(filter, which, before.map(AllocationId), PAGE);
            page.await.map(|page| page.len())
        };
        let decisions = async |filter: &Filter, outcome| {
            store
                .decisions(filter, outcome, before.map(DecisionId), PAGE)
                .await
                .map(|page| page.len())
        };
        for filter in &filters() {
            assert_indexed(postgres, async || allocations(filter, all).await).await;
            assert_indexed(postgres, async || decisions(filter, None).await).await;
        }
        for states in [&[Paused][..], &[Active], &[Paused, Reserved], &[Active, Paused, Reserved]] {
            assert_indexed(postgres, async || {
                allocations(&any, AllocationFilter { states, ..all }).await
            })
            .await;
        }
        for which in [
            AllocationFilter { is_left_behind: true, ..all },
            AllocationFilter { is_drifted: true, ..all },
        ] {
            assert_indexed(postgres, async || allocations(&any, which).await).await;
        }
        for outcome in [Outcome::Placed, Outcome::Refused, Outcome::Unavailable] {
            assert_indexed(postgres, async || decisions(&any, Some(outcome)).await).await;
        }
    }
    assert_indexed(postgres, async || store.latest_version().await.map(|version| version as usize))
        .await;
    let changes =
        async || store.changed_allocations(&any, 5, i64::MAX, PAGE).await.map(|page| page.len());
    assert_indexed(postgres, changes).await;
    let pool = Filter { pool: Some(name("n33")), ..Filter::default() };
    let latest = async || store.changed_allocations(&pool, ROWS as i64 - 100, i64::MAX, PAGE).await;
    assert_indexed(postgres, async || latest().await.map(|page| page.len())).await;

    let (tenant, logged) = (name("n33"), postgres.log().len());
    assert_eq!(store.load(NOW).await.unwrap().allocations.len(), ROWS / 10 + 36);
    store.idle_allocation_of(Owner::Tenant(Some(&tenant)), &name("other"), NOW).await.unwrap();
    let log = postgres.log();
    let plans = log[logged..].split("Query Text:").filter(|plan| plan.contains(" on allocations"));
    let plans: Vec<_> = plans.collect();
    assert_eq!(plans.len(), 8);
    plans.into_iter().for_each(|plan| assert_reads_at_most(ROWS / 10, plan));
}
