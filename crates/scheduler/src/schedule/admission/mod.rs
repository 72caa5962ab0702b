//! What a cluster's API server makes of a workload's objects: which it refuses, and what it adds to
//! their pods.

mod expansion;
mod limit_range;
mod pod_security;
mod quota;
mod usage;

use std::borrow::Cow;

use berth_model::decision::{Subject, Warning};
use berth_model::demand::{Component, Container, Demand, NodeRules, PodResources, Requirements};
use berth_model::objects::{LimitRange, RuntimeClass};
use berth_model::observation::NUMBERING_LABELS;
use berth_model::{Labels, Resources, listed, quote};

pub(super) use self::quota::{Change, Share, may_share_quota};
use super::{Applicant, Remarks};
use crate::node_set::NodeSet;

/// A demand as a cluster would run it.
pub(crate) struct Admitted<'a> {
    /// With the defaults, the overhead and the node rules that its pods are given.
    pub(crate) demand: Cow<'a, Demand>,
    /// Why the cluster would refuse it, if it would.
    pub(crate) refusal: Option<String>,
    pub(crate) remarks: Remarks,
}

/// `overhead` is what Berth has been told to add to each pod. With no `cluster`, nothing else is added.
pub(crate) fn admit<'a>(
    declared: &'a Demand,
    overhead: Option<&Resources>,
    cluster: Option<(Applicant<'a>, &NodeSet)>,
) -> Admitted<'a> {
    let (mut demand, mut remarks) = (Cow::Borrowed(declared), Remarks::default());
    let mut refusal = None;
    if let Some((applicant, node_set)) = cluster {
        refusal = check_kinds(applicant, declared, &mut remarks).err();
        for (index, component) in declared.components().iter().enumerate() {
            if component.expects_pods() {
                match admit_pod(applicant, component, node_set, &mut remarks) {
                    Ok(Some((requests, rules))) => {
                        let laid = demand.to_mut().component_mut(index);
                        (laid.requests, laid.rules) = (requests, rules);
                    }
                    Ok(None) => {}
                    Err(problem) => refusal = refusal.or(Some(problem)),
                }
            }
        }
        refusal = refusal.or(limit_range::check_claims(applicant, declared).err());
        refusal = refusal.or(expansion::check(applicant, &mut remarks).err());
        if declared.components().iter().any(|it| !it.pod_rules().is_empty()) {
            demand.to_mut().resolve_peers(applicant.scope, &applicant.lookup);
        }
        let pairs = declared.components().iter().zip(demand.components());
        let raised = pairs.filter(|(declared, laid)| declared.requests != laid.requests);
        let raised: Vec<_> = raised.map(|(_, it)| (it.name.clone(), it.requests.clone())).collect();
        if declared.has_outdated_verification() {
            remarks.add(Warning::NotVerifiedAgain);
        }
        if !raised.is_empty() {
            remarks.add(Warning::RequestsRaised(raised));
        }
    }
    for (index, component) in declared.components().iter().enumerate() {
        if component.is_daemon {
            demand.to_mut().component_mut(index).rules.tolerate_as_daemon(false);
        }
        if let Some(overhead) = overhead {
            demand.to_mut().component_mut(index).requests += overhead;
        }
    }
    Admitted { demand, refusal, remarks }
}

fn check_kinds(
    applicant: Applicant<'_>,
    demand: &Demand,
    remarks: &mut Remarks,
) -> Result<(), String> {
    const SHOWN: usize = 3;
    let mut missing = Vec::new();
    for (version, kind) in demand.brought.iter().flat_map(|brought| &brought.kinds) {
        let Some(served) = remarks.known(Subject::Kinds, applicant.lookup.cluster.served.read())
        else {
            break;
        };
        match served.get(version).map_or(Some(false), |kinds| kinds.has(kind)) {
            Some(true) => {}
            Some(false) => missing.push(format!("{} in {}", quote(kind), quote(version))),
            None => remarks.unchecked(Subject::Kinds, format!("{version} is not answering")),
        }
    }
    match missing.len() {
        0 => Ok(()),
        1..=SHOWN => Err(format!("it does not serve {}", listed(missing))),
        all => {
            Err(format!("it does not serve {} and {} more", listed(&missing[..SHOWN]), all - SHOWN))
        }
    }
}

