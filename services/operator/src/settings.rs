//! The operator's settings.

use berth_client::Connection;
use berth_model::{Invalid, Namespace};
use berth_process::TelemetrySettings;

pub const FINDS_ITS_CLUSTER: &str =
    "It uses the cluster of KUBECONFIG, or else of its pod, or of ~/.kube/config.";

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Operator")]
pub struct OperatorSettings {
    /// Namespaces whose Placements may name any tenant and pass its limits, comma-separated
    #[arg(long, env = "BERTH_TRUSTED_NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    #[arg(value_name = "NAME")]
    trusted_namespaces: Vec<String>,
    /// Take over the placements of the cluster that this one replaces, by the id in their owner
    #[arg(long, env = "BERTH_FORMER_HUB", value_name = "ID")]
    pub(crate) former_hub: Option<String>,
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[command(flatten)]
    pub(crate) telemetry: TelemetrySettings,
}

/// An empty variable is a list of one empty name.
fn namespace(text: &str) -> Result<String, Invalid> {
    match text.trim() {
        "" => Ok(String::new()),
        name => name.parse::<Namespace>().map(|it| it.to_string()),
    }
}

impl OperatorSettings {
    pub(crate) fn trusts(&self, namespace: &str) -> bool {
        self.trusted_namespaces.iter().any(|it| it == namespace)
    }
}
