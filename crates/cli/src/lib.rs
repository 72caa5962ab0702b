//! The commands of `berth` that call a running server.

mod allocate;
mod cluster;
mod output;
mod session;

use std::process::ExitCode;

use anyhow::Result;

/// A command that calls a running server.
#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Register and list clusters
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Find the cluster on which an application fits, and hold the room there
    Allocate(Box<allocate::Allocate>),
    /// Give an allocation up
    Release(allocate::Release),
}

impl Command {
    /// Runs the command, printing its results on standard output.
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Cluster(command) => command.run().await.map(|()| ExitCode::SUCCESS),
            Self::Allocate(command) => command.run().await,
            Self::Release(command) => command.run().await.map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Parses a flag's `key=value`.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write key=value")
}
