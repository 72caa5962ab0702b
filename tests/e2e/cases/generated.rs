//! Seeded clusters and applications. `BERTH_CASES=0..1000` chooses other seeds.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::json;

use super::{Court, generator};

/// Most of a case's time is spent waiting.
const COURTS: usize = 2;
/// A control plane slows down as namespaces pile up.
const CASES_PER_COURT: usize = 100;
/// The scheduler breaks ties at random, so a difference is tried this many times more.
const RETRIALS: usize = 3;

fn seeds() -> Result<Range<u64>> {
    let Ok(text) = std::env::var("BERTH_CASES") else { return Ok(0..36) };
    let (first, end) = text.split_once("..").context("BERTH_CASES must be like 0..1000")?;
    Ok(first.parse()?..end.parse()?)
}

/// How a case came out, and whether that is a fault of Berth's.
async fn outcome(court: &mut Court, seed: u64) -> Result<(&'static str, bool)> {
    let case = generator::case(seed);
    let objects = || json!({"cluster": case.cluster, "app": case.app, "then": case.then});
    let first = court.hear(&case).await.inspect_err(|_| println!("seed {seed}:\n{}", objects()))?;
    if first.agree() && !first.agree_when_verified() {
        println!("seed {seed}: {}\n{}", first.describe(), objects());
        return Ok(("it is right, and wrong under verify", true));
    }
    if first.agree() {
        return Ok((if first.fits() { "both place it" } else { "both refuse it" }, false));
    }
    println!("seed {seed}: {}\n{}", first.describe(), objects());
    if first.fits() && first.decision.warning_details.iter().any(|it| it.not_checked) {
        return Ok(("it does not run, and Berth warned of what it had not checked", false));
    }
    for _ in 0..RETRIALS {
        if court.hear(&case).await?.agree() {
            return Ok((
                if first.fits() {
                    "Berth places it, and it runs only sometimes"
                } else {
                    "Berth refuses it, and it runs only sometimes"
                },
                false,
            ));
        }
    }
    Ok((
        if first.fits() {
            "Berth places it, and it does not run"
        } else {
            "Berth refuses it, and it runs"
        },
        true,
    ))
}

#[tokio::test]
async fn generated_cases_get_the_answer_that_a_real_control_plane_gives() -> Result<()> {
    let (seeds, outcomes) = (RefCell::new(seeds()?), RefCell::new(BTreeMap::<_, Vec<u64>>::new()));
    let sit = async |_| {
        while !seeds.borrow().is_empty() {
            let mut court = Court::start().await?;
            for _ in 0..CASES_PER_COURT {
                let Some(seed) = seeds.borrow_mut().next() else { break };
                let outcome =
                    outcome(&mut court, seed).await.with_context(|| format!("seed {seed}"))?;
                outcomes.borrow_mut().entry(outcome).or_default().push(seed);
            }
        }
        anyhow::Ok(())
    };
    let ended = try_join_all((0..COURTS).map(sit)).await;

    let mut outcomes = outcomes.into_inner();
    for ((outcome, _), seeds) in &outcomes {
        println!("{:>5} {outcome} {:?}", seeds.len(), &seeds[..seeds.len().min(20)]);
    }
    ended?;
    outcomes.retain(|(_, is_fault), _| *is_fault);
    assert!(outcomes.is_empty(), "{outcomes:?}");
    Ok(())
}
