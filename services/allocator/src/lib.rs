//! The allocator: Berth's gRPC API, and the leader that owns the ledger.

mod api;
mod leader;
mod settings;

use anyhow::{Context, Result};
use berth_bootstrap::Profiles;
use berth_runtime::Process;
use tokio::net::TcpListener;

pub use self::settings::AllocatorSettings;

/// Starts the allocator's tasks on `process`.
pub async fn start(process: &mut Process, settings: &AllocatorSettings) -> Result<()> {
    let profiles =
        Profiles::load(settings.profiles_dir.as_deref()).context("BERTH_PROFILES_DIR")?;
    let listener = TcpListener::bind(settings.listen).await;
    let listener =
        listener.with_context(|| format!("BERTH_LISTEN: cannot listen on {}", settings.listen))?;
    let address = listener.local_addr()?;
    let holder = process.new_holder(settings.advertised(address, process.is_embedded())?)?;

    let leader = leader::start(process, holder, settings).await;
    api::start(process, listener, leader, profiles, settings)?;
    tracing::info!(%address, "serving gRPC");
    if !address.ip().is_loopback() {
        tracing::warn!(
            "the API has no authentication: whoever reaches it can export every kubeconfig"
        );
    }
    Ok(())
}
