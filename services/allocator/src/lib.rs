//! The allocator: Berth's gRPC API, and the leader that owns the ledger.

mod api;
mod leader;
mod settings;
mod transport;

use anyhow::{Context, Result};
use berth_bootstrap::Profiles;
use berth_runtime::Process;

pub use self::api::create_first_token;
pub use self::settings::AllocatorSettings;
use self::transport::Listener;

/// Starts the allocator's tasks on `process`.
pub async fn start(process: &mut Process, settings: &AllocatorSettings) -> Result<()> {
    let profiles = load_profiles(settings)?;
    let listener = Listener::bind(process, settings.listen, &settings.access).await?;
    let address = listener.address;
    let mut holder = process.new_holder(settings.advertised(address, process.is_embedded())?)?;
    listener.introduce(&mut holder);

    let leader = leader::start(process, holder, settings).await;
    api::start(process, listener, leader, profiles, settings)?;
    tracing::info!(%address, "serving gRPC");
    Ok(())
}

/// Refuses the settings that [`start`] would, and else describes them. Nothing is opened to callers.
pub fn check(settings: &AllocatorSettings, is_embedded: bool) -> Result<String> {
    load_profiles(settings)?;
    settings.advertised(settings.listen, is_embedded)?;
    settings.access.check(settings.listen)
}

fn load_profiles(settings: &AllocatorSettings) -> Result<Profiles> {
    Profiles::load(settings.profiles_dir.as_deref()).context("BERTH_PROFILES_DIR")
}
