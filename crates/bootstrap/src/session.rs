//! One step's dealings with a cluster, and its waits.

use std::time::Duration;

use berth_kube::ClusterClient;
use berth_kube::dynamic::{ObjectRef, Objects, Rollout, text};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{Reason, StepError};

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// Is told "waiting for ..." after each look at something unfinished, at most 2 s after the last.
pub type OnWait<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// Something that is not so yet.
struct Pending {
    /// Completes "waiting for ...".
    what: String,
    /// What to fail with if it stays so.
    reason: Reason,
    /// A rise in this restarts the timeout, so that a rollout over many nodes has time.
    done: u64,
}

impl Pending {
    fn new(what: String) -> Self {
        Self { what, reason: Reason::TimedOut, done: 0 }
    }
}

pub(crate) struct Session<'a> {
    pub(crate) objects: Objects,
    timeout: Duration,
    on_wait: OnWait<'a>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(client: &ClusterClient, timeout: Duration, on_wait: OnWait<'a>) -> Self {
        Self { objects: client.objects(), timeout, on_wait }
    }

    pub(crate) async fn until_rolled_out(&self, workload: &ObjectRef) -> Result<(), StepError> {
        self.until(|| async {
            match self.objects.rollout(workload).await? {
                Rollout::Done => Ok(None),
                Rollout::Missing => Err(StepError::new(
                    Reason::PrerequisiteMissing,
                    format!("{workload} was deleted meanwhile"),
                )),
                Rollout::Underway(progress) => Ok(Some(Pending {
                    what: format!("{workload}: {progress}"),
                    reason: progress.obstacle.map_or(Reason::TimedOut, |found| found.cause.into()),
                    done: progress.updated,
                })),
            }
        })
        .await
    }

    pub(crate) async fn until_gone(&self, live: &Value) -> Result<(), StepError> {
        let object = ObjectRef::of(live)?;
        self.until(|| async {
            let now = self.objects.get(&object).await?;
            let same = now.filter(|now| now["metadata"]["uid"] == live["metadata"]["uid"]);
            Ok(same.map(|_| Pending::new(format!("{object} to be deleted"))))
        })
        .await
    }

    /// Waits until the kind that a CustomResourceDefinition defines can be used.
    pub(crate) async fn until_served(&self, definition: &Value) -> Result<(), StepError> {
        let spec = &definition["spec"];
        let kind = text(&spec["names"]["kind"]);
        for version in spec["versions"].as_array().into_iter().flatten() {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let look = || async {
                let is_absent = self.objects.kind(&api_version, kind).await?.is_none();
                Ok(is_absent.then(|| Pending::new(format!("the kind {kind} to be served"))))
            };
            if version["served"] == true {
                self.until(look).await?;
            }
        }
        Ok(())
    }

    /// An outage is waited out too: restarting k3s takes its API server away.
    async fn until<F>(&self, look: impl Fn() -> F) -> Result<(), StepError>
    where
        F: Future<Output = Result<Option<Pending>, StepError>>,
    {
        let (mut since, mut done, mut poll) = (Instant::now(), 0, FIRST_POLL);
        loop {
            let pending = match look().await {
                Ok(None) => return Ok(()),
                Ok(Some(pending)) => pending,
                Err(error) if error.is_transient() => Pending {
                    reason: error.reason,
                    ..Pending::new(format!("the cluster to answer: {error}"))
                },
                Err(error) => return Err(error),
            };
            if pending.done > done {
                (since, done, poll) = (Instant::now(), pending.done, FIRST_POLL);
            }
            if since.elapsed() >= self.timeout {
                let message = format!("waited {} s for {}", self.timeout.as_secs(), pending.what);
                return Err(StepError::new(pending.reason, message));
            }
            (self.on_wait)(&format!("waiting for {}", pending.what));
            sleep(poll).await;
            poll = LONGEST_POLL.min(poll * 5 / 4);
        }
    }
}
