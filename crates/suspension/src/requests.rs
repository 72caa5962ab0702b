//! What a cluster's namespaces ask for in their status annotation.

use std::collections::BTreeMap;

use berth_kube::system_namespaces::is_never_suspended;
use berth_kube::{Annotated, ClusterClient};
use berth_model::Namespace;
use berth_model::tenant::AnnotationKey;
use berth_operations::Failure;

use super::Direction;
use super::annotation::{self, NORMAL};
use super::failures::Failures;

/// What a namespace's annotation asks for. A system namespace cannot ask.
pub fn requested(name: &Namespace, annotated: &Annotated) -> Option<Direction> {
    Direction::asked_by(&annotated.value).filter(|_| !is_never_suspended(name.as_str()))
}

/// Sets each annotation that has an unknown value to `Normal`.
pub async fn reset_unknown(
    client: &ClusterClient,
    key: &AnnotationKey,
    found: &BTreeMap<Namespace, Annotated>,
) -> Result<(), Failure> {
    let (objects, mut failures) = (client.objects(), Failures::default());
    for (name, Annotated { value, .. }) in found {
        if value != NORMAL
            && Direction::asked_by(value).is_none()
            && !is_never_suspended(name.as_str())
        {
            tracing::info!(namespace = %name, "its annotation has an unknown value, and is set to {NORMAL}");
            failures.check(annotation::reset(&objects, name, key.as_str(), value).await);
        }
    }
    failures.finish()
}
