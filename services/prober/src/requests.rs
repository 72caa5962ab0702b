//! Merges the leader's requests for one cluster, so that one probe answers all that came before it.

use berth_bus::ProbeRequest;
use berth_model::observation::ProbeId;

/// The latest request of each kind.
#[derive(Clone, Default)]
pub(crate) struct Requests {
    pub(crate) latest: ProbeId,
    /// What the latest says of its leader.
    pub(crate) takes_changes: bool,
    /// Needs an observation: a heartbeat will not do.
    pub(crate) observation: ProbeId,
    /// Needs every check to run again.
    pub(crate) recheck: ProbeId,
    /// Came from a traced call, with this `traceparent`.
    pub(crate) traced: (ProbeId, String),
}

impl Requests {
    pub(crate) fn add(&mut self, request: &ProbeRequest) {
        let ProbeRequest { id, takes_heartbeat, rechecks, .. } = *request;
        if id > self.latest {
            (self.latest, self.takes_changes) = (id, request.takes_changes);
        }
        if !takes_heartbeat {
            self.observation = self.observation.max(id);
        }
        if rechecks {
            self.recheck = self.recheck.max(id);
        }
        if !request.trace_context.is_empty() {
            self.traced = (id, request.trace_context.clone());
        }
    }
}
