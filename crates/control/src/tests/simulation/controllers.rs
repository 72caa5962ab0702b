//! The model's Deployment, DaemonSet and Job controllers.

use super::application::Kind;
use super::cluster::{Cluster, Condition, Pod, Workload};

impl Cluster {
    /// Moves a workload towards its spec, and creates at most `most` pods.
    pub fn reconcile(&mut self, workload: Workload, most: usize) {
        let Workload { owner, spec, succeeded, .. } = workload;
        let (new, old): (Vec<Pod>, Vec<Pod>) = (self.pods.iter())
            .filter(|pod| pod.is_of(owner, spec.name) && !pod.is_terminating)
            .partition(|pod| pod.template.is_some_and(|it| it.has_template_of(&spec)));
        let allowed = match spec.kind {
            Kind::DaemonSet => return self.reconcile_daemons(workload, &old, most),
            Kind::Job => spec.replicas - succeeded,
            Kind::Recreate => {
                self.delete(|pod| old.contains(pod));
                let is_stopping = |pod: &Pod| pod.is_of(owner, spec.name) && pod.is_terminating;
                if self.pods.iter().any(is_stopping) { 0 } else { spec.replicas }
            }
            Kind::RollingUpdate { .. } => {
                let available = new.iter().filter(|pod| pod.is_running()).count();
                let unavailable = usize::from(spec.surge() == 0);
                let kept = old.len().min(spec.replicas.saturating_sub(available + unavailable));
                self.delete(|pod| old[kept..].contains(pod));
                spec.replicas.min(spec.replicas + spec.surge() - kept)
            }
        };
        self.delete(|pod| new.iter().skip(spec.replicas).any(|surplus| surplus == pod));
        for _ in 0..allowed.saturating_sub(new.len()).min(most) {
            self.create(Some(owner), Some(spec), spec.size);
        }
    }

    /// A daemon tolerates a cordon. Its pod is created only where it can be bound at once.
    fn reconcile_daemons(&mut self, workload: Workload, old: &[Pod], most: usize) {
        let Workload { owner, spec, .. } = workload;
        self.delete(|pod| old.first() == Some(pod));
        let lacks_pod = |node: &usize| {
            self.nodes[*node].condition != Condition::NotReady
                && spec.size.fits_in(self.unrequested(*node))
                && !self.pods.iter().any(|it| it.is_of(owner, spec.name) && it.node == Some(*node))
        };
        for node in (0..self.nodes.len()).filter(lacks_pod).take(most).collect::<Vec<_>>() {
            self.create(Some(owner), Some(spec), spec.size);
            self.pods.last_mut().unwrap().node = Some(node);
        }
    }
}
