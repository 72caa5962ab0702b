//! The queues in which operations wait for each other.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{ClusterName, Invalid, Namespace, TenantName, quote};

/// Operations in one lane run one at a time, in the order in which they were started. Its text is
/// stored, and compared by the database, so it never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Lane {
    Cluster(ClusterName),
    /// A lane of its own, with a random number, for an operation that only waits for others.
    Wait(ClusterName, u64),
    /// A tenant's work on one cluster, or across the fleet.
    Tenant(TenantName, Option<ClusterName>),
    /// Work on a namespace that has no tenant.
    Namespace(ClusterName, Namespace),
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster(cluster) => write!(f, "cluster/{cluster}"),
            Self::Wait(cluster, number) => write!(f, "cluster/{cluster}/wait/{number:016x}"),
            Self::Tenant(tenant, None) => write!(f, "tenant/{tenant}/"),
            Self::Tenant(tenant, Some(cluster)) => write!(f, "tenant/{tenant}/{cluster}"),
            Self::Namespace(cluster, namespace) => write!(f, "namespace/{cluster}/{namespace}"),
        }
    }
}

impl FromStr for Lane {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let unknown = || Invalid(format!("{} is not a lane", quote(text)));
        Ok(match text.split('/').collect::<Vec<_>>()[..] {
            ["cluster", cluster] => Self::Cluster(cluster.parse()?),
            ["cluster", cluster, "wait", number] => Self::Wait(
                cluster.parse()?,
                u64::from_str_radix(number, 16).map_err(|_| unknown())?,
            ),
            ["tenant", tenant, ""] => Self::Tenant(tenant.parse()?, None),
            ["tenant", tenant, cluster] => Self::Tenant(tenant.parse()?, Some(cluster.parse()?)),
            ["namespace", cluster, name] => Self::Namespace(cluster.parse()?, name.parse()?),
            _ => return Err(unknown()),
        })
    }
}

impl From<Lane> for String {
    fn from(lane: Lane) -> Self {
        lane.to_string()
    }
}

impl TryFrom<String> for Lane {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lane_that_0_1_0_stored_reads_back_as_the_same_text() {
        let stored = [
            "cluster/eu",
            "cluster/eu/wait/00000000deadbeef",
            "tenant/Acme.co/",
            "tenant/acme/eu",
            "namespace/eu/shop",
        ];
        for text in stored {
            let lane: Lane = serde_json::from_value(text.into()).unwrap();
            assert_eq!(serde_json::to_value(lane).unwrap(), text);
        }
        assert!("cluster/eu/other".parse::<Lane>().is_err());
    }
}
