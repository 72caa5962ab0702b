//! Asks the probers for reports, and wakes the use cases that wait for one.

use std::time::Duration;

use berth_bus::ProbeRequest;
use berth_model::ClusterId;
use berth_model::observation::ProbeId;
use tokio::sync::oneshot;

use super::LeaderState;

/// The least that answers a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// A heartbeat, where nothing has changed.
    Heartbeat,
    Observation,
    /// An observation, with every check run afresh by the cluster's current settings.
    Everything,
}

pub(crate) struct PendingReport(oneshot::Receiver<()>);

impl PendingReport {
    /// Whether the ledger took the report in within `limit`.
    pub(crate) async fn arrives_within(self, limit: Duration) -> bool {
        matches!(tokio::time::timeout(limit, self.0).await, Ok(Ok(())))
    }
}

struct Waiter {
    cluster: ClusterId,
    probe: ProbeId,
    sender: oneshot::Sender<()>,
}

#[derive(Default)]
pub(super) struct Probes {
    /// Sent after the next commit, so that a prober finds the cluster as the step left it.
    pub(super) unsent: Vec<ProbeRequest>,
    waiters: Vec<Waiter>,
}

impl LeaderState {
    pub(crate) fn probe(&mut self, cluster: ClusterId, depth: Depth) -> PendingReport {
        let (sender, receiver) = oneshot::channel();
        let probe = self.request(vec![cluster], depth);
        self.probes.waiters.push(Waiter { cluster, probe, sender });
        self.wake_waiters();
        PendingReport(receiver)
    }

    fn request(&mut self, clusters: Vec<ClusterId>, depth: Depth) -> ProbeId {
        let id = self.ledger.new_probe_id();
        self.probes.unsent.push(ProbeRequest {
            clusters,
            id,
            takes_heartbeat: depth == Depth::Heartbeat,
            takes_changes: true,
            rechecks: depth == Depth::Everything,
            trace_context: berth_telemetry::trace_context(),
        });
        id
    }

    /// A request may be lost, so whatever is still missing is asked for again.
    pub(super) fn repeat_requests(&mut self) {
        self.wake_waiters();
        let mut awaited = self.ledger.clusters_to_greet();
        awaited.extend(self.probes.waiters.iter().map(|waiter| waiter.cluster));
        for (clusters, depth) in [
            (self.ledger.clusters_to_observe(), Depth::Observation),
            (self.ledger.clusters_to_recheck(), Depth::Everything),
            (awaited, Depth::Heartbeat),
        ] {
            if !clusters.is_empty() {
                self.request(clusters, depth);
            }
        }
    }

    pub(super) fn wake_waiters(&mut self) {
        let is_done =
            |w: &mut Waiter| w.sender.is_closed() || self.ledger.has_answered(w.cluster, w.probe);
        for waiter in self.probes.waiters.extract_if(.., is_done) {
            waiter.sender.send(()).ok();
        }
    }
}
