//! Folds the checks' results into a cluster's verdict.

use super::certificate::{Certificate, CertificateImport, Expiry};
use super::results::{AddonCheck, CheckStatus, Checks, Finding, MemberCheck, TokenExpiry};
use crate::health::{Health, HealthStatus};
use crate::{Timestamp, listed};

/// More would bury the first, and all are in the results.
const MAX_REMARKS: usize = 8;

/// What the probes and the checks say of a cluster together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The probes' status, lowered from healthy to degraded by any problem.
    pub status: HealthStatus,
    /// The probes' message, then the problems, then the warnings.
    pub message: String,
    /// What degrades the cluster.
    pub problems: Vec<String>,
    /// What an operator should know, though it does not degrade the cluster.
    pub warnings: Vec<String>,
}

impl Checks {
    /// Why the cluster must take no placements: a required add-on is down, or may have been when
    /// the prober restarted.
    pub fn placement_stop(&self) -> Option<String> {
        let stop = |check: &AddonCheck| match &check.finding {
            finding if finding.status == CheckStatus::Unhealthy => Some(addon_is_down(check)),
            finding if *finding == Finding::default() => {
                Some(format!("the required add-on {} has not been checked yet", check.addon.name))
            }
            _ => None,
        };
        self.addons.iter().filter(|check| check.addon.required).find_map(stop)
    }

    /// Adds the checks to the probes' verdict. Only a bad answer degrades, never the lack of one.
    pub fn verdict(
        &self,
        probes: &Health,
        import: Option<&CertificateImport>,
        now: Timestamp,
    ) -> Verdict {
        let mut remarks = Remarks::default();
        remarks.on_control_plane(self);
        remarks.on_addons(&self.addons);
        remarks.on_expiry(self, import, now);
        let Remarks { problems, warnings } = remarks;

        let status = match probes.status {
            HealthStatus::Healthy if !problems.is_empty() => HealthStatus::Degraded,
            status => status,
        };
        let mut parts: Vec<_> =
            problems.iter().chain(&warnings).take(MAX_REMARKS).cloned().collect();
        let left_out = problems.len() + warnings.len() - parts.len();
        parts.extend((left_out > 0).then(|| format!("and {left_out} more")));
        if !probes.message.is_empty() {
            parts.insert(0, probes.message.clone());
        }
        Verdict { status, message: parts.join("; "), problems, warnings }
    }
}

fn addon_is_down(AddonCheck { addon, finding }: &AddonCheck) -> String {
    let required = if addon.required { "required " } else { "" };
    format!("the {required}add-on {} is down: {}", addon.name, finding.reason)
}

#[derive(Default)]
struct Remarks {
    problems: Vec<String>,
    warnings: Vec<String>,
}

impl Remarks {
    fn on_control_plane(&mut self, Checks { api_server, members, .. }: &Checks) {
        if api_server.status == CheckStatus::Unhealthy {
            self.problems.push(format!("the API server is not ready: {}", api_server.reason));
        }
        // Where none answers, as on a managed cluster, silence says nothing about any of them.
        let some_answer = members.list.iter().any(|member| member.finding.is_answer());
        for MemberCheck { name, finding, .. } in &members.list {
            let remark = format!("control plane member {name}: {}", finding.reason);
            match finding.status {
                CheckStatus::Unhealthy => self.problems.push(remark),
                CheckStatus::Unknown if some_answer && *finding != Finding::default() => {
                    self.warnings.push(remark)
                }
                _ => {}
            }
        }
    }

    fn on_addons(&mut self, addons: &[AddonCheck]) {
        for check @ AddonCheck { addon, finding } in addons {
            match finding.status {
                CheckStatus::Unhealthy => self.problems.push(addon_is_down(check)),
                CheckStatus::Unknown if addon.required => self.warnings.push(format!(
                    "the required add-on {} is in an unknown state: {}",
                    addon.name, finding.reason
                )),
                _ => {}
            }
        }
    }

    fn on_expiry(&mut self, checks: &Checks, import: Option<&CertificateImport>, now: Timestamp) {
        if let TokenExpiry::At(end) = checks.token {
            match Expiry::of(end, now) {
                Expiry::Valid => {}
                Expiry::Expiring => {
                    self.warnings.push("Berth's token expires within 30 days".into())
                }
                Expiry::Expired => self.problems.push("Berth's token has expired".into()),
            }
        }
        // A bundle may keep an old authority long after its successor has taken over.
        self.on_ends("certificate", checks.all_certificates(), now, |live| !live.is_authority);
        if let Some(CertificateImport { time, certificates, .. }) = import {
            // One that ran out after the import may have been renewed since.
            let degrades = |imported: &Certificate| imported.expire_time < *time;
            self.on_ends("imported certificate", certificates.iter().collect(), now, degrades);
        }
    }

    /// A node's certificates are made together and end together, so they share a remark.
    fn on_ends(
        &mut self,
        kind: &str,
        all: Vec<&Certificate>,
        now: Timestamp,
        degrades: impl Fn(&Certificate) -> bool,
    ) {
        let that_are = |expiry| {
            all.iter().copied().filter(move |one| Expiry::of(one.expire_time, now) == expiry)
        };
        let remark = |those: Vec<&Certificate>, [one, several]: [&str; 2]| match those[..] {
            [] => None,
            [only] => Some(format!("the {kind} {} {one}", only.name)),
            _ => {
                Some(format!("the {kind}s {} {several}", listed(those.iter().map(|one| &one.name))))
            }
        };
        let (harmful, harmless) = that_are(Expiry::Expired).partition(|one| degrades(one));
        let (past, near) =
            (["has expired", "have expired"], ["expires within 30 days", "expire within 30 days"]);
        self.problems.extend(remark(harmful, past));
        self.warnings.extend(remark(harmless, past));
        self.warnings.extend(remark(that_are(Expiry::Expiring).collect(), near));
    }
}

