//! Gauges of each cluster's health and capacity. Only the leader has them: it alone knows the holds, and
//! notices a silent prober.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use berth_model::checks::{Checks, Finding};
use berth_model::health::HealthStatus;
use berth_model::{Resources, Timestamp};
use berth_scheduler::{CheckSummary, Ledger, Load, PodTotals};
use opentelemetry::KeyValue;
use tokio::sync::watch;

use super::Controller;
use crate::{Control, Leader, Result};

/// Takes a value, and its labels besides `cluster`.
type Observe<'a> = dyn FnMut(f64, &[(&'static str, &str)]) + 'a;
type Reading = fn(&CheckSummary, &mut Observe<'_>);

const GAUGES: [(&str, &str, &str, Reading); 16] = [
    ("berth.cluster.health.status", "", "1 for the status that a cluster has", health),
    ("berth.cluster.check.status", "", "1 for the status that each check has", checks),
    (
        "berth.cluster.certificate.expiry.timestamp",
        "s",
        "When each certificate ends, in Unix time",
        certificates,
    ),
    ("berth.cluster.probe.age", "s", "How long ago the last reported probe started", probe_age),
    ("berth.cluster.state", "", "1 for the state that a cluster is in", state),
    ("berth.cluster.applications", "", "Live allocations that are not paused", applications),
    (
        "berth.cluster.declared.replicas",
        "",
        "Replicas that its allocations should be running",
        declared,
    ),
    (
        "berth.cluster.allocated.pods",
        "",
        "The pods of its live allocations, by how they are",
        allocated,
    ),
    (
        "berth.cluster.drifted.allocations",
        "",
        "Allocations whose pods differ from their demand",
        drifted,
    ),
    ("berth.cluster.nodes", "", "Nodes that are ready, and that are not", nodes),
    ("berth.cluster.cpu.cores", "", "Cpu that is requested, held and free", cpu),
    ("berth.cluster.memory", "By", "Memory that is requested, held and free", memory),
    ("berth.cluster.pods", "", "Pod slots that are requested, held and free", pods),
    ("berth.cluster.other.resources", "", "The same of GPUs and other resources", others),
    ("berth.cluster.storage", "By", "Persistent storage that is held, and free", storage),
    ("berth.cluster.utilization", "1", "The share that is requested or held", utilisation),
];

/// A scrape cannot wait for the decision loop, so it reads a copy that the controller renews.
#[derive(Clone)]
pub(super) struct Gauges(watch::Sender<Arc<[CheckSummary]>>);

impl Gauges {
    pub(super) fn register(leader: Leader) -> Self {
        let (meter, gauges) =
            (opentelemetry::global::meter("berth"), Self(watch::Sender::default()));
        meter
            .u64_observable_gauge("berth.leader")
            .with_description("1 while this allocator leads")
            .with_callback(move |gauge| gauge.observe(leader.is_here().into(), &[]))
            .build();
        for (name, unit, description, reading) in GAUGES {
            let fleet = gauges.0.subscribe();
            let gauge =
                meter.f64_observable_gauge(name).with_unit(unit).with_description(description);
            let gauge = gauge.with_callback(move |gauge| {
                let fleet = fleet.borrow().clone();
                for summary in fleet.iter() {
                    reading(summary, &mut |value, labels| {
                        let labels =
                            labels.iter().copied().chain([("cluster", summary.cluster.as_str())]);
                        let labels =
                            labels.map(|(key, value)| KeyValue::new(key, value.to_owned()));
                        gauge.observe(value, &labels.collect::<Vec<_>>());
                    });
                }
            });
            gauge.build();
        }
        gauges
    }
}

impl Controller for Gauges {
    const TASK: &str = "renew the clusters' gauges";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let read = |ledger: &Ledger, now| {
            Ok(ledger.check_summaries(now).filter(|it| it.is_probed).collect())
        };
        self.0.send_replace(control.leader.view(read).await?);
        Ok(())
    }
}

/// A term's controller takes the gauges with it, since they are now another leader's to report.
impl Drop for Gauges {
    fn drop(&mut self) {
        self.0.send_replace(Arc::default());
    }
}

fn health(summary: &CheckSummary, observe: &mut Observe<'_>) {
    observe(1.0, &[("status", summary.status.into())]);
}

