//! What a caller should know about a request that was carried out all the same.

use std::fmt;

use super::{Concern, ScaleUp, Subject};
use crate::pool::Strategy;
use crate::{
    AllocationId, Bytes, ClusterName, ComponentName, Error, PoolName, Region, Resources,
    TenantName, listed,
};

/// How the text of [`Warning::ReplicasNotHeld`] and [`Warning::SurgeNotHeld`] starts.
const NOT_HELD: &str = "no room is held for";

/// A variant's name is its stable [`Self::reason`]. Callers from before there were reasons match
/// on the text, so the wording is fixed too.
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    /// A request that replaces an allocation gives no demand, and does not inherit one.
    DefaultDemand,
    /// `limit` and `request` are written as they are shown.
    LimitRaised {
        component: ComponentName,
        resource: String,
        limit: String,
        request: String,
    },
    /// A quantity of bytes that ends in `m`.
    Millibytes {
        field: String,
        quantity: String,
    },
    NoWorkload,
    /// `objects` are the first few that raise it, as `Kind/name`, and there are `more` besides.
    Manifest {
        concern: Concern,
        objects: Vec<String>,
        more: usize,
    },
    /// Repeats [`super::Decision::fallback_reason`].
    Fallback(String),
    /// A region is preferred, but the strategy is this one.
    RegionIgnored(Strategy),
    /// Excluded clusters that are not registered.
    UnknownClusters(Vec<ClusterName>),
    CreationOrder {
        order: Vec<ComponentName>,
        /// Whether the request's own order strands a pod. Otherwise some order might.
        is_certain: bool,
    },
    ScaleUp(Vec<ScaleUp>),
    /// How many pods in an adoption's scope belong to other allocations.
    PodsLeftOut(usize),
    /// An adopted namespace's label names this tenant, and the request does not.
    TenantLabelUnused(TenantName),
    /// An adoption asks for the tenant of a namespace that has no such label.
    NoTenantLabel,
    /// An adoption records no storage, though its claims are bound to this much.
    ClaimsUnused(Bytes),
    NotChecked {
        what: Subject,
        why: String,
    },
    /// These components' pods are given larger requests than they declare.
    RequestsRaised(Vec<(ComponentName, Resources)>),
    /// In a dry run, admission changed these components, each in these ways.
    PodsChanged(Vec<(ComponentName, Vec<String>)>),
    /// It accepted the object in a dry run, with this remark.
    ServerWarning {
        object: String,
        text: String,
    },
    /// A verified allocation has new pods or a new cluster.
    NotVerifiedAgain,
    /// The cluster was passed over only for a taint that is named after an extended resource.
    TaintMayBeTolerated {
        cluster: ClusterName,
        taint: String,
        /// What could not be asked, if the cluster has had a dry run.
        unasked: Option<String>,
    },
    /// These components have no node for a surge, and may not do without.
    NeverRolls(Vec<ComponentName>),
    /// No pod mounts a claim that could not get a volume, for this reason.
    ClaimStaysPending(String),
    /// An adopted application's cluster is not in the pool that a move would use.
    OutsidePool(PoolName),
    /// Nor does it match its cluster selector.
    OutsideSelector,
    /// These components keep `release_when_finished` from taking effect.
    NeverFinishes(Vec<ComponentName>),
    /// A move holds what the pods request, which is more than was declared.
    LargerSize,
    VolumesStay(ClusterName),
    /// `None` is a cluster with no region.
    OtherRegion {
        from: Region,
        to: Option<Region>,
    },
    /// A replacement's pods would be in the namespace of this allocation, on its new cluster.
    NamespaceShared(AllocationId),
    /// A resize to the observed size has counted this many Pending pods.
    PendingCounted(u32),
    ReplicasNotHeld(u32),
    SurgeNotHeld {
        cause: String,
    },
    /// With the refusal that the resume would have had.
    ResumedByForce(Error),
}

