//! What every Berth service runs on: settings, storage, telemetry, supervised tasks and shutdown.

mod data_dir;
mod http;
mod process;
mod redis_check;
mod rotation;
mod settings;

use std::process::ExitCode;
use std::time::SystemTime;

use berth_model::Timestamp;

pub use self::process::{Process, Role};
pub use self::rotation::{Rotated, rotate_keys};
pub use self::settings::{Settings, StorageSettings, interval_up_to};

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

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