fn checks(summary: &CheckSummary, observe: &mut Observe<'_>) {
    // What a silent prober last said may no longer be so.
    let current =
        summary.findings.checks.as_deref().filter(|_| summary.status != HealthStatus::Unknown);
    let Some(Checks { api_server, members, addons, certificates, .. }) = current else { return };
    let mut check = |check: &str, name: &str, finding: &Finding| {
        observe(1.0, &[("check", check), ("name", name), ("status", finding.status.into())]);
    };
    check("api_server", "", api_server);
    check("member_discovery", "", &members.finding);
    check("certificates", "", &certificates.finding);
    for member in &members.list {
        check("member", member.name.as_str(), &member.finding);
    }
    for one in addons {
        let kind = if one.addon.required { "required_addon" } else { "addon" };
        check(kind, &one.addon.name.to_string(), &one.finding);
    }
}

fn certificates(summary: &CheckSummary, observe: &mut Observe<'_>) {
    for (certificate, source) in summary.findings.certificates() {
        let end = certificate.expire_time.since(Timestamp(0)).as_secs_f64();
        observe(end, &[("certificate", &certificate.name), ("source", source.into())]);
    }
}

fn probe_age(summary: &CheckSummary, observe: &mut Observe<'_>) {
    if let Some(time) = summary.probe_time {
        observe(Timestamp::from(SystemTime::now()).since(time).as_secs_f64(), &[]);
    }
}

fn state(summary: &CheckSummary, observe: &mut Observe<'_>) {
    observe(1.0, &[("state", &summary.state.to_string())]);
}

fn applications(summary: &CheckSummary, observe: &mut Observe<'_>) {
    observe(summary.applications.into(), &[]);
}

fn declared(summary: &CheckSummary, observe: &mut Observe<'_>) {
    observe(summary.pods.declared as f64, &[]);
}

fn allocated(summary: &CheckSummary, observe: &mut Observe<'_>) {
    let PodTotals { ready, pending, not_ready, unknown, .. } = summary.pods;
    for (state, pods) in
        [("ready", ready), ("pending", pending), ("not_ready", not_ready), ("unknown", unknown)]
    {
        observe(pods as f64, &[("state", state)]);
    }
}

fn drifted(summary: &CheckSummary, observe: &mut Observe<'_>) {
    observe(summary.pods.drifted_allocations as f64, &[]);
}

fn nodes(summary: &CheckSummary, observe: &mut Observe<'_>) {
    if let Some(Load { nodes, .. }) = &summary.load {
        observe(nodes.ready.into(), &[("state", "ready")]);
        observe(nodes.total.saturating_sub(nodes.ready).into(), &[("state", "not_ready")]);
    }
}

fn capacity(summary: &CheckSummary) -> impl Iterator<Item = (&'static str, &Resources)> {
    summary.load.iter().flat_map(|load| {
        [("requested", &load.requested), ("held", &load.held), ("free", &load.free)]
    })
}

fn by_state(summary: &CheckSummary, observe: &mut Observe<'_>, amount: fn(&Resources) -> f64) {
    for (state, resources) in capacity(summary) {
        // Holds that have lost their nodes can promise more than there is.
        observe(amount(resources).max(0.0), &[("state", state)]);
    }
}

fn cpu(summary: &CheckSummary, observe: &mut Observe<'_>) {
    by_state(summary, observe, |resources| resources.cpu.0 as f64 / 1000.0);
}

fn memory(summary: &CheckSummary, observe: &mut Observe<'_>) {
    by_state(summary, observe, |resources| resources.memory.0 as f64);
}

fn pods(summary: &CheckSummary, observe: &mut Observe<'_>) {
    by_state(summary, observe, |resources| resources.pods as f64);
}

/// Each resource has all three states, so that none left reads as zero.
fn others(summary: &CheckSummary, observe: &mut Observe<'_>) {
    let names =
        capacity(summary).flat_map(|(_, resources)| resources.extended().map(|(name, _)| name));
    for name in names.collect::<BTreeSet<_>>() {
        for (state, resources) in capacity(summary) {
            let units = resources.extended().find(|(other, _)| *other == name);
            let units = units.map_or(0, |(_, units)| units.max(0));
            observe(units as f64, &[("resource", name.as_str()), ("state", state)]);
        }
    }
}

fn storage(summary: &CheckSummary, observe: &mut Observe<'_>) {
    observe(summary.claimed_storage.0 as f64, &[("state", "held")]);
    if let Some(free) = summary.free_storage {
        observe(free.0 as f64, &[("state", "free")]);
    }
}

fn utilisation(summary: &CheckSummary, observe: &mut Observe<'_>) {
    let Some(Load { utilisation: of, .. }) = &summary.load else { return };
    for (resource, share) in [("cpu", of.cpu), ("memory", of.memory), ("pods", of.pods)] {
        observe(share, &[("resource", resource)]);
    }
}
