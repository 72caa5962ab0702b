//! Where a program logs, and where it serves its metrics.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use berth_telemetry::{LogFormat, Telemetry};
use tracing::Level;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Telemetry")]
pub struct TelemetrySettings {
    /// Address for /metrics, /healthz and /readyz [default: 127.0.0.1:9464; the prober's is 9465, the bootstrapper's 9466, the operator's 9467]
    #[arg(long, env = "BERTH_HTTP_LISTEN", value_name = "ADDRESS")]
    http_listen: Option<SocketAddr>,
    /// error, warn, info, debug or trace
    #[arg(long, env = "BERTH_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: Level,
    /// How to write the log; OTEL_EXPORTER_OTLP_ENDPOINT exports it too, with traces and metrics
    #[arg(long, env = "BERTH_LOG_FORMAT", default_value = "human", value_name = "FORMAT")]
    #[arg(ignore_case = true)]
    log_format: LogFormat,
}

impl TelemetrySettings {
    pub fn install(&self, program: &'static str) -> Result<Telemetry> {
        Telemetry::install(program, self.log_level, self.log_format)
    }

    pub fn http_listen(&self, usual_port: u16) -> SocketAddr {
        self.http_listen.unwrap_or((Ipv4Addr::LOCALHOST, usual_port).into())
    }
}
