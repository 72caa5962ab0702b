//! Gauges of each cluster's health. Only the leader has them, since only it notices a silent prober.

use std::time::Duration;

use berth_core::checks::{Checks, Finding};
use berth_core::ledger::Checkup;
use berth_core::{HealthStatus, Timestamp};
use opentelemetry::KeyValue;
use tokio::sync::watch;

use crate::leader::Leader;

/// A scrape cannot wait for the decision loop, so it reads a copy that is at most this old.
const COPY_EVERY: Duration = Duration::from_secs(1);

/// Takes a value, and its labels besides `cluster`.
type Observe<'a> = dyn FnMut(f64, &[(&'static str, &str)]) + 'a;
type Reading = fn(&Checkup, &mut Observe<'_>);

const GAUGES: [(&str, &str, &str, Reading); 4] = [
    ("berth.cluster.health.status", "", "1 for the status that a cluster has", health),
    ("berth.cluster.check.status", "", "1 for the status that each check has", checks),
    (
        "berth.cluster.certificate.expiry.timestamp",
        "s",
        "When each certificate ends, in Unix time",
        certificates,
    ),
    ("berth.cluster.probe.age", "s", "How long ago the last reported probe started", probe_age),
];

/// Keeps the gauges current.
pub(super) async fn run(leader: Leader) {
    let copy = watch::Sender::new(Vec::<Checkup>::new());
    for (name, unit, description, reading) in GAUGES {
        let fleet = copy.subscribe();
        let meter = opentelemetry::global::meter("berth");
        let gauge = meter.f64_observable_gauge(name).with_unit(unit).with_description(description);
        let gauge = gauge.with_callback(move |gauge| {
            let fleet = fleet.borrow().clone();
            for checkup in &fleet {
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
        let mut fleet = Vec::new();
        if leader.is_here() {
            let read = leader.call(|desk, now| {
                Ok(desk.ledger.checkups(now).filter(|one| one.is_probed).collect())
            });
            // An overloaded leader's last copy is better than none.
            fleet = read.await.unwrap_or_else(|_| copy.borrow().clone());
        }
        copy.send_replace(fleet);
        tokio::time::sleep(COPY_EVERY).await;
    }
}

fn health(checkup: &Checkup, observe: &mut Observe<'_>) {
    observe(1.0, &[("status", checkup.status.into())]);
}

fn checks(checkup: &Checkup, observe: &mut Observe<'_>) {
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

fn certificates(checkup: &Checkup, observe: &mut Observe<'_>) {
    for (certificate, source) in checkup.findings.certificates() {
        let end = certificate.expire_time.since(Timestamp(0)).as_secs_f64();
        observe(end, &[("certificate", &certificate.name), ("source", source.into())]);
    }
}

fn probe_age(checkup: &Checkup, observe: &mut Observe<'_>) {
    if let Some(time) = checkup.probe_time {
        observe(berth_runtime::now().since(time).as_secs_f64(), &[]);
    }
}
