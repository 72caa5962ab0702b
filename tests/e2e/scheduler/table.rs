//! Pod specs of every sort get the scheduler's own yes or no.

use anyhow::Result;
use berth_proto::v1::AllocateRequest;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec};
use http::Method;
use serde_json::{Value, json};

use super::{App, container, stranded};
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const HOST: &str = "kubernetes.io/hostname";
const GPU: &str = "nvidia.com/gpu";

/// Five nodes take any pod. Their free cores are 4, 4, 5 (of 8), 2 and 1.
fn nodes() -> Vec<NodeSpec> {
    let node = |name, cpu, memory, zone| NodeSpec::new(name, cpu, memory).label("zone", zone);
    vec![
        node("a1", "4", "8Gi", "a").label("disk", "ssd").label("generation", "5"),
        node("a2", "4", "8Gi", "a").label("generation", "3").resource("hugepages-2Mi", "64Mi"),
        node("b1", "8", "32Gi", "b").resource("ephemeral-storage", "10Gi"),
        node("c1", "2", "4Gi", "c").resource("pods", "2"),
        NodeSpec::new("zoneless", "1", "2Gi"),
        node("gpu", "16", "64Gi", "d").resource(GPU, "2").tainted(GPU),
        node("cordoned", "64", "256Gi", "a").cordoned(),
    ]
}

fn web(replicas: usize, cpu: &str) -> App {
    App::new("web", replicas, cpu, "64Mi")
}

fn db(replicas: usize) -> App {
    App::new("db", replicas, "100m", "64Mi")
}

fn tiny(replicas: usize) -> App {
    web(replicas, "100m")
}

fn sized(resources: Value) -> App {
    tiny(1).with("containers", json!([container("main", resources)]))
}

fn cores(name: &str, cpu: &str) -> Value {
    container(name, json!({"requests": {"cpu": cpu}}))
}

fn sidecar(cpu: &str) -> Value {
    let mut sidecar = cores("sidecar", cpu);
    sidecar["restartPolicy"] = "Always".into();
    sidecar
}

fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

impl App {
    fn with(mut self, field: &str, value: Value) -> Self {
        self.spec[field] = value;
        self
    }