impl Warning {
    /// For programs.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Manifest { concern, .. } => concern.into(),
            Self::NotChecked { what, .. } => what.into(),
            other => other.into(),
        }
    }

    /// Whether it says that a rule or a workload was not checked, which a strict request refuses.
    pub fn is_unchecked(&self) -> bool {
        match self {
            Self::Manifest { concern, .. } => concern.is_unchecked(),
            Self::NotChecked { .. } => true,
            _ => false,
        }
    }

    /// Whether `text`, from a reply, is a [`Self::ReplicasNotHeld`] or a [`Self::SurgeNotHeld`].
    pub fn is_capacity_not_held(text: &str) -> bool {
        text.starts_with(NOT_HELD)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DefaultDemand => f.write_str(
                "no demand is given, so one default component is placed; set inherit to move the \
                 allocation's own",
            ),
            Self::LimitRaised { component, resource, limit, request } => write!(
                f,
                "component {component}: the {resource} limit of {limit} is below the request, and \
                 was raised to {request}"
            ),
            Self::Millibytes { field, quantity } => {
                write!(f, "{field}: {quantity} counts thousandths of a byte; is Mi meant?")
            }
            Self::NoWorkload => {
                f.write_str("the manifests hold no workload, so no room is held for pods")
            }
            Self::Manifest { concern, objects, more: 0 } => {
                write!(f, "{}: {concern}", objects.join(", "))
            }
            Self::Manifest { concern, objects, more } => {
                write!(f, "{} and {more} more: {concern}", objects.join(", "))
            }
            Self::Fallback(reason) => f.write_str(reason),
            Self::RegionIgnored(strategy) => write!(
                f,
                "preferred_region counts only under REGION_BASED, and the strategy is {}; to \
                 require a region, use cluster_selector",
                <&str>::from(strategy),
            ),
            Self::UnknownClusters(names) => {
                write!(f, "exclude_clusters names no cluster: {}", listed(names))
            }
            Self::CreationOrder { order, is_certain } => write!(
                f,
                "create the pods in this order, since in {} not fit: {}",
                if *is_certain { "the order given one would" } else { "another order one might" },
                listed(order),
            ),
            Self::ScaleUp(needed) => write!(
                f,
                "a scale-up is expected, and some pods will be Pending until these nodes come: {}",
                listed(needed.iter().map(|up| format!("{} of {}", up.nodes, up.template))),
            ),
            Self::PodsLeftOut(pods) => write!(f, "{pods} pod(s) of other allocations are left out"),
            Self::TenantLabelUnused(tenant) => write!(
                f,
                "the namespace is labelled berth.dev/tenant={tenant}, which is not used; to use \
                 it, set tenant_from_namespace"
            ),
            Self::NoTenantLabel => {
                f.write_str("the namespace has no berth.dev/tenant label, so it gets no tenant")
            }
            Self::ClaimsUnused(size) => write!(
                f,
                "it has bound volume claims of {}, which are not counted; to count them, set \
                 storage_from_claims",
                size.readable(),
            ),
            Self::NotChecked { what, why } => write!(f, "not checked: {what}: {why}"),
            Self::RequestsRaised(raised) => {
                let size = |(name, requests): &(ComponentName, Resources)| {
                    let amounts = requests.quantities().into_iter();
                    format!(
                        "{name} ({})",
                        listed(amounts.map(|(name, amount)| format!("{name} {amount}")))
                    )
                };
                let sizes = listed(raised.iter().map(size));
                write!(
                    f,
                    "a LimitRange or a RuntimeClass raises the requests of each pod of {sizes}"
                )
            }
            Self::PodsChanged(changed) => write!(
                f,
                "the cluster changes these, and they count as changed: {}",
                listed(changed.iter().map(|(name, ways)| format!("{name} ({})", listed(ways)))),
            ),
            Self::ServerWarning { object, text } => {
                write!(f, "the API server warns of {object}: {text}")
            }
            Self::NotVerifiedAgain => f.write_str(
                "it is not verified again: its pods are taken to get what admission added before",
            ),
            Self::TaintMayBeTolerated { cluster, taint, unasked } => {
                write!(
                    f,
                    "it would fit on {cluster} but for the taint {taint}, which the \
                     ExtendedResourceToleration plugin tolerates where it is on: add the toleration"
                )?;
                match unasked {
                    Some(why) => write!(f, "; the dry run could not tell: {why}"),
                    None => f.write_str(", or allocate with verify"),
                }
            }
            Self::NeverRolls(names) => write!(
                f,
                "{} can start but never roll, since its anti-affinity or host port leaves no node \
                 for one more pod, and no old pod may stop first: set maxUnavailable to 1 or more, \
                 or change its strategy",
                listed(names),
            ),
            Self::ClaimStaysPending(why) => write!(f, "a claim will stay Pending: {why}"),
            Self::OutsidePool(pool) => {
                write!(f, "its cluster is not in pool {pool}, to which a drain would move it")
            }
            Self::OutsideSelector => f.write_str("its cluster does not match its cluster_selector"),
            Self::NeverFinishes(names) => write!(
                f,
                "release_when_finished has no effect, since these are not Jobs: {}",
                listed(names),
            ),
            Self::LargerSize => f.write_str(
                "its pods request more than was declared, so room is held for what they request",
            ),
            Self::VolumesStay(cluster) => {
                write!(f, "it has volumes, whose data stays on {cluster} unless you copy it")
            }
            Self::OtherRegion { from, to: Some(to) } => {
                write!(f, "it leaves the region {from} for {to}")
            }
            Self::OtherRegion { from, to: None } => {
                write!(f, "it leaves the region {from} for a cluster that has no region")
            }
            Self::NamespaceShared(other) => write!(
                f,
                "on its new cluster, allocation {other} has the same namespace and pods: deploy it \
                 to another namespace, or move it elsewhere"
            ),
            Self::PendingCounted(pods) => {
                write!(f, "{pods} Pending pod(s) are counted too, and may not fit")
            }
            Self::ReplicasNotHeld(count) => write!(f, "{NOT_HELD} {count} of its replicas"),
            Self::SurgeNotHeld { cause } => {
                write!(f, "{NOT_HELD} the rollout's surge, so old pods must go first: {cause}")
            }
            Self::ResumedByForce(refusal) => write!(f, "resumed by force: {refusal}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_warnings_about_capacity_that_is_not_held_are_recognised_from_their_text() {
        let objects = vec!["Deployment/web".into()];
        for (warning, is_recognised) in [
            (Warning::ReplicasNotHeld(2), true),
            (Warning::SurgeNotHeld { cause: "no node fits web".into() }, true),
            (Warning::NoWorkload, false),
            (Warning::Manifest { concern: Concern::NodeName, objects, more: 0 }, false),
            (Warning::CreationOrder { order: Vec::new(), is_certain: true }, false),
            (Warning::ScaleUp(Vec::new()), false),
        ] {
            assert_eq!(
                Warning::is_capacity_not_held(&warning.to_string()),
                is_recognised,
                "{warning}"
            );
        }
    }
}
