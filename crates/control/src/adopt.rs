//! Recording an application that already runs, with what its namespace says of it.

use std::time::Duration;

use berth_kube::ClusterError;
use berth_kube::rbac::Feature;
use berth_model::decision::{Subject, Warning};
use berth_model::{Bytes, Error, Reason, TenantName};
use berth_scheduler::{Adoption, Scheduled};

use crate::{Control, Once, Reply, Result};

/// For reading the namespace and its claims.
const READ_LIMIT: Duration = Duration::from_secs(10);

pub struct Adopt {
    pub adoption: Adoption,
    pub tenant_from_namespace: bool,
    pub storage_from_claims: bool,
    pub is_dry_run: bool,
}

/// What is asked for is needed. What is not is only read to warn that it goes unused.
struct Found {
    tenant: Result<Option<TenantName>>,
    storage: Result<Bytes>,
}

impl Adopt {
    fn complete(self, found: Found) -> Result<(Adoption, Vec<Warning>)> {
        let (mut adoption, mut warnings) = (self.adoption, Vec::new());
        let not_checked = |what, error: Error| Warning::NotChecked { what, why: error.message };
        match found.tenant {
            Ok(Some(tenant)) if self.tenant_from_namespace => adoption.tenant = Some(tenant),
            Ok(None) if self.tenant_from_namespace && adoption.tenant.is_none() => {
                warnings.push(Warning::NoTenantLabel);
            }
            Ok(label) => {
                let unused = label.filter(|label| Some(label) != adoption.tenant.as_ref());
                warnings.extend(unused.map(Warning::TenantLabelUnused));
            }
            Err(error) if self.tenant_from_namespace => {
                return Err(error.at("tenant_from_namespace"));
            }
            Err(error) => warnings.push(not_checked(Subject::TenantLabel, error)),
        }
        adoption.has_volumes = found.storage.as_ref().is_ok_and(|bound| bound.0 > 0);
        match found.storage {
            Ok(bound) if self.storage_from_claims => adoption.storage = bound,
            Err(error) if self.storage_from_claims => return Err(error.at("storage_from_claims")),
            _ if adoption.storage.0 > 0 => {}
            Ok(bound) => warnings.extend((bound.0 > 0).then_some(Warning::ClaimsUnused(bound))),
            Err(error) => warnings.push(not_checked(Subject::Claims, error)),
        }
        Ok((adoption, warnings))
    }
}

fn failure(feature: Feature, error: &ClusterError) -> Error {
    let is_refusal = matches!(
        error,
        ClusterError::Permission(_)
            | ClusterError::Server(_)
            | ClusterError::Failing { .. }
            | ClusterError::Throttled { .. }
    );
    let reason = if is_refusal { Reason::ClusterRefused } else { Reason::ClusterUnavailable };
    Error::new(reason, feature.explain(error))
}

impl Control {
    pub async fn adopt(&self, command: Adopt, once: Once<Scheduled>) -> Result<Reply<Scheduled>> {
        let Adopt { adoption, is_dry_run, .. } = &command;
        let (once, is_dry_run) = (once.of(adoption.tenant.as_ref()), *is_dry_run);
        // If the cluster is gone, a retry still gets its answer, and a first call the error.
        let (found, _) =
            tokio::join!(self.read_namespace(adoption), self.refresh(&adoption.cluster));
        self.once(once, move |state| {
            // That a namespace has no pods says more than that it cannot be read.
            state.ledger.check_adoptable(&command.adoption, state.now)?;
            let (adoption, warnings) = command.complete(found)?;
            let mut scheduled = state.ledger.adopt(adoption, is_dry_run, state.now)?;
            scheduled.decision.warnings.extend(warnings);
            state.record(&scheduled.decision);
            Ok(scheduled)
        })
        .await
    }

    async fn read_namespace(&self, Adoption { cluster, pods, .. }: &Adoption) -> Found {
        let read = async {
            let client = self.connect_to(cluster).await?;
            let (tenant, storage) =
                tokio::join!(client.tenant_of(&pods.namespace), client.bound_storage(pods));
            Ok(Found {
                tenant: tenant.map_err(|error| failure(Feature::Placement, &error)),
                storage: storage.map_err(|error| failure(Feature::Accounts, &error)),
            })
        };
        let late = |_| {
            Err(Error::new(Reason::ClusterUnavailable, format!("{cluster} did not answer in time")))
        };
        let found = tokio::time::timeout(READ_LIMIT, read).await.unwrap_or_else(late);
        found.unwrap_or_else(|error| Found { tenant: Err(error.clone()), storage: Err(error) })
    }
}
