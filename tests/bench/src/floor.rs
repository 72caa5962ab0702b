//! The floor: what PostgreSQL alone takes to commit one 600-byte row a transaction.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use berth_testkit::{Postgres, output_of, tool};

use crate::load::CALLERS;

const ROW_BYTES: usize = 600;
/// Of 16 MiB each. After about as many, PostgreSQL makes a checkpoint of its own.
const LOG_FILES: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Floor {
    /// Transactions a second, from [`CALLERS`] clients.
    pub(crate) rate: f64,
    /// The mean, for one client.
    pub(crate) latency: Duration,
}

/// A server on which a commit waits for the disk.
pub(crate) async fn durable_postgres() -> Result<Postgres> {
    let postgres = Postgres::start().await?;
    for setting in ["fsync", "synchronous_commit"] {
        ensure!(postgres.query(&format!("SHOW {setting}"))?.trim() == "on", "{setting} is off");
    }
    // A server that has been in use writes over old log files. A new one stops every commit
    // while it fills each file with zeros.
    postgres.query(&format!(
        "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()
         FROM generate_series(1, {LOG_FILES})"
    ))?;
    postgres.query("CHECKPOINT")?;
    Ok(postgres)
}

pub(crate) async fn measure(seconds: u64) -> Result<Floor> {
    let postgres = durable_postgres().await?;
    postgres.query("CREATE TABLE floor (id bigserial PRIMARY KEY, body text NOT NULL)")?;
    let script = tempfile::NamedTempFile::new()?;
    let row = "x".repeat(ROW_BYTES);
    std::fs::write(&script, format!("INSERT INTO floor (body) VALUES ('{row}');"))?;

    let rate = async |clients: usize| {
        let mut pgbench = tool("pgbench")?;
        pgbench.args(["--no-vacuum", "--protocol=prepared", "--file"]).arg(script.path());
        pgbench.args([format!("--client={clients}"), format!("--time={seconds}"), postgres.url()]);
        let output = tokio::task::spawn_blocking(move || output_of(&mut pgbench)).await??;
        let figure = output.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        let rate = figure.and_then(|figure| figure.parse::<f64>().ok()).filter(|rate| *rate > 0.0);
        rate.with_context(|| format!("pgbench gave no rate: {output}"))
    };
    let latency = Duration::from_secs_f64(1.0 / rate(1).await?);
    Ok(Floor { rate: rate(CALLERS).await?, latency })
}