    fn times(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    fn in_zone(self, zone: &str) -> Self {
        self.with("nodeSelector", json!({"zone": zone}))
    }

    fn tolerating(self, effect: &str) -> Self {
        self.with("tolerations", json!([{"key": GPU, "operator": "Exists", "effect": effect}]))
    }

    fn on(mut self, terms: &[Value]) -> Self {
        self.spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms.into();
        self
    }

    fn avoiding(mut self, apps: &[&str], key: &str) -> Self {
        let term = json!({"topologyKey": key, "labelSelector": term("app", "In", apps)});
        self.spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([term]);
        self
    }

    /// Over zones with a skew of one, but for what `changes` says.
    fn spread(self, changes: Value) -> Self {
        let mut rule = json!({
            "topologyKey": "zone",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": self.name}},
        });
        rule.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.with("topologySpreadConstraints", json!([rule]))
    }

    fn listening(mut self, port: Value) -> Self {
        self.spec["containers"][0]["ports"] = json!([port]);
        self
    }
}

/// What is tried, a request that just fits, and one that just does not.
type Pair = (&'static str, Vec<App>, Vec<App>);

fn pair(what: &'static str, yes: App, no: App) -> Pair {
    (what, vec![yes], vec![no])
}

fn sizes() -> Vec<Pair> {
    let limit = |name: &str, amount| sized(json!({"limits": {"cpu": "100m", name: amount}}));
    let gpus = |count| limit(GPU, count).tolerating("NoSchedule");
    let two = |cpu| tiny(1).with("containers", json!([cores("main", "3"), cores("other", cpu)]));
    let starting = |inits: Value| web(1, "1").with("initContainers", inits);
    let whole = |list: &str| sized(json!({})).with("resources", json!({list: {"cpu": "6"}}));
    let sandboxed = |cpu| {
        web(1, cpu).with("runtimeClassName", json!("sandbox")).with("overhead", json!({"cpu": "1"}))
    };
    vec![
        pair("cpu beside a running pod", web(1, "5"), web(1, "5001m")),
        pair("memory", App::new("web", 1, "1", "31Gi"), App::new("web", 1, "1", "33.3G")),
        pair("replicas node by node", web(3, "3"), web(4, "3")),
        pair("pod slots", tiny(2).in_zone("c"), tiny(3).in_zone("c")),
        pair("two containers", two("2"), two("2.5")),
        pair(
            "a bare number",
            sized(json!({"requests": {"cpu": 4.5}})),
            sized(json!({"requests": {"cpu": 6}})),
        ),
        pair(
            "a limit with and without a request",
            sized(json!({"requests": {"cpu": "0"}, "limits": {"cpu": "6"}})),
            sized(json!({"limits": {"cpu": "6"}})),
        ),
        pair(
            "an init container",
            starting(json!([cores("init", "5")])),
            starting(json!([cores("init", "6")])),
        ),
        pair(
            "a sidecar after and before an init container",
            starting(json!([cores("init", "5"), sidecar("1")])),
            starting(json!([sidecar("1"), cores("init", "5")])),
        ),
        pair(
            "pod-level requests",
            tiny(1).with("resources", json!({"requests": {"cpu": "5"}})),
            whole("requests"),
        ),
        pair(
            "pod-level limits",
            tiny(1).with("resources", json!({"limits": {"cpu": "6"}})),
            whole("limits"),
        ),
        pair("overhead", sandboxed("4"), sandboxed("4100m")),
        pair("GPUs", gpus("1").times(2), gpus("1").times(3)),
        pair("huge pages", limit("hugepages-2Mi", "64Mi"), limit("hugepages-2Mi", "66Mi")),
        pair(
            "ephemeral storage",
            limit("ephemeral-storage", "10Gi"),
            limit("ephemeral-storage", "11Gi"),
        ),
        (
            "two workloads",
            vec![web(3, "4"), db(1).in_zone("b")],
            vec![web(3, "4"), db(1).in_zone("a")],
        ),
    ]
}

fn node_rules() -> Vec<Pair> {
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    let generation = |operator, bound| tiny(1).on(&[term("generation", operator, &[bound])]);
    let outside = |zones| web(1, "3").on(&[term("zone", "NotIn", zones)]);
    let zoneless = |cpu| web(1, cpu).on(&[term("zone", "DoesNotExist", &[])]);
    let either = |replicas| web(replicas, "3").on(&[term("disk", "Exists", &[]), named("b1")]);
    vec![
        pair("a node selector", web(1, "4").in_zone("a"), web(1, "5").in_zone("a")),
        pair(
            "a toleration's effect",
            web(1, "16").tolerating(""),
            web(1, "16").tolerating("NoExecute"),
        ),
        pair("NotIn", outside(&["a"]), outside(&["a", "b"])),
        pair("DoesNotExist", zoneless("1"), zoneless("2")),
        pair("Gt and Lt", generation("Gt", "4"), generation("Lt", "3")),
        pair("either of two terms", either(2), either(3)),
        pair(
            "a node's name, and a cordon",
            tiny(1).on(&[named("c1")]),
            tiny(1).on(&[named("cordoned")]),
        ),
        pair("affinity and a selector together", either(1).in_zone("a"), either(1).in_zone("c")),
    ]
}

fn peer_rules() -> Vec<Pair> {
    let apart = |replicas, key| tiny(replicas).avoiding(&["web"], key);
    let zoned = |replicas| apart(replicas, "zone").on(&[term("zone", "Exists", &[])]);
    let shy = |app: App, other| app.in_zone("a").avoiding(&[other], HOST);
    let spread = |replicas, changes| tiny(replicas).spread(changes);
    let untainted = || json!({"nodeTaintsPolicy": "Honor"});
    let in_a = |changes| spread(3, changes).in_zone("a");
    let at_least = |domains| in_a(json!({"minDomains": domains}));
    let port = |protocol| json!({"containerPort": 80, "hostPort": 80, "protocol": protocol});
    let on_host = |replicas| {
        tiny(replicas).with("hostNetwork", json!(true)).listening(json!({"containerPort": 80}))
    };
    let beside_web =
        |protocol| vec![tiny(5).listening(port("TCP")), db(1).listening(port(protocol))];
    vec![
        pair("anti-affinity by host", apart(5, HOST), apart(6, HOST)),
        pair("anti-affinity by zone", zoned(3), zoned(4)),
        pair("anti-affinity on a node with no zone", apart(13, "zone"), apart(14, "zone")),
        (
            "anti-affinity to an earlier workload",
            vec![db(1).in_zone("a"), shy(tiny(2), "db")],
            vec![shy(db(2), "db"), shy(tiny(1), "db")],
        ),
        (
            "an earlier workload's anti-affinity",
            vec![db(1).in_zone("b").avoiding(&["web"], "zone"), tiny(1).in_zone("a")],
            vec![db(1).in_zone("a").avoiding(&["web"], "zone"), tiny(1).in_zone("a")],
        ),
        pair("spread with an empty, tainted zone", spread(3, json!({})), spread(4, json!({}))),
        pair("spread that honours taints", spread(8, untainted()), spread(9, untainted())),
        pair("a skew of two", spread(6, json!({"maxSkew": 2})), spread(7, json!({"maxSkew": 2}))),
        pair(
            "spread by host",
            spread(5, json!({"topologyKey": HOST})),
            spread(6, json!({"topologyKey": HOST})),
        ),
        pair(
            "spread and a selector",
            in_a(json!({})),
            in_a(json!({"nodeAffinityPolicy": "Ignore"})),
        ),
        pair("minDomains", at_least(1), at_least(2)),
        pair(
            "a soft and a hard spread over a label that no node has",
            spread(2, json!({"topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"})),
            spread(2, json!({"topologyKey": "rack"})),
        ),
        pair(
            "spread over an empty selector",
            spread(6, json!({"labelSelector": {}})),
            spread(6, json!({})),
        ),
        pair("ports on the host's network", on_host(5), on_host(6)),
        ("a host port's protocol", beside_web("UDP"), beside_web("TCP")),
    ]
}

#[tokio::test]
async fn a_dry_run_gives_the_answer_that_the_scheduler_gives() -> Result<()> {
    let (berth, plane) =
        tokio::try_join!(Berth::start(Mode::Embedded), ControlPlane::start(nodes()))?;
    plane
        .add_pod(PodSpec::new("resident", "3", "1Gi").in_namespace("kube-system").on("b1"))
        .await?;
    let sandbox = json!({"metadata": {"name": "sandbox"}, "handler": "kata", "overhead": {"podFixed": {"cpu": "1"}}});
    plane.request(Method::POST, "/apis/node.k8s.io/v1/runtimeclasses", sandbox).await?;
    let _scheduler = plane.start_scheduler()?;
    berth.register(cluster("a"), &plane).await?;

    // Berth answers them all first, so that it never counts another case's pods.
    let mut cases = Vec::new();
    for (what, yes, no) in [sizes(), node_rules(), peer_rules()].concat() {
        for (apps, expected) in [(yes, true), (no, false)] {
            let manifests = apps.iter().map(App::manifest).collect();
            let ours = berth.fits(AllocateRequest { manifests, ..Default::default() }).await?;
            cases.push((what, apps, expected, ours));
        }
    }
    drop(berth);

    let mut differences = Vec::new();
    for (what, apps, expected, ours) in cases {
        let theirs = stranded(&plane, apps.iter().flat_map(App::pods).collect()).await?.is_empty();
        if (ours, theirs) != (expected, expected) {
            differences
                .push(format!("{what}: expected {expected}, Berth {ours}, scheduler {theirs}"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    Ok(())
}
