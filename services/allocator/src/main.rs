//! `berth-allocator`: the API and the ledger as a process of their own.

use std::process::ExitCode;

use berth_runtime::{Process, Role};
use clap::Parser;

/// Serves Berth's gRPC API, and keeps the ledger of the fleet's room.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    allocator: berth_allocator::AllocatorSettings,
    #[command(flatten)]
    shared: berth_runtime::Settings,
}

/// A placement makes many small allocations, and other threads free most of them.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    berth_runtime::main(async {
        let mut process = Process::start(Role::Allocator, &arguments.shared).await?;
        berth_allocator::start(&mut process, &arguments.allocator).await?;
        process.run().await.map(|()| ExitCode::SUCCESS)
    })
}
