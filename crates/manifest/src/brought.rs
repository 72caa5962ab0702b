//! Reads what manifests have besides pods: the classes, claims and policies that they bring along,
//! the kinds that a cluster must serve, and how many objects a quota would count.

use std::collections::BTreeSet;

use berth_model::demand::Brought;
use berth_model::objects::{
    self, Claim, ClusterObjects, CsiDriver, DeviceClass, Kind, LimitRange, NamespaceSettings,
    Plain, PriorityClass, ResourceClaim, ResourceClaimTemplate, ResourceQuota, RuntimeClass,
    StorageClass, Volume,
};

use crate::Source;
use crate::field::{Field, Read};

/// What every Kubernetes since 1.21 serves, so that the usual request needs no discovery.
const ALWAYS_SERVED: [(&str, &str); 7] = [
    (
        "v1",
        "ConfigMap Endpoints LimitRange Namespace PersistentVolume PersistentVolumeClaim Pod ReplicationController ResourceQuota Secret Service ServiceAccount",
    ),
    ("apps/v1", "DaemonSet Deployment ReplicaSet StatefulSet"),
    ("batch/v1", "CronJob Job"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("networking.k8s.io/v1", "Ingress IngressClass NetworkPolicy"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
];

pub(crate) fn read(applied: &[&Source]) -> Read<Brought> {
    let (mut brought, defined) = (Brought::default(), defined_kinds(applied)?);
    for object in applied {
        for add in [
            add::<NamespaceSettings>,
            add::<ResourceQuota>,
            add::<LimitRange>,
            add::<RuntimeClass>,
            add::<PriorityClass>,
            add::<StorageClass>,
            add::<Claim>,
            add::<Volume>,
            add::<CsiDriver>,
            add::<DeviceClass>,
            add::<ResourceClaim>,
            add::<ResourceClaimTemplate>,
        ] {
            add(object, &mut brought.objects)?;
        }
        let is_listed = |(version, kinds): &(&str, &str)| {
            *version == object.api_version && kinds.split(' ').any(|kind| kind == object.kind)
        };
        if !ALWAYS_SERVED.iter().any(is_listed) {
            brought.kinds.insert((object.api_version.clone(), object.kind.clone()));
        }
        let counts =
            brought.counts.entry(object.namespace.clone().unwrap_or_default()).or_default();
        for (name, count) in counted_as(object) {
            *counts.entry(name).or_default() += count;
        }
    }
    brought.kinds.retain(|kind| !defined.contains(kind));
    Ok(brought)
}

/// An object or a template, as it would be created.
pub(crate) fn plain<T: Plain>(given: &Field<'_>) -> Read<Option<T>> {
    check_words(T::KIND, given)?;
    Ok(given.parse::<T>()?.unused().with_metadata(given.get("metadata")?.parse()?))
}

/// An API server refuses any other word here, and Berth would take it for the default.
fn check_words(kind: &str, given: &Field<'_>) -> Read<()> {
    const MODES: [&str; 4] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"];
    const SCOPES: [&str; 7] = [
        "Terminating",
        "NotTerminating",
        "BestEffort",
        "NotBestEffort",
        "PriorityClass",
        "CrossNamespacePodAffinity",
        "VolumeAttributesClass",
    ];
    let items = |path| given.get(path)?.items();
    match kind {
        Claim::KIND | Volume::KIND => {
            items("spec.accessModes")?.iter().try_for_each(|it| it.choice(MODES).map(drop))
        }
        ResourceQuota::KIND => {
            items("spec.scopes")?.iter().try_for_each(|it| it.choice(SCOPES).map(drop))
        }
        StorageClass::KIND => {
            given.get("volumeBindingMode")?.choice(["Immediate", "WaitForFirstConsumer"]).map(drop)
        }
        LimitRange::KIND => items("spec.limits")?.iter().try_for_each(|limits| {
            let kind = limits.get("type")?;
            // One with a domain is an extension's.
            if !kind.text()?.contains('/') {
                kind.choice(["Container", "Pod", "PersistentVolumeClaim"])?;
            }
            Ok(())
        }),
        _ => Ok(()),
    }
}

fn add<T: Plain>(object: &Source, objects: &mut ClusterObjects) -> Read<()> {
    if (object.group(), &*object.kind) == (objects::group_of(T::API_VERSION), T::KIND) {
        let root = object.root();
        let namespace = root.get("metadata.namespace")?.name()?;
        let name = root.get("metadata.name")?.name()?;
        let key = objects::key(if T::IS_NAMESPACED { namespace } else { "" }, name);
        T::table_mut(objects).set(key, plain(&root)?);
    }
    Ok(())
}

/// The API version and name of each kind whose CRD is among the objects.
pub(crate) fn defined_kinds(objects: &[&Source]) -> Read<BTreeSet<(String, String)>> {
    let mut served = BTreeSet::new();
    for object in objects {
        if (object.group(), &*object.kind) != ("apiextensions.k8s.io", "CustomResourceDefinition") {
            continue;
        }
        let spec = object.root().get("spec")?;
        let (group, kind) = (spec.get("group")?.name()?, spec.get("names.kind")?.name()?);
        for version in spec.get("versions")?.items()? {
            if version.get("served")?.flag()? {
                served.insert((format!("{group}/{}", version.get("name")?.name()?), kind.into()));
            }
        }
    }
    Ok(served)
}

/// The names under which a quota counts an object. Pods and claims are counted from the demand.
fn counted_as(object: &Source) -> Vec<(String, u32)> {
    let kind = object.kind.to_lowercase();
    let plural = match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    let mut counts = match (object.group(), plural.as_str()) {
        ("", "pods" | "persistentvolumeclaims") => return Vec::new(),
        ("", _) => vec![(format!("count/{plural}"), 1)],
        (group, _) => vec![(format!("count/{plural}.{group}"), 1)],
    };
    match (object.group(), plural.as_str()) {
        ("apps", "deployments") => counts.push(("count/replicasets.apps".into(), 1)),
        ("", "services") => {
            let spec = &object.value["spec"];
            let is_balanced = spec["type"] == "LoadBalancer";
            let has_node_ports = spec["type"] == "NodePort"
                || (is_balanced && spec["allocateLoadBalancerNodePorts"].as_bool() != Some(false));
            let ports = spec["ports"].items().iter().map(|_| u32::from(has_node_ports)).sum();
            counts.push(("services.loadbalancers".into(), is_balanced.into()));
            counts.push(("services.nodeports".into(), ports));
        }
        _ => {}
    }
    counts.retain(|(_, count)| *count > 0);
    counts
}
