//! The allocator's own settings.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_bootstrap::Profiles;
use berth_environments::{PodSecurity, Policy, PriorityClasses};
use berth_model::pool::Fraction;
use berth_model::records::IDEMPOTENCY_WINDOW;
use berth_runtime::interval_up_to;
use berth_scheduler::{MoveLimits, Thresholds};
use berth_store::Retention;
use http::uri::Authority;

use crate::api::Hosts;
use crate::transport::AccessSettings;

/// The allocator's own settings.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "API and placement")]
pub struct AllocatorSettings {
    /// Address for gRPC, and for JSON over HTTP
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
    /// How long a replica's room stays held after its pod has gone, and pods may differ from their
    /// demand before that is drift; from 100ms to 24h
    #[arg(long, env = "BERTH_REPLACEMENT_GRACE", default_value = "5m", value_parser = interval_up_to(Duration::from_hours(24)), value_name = "DURATION")]
    replacement_grace: Duration,
    /// How long a placement waits before room is saved for it; from 0s to 30 days
    #[arg(long, env = "BERTH_QUEUE_PATIENCE", default_value = "5m", value_parser = patience, value_name = "DURATION")]
    queue_patience: Duration,
    /// How many failovers may start in a second
    #[arg(long, env = "BERTH_FAILOVER_RATE", default_value = "5", value_name = "COUNT")]
    failover_rate: NonZeroU16,
    /// How long the new pods of a placement's move have to become Ready; from 100ms to 30 days
    #[arg(long, env = "BERTH_MOVE_TIMEOUT", default_value = "1h", value_parser = interval_up_to(Duration::from_hours(30 * 24)), value_name = "DURATION")]
    move_timeout: Duration,
    /// Folder of your own bootstrap profiles, which is read at start
    #[arg(long, env = "BERTH_PROFILES_DIR", value_name = "DIR")]
    pub(crate) profiles_dir: Option<PathBuf>,
    /// Folder of your own descriptions of operators' kinds, which is read at start
    #[arg(long, env = "BERTH_KINDS_DIR", value_name = "DIR")]
    pub(crate) kinds_dir: Option<PathBuf>,

    /// How often clusters are checked against tenants' suspensions, from 100ms to 1h
    #[arg(long, env = "BERTH_TENANT_SWEEP_INTERVAL", default_value = "30s", value_parser = interval_up_to(Duration::from_hours(1)), value_name = "DURATION")]
    tenant_sweep_interval: Duration,
    /// Calls in progress beyond this many are refused at once, as UNAVAILABLE
    #[arg(long, env = "BERTH_MAX_CALLS", default_value = "2048", value_name = "COUNT")]
    pub(crate) max_calls: NonZeroU16,
    /// What the namespaces that Berth makes for tenants allow: privileged, baseline or restricted
    #[arg(long, env = "BERTH_POD_SECURITY", default_value = "baseline", value_name = "LEVEL")]
    pod_security: PodSecurity,
    /// The priority classes that pods there may name, with commas between [default: all but system-*]
    #[arg(long, env = "BERTH_PRIORITY_CLASSES", value_name = "NAMES")]
    priority_classes: Option<PriorityClasses>,
    /// How long decisions are kept; at least 24h
    #[arg(long, env = "BERTH_DECISION_RETENTION", default_value = "30d", value_parser = at_least_a_day, value_name = "DURATION")]
    decision_retention: Duration,
    /// How long allocations and placements are kept after they end, if they have no pods or owner; at least 24h
    #[arg(long, env = "BERTH_ALLOCATION_RETENTION", default_value = "30d", value_parser = at_least_a_day, value_name = "DURATION")]
    allocation_retention: Duration,
    /// How long the clusters' health history is kept
    #[arg(long, env = "BERTH_HEALTH_RETENTION", default_value = "30d", value_parser = humantime::parse_duration, value_name = "DURATION")]
    health_retention: Duration,
    /// How long hourly usage is kept
    #[arg(long, env = "BERTH_USAGE_RETENTION", default_value = "400d", value_parser = humantime::parse_duration, value_name = "DURATION")]
    usage_retention: Duration,

    #[command(flatten)]
    pub(crate) access: AccessSettings,
}

/// Records outlast the day for which a call can be retried.
pub(crate) fn at_least_a_day(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let problem = "must be at least 24h, for which request ids are remembered";
    (duration >= IDEMPOTENCY_WINDOW).then_some(duration).ok_or_else(|| problem.into())
}

fn patience(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (duration <= Duration::from_hours(30 * 24))
        .then_some(duration)
        .ok_or_else(|| "must be at most 30 days".into())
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
    pub(crate) fn for_control(&self, profiles: Profiles) -> berth_control::Settings {
        let (cpu, memory, pods) = (self.cpu_threshold, self.memory_threshold, self.pod_threshold);
        berth_control::Settings {
            thresholds: Thresholds { cpu, memory, pods },
            step_work: berth_control::STEP_WORK,
            replacement_grace: self.replacement_grace,
            queue_patience: self.queue_patience,
            moves: MoveLimits { failover_rate: self.failover_rate, timeout: self.move_timeout },
            retention: Retention {
                decisions: self.decision_retention,
                allocations: self.allocation_retention,
                health: self.health_retention,
            },
            audit_retention: self.access.audit_retention,
            usage_retention: self.usage_retention,
            tenant_sweep_interval: self.tenant_sweep_interval,
            policy: Policy {
                pod_security: self.pod_security,
                priority_classes: self.priority_classes.clone().unwrap_or_default(),
            },
            profiles,
            clock: berth_runtime::now,
        }
    }

    pub(crate) fn hosts(&self) -> Hosts {
        let advertised = self.advertise.as_ref().and_then(|it| it.parse().ok());
        Hosts::new(self.listen.ip(), self.access.allow_hosts.iter().flatten().chain(&advertised))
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
