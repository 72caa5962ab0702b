//! The checks' settings and results, as the API's messages.

use berth_model::Timestamp;
use berth_model::checks::{self as core, Findings};
use berth_model::health::Health;

use crate::{timestamp, v1};

fn text(value: Option<&impl ToString>) -> String {
    value.map(ToString::to_string).unwrap_or_default()
}

fn finding(finding: &core::Finding) -> Option<v1::Finding> {
    let status = v1::CheckStatus::from(finding.status).into();
    Some(v1::Finding { status, reason: finding.reason.clone() })
}

impl From<&core::Addon> for v1::Addon {
    fn from(addon: &core::Addon) -> Self {
        Self {
            name: addon.name.to_string(),
            category: text(addon.category.as_ref()),
            check: text(addon.target.as_ref()),
            required: addon.required,
        }
    }
}

impl From<&core::Checks> for v1::Checks {
    fn from(checks: &core::Checks) -> Self {
        let member = |member: &core::MemberCheck| v1::MemberCheck {
            name: member.name.to_string(),
            address: text(member.address.as_ref()),
            finding: finding(&member.finding),
        };
        let addon = |check: &core::AddonCheck| v1::AddonCheck {
            addon: Some((&check.addon).into()),
            finding: finding(&check.finding),
        };
        Self {
            api_server: finding(&checks.api_server),
            member_discovery: finding(&checks.members.finding),
            members: checks.members.list.iter().map(member).collect(),
            addons: checks.addons.iter().map(addon).collect(),
            certificates: finding(&checks.certificates.finding),
        }
    }
}

/// Every certificate among `findings`, soonest first, with how near its end is at `now`.
pub fn certificates(findings: &Findings, now: Timestamp) -> Vec<v1::Certificate> {
    let message = |(certificate, source): (core::Certificate, _)| {
        let import = findings.import.as_ref().filter(|_| source == core::CertificateSource::Import);
        v1::Certificate {
            name: certificate.name,
            authority: certificate.authority,
            expire_time: Some(timestamp(certificate.expire_time)),
            expiry: v1::Expiry::from(core::Expiry::of(certificate.expire_time, now)).into(),
            source: v1::CertificateSource::from(source).into(),
            import_time: import.map(|import| timestamp(import.time)),
        }
    };
    findings.certificates().into_iter().map(message).collect()
}

/// A verdict with the findings behind it, as they stand at `now`.
pub fn health(health: Health, findings: &Findings, now: Timestamp) -> v1::Health {
    v1::Health {
        certificates: certificates(findings, now),
        checks: findings.checks.as_deref().map(Into::into),
        ..health.into()
    }
}
