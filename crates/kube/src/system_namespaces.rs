//! Which namespaces belong to the cluster or to Berth, and not to a tenant.
//!
//! Three features ask, and each adds to the one list what its own mistake would cost.

/// Marks an object as made by a bootstrap. Its value names the step.
pub const BOOTSTRAP_LABEL: &str = "berth.dev/bootstrap";

fn has_system_prefix(name: &str) -> bool {
    name.starts_with("kube-") || name.starts_with("openshift-")
}

/// Whether stopping its pods could break the cluster. Berth's own namespaces take their names from
/// a profile, so a suspension knows those by [`BOOTSTRAP_LABEL`] instead.
pub fn is_never_suspended(name: &str) -> bool {
    has_system_prefix(name) || matches!(name, "default" | "openshift")
}

/// Whether no tenant may be given a namespace of this name: it would escape a suspension, or take
/// a name that a later bootstrap needs.
pub fn is_reserved(name: &str) -> bool {
    is_never_suspended(name) || name.starts_with("berth-")
}

/// Whether its workloads came with the cluster, so that adopting skips them. Users do run their
/// own in `default`.
pub fn is_infrastructure(name: &str) -> bool {
    let is_vendors = name.starts_with("gke-") || name.starts_with("cattle-");
    has_system_prefix(name) || is_vendors || name.ends_with("-system")
}
