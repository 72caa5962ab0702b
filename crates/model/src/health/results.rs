//! What the checks found. Nothing here changes while a cluster is steady.

use serde::{Deserialize, Serialize};

use super::addon::Addon;
use super::certificate::Certificate;
use super::settings::MemberAddress;
use crate::{NodeName, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckStatus {
    /// There was no answer, or Berth may not ask.
    Unknown,
    Healthy,
    Unhealthy,
    /// There is nothing to ask.
    Unsupported,
}

/// An outcome with its grounds. The default is that of a check that has not ended yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub status: CheckStatus,
    pub reason: String,
}

impl Finding {
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { status: CheckStatus::Unknown, reason: reason.into() }
    }

    pub fn healthy(reason: impl Into<String>) -> Self {
        Self { status: CheckStatus::Healthy, reason: reason.into() }
    }

    pub fn unhealthy(reason: impl Into<String>) -> Self {
        Self { status: CheckStatus::Unhealthy, reason: reason.into() }
    }

    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self { status: CheckStatus::Unsupported, reason: reason.into() }
    }

    /// Whether the server answered, well or badly.
    pub fn is_answer(&self) -> bool {
        matches!(self.status, CheckStatus::Healthy | CheckStatus::Unhealthy)
    }
}

impl Default for Finding {
    fn default() -> Self {
        Self::unknown("not checked yet")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberCheck {
    /// Its node's name, its listed name, or else its discovered IP address.
    pub name: NodeName,
    /// Where it is dialled, unless its node has no address.
    pub address: Option<MemberAddress>,
    /// What its `/livez` said.
    pub finding: Finding,
    /// What it served when it last answered.
    pub certificate: Option<Certificate>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MembersCheck {
    /// How they were found, or why they could not be.
    pub finding: Finding,
    /// By name. It outlasts a failure to find them again.
    pub list: Vec<MemberCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddonCheck {
    pub addon: Addon,
    pub finding: Finding,
}

/// The certificates in the kubeconfig and those that the API shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CertificatesCheck {
    /// Whether all could be read. How near their ends are depends on the time: see `Expiry`.
    pub finding: Finding,
    /// Soonest first. One that cannot be read again stays as it was last read.
    pub list: Vec<Certificate>,
}

/// When the token in Berth's kubeconfig expires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenExpiry {
    /// Berth signs in some other way.
    #[default]
    NoToken,
    /// The token is not a JWT, so only its issuer knows.
    Opaque,
    /// The JWT has no expiry.
    Never,
    At(Timestamp),
}

/// All that the checks found in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    /// What `/readyz` said.
    pub api_server: Finding,
    pub members: MembersCheck,
    /// The add-ons, in the settings' order.
    pub addons: Vec<AddonCheck>,
    /// The certificates, but for the members' own.
    pub certificates: CertificatesCheck,
    pub token: TokenExpiry,
}

impl Checks {
    /// Whether every check has ended at least once.
    pub fn is_complete(&self) -> bool {
        let pending = Finding::default();
        [&self.api_server, &self.members.finding, &self.certificates.finding]
            .into_iter()
            .chain(self.members.list.iter().map(|member| &member.finding))
            .chain(self.addons.iter().map(|addon| &addon.finding))
            .all(|finding| *finding != pending)
    }

    /// Every certificate that Berth read for itself, the members' too, soonest first.
    pub fn all_certificates(&self) -> Vec<&Certificate> {
        let served = self.members.list.iter().filter_map(|member| member.certificate.as_ref());
        let mut all: Vec<_> = self.certificates.list.iter().chain(served).collect();
        all.sort();
        all
    }
}
