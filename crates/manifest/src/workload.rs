//! Reads what a controller does with its pod template: how many pods, and how it rolls them out.

use std::collections::BTreeMap;

use berth_model::decision::Concern;
use berth_model::demand::{MAX_REPLICAS, PodTemplate, Portion, Runs, Scaling};
use berth_model::observation::{NUMBERING_LABELS, QUEUE_LABEL};
use berth_model::{Labels, quote};

use crate::autoscalers::{Autoscalers, Scale};
use crate::catalog::Kind;
use crate::field::{Field, Read};
use crate::kinds::PodSet;
use crate::pod::Pod;
use crate::warnings::Warnings;
use crate::{Reader, Source, claims, digest, peers, security};

/// Labels that differ each time that a Job is created.
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
const A_QUARTER: Portion = Portion::Percent(25);

pub(crate) struct Workload<'a> {
    pub(crate) kind: Kind,
    pub(crate) object: &'a Source,
    /// Another object, which its description reads too.
    pub(crate) referenced: Option<&'a Source>,
    pub(crate) name: &'a str,
    pub(crate) pod: Pod<'a>,
    /// Whether its pods are as their template says, and no operator has to complete them.
    pub(crate) is_whole: bool,
    pub(crate) replicas: u32,
    least_replicas: Option<u32>,
    most_replicas: u32,
    pub(crate) surge: u32,
    max_unavailable: Option<Portion>,
    pub(crate) runs: Option<Runs>,
    /// What tells its pods from the others'.
    pub(crate) pod_labels: Labels,
}

/// What every workload of a text is read with.
pub(crate) struct Context<'r, 'a> {
    pub(crate) reader: &'r Reader,
    pub(crate) autoscalers: Autoscalers<'a>,
    pub(crate) warnings: &'r mut Warnings<'a>,
}

impl<'a> Context<'_, 'a> {
    /// How many replicas count, and how few there may be if that is less than it starts with.
    fn count(&mut self, object: &'a Source, scale: Scale) -> (u32, Option<u32>) {
        let Scale { least, first, most } = scale;
        let count = if self.reader.counts_max_replicas { most } else { first };
        self.warnings.add_if(count < most, Concern::CountedAtMinimum, object);
        (count, (least < count).then_some(least))
    }

    /// `holder` has the labels that Kueue goes by.
    fn stays_suspended(&mut self, object: &'a Source, holder: &Field<'_>) -> bool {
        let stays = holder.value["metadata"]["labels"][QUEUE_LABEL].is_null();
        self.warnings.add_if(stays, Concern::Suspended, object);
        stays
    }
}

impl<'a> Workload<'a> {
    pub(crate) fn read(
        kind: Kind,
        object: &'a Source,
        context: &mut Context<'_, 'a>,
    ) -> Read<Self> {
        let root = object.root();
        let holder =
            if kind == Kind::CronJob { root.get("spec.jobTemplate")? } else { root.clone() };
        let spec = holder.get("spec")?;
        let template = if kind == Kind::Pod { root.clone() } else { spec.get("template")? };
        let mut pod = Pod::read(&template, context.reader.raises_cpu_limits)?;
        pod.warn(object, context.warnings)?;

        let scale = match kind {
            Kind::Pod => Scale::fixed(1),
            Kind::DaemonSet => {
                pod.rules.tolerate_as_daemon(pod.uses_host_network);
                Scale::fixed(0)
            }
            Kind::Job | Kind::CronJob => {
                let is_stopped = kind == Kind::CronJob && root.get("spec.suspend")?.flag()?;
                context.warnings.add_if(is_stopped, Concern::Suspended, object);
                let is_suspended = is_stopped
                    || (spec.get("suspend")?.flag()? && context.stays_suspended(object, &holder));
                let parallelism = spec.get("parallelism")?.count()?.unwrap_or(1);
                let completions = spec.get("completions")?.count()?.unwrap_or(parallelism);
                Scale::fixed(if is_suspended { 0 } else { parallelism.min(completions) })
            }
            _ => context.autoscalers.scale(object, spec.get("replicas")?.count()?),
        };
        let (replicas, least_replicas) = context.count(object, scale);
        let strategy = if kind == Kind::Deployment { rolling_update(&spec)? } else { None };
        let ends = matches!(pod.spec.get("restartPolicy")?.text()?, "Never" | "OnFailure");
        Ok(Self {
            kind,
            object,
            referenced: None,
            name: object.stem(),
            is_whole: true,
            replicas,
            least_replicas,
            most_replicas: scale.most,
            surge: strategy.map_or(0, |(surge, _)| surge.rounded_up(replicas)),
            max_unavailable: strategy.map(|(_, unavailable)| unavailable),
            runs: Some(match kind {
                Kind::Job => Runs::Once,
                Kind::Pod if ends => Runs::Once,
                Kind::CronJob => Runs::OnSchedule,
                _ => Runs::Always,
            }),
            pod_labels: telling_labels(kind, &spec, &pod.labels)?,
            pod,
        })
    }

