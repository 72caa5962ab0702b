//! Turns a model cluster into the reports that a prober would send.

use std::collections::BTreeMap;
use std::rc::Rc;

use berth_model::allocation::{ALLOCATION_LABEL, COMPONENT_LABEL};
use berth_model::demand::NodeRules;
use berth_model::health::{Health, HealthStatus};
use berth_model::observation::{
    Job, Node, Observation, Phase, Pod, PodGroup, ProbeId, Report, ReportBody, ReportVersion,
};
use berth_model::{ClusterId, Labels, Namespace, Timestamp};

use super::application::{Component, Form, Kind, Scope};
use super::cluster::{Cluster, Condition, Owner};
use super::size::Size;
use crate::tests::rig::name;

/// A report, in the model's terms.
#[derive(Clone, derive_more::Debug)]
#[debug("report {sequence} on cluster {cluster}, of observation {observation}")]
pub struct Message {
    pub cluster: usize,
    pub sequence: u64,
    /// The sequence of the report that carried `state`. An earlier one makes this a heartbeat.
    pub observation: u64,
    /// Of the leader whose request it answers.
    pub epoch: i64,
    pub made_at: Timestamp,
    pub state: Rc<Cluster>,
}

impl Message {
    pub fn is_heartbeat(&self) -> bool {
        self.observation != self.sequence
    }

    pub fn to_report(&self, cluster: ClusterId) -> Report {
        let version = |sequence| ReportVersion { epoch: 1, sequence };
        Report {
            cluster,
            version: version(self.sequence),
            answers: ProbeId { epoch: self.epoch, serial: 1 },
            made_at: self.made_at,
            interval: None,
            health: Health { status: HealthStatus::Healthy, ..Health::default() },
            body: match self.is_heartbeat() {
                true => ReportBody::Unchanged(version(self.observation)),
                false => ReportBody::Observed(observe(&self.state).into()),
            },
            checked: None,
        }
    }
}

pub fn namespace(number: usize) -> Namespace {
    name(&format!("application-{number}"))
}

pub fn template_labels(component: &Component) -> Labels {
    Labels::trusted([("app".into(), component.name.into())].into())
}

fn labels(owner: Option<Owner>, template: Option<Component>) -> Labels {
    let app = template.map_or("stranger", |template| template.name);
    let mut labels = BTreeMap::from([("app".to_owned(), app.to_owned())]);
    if let Some(owner) = owner {
        if owner.scope == Scope::AllocationLabel {
            labels.insert(ALLOCATION_LABEL.into(), owner.id.to_string());
        }
        if owner.form == Form::LabelledComponents && template.is_some() {
            labels.insert(COMPONENT_LABEL.into(), app.into());
        }
    }
    Labels::trusted(labels)
}

fn observe(cluster: &Cluster) -> Observation {
    let nodes = cluster.nodes.iter().enumerate().map(|(index, node)| Node {
        name: name(&format!("n{index}")),
        labels: Labels::default(),
        taints: Vec::new(),
        ready: node.condition != Condition::NotReady,
        cordoned: node.condition == Condition::Cordoned,
        capacity: node.size.with_pod_slots(110),
        allocatable: node.size.with_pod_slots(110),
    });
    let mut groups = BTreeMap::new();
    for pod in &cluster.pods {
        let number = pod.owner.map(|owner| owner.number);
        let key = (number, pod.template.map(|it| (it.name, it.image)), pod.size);
        groups.entry(key).or_insert_with(|| group(pod.owner, pod.template, pod.size)).pods.push(
            Pod {
                create_time: create_time(pod.uid),
                node: pod.node,
                terminating: pod.is_terminating,
                phase: if pod.node.is_some() { Phase::Ready } else { Phase::Pending },
            },
        );
    }
    let jobs = cluster.workloads.iter().filter(|it| it.spec.kind == Kind::Job).map(|job| Job {
        template: group(Some(job.owner), Some(job.spec), job.spec.size),
        create_time: create_time(job.uid),
        parallelism: job.spec.replicas as u32,
        wanted: (job.spec.replicas - job.succeeded) as u32,
        is_finished: job.is_finished(),
        is_periodic: false,
    });
    Observation {
        nodes: nodes.collect(),
        pod_groups: groups.into_values().collect(),
        jobs: jobs.collect(),
        ..Observation::default()
    }
}

fn group(owner: Option<Owner>, template: Option<Component>, size: Size) -> PodGroup {
    // Only manifests tell Berth what a controller is called.
    let prefix = if owner.is_some_and(|it| it.form == Form::Manifests) { "" } else { "release-" };
    PodGroup {
        namespace: owner.map_or_else(|| name("elsewhere"), |owner| namespace(owner.number)),
        labels: labels(owner, template),
        requests: size.with_pod_slots(1),
        rules: NodeRules::default(),
        traits: None,
        controller: template.map(|it| format!("{prefix}{}", it.name)).unwrap_or_default().into(),
        is_daemon: template.is_some_and(|it| it.kind == Kind::DaemonSet),
        is_job: template.is_some_and(|it| it.kind == Kind::Job),
        pods: Vec::new(),
    }
}

/// A cluster's clock need not agree with Berth's.
fn create_time(uid: usize) -> Timestamp {
    Timestamp(uid as i64 * 1000)
}
