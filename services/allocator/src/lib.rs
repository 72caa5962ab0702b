//! The allocator: Berth's gRPC API, in front of the control crate's use cases.

mod api;
mod kinds;
mod settings;
mod transport;

use anyhow::{Context, Result};
use berth_bootstrap::Profiles;
use berth_control::{Control, Replica};
use berth_manifest::Kinds;
use berth_runtime::Process;

pub use self::api::create_first_token;
pub use self::settings::AllocatorSettings;
use self::transport::Listener;

/// Starts the allocator's tasks on `process`.
pub async fn start(process: &mut Process, settings: &AllocatorSettings) -> Result<()> {
    let (profiles, kinds) = (load_profiles(settings)?, load_kinds(settings)?);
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
    let hosts = settings.hosts();
    api::start(process, listener, control, kinds, hosts, settings.max_calls.get().into())?;
    tracing::info!(%address, "serving gRPC");
    Ok(())
}

/// Refuses the settings that [`start`] would, and else describes them. Nothing is opened to callers.
pub fn check(settings: &AllocatorSettings, is_embedded: bool) -> Result<String> {
    load_profiles(settings)?;
    load_kinds(settings)?;
    settings.advertised(settings.listen, is_embedded)?;
    settings.access.check(settings.listen)
}

pub fn load_profiles(settings: &AllocatorSettings) -> Result<Profiles> {
    Profiles::load(settings.profiles_dir.as_deref()).context("BERTH_PROFILES_DIR")
}

fn load_kinds(settings: &AllocatorSettings) -> Result<Kinds> {
    let folder = settings.kinds_dir.as_deref();
    folder.map_or_else(|| Ok(Kinds::default()), kinds::load).context("BERTH_KINDS_DIR")
}
