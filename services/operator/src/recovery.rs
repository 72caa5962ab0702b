//! Puts right a Berth that may have been restored: gives back the placements that it has forgotten,
//! and releases those whose objects are gone.
//!
//! That must be done for every object before any gets more. Else a waiter would be given room, or
//! would preempt, by accounts that still lack what others hold.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use berth_proto::v1;
use futures::{StreamExt, TryStreamExt, stream};
use kube::runtime::reflector::Store;

use crate::attempt::Attempt;
use crate::controller::AT_ONCE;
use crate::failure::Failure;
use crate::object::Placement;
use crate::reconcile::Operator;

impl Operator {
    pub(crate) async fn recover(&self, objects: &Store<Placement>) -> Result<(), Failure> {
        let placements = self.own_placements().await?;
        let revisions: HashMap<_, _> =
            placements.iter().map(|it| (&it.owner, &it.revision)).collect();
        let doubtful = objects.state_filter(|object| {
            let seen = object.status.as_ref().map(|it| &it.revision).filter(|it| !it.is_empty());
            seen.is_some_and(|seen| revisions.get(&self.owners.of(object)) != Some(&seen))
        });
        let mut refused = self.give_back_all(doubtful).await?;
        // Until now their room has kept out the waiters that have no object.
        self.release_orphans(&placements, objects).await?;
        // One may have lacked quota that an orphan had, or that another had in the backup.
        loop {
            let count = refused.len();
            refused = self.give_back_all(refused).await?;
            if refused.len() == count {
                return Ok(());
            }
        }
    }

    /// Returns those that were refused. Their next reconciliation reports why.
    async fn give_back_all(
        &self,
        objects: Vec<Arc<Placement>>,
    ) -> Result<Vec<Arc<Placement>>, Failure> {
        let each = stream::iter(objects).map(|it| self.give_back(it));
        each.buffer_unordered(AT_ONCE.into())
            .try_filter_map(|refused| ready(Ok(refused)))
            .try_collect()
            .await
    }

    async fn give_back(&self, known: Arc<Placement>) -> Result<Option<Arc<Placement>>, Failure> {
        loop {
            let object = self.hub.placement(known.namespace(), known.name()).await?;
            let Some(object) = object.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
                return Ok(None);
            };
            let outcome = match Attempt::begin(self, &object, false).await {
                Ok(mut attempt) if attempt.is_forgotten => attempt.apply().await.map(drop),
                outcome => outcome.map(drop),
            };
            match outcome {
                Err(Failure::Outdated) => {}
                Err(Failure::Refused(_)) => return Ok(Some(known)),
                outcome => return outcome.map(|()| None),
            }
        }
    }

    /// Without their specs and allocations, which can be large.
    pub(crate) async fn own_placements(&self) -> Result<Vec<v1::Placement>, Failure> {
        let (mut all, mut page_token) = (Vec::new(), String::new());
        loop {
            let page = self.berth.list(self.owners.prefix(), page_token).await?;
            let slim = |it| v1::Placement { spec: None, allocations: Vec::new(), ..it };
            all.extend(page.placements.into_iter().map(slim));
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(all);
            }
        }
    }

    pub(crate) async fn release_orphans(
        &self,
        placements: &[v1::Placement],
        objects: &Store<Placement>,
    ) -> Result<(), Failure> {
        for placement in placements {
            self.release_if_orphaned(placement, objects).await?;
        }
        Ok(())
    }

    async fn release_if_orphaned(
        &self,
        placement: &v1::Placement,
        objects: &Store<Placement>,
    ) -> Result<(), Failure> {
        let has_it = |object: &Placement| {
            object.name() == placement.name
                && object.placed_tenant().is_none_or(|it| it == placement.tenant)
        };
        let Some(named) = self.owners.object(&placement.owner) else { return Ok(()) };
        if placement.state() == v1::PlacementState::Deleted
            || objects.get(&named).is_some_and(|it| has_it(&it))
        {
            return Ok(());
        }
        let namespace = named.namespace.as_deref().unwrap_or_default();
        if self.hub.placement(namespace, &named.name).await?.is_some_and(|it| has_it(&it)) {
            return Ok(());
        }
        let (tenant, name) = (&placement.tenant, &placement.name);
        match self.berth.delete(placement).await {
            Ok(()) => tracing::info!(tenant, name, "released a placement whose object is gone"),
            Err(Failure::Refused(refusal)) => {
                tracing::warn!(
                    tenant,
                    name,
                    problem = refusal.message,
                    "cannot release a placement whose object is gone"
                );
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }
}
