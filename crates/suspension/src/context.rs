//! What one step needs of a cluster: its objects, and the notes on what was changed there.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_kube::objects::{ObjectRef, Objects};
use berth_kube::workloads::Scale;
use berth_model::Reason;
use berth_model::cluster::Cluster;
use berth_operations::{Failure, FailureReason, Run};
use berth_store::{Restraints, Subject};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// Notes in one transaction, which is to end well within the database's deadline.
const NOTES_AT_ONCE: usize = 100;

/// How to undo one change. It has no `Debug`, since a pod's spec may hold secrets.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Undo {
    /// Give a controller this scale.
    Set(ObjectRef, Scale),
    /// Create this pod or RoleBinding.
    Create(Value),
    Enable,
}

pub(super) struct ClusterContext<'a> {
    pub(super) run: &'a Run,
    pub(super) cluster: Cluster,
    pub(super) objects: Objects,
    start: Instant,
}

impl<'a> ClusterContext<'a> {
    pub(super) async fn open(run: &'a Run) -> Result<Self, Failure> {
        let name = run.cluster_name()?;
        let (cluster, objects) = (run.cluster(name).await?, run.connect(name).await?.objects());
        Ok(Self { run, cluster, objects, start: Instant::now() })
    }

    pub(super) fn restraints(&self) -> Restraints<'_> {
        self.run.store().restraints(&self.cluster)
    }

    /// Returns once the notes are durable. One that was taken before stands, so a repeat cannot
    /// replace what an object was with what the suspension made of it.
    pub(super) async fn remember(
        &self,
        subject: &Subject,
        notes: &[(&str, Undo)],
    ) -> Result<(), Failure> {
        for notes in notes.chunks(NOTES_AT_ONCE) {
            let mut writes = Vec::new();
            for (name, undo) in notes {
                let text = serde_json::to_string(undo)?.into();
                writes.push(self.restraints().note(subject, name, &text)?);
            }
            self.run.apply(writes).await?;
        }
        Ok(())
    }

    pub(super) async fn recall(
        &self,
        subject: &Subject,
    ) -> Result<BTreeMap<String, Undo>, Failure> {
        let mut notes = BTreeMap::new();
        for (name, sealed) in self.restraints().notes(subject).await? {
            // The parser's own error might quote the note.
            let unreadable =
                |_| Failure::new(Reason::Internal, format!("the note on {name} cannot be read"));
            let undo = serde_json::from_str(sealed.expose_secret()).map_err(unreadable)?;
            notes.insert(name, undo);
        }
        Ok(notes)
    }

    /// As soon as a change is undone, so that a later attempt does not undo the tenant's own.
    pub(super) async fn forget(&self, subject: &Subject, name: &str) -> Result<(), Failure> {
        self.run.apply(vec![self.restraints().strike(subject, name)]).await
    }

    /// Waits a little for `what`, or fails with `reason` once the step has taken `limit`.
    pub(super) async fn pause(
        &self,
        what: &str,
        limit: Duration,
        reason: FailureReason,
    ) -> Result<(), Failure> {
        let waited = self.start.elapsed();
        if waited >= limit {
            return Err(Failure::new(reason, format!("waited {} s for {what}", limit.as_secs())));
        }
        self.run.waiting(&format!("waiting for {what}"));
        sleep((waited / 8).clamp(FIRST_POLL, LONGEST_POLL)).await;
        Ok(())
    }
}
