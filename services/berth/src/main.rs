//! `berth`: the command line, and with `berth serve` all the services in one process.

mod doctor;
mod keys;
mod token;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use berth_runtime::{Process, Role};
use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  berth serve &
  berth cluster add dev --skip-bootstrap
  berth allocate shop -f app.yaml --dry-run

Exit codes:
  0 done           2 bad usage       4 a cluster failed its test or probe
  1 an error       3 nothing fits    5 only some of it was done";

const OPERATOR_EXAMPLES: &str = "\
Examples:
  berth operator
  berth operator --trusted-namespaces argocd --token-file operator.token";

/// Finds the Kubernetes cluster on which an application really fits, and holds the room for it.
#[derive(Parser)]
#[command(name = "berth", version, max_term_width = 80, after_help = EXAMPLES)]
enum Command {
    /// Run all of Berth in this process
    #[command(after_help = "Examples:\n  berth serve\n  \
        berth serve --data-dir ./berth-data --listen 127.0.0.1:7000")]
    Serve(Box<Serve>),
    /// Keep a cluster's Placement objects and Berth's placements in step
    #[command(after_help = format!("{}\n\n{OPERATOR_EXAMPLES}", berth_operator::FINDS_ITS_CLUSTER))]
    Operator(Box<berth_operator::OperatorSettings>),
    #[command(flatten)]
    Client(berth_cli::Command),
    /// Make, list and revoke the tokens that callers show
    #[command(subcommand, visible_alias = "tokens", after_help = token::EXAMPLES)]
    Token(Box<token::Command>),
    /// Make and rotate the keys that seal kubeconfigs
    #[command(subcommand, after_help = "Examples:\n  berth keys generate\n  berth keys rotate")]
    Keys(keys::Command),
    /// Check the settings, the storage, the keys and each cluster's permissions
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(Box<doctor::Doctor>),
    /// Print a script that has a shell complete berth's commands and flags
    #[command(after_help = "Examples:\n  source <(berth completion bash)\n  \
        berth completion zsh > \"${fpath[1]}/_berth\"\n  \
        berth completion fish > ~/.config/fish/completions/berth.fish")]
    Completion {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
struct Serve {
    #[command(flatten)]
    allocator: berth_allocator::AllocatorSettings,
    #[command(flatten)]
    prober: berth_prober::ProberSettings,
    #[command(flatten)]
    worker: berth_bootstrapper::WorkerSettings,
    #[command(flatten)]
    shared: berth_runtime::Settings,
}

impl Serve {
    async fn run(self) -> Result<()> {
        let mut process = Process::start(Role::Everything, &self.shared).await?;
        // The prober goes first, so that it hears the leader's first request.
        berth_prober::start(&mut process, &self.prober).await?;
        berth_allocator::start(&mut process, &self.allocator).await?;
        berth_bootstrapper::start(&mut process, &self.worker)?;
        process.run().await
    }
}

fn print_completion(shell: clap_complete::Shell) -> io::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "berth", &mut script);
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A placement makes many small allocations, and other threads free most of them.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Command::parse();
    berth_runtime::main(async {
        match command {
            Command::Serve(serve) => serve.run().await.map(|()| ExitCode::SUCCESS),
            Command::Operator(settings) => {
                berth_operator::run(*settings).await.map(|()| ExitCode::SUCCESS)
            }
            Command::Client(command) => command.run().await,
            Command::Token(command) => command.run().await,
            Command::Keys(command) => command.run().await.map(|()| ExitCode::SUCCESS),
            Command::Doctor(doctor) => Ok(doctor.run().await),
            Command::Completion { shell } => {
                Ok(print_completion(shell).map(|()| ExitCode::SUCCESS)?)
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_and_flags_are_consistent() {
        Command::command().debug_assert();
    }
}