#[cfg(test)]
mod tests {
    use HealthStatus::{Degraded, Healthy, Unhealthy, Unknown};

    use super::*;
    use crate::checks::Addon;

    const DAY: i64 = 24 * 60 * 60 * 1000;

    fn said(
        checks: &Checks,
        import: Option<&CertificateImport>,
        now: i64,
    ) -> (HealthStatus, String) {
        let probes = Health { status: Healthy, message: "ok".into(), ..Health::default() };
        let verdict = checks.verdict(&probes, import, Timestamp(now));
        (verdict.status, verdict.message)
    }

    fn with_members(findings: [Finding; 2]) -> Checks {
        let mut checks = Checks::default();
        for (name, finding) in ["a", "b"].into_iter().zip(findings) {
            let name = name.parse().unwrap();
            checks.members.list.push(MemberCheck {
                name,
                address: None,
                finding,
                certificate: None,
            });
        }
        checks
    }

    fn with_addon(required: bool, finding: Finding) -> Checks {
        let addon = Addon { name: "dns".parse().unwrap(), category: None, required, target: None };
        Checks { addons: vec![AddonCheck { addon, finding }], ..Checks::default() }
    }

    fn certificate(day: i64, is_authority: bool) -> Certificate {
        let expire_time = Timestamp(day * DAY);
        Certificate { expire_time, name: "c".into(), authority: "ca".into(), is_authority }
    }

    #[test]
    fn a_problem_lowers_only_a_healthy_status() {
        let checks = Checks { api_server: Finding::unhealthy("etcd"), ..Checks::default() };
        for (before, after) in [(Healthy, Degraded), (Unhealthy, Unhealthy), (Unknown, Unknown)] {
            let probes = Health { status: before, ..Health::default() };
            let verdict = checks.verdict(&probes, None, Timestamp(0));
            assert_eq!(verdict.status, after);
            assert_eq!(verdict.message, "the API server is not ready: etcd");
        }
    }

    #[test]
    fn a_silent_member_is_named_only_beside_one_that_answers_and_degrades_nothing() {
        let (silent, good) = (|| Finding::unknown("no answer"), || Finding::healthy(""));
        let of = |findings| said(&with_members(findings), None, 0);
        assert_eq!(of([silent(), silent()]), (Healthy, "ok".into()));
        assert_eq!(
            of([good(), silent()]),
            (Healthy, "ok; control plane member b: no answer".into())
        );
        assert_eq!(
            of([good(), Finding::unhealthy("etcd")]),
            (Degraded, "ok; control plane member b: etcd".into())
        );
    }

    #[test]
    fn only_a_required_addon_that_is_down_or_unchecked_stops_placements() {
        let of = |required, finding| {
            let checks = with_addon(required, finding);
            (said(&checks, None, 0).0, checks.placement_stop())
        };
        let stop = "the required add-on dns is down: gone".into();
        assert_eq!(of(true, Finding::unhealthy("gone")), (Degraded, Some(stop)));
        assert_eq!(of(false, Finding::unhealthy("gone")), (Degraded, None));
        let stop = "the required add-on dns has not been checked yet".into();
        assert_eq!(of(true, Finding::default()), (Healthy, Some(stop)));
        assert_eq!(of(true, Finding::unknown("forbidden")), (Healthy, None));
        assert_eq!(of(false, Finding::unsupported("")), (Healthy, None));
    }

    #[test]
    fn an_end_is_warned_of_thirty_days_ahead_and_degrades_once_it_has_passed() {
        let mut checks =
            Checks { token: TokenExpiry::At(Timestamp(50 * DAY)), ..Checks::default() };
        checks.certificates.list = vec![certificate(40, false)];
        assert_eq!(said(&checks, None, 10 * DAY - 1), (Healthy, "ok".into()));
        assert_eq!(
            said(&checks, None, 10 * DAY),
            (Healthy, "ok; the certificate c expires within 30 days".into())
        );
        let message = "ok; the certificate c has expired; Berth's token expires within 30 days";
        assert_eq!(said(&checks, None, 41 * DAY), (Degraded, message.into()));
    }

    #[test]
    fn an_expired_certificate_that_may_have_a_successor_is_only_a_warning() {
        let mut checks = Checks::default();
        checks.certificates.list = vec![certificate(1, true)];
        assert_eq!(
            said(&checks, None, 9 * DAY),
            (Healthy, "ok; the certificate c has expired".into())
        );
        for (imported, status) in [(0, Healthy), (2, Degraded)] {
            let import = CertificateImport {
                time: Timestamp(imported * DAY),
                certificates: vec![certificate(1, false)],
                missing: vec![],
            };
            let message = "ok; the imported certificate c has expired".into();
            assert_eq!(said(&Checks::default(), Some(&import), 9 * DAY), (status, message));
        }
    }

    #[test]
    fn a_message_names_like_certificates_together_and_counts_what_it_leaves_out() {
        let mut checks = with_addon(false, Finding::unhealthy("gone"));
        checks.certificates.list = vec![certificate(1, false); 2];
        assert!(
            said(&checks, None, 0).1.ends_with("; the certificates c, c expire within 30 days")
        );
        checks.addons = vec![checks.addons[0].clone(); 10];
        assert!(said(&checks, None, 0).1.ends_with("is down: gone; and 3 more"));
    }
}
