//! Follows Berth's placements, and has the object of each that changes reconciled.
//!
//! It resumes no watch, since any break may hide a restore. It recovers first, and then looks at
//! every object again.

use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_proto::v1;
use futures::SinkExt;
use futures::channel::mpsc::Sender;
use kube::runtime::reflector::{ObjectRef, Store};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::Streaming;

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
            self.operator.has_recovered.store(false, Ordering::SeqCst);
            let problem = match self.operator.berth.reconnect() {
                Ok(()) => failure.to_string(),
                Err(error) => format!("{error:#}"),
            };
            if self.is_ready.send_replace(false) || last_said.as_ref() != Some(&problem) {
                tracing::warn!(problem, "the watch on Berth is down; each status stays as it is");
            }
            last_said = Some(problem);
            sleep(PAUSE).await;
        }
    }

    async fn follow(&self) -> Result<Never, Failure> {
        let messages = self.operator.berth.watch().await?;
        tokio::select! {
            biased;
            ended = self.pass_on(messages) => ended,
            ended = self.recover_and_sweep() => ended,
        }
    }

    async fn pass_on(
        &self,
        mut messages: Streaming<v1::WatchPlacementsResponse>,
    ) -> Result<Never, Failure> {
        let Operator { berth, owners, has_recovered, .. } = self.operator;
        let ended = |how: &str| Failure::unavailable(format!("Berth's watch has {how}"));
        loop {
            let message =
                timeout(SILENCE, messages.message()).await.map_err(|_| ended("gone silent"))?;
            let message =
                message.map_err(|it| berth.failure(&it))?.ok_or_else(|| ended("ended"))?;
            // Recovery looks at all of them, in an order of its own.
            if let Some(placement) =
                message.placement.filter(|_| has_recovered.load(Ordering::SeqCst))
            {
                self.wake(owners.object(&placement.owner)).await;
                self.operator.release_orphans(&[placement], &self.objects).await?;
            }
        }
    }

    async fn recover_and_sweep(&self) -> Result<Never, Failure> {
        self.operator.recover(&self.objects).await?;
        self.operator.has_recovered.store(true, Ordering::SeqCst);
        self.wake(Vec::from_iter(self.objects.state().iter().map(|it| ObjectRef::from_obj(&**it))))
            .await;
        self.is_ready.send_replace(true);
        tracing::info!("following Berth's placements");
        loop {
            sleep(SWEEP_EVERY).await;
            self.operator
                .release_orphans(&self.operator.own_placements().await?, &self.objects)
                .await?;
        }
    }

    async fn wake(&self, objects: impl IntoIterator<Item = ObjectRef<Placement>>) {
        let mut to_reconcile = self.to_reconcile.clone();
        for object in objects {
            to_reconcile.send(object).await.ok();
        }
    }
}
