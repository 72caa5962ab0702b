//! The streams' entries as protocol buffers.

use std::sync::Arc;
use std::time::Duration;

use berth_model::demand::{NodeRules, NodeTerm, Taint, Toleration};
use berth_model::objects::ClusterObjects;
use berth_model::observation::{
    Checked, Job, Node, Observation, Phase, Pod, PodGroup, ProbeId, Report, ReportBody,
    ReportVersion,
};
use berth_model::{Labels, Namespace, NodeName, Requirement, Timestamp};
use berth_proto::bus as wire;
use berth_proto::bus::report::{Checked as WireChecked, Sighting as Body};
use prost::Message;

use crate::ProbeRequest;

/// What a stream can carry.
pub trait Entry: Clone + Send {
    /// The bytes for Redis.
    fn encode(&self) -> Vec<u8>;

    /// `None` unless the bytes are a whole, consistent entry.
    fn decode(bytes: &[u8]) -> Option<Self>;
}

impl Entry for ProbeRequest {
    fn encode(&self) -> Vec<u8> {
        let cluster_ids = self.clusters.iter().map(ToString::to_string).collect();
        let Self { id, takes_heartbeat, rechecks, .. } = *self;
        let (ask, trace_context) = (Some(write_probe_id(id)), self.trace_context.clone());
        wire::ProbeRequest { cluster_ids, ask, takes_heartbeat, rechecks, trace_context }
            .encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let request = wire::ProbeRequest::decode(bytes).ok()?;
        let clusters = read_all(request.cluster_ids, |id| id.parse().ok())?;
        Some(Self {
            clusters,
            id: read_probe_id(request.ask?),
            takes_heartbeat: request.takes_heartbeat,
            rechecks: request.rechecks,
            trace_context: request.trace_context,
        })
    }
}

impl Entry for Report {
    fn encode(&self) -> Vec<u8> {
        let body = match &self.body {
            ReportBody::Observed(observation) => Body::Observed(wire::Observation {
                nodes: observation.nodes.iter().map(write_node).collect(),
                pod_groups: observation.pod_groups.iter().map(write_group).collect(),
                jobs: Some(wire::Jobs {
                    jobs: observation.jobs.iter().map(write_job).collect(),
                    unread: observation.jobs_unread.as_deref().map(Into::into),
                }),
                objects: serde_json::to_vec(&observation.objects).unwrap_or_default(),
            }),
            ReportBody::Unchanged(version) => Body::Unchanged(write_version(*version)),
            ReportBody::Failed(cause) => Body::Failed(cause.clone()),
        };
        let report = wire::Report {
            cluster_id: self.cluster.to_string(),
            stamp: Some(write_version(self.version)),
            answers: Some(write_probe_id(self.answers)),
            made_at: self.made_at.0,
            interval: self.interval.and_then(|interval| interval.as_millis().try_into().ok()),
            health: Some(self.health.clone().into()),
            sighting: Some(body),
            checked: self.checked.as_ref().and_then(write_checked),
        };
        report.encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let report = wire::Report::decode(bytes).ok()?;
        let body = match report.sighting? {
            Body::Observed(seen) => ReportBody::Observed(Arc::new(read_observation(seen)?)),
            Body::Unchanged(version) => ReportBody::Unchanged(read_version(version)),
            Body::Failed(cause) => ReportBody::Failed(cause),
        };
        Some(Self {
            cluster: report.cluster_id.parse().ok()?,
            version: read_version(report.stamp?),
            answers: read_probe_id(report.answers?),
            made_at: Timestamp(report.made_at),
            interval: report.interval.map(|millis| Duration::from_millis(millis.into())),
            health: report.health?.into(),
            body,
            checked: report.checked.and_then(read_checked),
        })
    }
}

fn read_all<W, T>(messages: Vec<W>, read: impl Fn(W) -> Option<T>) -> Option<Vec<T>> {
    messages.into_iter().map(read).collect()
}

fn write_probe_id(ProbeId { epoch, serial }: ProbeId) -> wire::Ask {
    wire::Ask { epoch, serial }
}

fn read_probe_id(wire::Ask { epoch, serial }: wire::Ask) -> ProbeId {
    ProbeId { epoch, serial }
}

fn write_version(ReportVersion { epoch, sequence }: ReportVersion) -> wire::Stamp {
    wire::Stamp { epoch, sequence }
}

fn read_version(wire::Stamp { epoch, sequence }: wire::Stamp) -> ReportVersion {
    ReportVersion { epoch, sequence }
}

fn write_checked(checked: &Checked) -> Option<WireChecked> {
    Some(match checked {
        Checked::Found { revision, checks } => {
            let json = serde_json::to_vec(checks).ok()?;
            WireChecked::Checks(wire::CheckResults { revision: *revision, json })
        }
        Checked::Unchanged(version) => WireChecked::ChecksUnchanged(write_version(*version)),
    })
}

fn read_checked(checked: WireChecked) -> Option<Checked> {
    Some(match checked {
        WireChecked::Checks(wire::CheckResults { revision, json }) => {
            Checked::Found { revision, checks: serde_json::from_slice(&json).ok()? }
        }
        WireChecked::ChecksUnchanged(version) => Checked::Unchanged(read_version(version)),
    })
}

/// The ledger searches the nodes by name and indexes them by a pod's number, so both are checked.
fn read_observation(observation: wire::Observation) -> Option<Observation> {
    let nodes = read_all(observation.nodes, read_node)?;
    let pod_groups = read_all(observation.pod_groups, read_group)?;
    let mut used = pod_groups.iter().flat_map(|group| &group.pods).filter_map(|pod| pod.node);
    let is_consistent =
        nodes.is_sorted_by(|a, b| a.name < b.name) && used.all(|node| node < nodes.len());
    let wire::Jobs { jobs, unread } = observation.jobs.unwrap_or_else(|| wire::Jobs {
        jobs: Vec::new(),
        unread: Some("the prober is of a release that does not read Jobs".into()),
    });
    let (jobs, jobs_unread) = (read_all(jobs, read_job)?, unread.map(Into::into));
    let lacks_traits = observation.objects.is_empty();
    let objects = Arc::new(match lacks_traits {
        true => {
            ClusterObjects::unread(&"the prober is of a release that does not read them".into())
        }
        false => serde_json::from_slice(&observation.objects).ok()?,
    });
    is_consistent.then_some(Observation {
        nodes,
        pod_groups,
        jobs,
        jobs_unread,
        objects,
        lacks_traits,
    })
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
