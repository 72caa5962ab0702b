//! Reading environments and their revisions.

use std::collections::{BTreeSet, HashSet};

use berth_model::environment::{Environment, EnvironmentState, Revision};
use berth_model::{Error, Reason};
use berth_proto::v1;
use secrecy::SecretString;

use crate::{Control, Result, messages};

/// Well below the number of parameters that a query can have.
const READ_AT_ONCE: usize = 1000;

impl Control {
    /// As the API shows them, which is with their suspensions.
    pub async fn shown(&self, environments: &[Environment]) -> Result<Vec<v1::Environment>> {
        let mut shown = Vec::new();
        for part in environments.chunks(READ_AT_ONCE) {
            let running = || part.iter().filter(|it| it.state == EnvironmentState::Running);
            let names: BTreeSet<_> = running().map(|it| &it.key.tenant).collect();
            let tenants = self.store.tenants_of(names.into_iter()).await?;
            let allocations = self
                .store
                .allocations_of(&Vec::from_iter(running().map(|it| it.allocation)))
                .await?;
            let tenants: HashSet<_> =
                tenants.into_iter().filter(|it| it.is_suspended).map(|it| it.name).collect();
            let stopped: HashSet<_> = allocations
                .iter()
                .filter(|it| it.suspended_from.is_some())
                .map(|it| it.id)
                .collect();
            shown.extend(part.iter().map(|it| {
                messages::environment(
                    it,
                    tenants.contains(&it.key.tenant) || stopped.contains(&it.allocation),
                )
            }));
        }
        Ok(shown)
    }

    /// With its manifests. With no `number` it is the current one, or else the latest.
    pub async fn revision<'a>(
        &self,
        environment: &'a Environment,
        number: Option<u32>,
    ) -> Result<(&'a Revision, SecretString)> {
        let Environment { key, revisions, .. } = environment;
        let number =
            number.or(environment.current()).or(revisions.last().map(|it| it.number)).unwrap_or(1);
        let manifests = self.store.manifests(environment, number).await?;
        let missing =
            || Error::new(Reason::EnvironmentNotFound, format!("{key} has no revision {number}"));
        revisions.iter().find(|it| it.number == number).zip(manifests).ok_or_else(missing)
    }
}
