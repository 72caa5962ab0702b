//! Certificates, and how near their ends are.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// How long before a certificate or a token expires that warnings begin.
const EXPIRY_WARNING: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Expiry {
    /// It expires later than 30 days from now.
    Valid,
    /// It expires within 30 days.
    Expiring,
    Expired,
}

impl Expiry {
    pub fn of(end: Timestamp, now: Timestamp) -> Self {
        match end {
            _ if end < now => Self::Expired,
            _ if end <= now + EXPIRY_WARNING => Self::Expiring,
            _ => Self::Valid,
        }
    }
}

/// A certificate that a cluster depends on. They sort soonest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Certificate {
    pub expire_time: Timestamp,
    /// What the certificate is used for.
    pub name: String,
    /// Who signed it; empty if that is not known.
    pub authority: String,
    /// Whether it signs others.
    pub is_authority: bool,
}

/// What kubeadm said of a node's certificates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CertificateImport {
    pub time: Timestamp,
    /// The certificates that kubeadm found, soonest first.
    pub certificates: Vec<Certificate>,
    /// The names of those that it did not.
    pub missing: Vec<String>,
}
