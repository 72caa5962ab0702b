//! Follows Berth's placements: has the object of each that changes reconciled, and releases those
//! whose object is gone, as a restored backup has them.
//!
//! It resumes no watch, since any break may hide a restore. It looks at everything again.

use std::time::Duration;

use berth_proto::v1;
use futures::SinkExt;
use futures::channel::mpsc::Sender;
use kube::runtime::reflector::{ObjectRef, Store};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::failure::Failure;
use crate::object::Placement;
use crate::reconcile::Operator;

/// Berth sends a message at least every 10 s.
const SILENCE: Duration = Duration::from_secs(35);
const PAUSE: Duration = Duration::from_secs(1);
/// How long an object whose finalizer was removed by hand may keep its room.
const SWEEP_EVERY: Duration = Duration::from_mins(5);

pub(crate) struct Follower<'a> {
    pub(crate) operator: &'a Operator,
    pub(crate) objects: Store<Placement>,
    pub(crate) to_reconcile: Sender<ObjectRef<Placement>>,
    pub(crate) is_ready: watch::Sender<bool>,
}

enum Never {}

impl Follower<'_> {
    pub(crate) async fn run(self) {
        self.objects.wait_until_ready().await.ok();
        let mut last_said = None;
        loop {
            let Err(failure) = self.follow().await;
            let problem = match self.operator.berth.reconnect() {
                Ok(()) => failure.to_string(),
                Err(error) => format!("{error:#}"),
            };
            if self.is_ready.send_replace(false) || last_said.as_ref() != Some(&problem) {
                tracing::warn!(
                    problem,
                    "cannot follow Berth's placements; each status stays as it is"
                );
            }
            last_said = Some(problem);
            sleep(PAUSE).await;
        }
    }

    async fn follow(&self) -> Result<Never, Failure> {
        let berth = &self.operator.berth;
        let mut messages = berth.watch().await?;
        let changes = async {
            loop {
                let ended = |how: &str| Failure::BerthUnavailable(format!("the watch has {how}"));
                let message =
                    timeout(SILENCE, messages.message()).await.map_err(|_| ended("gone silent"))?;
                let message =
                    message.map_err(|it| berth.failure(&it))?.ok_or_else(|| ended("ended"))?;
                if let Some(placement) = message.placement {
                    self.release_if_orphaned(&placement).await?;
                    self.wake(self.operator.owners.object(&placement.owner)).await;
                }
            }
        };
        let sweeps = async {
            // The first page shows that there is a leader to ask.
            let mut page = berth.list(String::new()).await?;
            self.wake(Vec::from_iter(
                self.objects.state().iter().map(|it| ObjectRef::from_obj(&**it)),
            ))
            .await;
            self.is_ready.send_replace(true);
            tracing::info!("following Berth's placements");
            loop {
                for placement in &page.placements {
                    self.release_if_orphaned(placement).await?;
                }
                if page.next_page_token.is_empty() {
                    sleep(SWEEP_EVERY).await;
                }
                page = berth.list(page.next_page_token).await?;
            }
        };
        tokio::select! {
            ended = changes => ended,
            ended = sweeps => ended,
        }
    }

    async fn wake(&self, objects: impl IntoIterator<Item = ObjectRef<Placement>>) {
        let mut to_reconcile = self.to_reconcile.clone();
        for object in objects {
            to_reconcile.send(object).await.ok();
        }
    }

    async fn release_if_orphaned(&self, placement: &v1::Placement) -> Result<(), Failure> {
        let Operator { hub, berth, owners, .. } = self.operator;
        let has_it = |object: &Placement| {
            object.name() == placement.name
                && object.placed_tenant().is_none_or(|it| it == placement.tenant)
        };
        let Some(named) = owners.object(&placement.owner) else { return Ok(()) };
        if placement.state() == v1::PlacementState::Deleted
            || self.objects.get(&named).is_some_and(|it| has_it(&it))
        {
            return Ok(());
        }
        let object =
            hub.placement(named.namespace.as_deref().unwrap_or_default(), &named.name).await?;
        if object.is_some_and(|it| has_it(&it)) {
            return Ok(());
        }
        let (tenant, name) = (&placement.tenant, &placement.name);
        match berth.delete(placement).await {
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
