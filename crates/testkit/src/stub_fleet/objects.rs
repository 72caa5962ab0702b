//! The stub fleet's nodes and pods, with the fields that a managed cluster's have.
//!
//! They are formatted straight into text, since building a million JSON trees would take longer
//! than the prober does to read them.

use std::fmt;

pub(super) const VERSION: &str = "v1.34.3";
/// The resource version of every list.
pub(super) const FIRST_VERSION: usize = 1_000_000;

pub(super) const CREATED: &str = "2026-01-05T09:00:00Z";
const REGIONS: [&str; 4] = ["eu-west-1", "eu-central-1", "us-east-1", "ap-south-1"];
/// Few replicas to a workload is the hard case for sharing what pods have in common.
const REPLICAS: usize = 3;
const WORKLOADS_PER_NAMESPACE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Node,
    Pod,
    Namespace,
    /// Jobs, or another kind of which there are none.
    Unused,
}

/// The kinds that a prober lists and that the fleet has none of.
pub(super) const UNUSED: [&str; 15] = [
    "csidrivers",
    "csinodes",
    "daemonsets",
    "deviceclasses",
    "jobs",
    "limitranges",
    "persistentvolumeclaims",
    "persistentvolumes",
    "priorityclasses",
    "resourceclaims",
    "resourceclaimtemplates",
    "resourcequotas",
    "resourceslices",
    "runtimeclasses",
    "storageclasses",
];

pub(super) fn namespaces(pods: usize) -> usize {
    pods.div_ceil(REPLICAS * WORKLOADS_PER_NAMESPACE)
}

/// Aggregated discovery, of about as many kinds as a managed cluster serves.
pub(super) fn discovery(is_core: bool) -> String {
    let group = |name: String| {
        let kind =
            |number| serde_json::json!({"responseKind": {"kind": format!("SampleKind{number}")}});
        let version =
            serde_json::json!({"version": "v1", "resources": Vec::from_iter((0..4).map(kind))});
        serde_json::json!({"metadata": {"name": name}, "versions": [version]})
    };
    let names: Vec<_> = if is_core {
        vec![String::new()]
    } else {
        (0..25).map(|it| format!("group-{it}.example.com")).collect()
    };
    serde_json::json!({"items": Vec::from_iter(names.into_iter().map(group))}).to_string()
}

/// One object of a list. It displays as JSON.
pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) cluster: usize,
    pub(super) number: usize,
    /// How many the cluster has.
    pub(super) nodes: usize,
}

/// Unique in the fleet, by cluster, sort of object and number.
struct Uid(usize, u16, usize);

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{:04x}-4000-8000-{:012x}", self.0, self.1, self.2)
    }
}

pub(super) fn system_namespace(cluster: usize) -> String {
    let metadata =
        serde_json::json!({"name": "kube-system", "uid": Uid(cluster, 0, 0).to_string()});
    serde_json::json!({"kind": "Namespace", "apiVersion": "v1", "metadata": metadata}).to_string()
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Node => self.node(f),
            Kind::Pod => self.pod(f),
            Kind::Namespace => write!(
                f,
                r#"{{"metadata":{{"name":"team-{0}","labels":{{"kubernetes.io/metadata.name":"team-{0}","team":"team-{0}"}}}}}}"#,
                self.number
            ),
            Kind::Unused => Ok(()),
        }
    }
}

fn region(cluster: usize) -> &'static str {
    REGIONS[cluster % REGIONS.len()]
}

pub(super) fn node_name(cluster: usize, node: usize) -> String {
    format!("ip-10-{}-{}-{node}.{}.compute.internal", cluster / 256, cluster % 256, region(cluster))
}

