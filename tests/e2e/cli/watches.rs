//! `--watch`.

use anyhow::{Result, ensure};
use berth_testkit::{Server, Signal};

use super::terminal::{Terminal, assert_fits, masked};

async fn shows(watch: &mut Server, log: &std::path::Path, text: &str) -> Result<()> {
    let has_come = async || {
        ensure!(std::fs::read_to_string(log)?.contains(text), "no {text} yet");
        Ok(())
    };
    watch.until(has_come).await
}

#[tokio::test]
async fn a_watch_misses_nothing_while_its_connection_is_broken() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.quietly("allocate shop -l name=eu")?;
    let logs = ["allocations", "clusters"].map(|name| terminal.berth.folder.path().join(name));
    let mut allocations = Server::start(&mut terminal.command("allocation list -w")?, &logs[0])?;
    let mut clusters = Server::start(&mut terminal.command("cluster list -w")?, &logs[1])?;
    shows(&mut allocations, &logs[0], "reserved").await?;
    terminal.quietly("allocation confirm shop")?;
    shows(&mut allocations, &logs[0], "active").await?;
    shows(&mut clusters, &logs[1], "\nus ").await?;

    // Frozen, they cannot reconnect before the changes are made.
    allocations.signal(Signal::STOP)?;
    clusters.signal(Signal::STOP)?;
    terminal.berth.restart().await?;
    terminal.quietly("release shop")?;
    terminal.quietly("cluster update us --state maintenance")?;
    allocations.signal(Signal::CONT)?;
    clusters.signal(Signal::CONT)?;
    shows(&mut allocations, &logs[0], "released").await?;
    shows(&mut clusters, &logs[1], "maintenance").await?;
    terminal.quietly("cluster delete us")?;
    shows(&mut clusters, &logs[1], "deleted").await?;

    assert_fits(&allocations.log());
    insta::assert_snapshot!("watch", masked(&allocations.log()));
    Ok(())
}
