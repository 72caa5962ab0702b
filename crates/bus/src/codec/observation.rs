//! Observations, and the changes between two, as protocol buffers.

use std::sync::Arc;

use berth_model::demand::{NodeRules, NodeTerm, Taint, Toleration};
use berth_model::objects::ClusterObjects;
use berth_model::observation::{
    Edit, Job, Node, Observation, ObservationChanges, Phase, Pod, PodGroup,
};
use berth_model::{Labels, Namespace, NodeName, Requirement, Timestamp};
use berth_proto::bus as wire;

use super::read_all;

pub(super) fn write_observation(observation: &Observation) -> wire::Observation {
    wire::Observation {
        nodes: observation.nodes.iter().map(write_node).collect(),
        pod_groups: observation.pod_groups.iter().map(write_group).collect(),
        jobs: Some(wire::Jobs {
            jobs: observation.jobs.iter().map(write_job).collect(),
            unread: observation.jobs_unread.as_deref().map(Into::into),
        }),
        objects: serde_json::to_vec(&observation.objects).unwrap_or_default(),
    }
}

pub(super) fn read_observation(observation: wire::Observation) -> Option<Observation> {
    let wire::Jobs { jobs, unread } = observation.jobs.unwrap_or_else(|| wire::Jobs {
        jobs: Vec::new(),
        unread: Some("the prober is of a release that does not read Jobs".into()),
    });
    let lacks_traits = observation.objects.is_empty();
    let objects = match lacks_traits {
        true => {
            ClusterObjects::unread(&"the prober is of a release that does not read them".into())
        }
        false => serde_json::from_slice(&observation.objects).ok()?,
    };
    let observation = Observation {
        nodes: read_all(observation.nodes, read_node)?,
        pod_groups: read_all(observation.pod_groups, read_group)?,
        jobs: read_all(jobs, read_job)?,
        jobs_unread: unread.map(Into::into),
        objects: Arc::new(objects),
        lacks_traits,
    };
    observation.is_consistent().then_some(observation)
}

pub(super) fn write_changes(
    base: wire::Stamp,
    changes: &ObservationChanges,
) -> wire::ObservationChanges {
    let (nodes, new_nodes) = write_edits(&changes.nodes, write_node);
    let (pod_groups, new_groups) = write_edits(&changes.pod_groups, write_group);
    let (jobs, new_jobs) = write_edits(&changes.jobs, write_job);
    let added = wire::Observation {
        nodes: new_nodes,
        pod_groups: new_groups,
        jobs: Some(wire::Jobs {
            jobs: new_jobs,
            unread: changes.jobs_unread.as_deref().map(Into::into),
        }),
        objects: serde_json::to_vec(&changes.objects).unwrap_or_default(),
    };
    wire::ObservationChanges { base: Some(base), added: Some(added), nodes, pod_groups, jobs }
}

pub(super) fn read_changes(changes: wire::ObservationChanges) -> Option<ObservationChanges> {
    let wire::Observation { nodes, pod_groups, jobs, objects } = changes.added?;
    let wire::Jobs { jobs, unread } = jobs?;
    Some(ObservationChanges {
        nodes: read_edits(changes.nodes, nodes, read_node)?,
        pod_groups: read_edits(changes.pod_groups, pod_groups, read_group)?,
        jobs: read_edits(changes.jobs, jobs, read_job)?,
        jobs_unread: unread.map(Into::into),
        objects: serde_json::from_slice(&objects).ok()?,
    })
}

/// Also returns the items that they add.
fn write_edits<T, W>(edits: &[Edit<T>], write: fn(&T) -> W) -> (Vec<wire::Edit>, Vec<W>) {
    let mut added = Vec::new();
    let write_edit = |edit: &Edit<T>| match edit {
        Edit::Keep(run) => wire::Edit { start: run.start as u64, count: run.len() as u64 },
        Edit::Add(item) => {
            added.push(write(item));
            wire::Edit::default()
        }
    };
    (edits.iter().map(write_edit).collect(), added)
}

fn read_edits<W, T>(
    edits: Vec<wire::Edit>,
    added: Vec<W>,
    read: fn(W) -> Option<T>,
) -> Option<Vec<Edit<T>>> {
    let mut added = added.into_iter();
    let read_edit = |wire::Edit { start, count }| match count {
        0 => Some(Edit::Add(Box::new(read(added.next()?)?))),
        _ => Some(Edit::Keep(start.try_into().ok()?..start.checked_add(count)?.try_into().ok()?)),
    };
    edits.into_iter().map(read_edit).collect()
}

fn write_job(job: &Job) -> wire::Job {
    let Job { ref template, create_time, parallelism, wanted, is_finished, is_periodic } = *job;
    let (template, create_time) = (Some(write_group(template)), create_time.0);
    wire::Job { template, create_time, parallelism, wanted, is_finished, is_periodic }
}

