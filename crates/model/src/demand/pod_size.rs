//! Adds a pod's containers up as kube-scheduler does.

use crate::Resources;

/// Takes the containers in the order in which they start: init containers and sidecars as listed,
/// and then the others.
#[derive(Clone, Debug, Default)]
pub struct PodSize {
    running: Resources,
    starting: Resources,
}

impl PodSize {
    /// Counts a sidecar or an ordinary container, which runs for as long as the pod does.
    pub fn add_lasting(&mut self, requests: &Resources) {
        self.running += requests;
    }

    /// Counts an init container, which runs alone but for the sidecars listed before it.
    pub fn add_init(&mut self, mut requests: Resources) {
        requests += &self.running;
        self.starting.raise_to(&requests);
    }

    /// The most that the containers take at any time, resource by resource.
    pub fn peak(mut self) -> Resources {
        self.running.raise_to(&self.starting);
        self.running
    }
}
