//! `berth placement` and `berth queue`.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use anyhow::Result;
use insta::assert_snapshot;
use regex::Regex;

use super::terminal::Terminal;

#[tokio::test]
async fn the_queue_says_who_waits_for_what_and_who_gave_way() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.run_all(&[
        "queue",
        "allocate preview --tenant dev --cpu 5 -o cluster",
        "placement apply dev/preview --cpu 6 --priority -10 --preemptible",
        "placement apply dev/preview --cpu 6 --priority -10 --preemptible",
        "placement apply dev/batch --cpu 6 --priority -10 --wait-timeout 2h",
        "placement apply dev/batch --cpu 6 --priority -10 --wait-timeout 2h -o cluster",
        "placement apply ml/huge --cpu 64",
        "tenant update dev --share 2 --max-priority 10",
        "placement apply shop/web --cpu 6 --priority 100 --dry-run",
        "placement apply shop/web --cpu 6 --priority 100 --dry-run -o cluster",
        "placement apply shop/web --cpu 6 --priority 100 --owner git --wait -o cluster",
        "placement apply shop/web --cpu 1",
        "queue",
        "placement list",
        "placement get shop/web",
        "placement get dev/preview",
        "placement wait ml/huge --timeout 100ms",
        "decision list",
        "placement delete ml/huge",
        "placement delete ml/huge",
        "placement get ml/huge",
    ])?;
    let waited = Regex::new(r"(?m)  \d+s( |$)")?;
    assert_snapshot!("placements", waited.replace_all(&terminal.transcript(), "  Ns$1"));
    Ok(())
}

#[tokio::test]
async fn a_placement_on_several_clusters_shows_its_shares_and_its_moves() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.run_all(&[
        "placement apply shop/web --cpu 1 --min-clusters 2 --spread-by region",
        "placement apply shop/api --cpu 5 --min-clusters 2 --spread-by region --dry-run",
        "placement apply shop/api --cpu 1 --min-clusters 2 --divide app",
        "placement apply shop/api -n api --cpu 1 --replicas 9 --max-clusters 2 --divide app --failover-after 5m",
        "placement get shop/api",
        "placement move shop/api",
        "placement move shop/api --from eu --dry-run",
        "placement delete shop/api",
        "placement apply shop/cart --cpu 1 --selector name=eu",
        "placement move shop/cart --to us",
        "placement apply shop/cart --cpu 1",
        "placement move shop/cart --dry-run",
        "placement move shop/cart --wait --timeout 100ms",
        "placement list",
        "placement move shop/cart --cancel",
        "cluster drain eu",
        "queue",
    ])?;
    let waited = Regex::new(r"(?m)  \d+s( |$)")?;
    assert_snapshot!("moves", waited.replace_all(&terminal.transcript(), "  Ns$1"));
    Ok(())
}

#[tokio::test]
async fn a_wait_shows_its_place_and_outlasts_a_restart() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.quietly("placement apply ml/first --cpu 6")?;
    let mut command = terminal.command("placement apply ml/second --cpu 6 --wait -o cluster")?;
    let mut waiter = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (mut progress, mut said) = (BufReader::new(waiter.stderr.take().unwrap()), String::new());
    progress.read_line(&mut said)?;
    assert!(said.starts_with("ml/second is number 1 in the queue"), "{said}");

    terminal.berth.restart().await?;
    terminal.quietly("placement delete ml/first")?;
    progress.read_to_string(&mut said)?;
    let output = waiter.wait_with_output()?;
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"us\n"[..]), "{said}");
    Ok(())
}
