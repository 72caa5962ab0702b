//! Gauges of each cluster's health and room. Only the leader has them: it alone knows the holds, and
//! notices a silent prober.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use berth_model::checks::{Checks, Finding};
use berth_model::health::HealthStatus;
use berth_model::{Resources, Timestamp};
use berth_scheduler::{CheckSummary, Load};
use opentelemetry::KeyValue;
use tokio::sync::watch;

use crate::leader::Leader;

/// A scrape cannot wait for the decision loop, so it reads a copy that is at most this old.
const COPY_EVERY: Duration = Duration::from_secs(1);

/// Takes a value, and its labels besides `cluster`.
type Observe<'a> = dyn FnMut(f64, &[(&'static str, &str)]) + 'a;
type Reading = fn(&CheckSummary, &mut Observe<'_>);

const GAUGES: [(&str, &str, &str, Reading); 13] = [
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
    ("berth.cluster.nodes", "", "Nodes that are ready, and that are not", nodes),
    ("berth.cluster.cpu.cores", "", "Cpu that is requested, held and free", cpu),
    ("berth.cluster.memory", "By", "Memory that is requested, held and free", memory),
    ("berth.cluster.pods", "", "Pod slots that are requested, held and free", pods),
    ("berth.cluster.other.resources", "", "The same of GPUs and other resources", others),
    ("berth.cluster.storage", "By", "Persistent storage that is held, and free", storage),
    ("berth.cluster.utilization", "1", "The share that is requested or held", utilisation),
];

/// Keeps the gauges current.
pub(super) async fn run(leader: Leader) {
    let seat = leader.clone();
    opentelemetry::global::meter("berth")
        .u64_observable_gauge("berth.leader")
        .with_description("1 while this allocator leads")
        .with_callback(move |gauge| gauge.observe(seat.is_here().into(), &[]))
        .build();
    let copy = watch::Sender::new(Arc::<[CheckSummary]>::default());
    for (name, unit, description, reading) in GAUGES {
        let fleet = copy.subscribe();
        let meter = opentelemetry::global::meter("berth");
        let gauge = meter.f64_observable_gauge(name).with_unit(unit).with_description(description);
        let gauge = gauge.with_callback(move |gauge| {
            let fleet = fleet.borrow().clone();
            for checkup in fleet.iter() {
                reading(checkup, &mut |value, labels| {
                    let labels =
                        labels.iter().copied().chain([("cluster", checkup.cluster.as_str())]);
                    let labels = labels.map(|(key, value)| KeyValue::new(key, value.to_owned()));
                    gauge.observe(value, &labels.collect::<Vec<_>>());
                });
            }
        });
        gauge.build();
    }
    loop {
        let mut fleet = Arc::default();
        if leader.is_here() {
            let read = leader.call(|desk, now| {
                Ok(desk.ledger.check_summaries(now).filter(|one| one.is_probed).collect())
            });
            // An overloaded leader's last copy is better than none.
            fleet = read.await.unwrap_or_else(|_| copy.borrow().clone());
        }
        copy.send_replace(fleet);
        tokio::time::sleep(COPY_EVERY).await;
    }
}

fn health(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    observe(1.0, &[("status", checkup.status.into())]);
}

fn checks(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    // What a silent prober last said may no longer be so.
    let current =
        checkup.findings.checks.as_deref().filter(|_| checkup.status != HealthStatus::Unknown);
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

fn certificates(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    for (certificate, source) in checkup.findings.certificates() {
        let end = certificate.expire_time.since(Timestamp(0)).as_secs_f64();
        observe(end, &[("certificate", &certificate.name), ("source", source.into())]);
    }
}

fn probe_age(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    if let Some(time) = checkup.probe_time {
        observe(berth_runtime::now().since(time).as_secs_f64(), &[]);
    }
}

fn state(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    observe(1.0, &[("state", &checkup.state.to_string())]);
}

fn applications(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    observe(checkup.applications.into(), &[]);
}

fn nodes(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    if let Some(Load { nodes, .. }) = &checkup.load {
        observe(nodes.ready.into(), &[("state", "ready")]);
        observe(nodes.total.saturating_sub(nodes.ready).into(), &[("state", "not_ready")]);
    }
}

fn room(checkup: &CheckSummary) -> impl Iterator<Item = (&'static str, &Resources)> {
    checkup.load.iter().flat_map(|load| {
        [("requested", &load.requested), ("held", &load.held), ("free", &load.free)]
    })
}

fn by_state(checkup: &CheckSummary, observe: &mut Observe<'_>, amount: fn(&Resources) -> f64) {
    for (state, resources) in room(checkup) {
        // Holds that have lost their nodes can promise more than there is.
        observe(amount(resources).max(0.0), &[("state", state)]);
    }
}

fn cpu(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    by_state(checkup, observe, |resources| resources.cpu.0 as f64 / 1000.0);
}

fn memory(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    by_state(checkup, observe, |resources| resources.memory.0 as f64);
}

fn pods(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    by_state(checkup, observe, |resources| resources.pods as f64);
}

/// Each resource has all three states, so that none left reads as zero.
fn others(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    let names = room(checkup).flat_map(|(_, resources)| resources.extended().map(|(name, _)| name));
    for name in names.collect::<BTreeSet<_>>() {
        for (state, resources) in room(checkup) {
            let units = resources.extended().find(|(other, _)| *other == name);
            let units = units.map_or(0, |(_, units)| units.max(0));
            observe(units as f64, &[("resource", name.as_str()), ("state", state)]);
        }
    }
}

fn storage(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    observe(checkup.claimed_storage.0 as f64, &[("state", "held")]);
    if let Some(free) = checkup.free_storage {
        observe(free.0 as f64, &[("state", "free")]);
    }
}

fn utilisation(checkup: &CheckSummary, observe: &mut Observe<'_>) {
    let Some(Load { utilisation: of, .. }) = &checkup.load else { return };
    for (resource, share) in [("cpu", of.cpu), ("memory", of.memory), ("pods", of.pods)] {
        observe(share, &[("resource", resource)]);
    }
}
