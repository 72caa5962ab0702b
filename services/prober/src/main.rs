//! `berth-prober`: the prober as a process of its own.

use std::process::ExitCode;

use berth_runtime::{Process, Role};
use clap::Parser;

/// Watches Berth's clusters, and reports their health and their room to the allocator.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    prober: berth_prober::ProberSettings,
    #[command(flatten)]
    shared: berth_runtime::Settings,
}

// It keeps the system's heap: with mimalloc, a thousand clusters took 15% more memory.
fn main() -> ExitCode {
    let arguments = Arguments::parse();
    berth_runtime::main(async {
        let mut process = Process::start(Role::Prober, &arguments.shared).await?;
        berth_prober::start(&mut process, &arguments.prober).await?;
        process.run().await.map(|()| ExitCode::SUCCESS)
    })
}
