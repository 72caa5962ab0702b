//! `berth capacity`, `berth simulate` and `berth usage`.

use anyhow::Result;
use insta::assert_snapshot;
use regex::Regex;

use super::terminal::Terminal;

#[tokio::test]
async fn the_capacity_questions_are_answered_and_bad_ones_are_told_why_not() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.write("bad.yaml", "kind: Deployment\n  oops: [")?;
    for line in [
        "allocate shop --tenant acme --cpu 3 --storage 5Gi --prefer-region eu-west-1 --strategy region-based",
        "allocate =cmd --cpu 5",
        "tenant update acme --quota cpu=4",
        "placement apply ml/train --cpu 12",
    ] {
        terminal.quietly(line)?;
    }
    terminal.run_all(&[
        "capacity --cpu 1500m --memory 1Gi",
        "capacity --cpu 1 --tenant acme -o wide",
        "capacity --cpu 6",
        "capacity --selector region=mars",
        "capacity --cpu 1K",
        "capacity -f bad.yaml",
        "simulate --lose region=eu-west-1",
        "simulate --each region",
        "simulate --each region --lose name=eu -o name",
        "simulate --add cluster=eu,count=2,cpu=16,memory=64Gi --lose name=us",
        "simulate --add clusters=provider=aws,count=1,cpu=8,memory=8Gi",
        "simulate --add cluster=eu,count=1,name=big",
        "simulate --add cluster=eu,count=0,cpu=8,memory=8Gi",
        "simulate --add cluster=eu,cluster=typo,count=1,cpu=8,memory=8Gi",
        "simulate --add clusters=,count=1,cpu=8,memory=8Gi",
        "simulate --add count=1,cpu=8,memory=8Gi",
        "simulate --add cluster=eu,count=1,cpu=8",
        "simulate --add cluster=eu,count=1,cpu=8,memory=8Gi,taint=gpu",
        "simulate --lose region=mars",
        "simulate --lose eu",
        "simulate --each tier",
        "simulate",
        "usage",
        "usage --from 1h --by application,cluster -o csv",
        "usage --from 2h --to 1h",
        "usage --from 1h --to 2h",
        "usage --from 2020-01 --to 2020-01",
        "usage --from yesterday",
        "cluster list -o csv",
    ])?;
    let mut transcript = terminal.transcript();
    for (figure, mask) in [(r"\b0\.\d{6}\b", "0.NNNNNN"), (r"\b0\.\d\d\b", "0.NN")] {
        transcript = Regex::new(figure)?.replace_all(&transcript, mask).into();
    }
    assert_snapshot!("capacity", transcript);
    let each = terminal.json("simulate --each name --lose name=eu")?;
    assert_eq!(each["simulations"][0]["result"]["movedAllocations"][0]["toCluster"], "us");
    Ok(())
}
