//! All that the leader knows of one cluster's checks and certificates.

use std::sync::Arc;

use super::certificate::{Certificate, CertificateImport};
use super::results::{Checks, TokenExpiry};
use crate::Timestamp;

/// What Berth's own token is called among a cluster's certificates.
const TOKEN: &str = "berth-token";

/// How Berth knows of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum CertificateSource {
    /// It was read from the cluster, or from its kubeconfig.
    Live,
    /// kubeadm listed it.
    Import,
    /// It is the token that Berth signs in with.
    Token,
}

/// A cluster's latest check results, and its import. It is cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// None until a prober has sent them.
    pub checks: Option<Arc<Checks>>,
    /// None unless there has been one.
    pub import: Option<Arc<CertificateImport>>,
}

impl Findings {
    /// Everything that has a known expiry, soonest first.
    pub fn certificates(&self) -> Vec<(Certificate, CertificateSource)> {
        let mut all = Vec::new();
        if let Some(checks) = &self.checks {
            let live = checks.all_certificates().into_iter().cloned();
            all.extend(live.map(|certificate| (certificate, CertificateSource::Live)));
            if let TokenExpiry::At(end) = checks.token {
                all.push((token(end), CertificateSource::Token));
            }
        }
        let imported = self.import.iter().flat_map(|import| import.certificates.clone());
        all.extend(imported.map(|certificate| (certificate, CertificateSource::Import)));
        all.sort();
        all
    }
}

fn token(expire_time: Timestamp) -> Certificate {
    Certificate { expire_time, name: TOKEN.into(), authority: String::new(), is_authority: false }
}
