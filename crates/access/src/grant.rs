//! A role, and the tenants or clusters that it is limited to.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use berth_model::{AtField, ClusterName, Error, Invalid, TenantName, check_count, listed};
use berth_proto::v1;

const MAX_NAMES: usize = 1000;

/// What a caller may do. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Reads.
    Viewer,
    /// Makes and changes allocations and environments.
    Allocator,
    /// Runs the fleet.
    Admin,
}

/// What a role can be limited by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Axis {
    Tenant,
    Cluster,
}

/// Some tenants, or some clusters. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) axis: Axis,
    pub(crate) names: BTreeSet<String>,
}

impl Scope {
    fn parse<Name: FromStr<Err = Invalid>>(axis: Axis, names: &[String]) -> Result<Self, Error> {
        check_count(names.len(), MAX_NAMES).at(format_args!("token.{axis}s"))?;
        for (index, name) in names.iter().enumerate() {
            name.parse::<Name>().at(format_args!("token.{axis}s[{index}]"))?;
        }
        Ok(Self { axis, names: names.iter().cloned().collect() })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.names.len() == 1 { "" } else { "s" };
        write!(f, "the {}{plural} {}", self.axis, listed(&self.names))
    }
}

/// All that a caller may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub(crate) role: Role,
    pub(crate) scope: Option<Scope>,
}

impl Grant {
    /// No limit at all.
    pub const EVERYTHING: Self = Self { role: Role::Admin, scope: None };

    /// What a token grants.
    pub fn of(token: &v1::Token) -> Result<Self, Error> {
        let role = match token.role() {
            v1::Role::Viewer => Role::Viewer,
            v1::Role::Allocator => Role::Allocator,
            v1::Role::Admin => Role::Admin,
            v1::Role::Unspecified => {
                return Err(Error::invalid("token.role", "must be viewer, allocator or admin"));
            }
        };
        let refuse = |field, problem| Err(Error::invalid(field, problem));
        let scope = match (role, &token.tenants[..], &token.clusters[..]) {
            (_, [], []) => None,
            (Role::Admin, [_, ..], _) => {
                return refuse("token.tenants", "an admin can be limited only to clusters");
            }
            (Role::Allocator, _, [_, ..]) => {
                return refuse("token.clusters", "an allocator can be limited only to tenants");
            }
            (_, tenants, []) => Some(Scope::parse::<TenantName>(Axis::Tenant, tenants)?),
            (_, [], clusters) => Some(Scope::parse::<ClusterName>(Axis::Cluster, clusters)?),
            _ => return refuse("token.clusters", "give tenants or clusters, not both"),
        };
        Ok(Self { role, scope })
    }

    /// Whether it is not limited to other clusters.
    pub fn covers_cluster(&self, name: &str) -> bool {
        self.covers(Axis::Cluster, name)
    }

    /// Whether it is not limited to other tenants. `None` stands for having no tenant.
    pub fn covers_tenant(&self, name: Option<&TenantName>) -> bool {
        self.covers(Axis::Tenant, name.map_or("", TenantName::as_str))
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn is_limited_to_clusters(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.axis == Axis::Cluster)
    }

    /// The tenants that it is limited to, if it is.
    pub fn tenants(&self) -> Option<Vec<TenantName>> {
        let scope = self.scope.as_ref().filter(|scope| scope.axis == Axis::Tenant)?;
        Some(scope.names.iter().map(|name| TenantName::trusted(name.as_str())).collect())
    }

    fn covers(&self, axis: Axis, name: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.axis != axis || scope.names.contains(name))
    }
}
