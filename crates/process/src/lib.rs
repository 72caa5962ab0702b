//! What every long-running program of Berth's has: telemetry, supervised tasks, health endpoints
//! and shutdown.

mod http;
mod settings;
mod supervisor;

use std::process::ExitCode;

pub use self::http::Readiness;
pub use self::settings::TelemetrySettings;
pub use self::supervisor::Supervisor;

/// Runs a program's work on a new runtime, and prints its error, if any, as one line.
pub fn main(work: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(work);
        // Dropping it would wait for a hung credential plugin or name lookup.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
