//! A budget: what a namespace of Berth's making may run, and what its tenant is charged for that.
//!
//! The charge rises before the namespace's ResourceQuota does, and falls only after the cluster
//! enforces a lower one and the pods above it have gone.

mod sizing;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::sizing::{Ceilings, Parts, Sizing, Wants};
use crate::tenant::{Quota, QuotaUse};
use crate::{AllocationId, ClusterName, EnvironmentName, Namespace, TenantName, Timestamp};

/// One namespace on one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BudgetKey {
    pub namespace: Namespace,
    pub cluster: ClusterName,
}

/// Some of what a ResourceQuota counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allotment {
    pub amounts: QuotaUse,
    /// Nobody is charged for these.
    pub pods: i64,
}

impl Allotment {
    /// From a ResourceQuota's `status.used`.
    pub fn of_status<'a>(used: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut all = Self::default();
        for (name, amount) in used {
            let amount: crate::Quantity = amount.parse().unwrap_or_default();
            match name {
                "pods" => all.pods = amount.units(),
                name => all.amounts.add_counted(name, amount),
            }
        }
        all
    }
}

/// Room for those pods of the last revision that a deploy does not replace one for one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlap {
    pub room: Allotment,
    /// In case the deploy never says that it is over.
    pub end_time: Timestamp,
}

/// What a cluster was last seen to enforce.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforcement {
    pub revision: u64,
    /// The tenant's quota then. Only which resources it names matters.
    pub quota: Quota,
    /// A digest of the allocator's settings for such namespaces.
    pub policy: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub key: BudgetKey,
    /// The allocation that it is charged with. The budget outlasts it.
    pub allocation: AllocationId,
    /// The allocation that the namespace is labelled with.
    pub owner: AllocationId,
    pub tenant: Option<TenantName>,
    /// An environment's budget follows its operations, and any other its allocation.
    pub environment: Option<EnvironmentName>,
    /// Whether the tenant can create pods there that Berth has not read.
    pub is_open: bool,
    pub limit: Allotment,
    /// Allowed beyond the limit, and not charged.
    pub surge: Allotment,
    pub overlap: Option<Overlap>,
    pub parts: Parts,
    /// At least the amounts of the limit and the overlap.
    pub charged: QuotaUse,
    /// Whether its allocation has changed since it was sized.
    pub is_outdated: bool,
    /// Rises whenever the cluster has something new to enforce.
    pub revision: u64,
    /// `None` until its namespace has been made.
    pub enforced: Option<Enforcement>,
}

impl Budget {
    /// All that the namespace may have.
    pub fn allowed(&self) -> Allotment {
        let mut allowed = self.limit.clone();
        for more in self.overlap.iter().map(|it| &it.room).chain([&self.surge]) {
            allowed.amounts += &more.amounts;
            allowed.pods = allowed.pods.saturating_add(more.pods);
        }
        allowed
    }

    /// What may run beside a revision that has the parts `next`, until that has been rolled out.
    pub fn leaving(&self, next: &Parts) -> QuotaUse {
        let mut leaving =
            self.overlap.as_ref().map(|it| it.room.amounts.clone()).unwrap_or_default();
        for (_, part) in self.parts.iter().filter(|(name, part)| next.get(*name) != Some(part)) {
            leaving += part;
        }
        leaving
    }

    /// As a ResourceQuota's `spec.hard`, under the tenant's `quota`.
    pub fn hard(&self, quota: &Quota) -> BTreeMap<String, String> {
        let Allotment { amounts, pods } = self.allowed();
        let mut hard = amounts.as_hard(&self.limit.amounts, quota);
        hard.insert("pods".into(), pods.to_string());
        hard
    }

    /// What may be charged once the cluster enforces it, and the namespace has `in_use`.
    pub fn least_charge(&self, in_use: &Allotment) -> QuotaUse {
        if self.overlap.is_some() {
            return self.charged.clone();
        }
        let mut least = in_use.amounts.clone().where_above(&self.allowed().amounts);
        least.raise(&self.limit.amounts);
        least.at_most(&self.charged)
    }
}