impl Item {
    fn node(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, number, .. } = *self;
        let (name, region, uid) =
            (node_name(cluster, number), region(cluster), Uid(cluster, 1, number));
        let zone = ["a", "b", "c"][number % 3];
        let size = r#"{"cpu":"64","ephemeral-storage":"500Gi","hugepages-1Gi":"0","hugepages-2Mi":"0","memory":"256Gi","pods":"250"}"#;
        let times = format!(r#""lastHeartbeatTime":"{CREATED}","lastTransitionTime":"{CREATED}""#);
        write!(
            f,
            r#"{{"metadata":{{"name":"{name}","uid":"{uid}","resourceVersion":"{number}","creationTimestamp":"{CREATED}",
"labels":{{"beta.kubernetes.io/arch":"amd64","beta.kubernetes.io/os":"linux","eks.amazonaws.com/capacityType":"ON_DEMAND",
"eks.amazonaws.com/nodegroup":"general","kubernetes.io/arch":"amd64","kubernetes.io/hostname":"{name}","kubernetes.io/os":"linux",
"node.kubernetes.io/instance-type":"m7i.16xlarge","topology.kubernetes.io/region":"{region}","topology.kubernetes.io/zone":"{region}{zone}"}},
"annotations":{{"node.alpha.kubernetes.io/ttl":"0","volumes.kubernetes.io/controller-managed-attach-detach":"true"}}}},
"spec":{{"providerID":"aws:///{region}{zone}/i-{cluster:08x}{number:09x}"}},
"status":{{"capacity":{size},"allocatable":{size},"conditions":[
{{"type":"MemoryPressure","status":"False",{times},"reason":"KubeletHasSufficientMemory"}},
{{"type":"DiskPressure","status":"False",{times},"reason":"KubeletHasNoDiskPressure"}},
{{"type":"PIDPressure","status":"False",{times},"reason":"KubeletHasSufficientPID"}},
{{"type":"Ready","status":"True",{times},"reason":"KubeletReady"}}],
"addresses":[{{"type":"Hostname","address":"{name}"}}],
"nodeInfo":{{"kernelVersion":"6.12.40","osImage":"Amazon Linux 2023","containerRuntimeVersion":"containerd://2.1.4",
"kubeletVersion":"{VERSION}","operatingSystem":"linux","architecture":"amd64"}}}}}}"#
        )
    }

    fn pod(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, number, nodes, .. } = *self;
        let workload = number / REPLICAS;
        // Every cluster has workloads of its own, in sizes that leave no two nodes alike.
        let hash = (cluster << 20 | workload).wrapping_mul(0x9e37_79b9) >> 8 & 0xff_ffff_ffff;
        let (app, team) =
            (format!("service-{cluster}-{workload}"), workload / WORKLOADS_PER_NAMESPACE);
        let (uid, owner) = (Uid(cluster, 2, number), Uid(cluster, 3, workload));
        let node = node_name(cluster, number % nodes);
        let (millicores, mebibytes) = (50 * (1 + hash % 10), 128 * (1 + hash / 10 % 8));
        let requests = format!(r#"{{"cpu":"{millicores}m","memory":"{mebibytes}Mi"}}"#);
        let resources = format!(r#"{{"limits":{{"memory":"1Gi"}},"requests":{requests}}}"#);
        let holds =
            format!(r#""status":"True","lastProbeTime":null,"lastTransitionTime":"{CREATED}""#);
        write!(
            f,
            r#"{{"metadata":{{"name":"{app}-{hash:010x}-{number:05x}","generateName":"{app}-{hash:010x}-","namespace":"team-{team}",
"uid":"{uid}","resourceVersion":"{number}","creationTimestamp":"{CREATED}",
"labels":{{"app.kubernetes.io/instance":"{app}","app.kubernetes.io/managed-by":"Helm","app.kubernetes.io/name":"{app}",
"app.kubernetes.io/version":"1.{team}.0","pod-template-hash":"{hash:010x}"}},"annotations":{{"prometheus.io/scrape":"true"}},
"ownerReferences":[{{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"{app}-{hash:010x}","uid":"{owner}","controller":true}}]}},
"spec":{{"containers":[{{"name":"main","image":"example.com/{app}:1.{team}.0","ports":[{{"containerPort":8080,"protocol":"TCP"}}],
"env":[{{"name":"LOG_LEVEL","value":"info"}}],"resources":{resources},"imagePullPolicy":"IfNotPresent",
"readinessProbe":{{"httpGet":{{"path":"/ready","port":8080}},"periodSeconds":10}}}}],
"restartPolicy":"Always","dnsPolicy":"ClusterFirst","serviceAccountName":"default","nodeName":"{node}","schedulerName":"default-scheduler",
"tolerations":[{{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}},
{{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}}]}},
"status":{{"phase":"Running","conditions":[{{"type":"Initialized",{holds}}},{{"type":"Ready",{holds}}},
{{"type":"ContainersReady",{holds}}},{{"type":"PodScheduled",{holds}}}],"startTime":"{CREATED}","qosClass":"Burstable",
"containerStatuses":[{{"name":"main","state":{{"running":{{"startedAt":"{CREATED}"}}}},"ready":true,"restartCount":0,
"image":"example.com/{app}:1.{team}.0","allocatedResources":{requests},"resources":{resources}}}]}}}}"#
        )
    }
}
