//! Reads what a controller does with its pod template: how many pods, and how it rolls them out.

use std::collections::BTreeMap;

use berth_model::Labels;
use berth_model::decision::Concern;
use berth_model::demand::PodTemplate;
use berth_model::observation::NUMBERING_LABELS;

use crate::catalog::Kind;
use crate::field::{Field, Read};
use crate::pod::Pod;
use crate::warnings::Warnings;
use crate::{Object, claims, digest, peers};

/// Labels that differ each time that a Job is created.
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

pub(crate) struct Workload<'a> {
    pub(crate) kind: Kind,
    pub(crate) object: &'a Object,
    pub(crate) pod: Pod<'a>,
    pub(crate) replicas: u32,
    pub(crate) surge: u32,
    /// What tells its pods from the others'.
    pub(crate) pod_labels: Labels,
    pub(crate) template: u64,
}

impl<'a> Workload<'a> {
    pub(crate) fn read(kind: Kind, object: &'a Object, warnings: &mut Warnings<'a>) -> Read<Self> {
        let root = object.root();
        if object.stem().is_empty() {
            return Err(root.get("metadata.name")?.refuse("is required"));
        }
        let spec =
            root.get(if kind == Kind::CronJob { "spec.jobTemplate.spec" } else { "spec" })?;
        let template = if kind == Kind::Pod { root.clone() } else { spec.get("template")? };
        let mut pod = Pod::read(&template, object, warnings)?;

        let replicas = match kind {
            Kind::Pod => 1,
            Kind::DaemonSet => {
                pod.rules.tolerate_as_daemon(pod.uses_host_network);
                0
            }
            Kind::Job | Kind::CronJob => {
                let is_suspended =
                    root.get("spec.suspend")?.flag()? || spec.get("suspend")?.flag()?;
                warnings.add_if(is_suspended, Concern::Suspended, object);
                let parallelism = spec.get("parallelism")?.count()?.unwrap_or(1);
                let completions = spec.get("completions")?.count()?.unwrap_or(parallelism);
                if is_suspended { 0 } else { parallelism.min(completions) }
            }
            _ => spec.get("replicas")?.count()?.unwrap_or(1),
        };
        Ok(Self {
            kind,
            object,
            replicas,
            surge: if kind == Kind::Deployment { surge(&spec, replicas)? } else { 0 },
            pod_labels: telling_labels(kind, &spec, &pod.labels)?,
            template: digest::of_template(template.value),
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
        })
    }

    /// Of a StatefulSet's pods.
    pub(crate) fn first_ordinal(&self) -> Read<u32> {
        Ok(self.object.root().get("spec.ordinals.start")?.count()?.unwrap_or(0))
    }

    /// Its pods' labels, with those that its controller adds. Where they differ, the first pod's.
    fn labels(&self) -> Read<Labels> {
        let Object { kind, namespace, .. } = self.object;
        let name = self.object.stem();
        // It stands in for a hash or a UID, and is no valid label, so that no running pod has it.
        let revision = &*format!("{kind}/{}/{name}", namespace.as_deref().unwrap_or_default());
        let added = match self.kind {
            Kind::Deployment => vec![("pod-template-hash", revision)],
            Kind::StatefulSet | Kind::DaemonSet => vec![("controller-revision-hash", revision)],
            Kind::Job | Kind::CronJob => {
                let names = ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, name));
                [names, JOB_UID_LABELS.map(|key| (key, revision))].concat()
            }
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

fn surge(spec: &Field<'_>, replicas: u32) -> Read<u32> {
    if spec.get("strategy.type")?.choice(["RollingUpdate", "Recreate"])? == "Recreate" {
        return Ok(0);
    }
    let share = |percent: u32| (u64::from(replicas) * u64::from(percent)).div_ceil(100);
    let given = spec.get("strategy.rollingUpdate.maxSurge")?;
    let pods = match given.value.as_str() {
        Some(text) => {
            let percent = text.strip_suffix('%').and_then(|number| number.parse().ok());
            share(percent.ok_or_else(|| given.refuse("must be a number or a percentage"))?)
        }
        None => given.count()?.map_or(share(25), u64::from),
    };
    // The new ReplicaSet never has more than `replicas` pods.
    Ok(u32::try_from(pods).map_or(replicas, |pods| pods.min(replicas)))
}

fn telling_labels(kind: Kind, spec: &Field<'_>, own: &Labels) -> Read<Labels> {
    let selected = match kind {
        Kind::Pod | Kind::Job | Kind::CronJob => Labels::default(),
        Kind::ReplicationController => spec.get("selector")?.labels()?,
        _ => spec.get("selector.matchLabels")?.labels()?,
    };
    if !selected.is_empty() {
        return Ok(selected);
    }
    let mut own = own.to_map();
    own.retain(|key, _| !JOB_UID_LABELS.contains(&key.as_str()));
    Ok(Labels::trusted(own))
}