/// A component's containers, unless they are not known or no longer add up to its requests.
fn known_resources(component: &Component) -> Option<&PodResources> {
    let resources = &component.pod.as_ref()?.resources;
    (!resources.containers.is_empty() && resources.requests() == component.requests)
        .then_some(resources)
}

fn runtime_class<'a>(applicant: Applicant<'a>, component: &Component) -> Option<&'a RuntimeClass> {
    applicant.lookup.get(component.pod.as_ref()?.runtime_class.as_ref()?).ok()?
}

/// A component's pod, with its LimitRanges' defaults and its RuntimeClass's overhead. One whose
/// containers are not known is taken to have a single one, which needs no default request.
fn sized<'a>(applicant: Applicant<'a>, component: &'a Component) -> PodResources {
    let known = known_resources(component);
    let mut pod = known.cloned().unwrap_or_else(|| {
        let limits = component.limits.as_ref().map(Resources::to_amounts).unwrap_or_default();
        let resources = Requirements { requests: component.requests.to_amounts(), limits };
        let containers = vec![Container { resources, is_init: false }];
        PodResources { containers, ..PodResources::default() }
    });
    for range in applicant.lookup.policies::<LimitRange>(applicant.namespace(component)).values() {
        limit_range::add_defaults(range, &mut pod, known.is_some());
    }
    if let Some(class) = runtime_class(applicant, component).filter(|_| pod.overhead.is_empty()) {
        pod.overhead.clone_from(class.overhead());
    }
    pod
}

/// The requests and the rules of a component's pods, where the cluster changes them.
fn admit_pod<'a>(
    applicant: Applicant<'a>,
    component: &'a Component,
    node_set: &NodeSet,
    remarks: &mut Remarks,
) -> Result<Option<(Resources, NodeRules)>, String> {
    let (lookup, namespace) = (applicant.lookup, applicant.namespace(component));
    note_unknowns(applicant, component, node_set, remarks);
    if component.pod.is_none() && namespace.is_none() {
        return Ok(None);
    }
    let mut rules = Cow::Borrowed(&component.rules);
    if let Some((name, Ok(Some(settings)))) = namespace.map(|it| (it, applicant.settings(it))) {
        // Berth waits for one of its own to go, and makes it again.
        if settings.is_terminating && !settings.is_made_by_berth() {
            return Err(format!("namespace {name} is being deleted"));
        }
        if let Some(why) = pod_security::doubt(component, name, settings) {
            remarks.unchecked(Subject::PodSecurity, why);
        }
        confine(
            component,
            &mut rules,
            &settings.node_selector,
            &format_args!("namespace {name}"),
            node_set,
        )?;
    }
    if let Some(name) = component.pod.as_ref().and_then(|pod| pod.priority_class.as_ref())
        && let Some(None) =
            remarks.known(Subject::PriorityClass, applicant.priority_class(component))
    {
        return Err(format!("it has no PriorityClass {name}"));
    }
    if let Some(name) = component.pod.as_ref().and_then(|pod| pod.runtime_class.as_ref())
        && let Some(class) = remarks.known(Subject::RuntimeClass, lookup.get::<RuntimeClass>(name))
    {
        let class = class.ok_or_else(|| format!("it has no RuntimeClass {name}"))?;
        let given = known_resources(component).map(|it| &it.overhead).filter(|it| !it.is_empty());
        if given.is_some_and(|given| given != class.overhead()) {
            return Err(format!(
                "the overhead of {} is not that of its RuntimeClass {name}",
                component.name
            ));
        }
        confine(
            component,
            &mut rules,
            class.node_selector(),
            &format_args!("the RuntimeClass {name}"),
            node_set,
        )?;
        // A DaemonSet's controller chooses nodes before this is added.
        class
            .tolerations()
            .filter(|_| !component.is_daemon)
            .for_each(|it| rules.to_mut().tolerate(it));
    }

    let (ranges, quotas) = (lookup.policies(namespace), lookup.policies(namespace));
    let mut requests = component.requests.clone();
    if !ranges.is_empty() || !quotas.is_empty() || runtime_class(applicant, component).is_some() {
        let pod = sized(applicant, component);
        let of_ranges = limit_range::check_pod(&ranges, &pod, &component.name);
        let of_quotas = quota::check_stated(&quotas, applicant, component, &pod);
        for (subject, verdict) in [(Subject::LimitRange, of_ranges), (Subject::Quota, of_quotas)] {
            match verdict {
                Err(problem) if known_resources(component).is_none() => {
                    remarks.unchecked(
                        subject,
                        format!(
                            "only manifests show a pod's containers, and if it has one, {problem}"
                        ),
                    );
                }
                verdict => verdict?,
            }
        }
        requests = pod.requests();
    }
    let is_changed = requests != component.requests || matches!(rules, Cow::Owned(_));
    Ok(is_changed.then(|| (requests, rules.into_owned())))
}

