//! The allocator: Berth's gRPC API, in front of the control crate's use cases.

mod api;
mod settings;
mod transport;

use anyhow::{Context, Result};
use berth_bootstrap::Profiles;
use berth_control::{Control, Replica};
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

    let observations = process.bus.observations.clone();
    let replica = Replica {
        holder,
        store: process.store.clone(),
        bus: process.bus.clone(),
        dialer: process.dialer.clone(),
        reports: process.subscribe("reader of observations", observations, 64).await,
        is_ready: process.readiness("allocator"),
        shutdown: process.shutdown.clone(),
    };
    let (control, lead) = Control::new(replica, settings.for_control(profiles));
    process.spawn("leader", lead);
    api::start(process, listener, control, settings.max_calls.get().into())?;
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
