//! Measures Berth's built programs, as separate processes, against their targets.

mod busy;
mod capacity;
mod chart;
mod floor;
mod large;
mod lists;
mod load;
mod outages;
mod queue;
mod report;
mod scenarios;
mod service;
mod stalls;
mod system;
mod wire;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::report::Figures;
use crate::scenarios::Scenario;

/// Measures Berth against its targets. A missed target is reported; only a failed call or a dead
/// program is an error.
#[derive(Parser)]
#[command(bin_name = "./dev bench")]
struct Options {
    /// What to run [default: all]
    scenarios: Vec<Scenario>,
    /// The length of each measurement, unless the fleet's room runs out first
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// The share of the clusters and of the live allocations to use, for a quick check
    #[arg(long, default_value_t = 1.0, value_parser = share, value_name = "SHARE")]
    scale: f64,
    /// Also measure the rate of the allocator and the prober in this folder, in runs that take turns
    #[arg(long, value_name = "FOLDER")]
    beside: Option<std::path::PathBuf>,
    /// Keep the last scenario's programs under load until Ctrl-C, for a profiler
    #[arg(long)]
    keep: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.01..=1.0).contains(share)).ok_or("write 0.01 to 1")
}

#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

// One thread, because the callers share the cores with what they measure.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let mut terminate = signal(SignalKind::terminate())?;
    // Returning drops the servers, which ends them and removes their folders.
    tokio::select! {
        outcome = run(&options) => return outcome,
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    if !options.keep {
        bail!("interrupted");
    }
    Ok(())
}

async fn run(options: &Options) -> Result<()> {
    let mut figures = Figures::default();
    let (mut last, mut failures) = (None, 0);
    for stage in scenarios::stages(options) {
        drop(last.take());
        match stage.run(options, &mut figures).await {
            Ok(system) => last = system,
            Err(error) => {
                eprintln!("error: {error:#}");
                failures += 1;
            }
        }
    }
    println!("\n{}", figures.report(options));
    ensure!(failures == 0, "{failures} of the stages failed");
    match last.filter(|_| options.keep) {
        Some(system) => scenarios::keep_busy(&system, options).await,
        None => Ok(()),
    }
}
