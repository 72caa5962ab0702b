//! The commands of `berth` that call a running server.
//!
//! A group of commands is a module with a `Command` whose `run` takes the [`Session`] and the
//! [`Output`]. It calls through the one, prints through the other, and returns its [`Exit`].

/// Connects as the shared flags say, and calls a method of the command that was given.
macro_rules! run {
    ($given:ident.$method:ident) => {
        run!($given.$method, also: None)
    };
    ($given:ident.$method:ident, gives_a_cluster: $gives_a_cluster:expr) => {
        run!($given.$method, also: $gives_a_cluster.then_some(Output::Cluster))
    };
    ($given:ident.$method:ident, also: $also:expr) => {{
        let out = $given.shared.output($also);
        $given.command.$method(&Session::open(&$given.shared.connection)?, out).await
    }};
}

mod adopt;
mod allocate;
mod allocation;
mod audit;
mod capacity;
mod cluster;
mod decision;
mod demand;
mod env;
mod exit;
mod flags;
mod nodegroup;
mod operation;
mod output;
mod placement;
mod planned;
mod pool;
mod service_account;
mod session;
mod simulate;
mod tenant;
mod token;
mod usage;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use berth_client::Connection;
use clap::{Args, Subcommand};

use crate::exit::Exit;
use crate::output::Output;
use crate::session::Session;
pub use crate::token::TokenCommand;

/// A command that calls a running server.
#[derive(Subcommand, Debug)]
pub enum Command {
    /// Register, inspect and drain clusters
    #[command(visible_alias = "clusters", after_help = cluster::EXAMPLES)]
    Cluster(Box<Group<cluster::Command>>),
    /// Group clusters that are placed on together
    #[command(visible_alias = "pools", after_help = pool::EXAMPLES)]
    Pool(Box<Group<pool::Command>>),
    /// Find the cluster on which an application fits, and hold the room there
    #[command(after_help = allocate::EXAMPLES)]
    #[command(mut_arg("output", |arg| arg.help("What to print: cluster, for only its name, or one of these")))]
    Allocate(Box<Single<allocate::Allocate>>),
    /// Follow and change allocations
    #[command(visible_alias = "allocations", after_help = allocation::EXAMPLES)]
    Allocation(Box<Group<allocation::Command>>),
    /// Give an allocation up, as `allocation release` does
    #[command(after_help = "Examples:\n  berth release shop")]
    Release(Box<Single<allocation::Target>>),
    /// Ask for room and wait for it, by priority
    #[command(visible_alias = "placements", after_help = placement::EXAMPLES)]
    Placement(Box<Group<placement::Command>>),
    /// List the placements that wait, in order
    #[command(after_help = placement::QUEUE_EXAMPLES)]
    Queue(Box<Single<placement::Queue>>),
    /// See why an application was placed where it was, or refused
    #[command(visible_alias = "decisions", after_help = decision::EXAMPLES)]
    Decision(Box<Group<decision::Command>>),
    /// Count how many more copies of an application fit
    #[command(after_help = capacity::EXAMPLES)]
    Capacity(Box<Single<capacity::Capacity>>),
    /// See what would happen if clusters were lost, or nodes added
    #[command(after_help = simulate::EXAMPLES)]
    Simulate(Box<Single<simulate::Simulate>>),
    /// Sum the core-, GiB- and device-hours that were charged
    #[command(after_help = usage::EXAMPLES)]
    #[command(mut_arg("output", |arg| arg.help("What to print: csv, or one of these")))]
    Usage(Box<Single<usage::Usage>>),
    /// Record the applications that already run on a cluster
    #[command(after_help = adopt::EXAMPLES)]
    Adopt(Box<Single<adopt::Adopt>>),
    /// Deploy, pause and delete tenants' environments
    #[command(visible_alias = "envs", after_help = env::EXAMPLES)]
    Env(Box<Group<env::Command>>),
    /// Set tenants' quotas, and suspend and resume them
    #[command(visible_alias = "tenants", after_help = tenant::EXAMPLES)]
    Tenant(Box<Group<tenant::Command>>),
    /// Create, scale and inspect groups of machines
    #[command(visible_alias = "nodegroups", after_help = nodegroup::EXAMPLES)]
    Nodegroup(Box<Group<nodegroup::Command>>),
    /// Follow, cancel and retry long work
    #[command(visible_alias = "operations", after_help = operation::EXAMPLES)]
    Operation(Box<Group<operation::Command>>),
    /// List what admins did, and who fetched credentials
    #[command(after_help = audit::EXAMPLES)]
    Audit(Box<Single<audit::Audit>>),
}

/// Subcommands, with the flags that they share.
#[derive(Args, Debug)]
pub struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    shared: Shared,
}

/// A command's own arguments, with the flags that all share.
#[derive(Args, Debug)]
pub struct Single<A: Args> {
    #[command(flatten)]
    command: A,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Common")]
struct Shared {
    /// What to print
    #[arg(long, short, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Shared {
    /// It ends the program, as clap does, if a form is asked for that is neither common nor `also` the command's.
    fn output(&self, also: Option<Output>) -> Output {
        let problem = match self.output {
            output if Some(output) == also => return output,
            Output::Cluster => {
                "-o cluster is for allocate, allocation get and move, and placement apply, get and wait\n"
            }
            Output::Csv => "-o csv is for usage\n",
            output => return output,
        };
        clap::Error::raw(clap::error::ErrorKind::InvalidValue, problem).exit()
    }
}

fn finish(outcome: Result<Exit>) -> Result<ExitCode> {
    match outcome {
        Ok(exit) => Ok(exit.into()),
        Err(error) if error.is::<output::ReaderGone>() => Ok(ExitCode::SUCCESS),
        Err(error) => Err(anyhow!(output::printable(&format!("{error:#}")))),
    }
}

impl Command {
    /// Runs the command, printing its results on standard output.
    pub async fn run(self) -> Result<ExitCode> {
        finish(self.dispatch().await)
    }

    async fn dispatch(self) -> Result<Exit> {
        match self {
            Self::Cluster(given) => run!(given.run),
            Self::Pool(given) => run!(given.run),
            Self::Allocate(given) => run!(given.run, gives_a_cluster: true),
            Self::Allocation(given) => {
                run!(given.run, gives_a_cluster: given.command.gives_a_cluster())
            }
            Self::Release(given) => run!(given.release),
            Self::Placement(given) => {
                run!(given.run, gives_a_cluster: given.command.gives_a_cluster())
            }
            Self::Queue(given) => run!(given.run),
            Self::Decision(given) => run!(given.run),
            Self::Capacity(given) => run!(given.run),
            Self::Simulate(given) => run!(given.run),
            Self::Usage(given) => run!(given.run, also: Some(Output::Csv)),
            Self::Adopt(given) => run!(given.run),
            Self::Env(given) => run!(given.run),
            Self::Tenant(given) => run!(given.run),
            Self::Nodegroup(given) => run!(given.run),
            Self::Operation(given) => run!(given.run),
            Self::Audit(given) => run!(given.run),
        }
    }
}

/// Prints text as the commands do: wrapped to the terminal's width, with control characters escaped.
pub fn print_paragraph(text: &str) {
    writeln!(std::io::stdout(), "{}", output::sentence(text)).ok();
}
