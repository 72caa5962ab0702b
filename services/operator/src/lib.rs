//! The operator: keeps the Placement objects of one cluster, the hub, in step with Berth's placements.
//!
//! Every replica works on every object. None can undo another's work, since each change of a
//! placement or a status names the revision that it was worked out from.

mod attempt;
mod controller;
mod events;
mod failure;
mod follow;
mod hub;
mod link;
mod object;
mod owner;
mod reconcile;
mod recovery;
mod settings;
mod spec;
mod status;
mod take_back;
mod tenancy;

use anyhow::{Context, Result};
use berth_process::Supervisor;

use self::hub::Hub;
use self::link::Link;
pub use self::settings::{FINDS_ITS_CLUSTER, OperatorSettings};

const HTTP_PORT: u16 = 9467;

/// Runs until SIGTERM or SIGINT.
pub async fn run(settings: OperatorSettings) -> Result<()> {
    let telemetry = settings.telemetry.install("berth-operator")?;
    let berth = Link::new(settings.connection.clone())?;
    let client = berth_kube::connect_to_own_cluster().await;
    let hub = Hub::new(client.context("cannot use the cluster that has the Placement objects")?);
    let mut process =
        Supervisor::start(telemetry, settings.telemetry.http_listen(HTTP_PORT)).await?;
    let is_ready = process.readiness("operator");
    process.spawn_until_shutdown("controller", controller::run(hub, berth, settings, is_ready));
    process.run(|readiness| readiness, async { Ok(()) }).await
}