    pub(crate) fn described(
        set: &'a PodSet<'a>,
        object: &'a Source,
        context: &mut Context<'_, 'a>,
    ) -> Read<Self> {
        let root = object.root();
        let mut pod = Pod::read(&set.template.field(&root, "pod"), false)?;
        pod.warn(object, context.warnings)?;
        context.warnings.add_if(set.is_incomplete, Concern::PartlyDescribed, object);
        let mut labels = pod.labels.to_map();
        labels.extend(set.labels.to_map());
        pod.labels = Labels::trusted(labels);

        let mut scale = context.autoscalers.scale(object, set.replicas);
        scale.most = scale.most.max(set.max_replicas.unwrap_or(0));
        if set.is_suspended && context.stays_suspended(object, &root) {
            scale = Scale::fixed(0);
        }
        let (replicas, least_replicas) = context.count(object, scale);
        let pods = |replicas: u32| replicas.saturating_mul(set.pods_per_replica);
        if pods(replicas) > MAX_REPLICAS {
            let (name, count) = (quote(&set.name), pods(replicas));
            return Err(
                root.refuse(format_args!("{name} has {count} pods; the limit is {MAX_REPLICAS}"))
            );
        }
        Ok(Self {
            kind: Kind::Described,
            object,
            referenced: set.referenced,
            name: &set.name,
            is_whole: set.is_whole && !set.is_incomplete,
            replicas: pods(replicas),
            least_replicas: least_replicas.map(pods),
            most_replicas: pods(scale.most),
            surge: set.max_surge.map_or(0, |surge| pods(surge.rounded_up(replicas))),
            max_unavailable: set.max_unavailable,
            // Its Jobs have names of the operator's choosing, so they are recognised when they come.
            runs: (!set.has_jobs).then_some(Runs::Always),
            pod_labels: if set.labels.is_empty() { &pod.labels } else { &set.labels }.clone(),
            pod,
        })
    }

    pub(crate) fn pod_template(&self) -> Read<PodTemplate> {
        let (pod, labels) = (&self.pod, self.labels()?);
        Ok(PodTemplate {
            namespace: self.object.namespace.clone(),
            rules: peers::rules(pod, &labels)?,
            labels,
            resources: pod.resources.clone(),
            runtime_class: pod.name_at("runtimeClassName")?,
            priority_class: pod.name_at("priorityClassName")?,
            has_deadline: pod.spec.get("activeDeadlineSeconds")?.is_set(),
            has_preferences: peers::has_preferences(pod)?,
            claims: claims::mounted(self)?,
            claim_templates: claims::templates(self)?,
            device_claims: pod.device_claims()?,
            max_unavailable: self.max_unavailable,
            least_replicas: self.least_replicas,
            scaling: (self.most_replicas > self.replicas)
                .then(|| Scaling { workload: self.object.title(), most: self.most_replicas }),
            breaches: Some(security::breaches(pod.template, self.is_whole)),
            revision: Some(digest::without_defaults(pod.template)),
            verified: None,
        })
    }

    /// Of a StatefulSet's pods.
    pub(crate) fn first_ordinal(&self) -> Read<u32> {
        Ok(self.object.root().get("spec.ordinals.start")?.count()?.unwrap_or(0))
    }

    /// Its pods' labels, with those that its controller adds. Where they differ, the first pod's.
    fn labels(&self) -> Read<Labels> {
        let (Source { kind, namespace, .. }, name) = (self.object, self.name);
        // It stands in for a hash or a UID, and is no valid label, so that no running pod has it.
        let revision = &*format!("{kind}/{}/{name}", namespace.as_deref().unwrap_or_default());
        let added = match self.kind {
            Kind::Deployment => vec![("pod-template-hash", revision)],
            Kind::StatefulSet | Kind::DaemonSet => vec![("controller-revision-hash", revision)],
            Kind::Job | Kind::CronJob => {
                let names = ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, name));
                [names, JOB_UID_LABELS.map(|key| (key, revision))].concat()
            }
            Kind::Described if kind == "Rollout" => vec![("rollouts-pod-template-hash", revision)],
            _ => Vec::new(),
        };
        let all = added.into_iter().chain(self.pod.labels.iter());
        let mut all: BTreeMap<_, _> = all.map(|(key, value)| (key.into(), value.into())).collect();
        if self.kind == Kind::StatefulSet {
            let first = self.first_ordinal()?;
            let values = [format!("{name}-{first}"), first.to_string()];
            all.extend(NUMBERING_LABELS.map(Into::into).into_iter().zip(values));
        }
        Ok(Labels::trusted(all))
    }
}

/// A Deployment's `maxSurge` and `maxUnavailable`, unless it stops all its old pods first.
fn rolling_update(spec: &Field<'_>) -> Read<Option<(Portion, Portion)>> {
    if spec.get("strategy.type")?.choice(["RollingUpdate", "Recreate"])? == "Recreate" {
        return Ok(None);
    }
    let given = spec.get("strategy.rollingUpdate")?;
    let surge = given.get("maxSurge")?.portion()?.unwrap_or(A_QUARTER);
    let field = given.get("maxUnavailable")?;
    let unavailable = field.portion()?.unwrap_or(A_QUARTER);
    if [surge, unavailable].iter().all(|it| it.rounded_up(1) == 0) {
        return Err(field.refuse("may not be 0 when maxSurge is 0"));
    }
    Ok(Some((surge, unavailable)))
}

fn telling_labels(kind: Kind, spec: &Field<'_>, own: &Labels) -> Read<Labels> {
    let selector = match kind {
        Kind::Pod | Kind::Job | Kind::CronJob => None,
        Kind::ReplicationController => Some(spec.get("selector")?),
        _ => Some(spec.get("selector.matchLabels")?),
    };
    if let Some(selector) = selector {
        let selected = selector.labels()?;
        if !selected.are_among(own) {
            return Err(selector.refuse("does not match the template's labels"));
        }
        if !selected.is_empty() {
            return Ok(selected);
        }
    }
    let mut own = own.to_map();
    own.retain(|key, _| !JOB_UID_LABELS.contains(&key.as_str()));
    Ok(Labels::trusted(own))
}
