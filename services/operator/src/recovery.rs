//! Puts right a Berth that may have been restored: releases the placements whose objects are gone,
//! and gives back those that it has forgotten.
//!
//! That must be done for every object before any gets more. Else a waiter would be given room, or
//! would preempt, by accounts that still lack what others hold.

use std::collections::HashMap;
use std::sync::Arc;

use berth_proto::v1;
use futures::{TryStreamExt, stream};
use kube::runtime::reflector::Store;

use crate::attempt::Attempt;
use crate::controller::AT_ONCE;
use crate::failure::Failure;
use crate::object::Placement;
use crate::reconcile::Operator;

impl Operator {
    pub(crate) async fn recover(&self, objects: &Store<Placement>) -> Result<(), Failure> {
        let revisions = self.sweep(objects).await?;
        let doubtful = objects.state_filter(|object| {
            let seen = object.status.as_ref().map(|it| &it.revision).filter(|it| !it.is_empty());
            seen.is_some_and(|seen| revisions.get(&self.owners.of(object)) != Some(seen))
        });
        let all = stream::iter(doubtful.into_iter().map(Ok));
        all.try_for_each_concurrent(usize::from(AT_ONCE), |it| self.give_back(it)).await
    }

    /// A refusal is left for the object's next reconciliation to find and report.
    async fn give_back(&self, known: Arc<Placement>) -> Result<(), Failure> {
        loop {
            let object = self.hub.placement(known.namespace(), known.name()).await?;
            let Some(object) = object.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
                return Ok(());
            };
            let outcome = match Attempt::begin(self, &object, false).await {
                Ok(mut attempt) if attempt.is_forgotten => attempt.apply().await.map(drop),
                outcome => outcome.map(drop),
            };
            match outcome {
                Err(Failure::Outdated) => {}
                Err(Failure::Refused(_)) => return Ok(()),
                outcome => return outcome,
            }
        }
    }

    /// Releases this hub's orphans, and returns the revision of each of its placements, by owner.
    pub(crate) async fn sweep(
        &self,
        objects: &Store<Placement>,
    ) -> Result<HashMap<String, String>, Failure> {
        let (mut revisions, mut page_token) = (HashMap::new(), String::new());
        loop {
            let page = self.berth.list(self.owners.prefix(), page_token).await?;
            for placement in page.placements {
                self.release_if_orphaned(&placement, objects).await?;
                revisions.insert(placement.owner, placement.revision);
            }
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(revisions);
            }
        }
    }

    pub(crate) async fn release_if_orphaned(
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
