//! The checks' results, as `berth cluster describe` shows them.

use berth_proto::v1;

use super::certs::import_age;
use crate::cluster::in_brackets;
use crate::output::{ApiEnum, Details, Output, Table, time};

struct Row {
    check: String,
    status: String,
    why: String,
}

/// `details` go in brackets after the reason.
fn row(check: impl Into<String>, finding: &Option<v1::Finding>, details: &[&str]) -> Row {
    let finding = finding.clone().unwrap_or_default();
    Row {
        check: check.into(),
        status: finding.status().text(),
        why: finding.reason + &in_brackets(details),
    }
}

/// Empty until a prober has reported.
pub(in crate::cluster) fn table(health: &v1::Health, out: Output) -> String {
    let Some(checks) = &health.checks else { return String::new() };
    let member =
        |one: &v1::MemberCheck| row(format!("member {}", one.name), &one.finding, &[&one.address]);
    let addon = |one: &v1::AddonCheck| {
        let v1::Addon { name, category, required, .. } = one.addon.clone().unwrap_or_default();
        let details = [category.as_str(), if required { "required" } else { "" }];
        row(format!("add-on {name}"), &one.finding, &details)
    };
    let mut rows = vec![
        row("API server", &checks.api_server, &[]),
        row("members", &checks.member_discovery, &[]),
    ];
    rows.extend(checks.members.iter().map(member));
    rows.extend(checks.addons.iter().map(addon));
    rows.push(row("certificates", &checks.certificates, &[]));
    Table::of(&rows, out)
        .folded("CHECK", |row| &row.check)
        .column("STATUS", |row| &row.status)
        .folded("WHY", |row| &row.why)
        .render()
}

/// Adds the certificates that need renewing or else the first to end, Berth's token, and the age of
/// the import.
pub(in crate::cluster) fn with_certificates(facts: Details, health: &v1::Health) -> Details {
    let of = |source| health.certificates.iter().find(|one| one.source() == source);
    let is_shown =
        |(index, one): &(usize, &v1::Certificate)| *index == 0 || one.expiry() != v1::Expiry::Valid;
    let line = |(_, one): (usize, &v1::Certificate)| {
        let imported = if one.import_time.is_some() { " (imported)" } else { "" };
        let ends = if one.expiry() == v1::Expiry::Expired { "expired" } else { "expires" };
        format!("{}{imported} {ends} {}", one.name, time(one.expire_time))
    };
    let token = of(v1::CertificateSource::Token).and_then(|one| one.expire_time);
    facts
        .with_each("Next expiry", health.certificates.iter().enumerate().filter(is_shown).map(line))
        .with("Token expiry", time(token))
        .with_each("Certs imported", of(v1::CertificateSource::Import).map(import_age))
}
