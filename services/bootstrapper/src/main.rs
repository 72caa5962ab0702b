//! `berth-bootstrapper`: the worker as a process of its own.

use std::process::ExitCode;

use berth_runtime::{Process, Role};
use clap::Parser;

/// Runs Berth's operations: bootstraps, deploys, suspensions and upgrades.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    worker: berth_bootstrapper::WorkerSettings,
    #[command(flatten)]
    shared: berth_runtime::Settings,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    berth_runtime::main(async {
        let mut process = Process::start(Role::Bootstrapper, &arguments.shared).await?;
        berth_bootstrapper::start(&mut process, &arguments.worker)?;
        process.run().await.map(|()| ExitCode::SUCCESS)
    })
}
