//! `berth`: the command line, and with `berth serve` all the services in one process.

mod keys;

use std::process::ExitCode;

use anyhow::Result;
use berth_runtime::{Process, Role};
use clap::Parser;

/// Finds the Kubernetes cluster on which an application really fits, and holds the room for it.
#[derive(Parser)]
#[command(name = "berth", version)]
enum Command {
    /// Run all of Berth in this process
    Serve(Box<Serve>),
    #[command(flatten)]
    Client(berth_cli::Command),
    /// Make and rotate the keys that seal kubeconfigs
    #[command(subcommand)]
    Keys(keys::Command),
}

#[derive(clap::Args)]
struct Serve {
    #[command(flatten)]
    allocator: berth_allocator::AllocatorSettings,
    #[command(flatten)]
    prober: berth_prober::ProberSettings,
    #[command(flatten)]
    shared: berth_runtime::Settings,
}

impl Serve {
    async fn run(self) -> Result<()> {
        let mut process = Process::start(Role::Everything, &self.shared).await?;
        // The prober goes first, so that it hears the leader's first request.
        berth_prober::start(&mut process, &self.prober).await?;
        berth_allocator::start(&mut process, &self.allocator).await?;
        process.run().await
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    berth_runtime::main(async {
        match command {
            Command::Serve(serve) => serve.run().await.map(|()| ExitCode::SUCCESS),
            Command::Client(command) => command.run().await,
            Command::Keys(command) => command.run().await.map(|()| ExitCode::SUCCESS),
        }
    })
}
