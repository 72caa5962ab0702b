//! Whether a DaemonSet has done all that it can while some nodes are down.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;

use super::{Kind, Typed, Workload};
use crate::ListParams;
use crate::objects::{ObjectExt, ObjectRef, Objects, Result, Selector};

/// Counts the changes of a DaemonSet's template. Its controller copies it to each pod's label.
const TEMPLATE: &str = "deprecated.daemonset.template.generation";
const TEMPLATE_OF_POD: &str = "pod-template-generation";

fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|it| &it.conditions).flatten();
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

/// Until it is bound, a DaemonSet's pod names its node in its affinity.
pub(super) fn node_of(pod: &Workload) -> Option<&String> {
    let Typed::Pod(pod, _) = pod.typed() else { return None };
    pod.node_name.as_ref().or_else(|| {
        let affinity = pod.affinity.as_ref()?.node_affinity.as_ref()?;
        let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
        let field = required.node_selector_terms.first()?.match_fields.as_ref()?.first()?;
        field.values.as_ref()?.first()
    })
}

impl Objects {
    /// Whether it has a current, ready pod on each of its nodes that is ready, and on at least one.
    /// It is false for any other kind of workload.
    pub async fn is_rolled_out_on_ready_nodes(&self, workload: &ObjectRef) -> Result<bool> {
        if Kind::of(&workload.api_version, &workload.kind) != Some(Kind::DaemonSet) {
            return Ok(false);
        }
        let Some(live) = self.workload(workload).await? else { return Ok(false) };
        let Typed::DaemonSet(spec, status) = live.typed() else { return Ok(false) };
        let available = status.number_available.unwrap_or(0);
        if status.observed_generation < live.metadata.generation || available == 0 {
            return Ok(false);
        }
        let selector = Selector::try_from(spec.selector.clone());
        let selector = selector.map(|it| it.to_string()).unwrap_or_default();
        let mut pods = self.workloads(Kind::Pod, workload.namespace.as_deref(), &selector).await?;
        pods.retain(|pod| pod.controller().is_some_and(|owner| owner.uid == live.uid_str()));
        let is_done = |pod: &Workload| {
            let is_current = pod.label(TEMPLATE_OF_POD) == live.annotation(TEMPLATE);
            (is_current || live.exempt_from_rollout() > 0)
                && pod.is("Ready")
                && !pod.is_terminating()
        };
        let mut covered = BTreeSet::new();
        for pod in &pods {
            match node_of(pod) {
                Some(node) if is_done(pod) || self.is_down(node).await? => covered.insert(node),
                _ => return Ok(false),
            };
        }
        let wanted = status.desired_number_scheduled.unsigned_abs() as usize;
        Ok(pods.iter().any(is_done) && covered.len() >= wanted)
    }

    /// Berth's roles allow a list of nodes, and not a get.
    pub(super) async fn is_down(&self, node: &str) -> Result<bool> {
        let named = ListParams::default().fields(&format!("metadata.name={node}"));
        Ok(self.list_as::<Node>(None, named).await?.iter().any(|node| !is_ready(node)))
    }
}
