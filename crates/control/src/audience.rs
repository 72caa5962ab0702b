//! What a caller may be told of tenants' placements, and ask for in their names.

use std::sync::Arc;

use berth_model::TenantName;
use berth_scheduler::Ledger;

use crate::Result;

#[derive(Clone, Debug, Default)]
pub enum Audience {
    /// It is told of nobody's.
    #[default]
    Unknown,
    /// Its token is limited to these.
    Tenants(Arc<[TenantName]>),
    Unlimited,
}

impl Audience {
    pub fn may_know(&self, tenant: Option<&TenantName>) -> bool {
        match self {
            Self::Unknown => false,
            Self::Tenants(own) => tenant.is_some_and(|it| own.contains(it)),
            Self::Unlimited => true,
        }
    }

    pub(crate) fn check_priority(
        &self,
        ledger: &Ledger,
        tenant: Option<&TenantName>,
        priority: i32,
        field: &str,
    ) -> Result<()> {
        match self {
            Self::Unlimited => Ok(()),
            Self::Unknown | Self::Tenants(_) => ledger.check_priority(tenant, priority, field),
        }
    }
}
