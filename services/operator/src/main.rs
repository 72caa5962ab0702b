//! `berth-operator`: the operator as a program of its own.

use std::process::ExitCode;

use clap::Parser;

/// Keeps a cluster's Placement objects and Berth's placements in step.
#[derive(Parser)]
#[command(version, after_help = berth_operator::FINDS_ITS_CLUSTER)]
struct Arguments {
    #[command(flatten)]
    operator: berth_operator::OperatorSettings,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    berth_process::main(async {
        berth_operator::run(arguments.operator).await.map(|()| ExitCode::SUCCESS)
    })
}
