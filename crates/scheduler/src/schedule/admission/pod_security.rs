//! Whether a namespace's Pod Security level may forbid a pod. Only the cluster knows its exemptions.

use berth_model::demand::Component;
use berth_model::objects::NamespaceSettings;

const ENFORCED_LEVEL: &str = "pod-security.kubernetes.io/enforce";

/// Why it may, unless the cluster has been asked.
pub(super) fn doubt(
    component: &Component,
    namespace: &str,
    settings: &NamespaceSettings,
) -> Option<String> {
    let level = settings.labels.get(ENFORCED_LEVEL)?;
    if level == "privileged" || component.verified().is_some_and(|it| it.is_current) {
        return None;
    }
    let breach = match component.pod.as_ref().and_then(|pod| pod.breaches.as_ref()) {
        Some(breaches) if level == "baseline" => breaches.baseline.as_deref()?,
        Some(breaches) => breaches.restricted.as_deref()?,
        // An ordinary pod meets the baseline level, and not the restricted one.
        None if level == "baseline" => return None,
        None => "has a security context that Berth does not see",
    };
    Some(format!(
        "namespace {namespace} enforces the {level} level, and {} {breach}",
        component.name
    ))
}