/// Adds a node selector that `source` gives the pods.
fn confine(
    component: &Component,
    rules: &mut Cow<'_, NodeRules>,
    selector: &Labels,
    source: &dyn std::fmt::Display,
    node_set: &NodeSet,
) -> Result<(), String> {
    if selector.is_empty() {
        return Ok(());
    }
    let name = &component.name;
    let merged = rules.node_selector.merged(selector);
    let merged =
        merged.map_err(|key| format!("{name} and {source} select different values of {key}"))?;
    // A DaemonSet's controller does not know of it, and makes a pod for each node all the same.
    let mut nodes = node_set.observation.nodes.iter().filter(|_| component.is_daemon);
    if let Some(node) =
        nodes.find(|it| rules.obstacle(it).is_none() && !selector.are_among(&it.labels))
    {
        return Err(format!("{name} runs on every node, and {source} keeps it off {}", node.name));
    }
    rules.to_mut().node_selector = merged;
    Ok(())
}

/// Names what would apply to a component's pods, and is not known.
fn note_unknowns<'a>(
    applicant: Applicant<'a>,
    component: &'a Component,
    node_set: &NodeSet,
    remarks: &mut Remarks,
) {
    let (objects, rules) = (applicant.lookup.cluster, component.pod_rules());
    if applicant.namespace(component).is_some() {
        remarks.known(Subject::Namespace, objects.namespaces.read());
        remarks.known(Subject::Quota, objects.quotas.read());
        remarks.known(Subject::LimitRange, objects.limit_ranges.read());
    } else if let Some(name) = applicant.identity(component).namespace {
        remarks.unchecked(Subject::Namespace, format!("{name} is another tenant's"));
    } else if node_set.has_namespace_policies {
        let why =
            "the request names no namespace, and some here have quotas, limits or node selectors";
        remarks.unchecked(Subject::Namespace, why);
    }

    if let Some(key) = rules.selected_keys().find(|key| NUMBERING_LABELS.contains(key)) {
        let why = format!("one selects by {key}, and Berth gives each replica that of the first");
        remarks.unchecked(Subject::PodRules, why);
    }
    let mut terms = rules.affinity.iter().chain(&rules.anti_affinity);
    if component.pod.is_some() && node_set.observation.lacks_traits {
        remarks.unchecked(
            Subject::PodRules,
            "the prober is of a release that does not read running pods' rules",
        );
    } else if !rules.affinity.is_empty() && applicant.identity(component).namespace.is_none() {
        remarks.unchecked(
            Subject::PodRules,
            "the request names no namespace, so a pod in any meets its affinity",
        );
    } else if terms.any(|term| term.namespace_selector.as_ref().is_some_and(|it| !it.is_empty())) {
        remarks.known(Subject::PodRules, objects.namespaces.read());
    }
}
