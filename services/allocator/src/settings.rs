//! The allocator's own settings.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use berth_core::{Fraction, Thresholds};
use http::uri::Authority;

/// The allocator's own settings.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "API and placement")]
pub struct AllocatorSettings {
    /// Address for gRPC
    #[arg(long, env = "BERTH_LISTEN", default_value = "127.0.0.1:50051", value_name = "ADDRESS")]
    pub(crate) listen: SocketAddr,
    /// Where other replicas reach this one [default: the address for gRPC]
    #[arg(long, env = "BERTH_ADVERTISE", value_parser = reachable, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// A cluster with this share of its cpu taken gets no new allocation
    #[arg(long, env = "BERTH_CPU_THRESHOLD", default_value = "0.85", value_name = "SHARE")]
    cpu_threshold: Fraction,
    /// The same, for memory
    #[arg(long, env = "BERTH_MEMORY_THRESHOLD", default_value = "0.85", value_name = "SHARE")]
    memory_threshold: Fraction,
    /// The same, for pod slots
    #[arg(long, env = "BERTH_POD_THRESHOLD", default_value = "0.85", value_name = "SHARE")]
    pod_threshold: Fraction,
}

fn reachable(text: &str) -> Result<String, &'static str> {
    let address = text.parse::<Authority>().ok().filter(|address| address.port().is_some());
    let address = address.filter(|address| !address.host().is_empty()).ok_or("write host:port")?;
    match address.host().trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => Err("nobody can reach a wildcard address"),
        _ => Ok(text.into()),
    }
}

impl AllocatorSettings {
    pub(crate) fn thresholds(&self) -> Thresholds {
        Thresholds {
            cpu: self.cpu_threshold,
            memory: self.memory_threshold,
            pods: self.pod_threshold,
        }
    }

    /// A process that `is_alone` has nobody to be reached by.
    pub(crate) fn advertised(&self, listening: SocketAddr, is_alone: bool) -> Result<String> {
        ensure!(
            self.advertise.is_some() || is_alone || !listening.ip().is_unspecified(),
            "BERTH_LISTEN is a wildcard address: set BERTH_ADVERTISE to where others reach this replica",
        );
        Ok(self.advertise.clone().unwrap_or_else(|| listening.to_string()))
    }
}
