//! `berth cluster crash-loops`.

use std::cmp::Reverse;

use anyhow::Result;
use berth_proto::v1::{self, PodDeletionOutcome};

use crate::exit::Exit;
use crate::output::{ApiEnum, Output, Table, counted, note, warn};
use crate::session::{Session, new_request_id, rpc};

const NONE_FOUND: &str = "No such pod is crash-looping.";

#[derive(clap::Args, Debug)]
pub struct CrashLoops {
    /// The cluster's name
    name: String,
    /// Only those in this namespace
    #[arg(long, short)]
    namespace: Option<String>,
    /// Only those that match, as in app=web
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// Only those that have restarted at least this often
    #[arg(long, default_value_t, value_name = "COUNT")]
    min_restarts: u32,
    /// Delete them; nothing replaces one that has no owner
    #[arg(long)]
    delete: bool,
    /// Have the cluster try each deletion, and delete nothing
    #[arg(long, requires = "delete")]
    dry_run: bool,
}

fn label(pod: &v1::CrashLoop) -> String {
    format!("{}/{}", pod.namespace, pod.name)
}

impl CrashLoops {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let Self { name: cluster, namespace, selector, min_restarts, delete, dry_run } = self;
        let (namespace, selector) = (namespace.unwrap_or_default(), selector.unwrap_or_default());
        let filter = Some(v1::CrashLoopFilter { namespace, selector, min_restarts });
        if delete {
            let request_id = new_request_id()?;
            let request = v1::DeleteCrashLoopsRequest { cluster, filter, dry_run, request_id };
            let reply = berth.call(request, rpc!(maintenance.delete_crash_loops)).await?;
            return deleted(&reply, out);
        }
        let request = v1::ListCrashLoopsRequest { cluster, filter, ..Default::default() };
        let mut reply = berth.list(request, None, rpc!(maintenance.list_crash_loops)).await?;
        reply.pods.sort_by_key(|pod| Reverse(pod.restarts));
        let exit = |pod: &v1::CrashLoop| {
            pod.exit_code.map(|code| format!("{code} {}", pod.exit_reason)).unwrap_or_default()
        };
        out.show_list(&reply, NONE_FOUND, label, |table| {
            table
                .column("POD", label)
                .column("RESTARTS", |pod| pod.restarts)
                .spare("LAST EXIT", exit)
                .spare("CONTAINER", |pod| &pod.container)
                .spare("OWNER", |pod| &pod.owner)
                .wide("NODE", |pod| &pod.node)
        })
    }
}

fn deleted(reply: &v1::DeleteCrashLoopsResponse, out: Output) -> Result<Exit> {
    let rows: Vec<_> =
        reply.deletions.iter().filter_map(|one| Some((one.pod.as_ref()?, one))).collect();
    let (failed, done): (Vec<_>, Vec<_>) =
        rows.iter().copied().partition(|(_, one)| one.outcome() == PodDeletionOutcome::Failed);
    out.remark_on_list(rows.len(), "", NONE_FOUND);
    out.show(reply, done.iter().map(|(pod, _)| label(pod)), || {
        let table = Table::of(&rows, out)
            .column("POD", |(pod, _)| label(pod))
            .column("OUTCOME", |(_, one)| one.outcome().text())
            .spare("OWNER", |(pod, _)| &pod.owner)
            .spare("RESTARTS", |(pod, _)| pod.restarts);
        vec![table.render()]
    })?;
    let causes = failed.iter().map(|(pod, one)| format!("{}: {}", label(pod), one.error));
    warn(&causes.collect::<Vec<_>>());
    if reply.remaining > 0 {
        note(&format!("That leaves {} for another run.", counted(reply.remaining, "pod")));
    }
    Ok(match (failed.len(), done.len(), reply.remaining) {
        (0, _, 0) => Exit::Done,
        (_, 0, _) => Exit::Failed,
        _ => Exit::PartialFailure,
    })
}
