//! Keeps one watcher running for each cluster that the database assigns to this prober.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use berth_bus::ProbeRequest;
use berth_model::ClusterId;
use berth_store::{Assignment, Holder, LEASE_DURATION};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::Shared;
use crate::requests::Requests;
use crate::watcher::Watcher;

const RENEW_EVERY: Duration = Duration::from_secs(1);

struct Watched {
    assignment: Assignment,
    requests: watch::Sender<Requests>,
    task: AbortHandle,
}

pub(crate) struct Fleet {
    shared: Arc<Shared>,
    holder: Holder,
    is_ready: watch::Sender<bool>,
    watched: HashMap<ClusterId, Watched>,
    tasks: JoinSet<Infallible>,
}

impl Fleet {
    pub(crate) fn new(shared: Arc<Shared>, holder: Holder, is_ready: watch::Sender<bool>) -> Self {
        Self { shared, holder, is_ready, watched: HashMap::new(), tasks: JoinSet::new() }
    }

    pub(crate) async fn run(
        mut self,
        mut incoming: mpsc::Receiver<ProbeRequest>,
        shutdown: CancellationToken,
    ) -> Result<()> {
        let mut waiting = Vec::<ProbeRequest>::new();
        loop {
            // A request may follow a change to its cluster, so the database is read first.
            self.renew().await;
            for request in waiting.drain(..) {
                for watched in request.clusters.iter().filter_map(|id| self.watched.get(id)) {
                    watched.requests.send_modify(|all| all.add(&request));
                }
            }
            while let Some(Err(ended)) = self.tasks.try_join_next() {
                if ended.is_panic() {
                    bail!("a cluster's watcher died: {ended}");
                }
            }
            tokio::select! {
                1.. = incoming.recv_many(&mut waiting, usize::MAX) => {}
                () = tokio::time::sleep(RENEW_EVERY) => {}
                () = shutdown.cancelled() => break,
            }
        }
        self.tasks.shutdown().await;
        Ok(self.shared.store.release_leases(&self.holder).await?)
    }

    async fn renew(&mut self) {
        let renewed_at = Instant::now();
        let claimed = self.shared.store.claim_clusters(&self.holder).await;
        self.is_ready.send_replace(claimed.is_ok());
        match claimed {
            Ok(assignments) => {
                self.follow(assignments);
                self.shared.lease_end.send_replace(renewed_at + LEASE_DURATION);
            }
            Err(error) => tracing::warn!(%error, "cannot renew the lease on the clusters"),
        }
    }

    fn follow(&mut self, assignments: Vec<Assignment>) {
        let mut before = std::mem::take(&mut self.watched);
        for assignment in assignments {
            let watched = match before.remove(&assignment.cluster) {
                Some(old) if old.assignment == assignment => old,
                Some(old) => {
                    old.task.abort();
                    self.watch(assignment, old.requests)
                }
                None => self.watch(assignment, watch::Sender::default()),
            };
            self.watched.insert(watched.assignment.cluster, watched);
        }
        for gone in before.into_values() {
            tracing::info!(cluster = %gone.assignment.name, "no longer watching");
            gone.task.abort();
        }
    }

    fn watch(&mut self, assignment: Assignment, requests: watch::Sender<Requests>) -> Watched {
        let watcher =
            Watcher::new(Arc::clone(&self.shared), assignment.clone(), requests.subscribe());
        let span = tracing::info_span!(target: berth_telemetry::UNTRACED, "watch", cluster = %assignment.name);
        Watched { task: self.tasks.spawn(watcher.run().instrument(span)), assignment, requests }
    }
}