fn read_job(job: wire::Job) -> Option<Job> {
    let wire::Job { parallelism, wanted, is_finished, is_periodic, .. } = job;
    let (template, create_time) = (read_group(job.template?)?, Timestamp(job.create_time));
    Some(Job { template, create_time, parallelism, wanted, is_finished, is_periodic })
}

fn write_node(node: &Node) -> wire::Node {
    let write_taint = |Taint { key, value, effect }| wire::Taint {
        key,
        value,
        effect: <&str>::from(effect).into(),
    };
    wire::Node {
        name: node.name.to_string(),
        labels: node.labels.packed().into(),
        taints: node.taints.iter().cloned().map(write_taint).collect(),
        ready: node.ready,
        cordoned: node.cordoned,
        capacity: Some((&node.capacity).into()),
        allocatable: Some((&node.allocatable).into()),
    }
}

fn read_node(node: wire::Node) -> Option<Node> {
    let read_taint = |wire::Taint { key, value, effect }| {
        Some(Taint { key, value, effect: effect.parse().ok()? })
    };
    Some(Node {
        name: NodeName::trusted(node.name),
        labels: Labels::from_packed(&node.labels),
        taints: read_all(node.taints, read_taint)?,
        ready: node.ready,
        cordoned: node.cordoned,
        capacity: node.capacity?.into(),
        allocatable: node.allocatable?.into(),
    })
}

fn write_group(group: &PodGroup) -> wire::PodGroup {
    let write_toleration = |Toleration { key, value, effect }| wire::Toleration {
        key,
        value,
        effect: effect.map(|effect| <&str>::from(effect).into()),
    };
    let write_requirement = |Requirement { key, operator, values }| wire::Requirement {
        key,
        operator: <&str>::from(operator).into(),
        values,
    };
    let write_term = |NodeTerm { labels, names }| wire::NodeTerm {
        labels: labels.into_iter().map(write_requirement).collect(),
        names: names.into_iter().map(write_requirement).collect(),
    };
    let write_pod = |pod: &Pod| wire::Pod {
        create_time: pod.create_time.0,
        node: pod.node.and_then(|node| node.try_into().ok()),
        terminating: pod.terminating,
        phase: i32::from(match pod.phase {
            Phase::Unknown => wire::Phase::Unspecified,
            Phase::Pending => wire::Phase::Pending,
            Phase::Running => wire::Phase::Running,
            Phase::Ready => wire::Phase::Ready,
        }),
    };
    wire::PodGroup {
        namespace: group.namespace.to_string(),
        labels: group.labels.packed().into(),
        requests: Some((&group.requests).into()),
        node_selector: group.rules.node_selector.packed().into(),
        tolerations: group.rules.tolerations.iter().cloned().map(write_toleration).collect(),
        affinity: group.rules.affinity.iter().cloned().map(write_term).collect(),
        controller: group.controller.to_string(),
        is_daemon: group.is_daemon,
        is_job: Some(group.is_job),
        traits: group
            .traits
            .as_ref()
            .and_then(|it| serde_json::to_vec(it).ok())
            .unwrap_or_default(),
        pods: group.pods.iter().map(write_pod).collect(),
    }
}

fn read_group(group: wire::PodGroup) -> Option<PodGroup> {
    let read_toleration = |wire::Toleration { key, value, effect }| {
        Some(Toleration {
            key,
            value,
            effect: effect.map(|effect| effect.parse()).transpose().ok()?,
        })
    };
    let read_requirement = |wire::Requirement { key, operator, values }| {
        Some(Requirement { key, operator: operator.parse().ok()?, values })
    };
    let read_term = |wire::NodeTerm { labels, names }| {
        Some(NodeTerm {
            labels: read_all(labels, read_requirement)?,
            names: read_all(names, read_requirement)?,
        })
    };
    let read_pod = |pod: wire::Pod| {
        let node = pod.node.map(usize::try_from).transpose().ok()?;
        let phase = match pod.phase() {
            wire::Phase::Unspecified => Phase::Unknown,
            wire::Phase::Pending => Phase::Pending,
            wire::Phase::Running => Phase::Running,
            wire::Phase::Ready => Phase::Ready,
        };
        Some(Pod {
            create_time: Timestamp(pod.create_time),
            node,
            terminating: pod.terminating,
            phase,
        })
    };
    let labels = Labels::from_packed(&group.labels);
    let traits = (!group.traits.is_empty()).then(|| serde_json::from_slice(&group.traits));
    Some(PodGroup {
        namespace: Namespace::trusted(group.namespace),
        is_job: group.is_job.unwrap_or_else(|| labels.get("job-name").is_some()),
        labels,
        traits: traits.transpose().ok()?,
        requests: group.requests?.into(),
        rules: NodeRules {
            node_selector: Labels::from_packed(&group.node_selector),
            tolerations: read_all(group.tolerations, read_toleration)?,
            affinity: read_all(group.affinity, read_term)?,
        },
        controller: group.controller.into(),
        is_daemon: group.is_daemon,
        pods: read_all(group.pods, read_pod)?,
    })
}
