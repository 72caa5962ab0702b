//! `berth audit`.

use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use berth_model::Timestamp;
use berth_proto::{timestamp, v1};

use crate::exit::Exit;
use crate::output::{Output, age, pairs, time};
use crate::session::{Session, rpc};

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth audit --since 24h
  berth audit --method ExportKubeconfig --cluster eu-1
  berth audit --caller ci -o json";

/// The fields that best say what a call was about, where that is no cluster or tenant.
const NAMING: [&str; 5] = ["token.name", "pool.name", "name", "id", "allocation_id"];

#[derive(clap::Args, Debug)]
pub struct Audit {
    /// Only the calls of the token with this name
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only calls of this RPC, such as DeleteCluster
    #[arg(long, value_name = "RPC")]
    method: Option<String>,
    /// Only calls about this cluster
    #[arg(long)]
    cluster: Option<String>,
    /// Only calls about this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only calls in this much time before now
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// At most this many
    #[arg(long, default_value = "50", value_name = "COUNT")]
    limit: NonZeroUsize,
}

fn target(event: &v1::AuditEvent) -> String {
    match (&*event.tenant, &*event.cluster) {
        ("", "") => NAMING.iter().find_map(|f| event.request.get(*f)).cloned().unwrap_or_default(),
        (one, "") | ("", one) => one.into(),
        (tenant, cluster) => format!("{tenant}@{cluster}"),
    }
}

fn outcome(event: &v1::AuditEvent) -> String {
    match &*event.code {
        "" => "unfinished".into(),
        "PERMISSION_DENIED" => "denied".into(),
        "OK" if event.request.contains_key("dry_run") => "dry-run".into(),
        code => code.to_lowercase().replace('_', "-"),
    }
}

impl Audit {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let ago = |since| timestamp(Timestamp::from(SystemTime::now()) - since);
        let request = v1::ListAuditEventsRequest {
            caller: self.caller.unwrap_or_default(),
            method: self.method.unwrap_or_default(),
            cluster: self.cluster.unwrap_or_default(),
            tenant: self.tenant.unwrap_or_default(),
            start_time: self.since.map(ago),
            ..Default::default()
        };
        let list = rpc!(access.list_audit_events);
        let reply = berth.list(request, Some(self.limit), list).await?;
        out.show_list(
            &reply,
            "No events found.",
            |event| &event.id,
            |table| {
                table
                    .wide("TIME", |event| time(event.create_time))
                    .column("CALLER", |event| &event.caller)
                    .column("METHOD", |event| &event.method)
                    .folded("TARGET", target)
                    .column("OUTCOME", outcome)
                    .wide("REQUEST", |event| pairs(&event.request))
                    .column("AGE", |event| age(event.create_time))
            },
        )
    }
}
