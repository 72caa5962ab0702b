//! What an application needs: the flags that say it, and the table that shows it.

use std::path::PathBuf;

use anyhow::Result;
use berth_client::Manifests;
use berth_proto::v1;

use crate::flags::{Pair, api_enum, pair};
use crate::output::{ApiEnum, Output, Table, pairs};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Demand")]
pub(crate) struct Demand {
    /// Manifests: a file, a folder of .yaml, .yml and .json files, or - for standard input; may be
    /// repeated
    #[arg(long = "filename", short, value_name = "FILE", conflicts_with = "ComponentFlags")]
    pub(crate) files: Vec<PathBuf>,
    /// Count autoscaled workloads at their maximum, instead of their minimum
    #[arg(long, requires = "files")]
    pub(crate) count_max_replicas: bool,
    #[command(flatten)]
    pub(crate) shape: ComponentFlags,
    /// Added to every pod, for injected sidecars, as in cpu=100m,memory=128Mi [default: the
    /// cluster's]
    #[arg(long, value_parser = pair, value_delimiter = ',', value_name = "NAME=QUANTITY")]
    pub(crate) pod_overhead: Vec<Pair>,
}

impl Demand {
    /// Sets all of a request's demand but the manifests' text.
    pub(crate) fn fill_in(
        self,
        request: v1::AllocateRequest,
    ) -> Result<(v1::AllocateRequest, Manifests)> {
        let Self { files, count_max_replicas, shape, pod_overhead } = self;
        let mut component = v1::Component::default();
        shape.apply(&mut component);
        let request = v1::AllocateRequest {
            count_max_replicas,
            components: files.is_empty().then_some(component).into_iter().collect(),
            pod_overhead: pod_overhead.into_iter().collect(),
            ..request
        };
        Ok((request, Manifests::read(&files)?))
    }
}

/// One component, in flags.
#[derive(clap::Args, Debug, Default, PartialEq)]
pub(crate) struct ComponentFlags {
    /// Cpu for each replica
    #[arg(long, value_name = "QUANTITY")]
    cpu: Option<String>,
    /// Memory for each replica
    #[arg(long, value_name = "QUANTITY")]
    memory: Option<String>,
    /// Another resource for each replica; may be repeated
    #[arg(long = "request", value_parser = pair, value_name = "NAME=QUANTITY")]
    requests: Vec<Pair>,
    /// A limit for each replica; may be repeated
    #[arg(long = "limit", value_parser = pair, value_name = "NAME=QUANTITY")]
    limits: Vec<Pair>,
    /// How many pods
    #[arg(long, value_name = "COUNT")]
    replicas: Option<i32>,
    /// How many more a rollout may have
    #[arg(long, value_name = "COUNT")]
    max_surge: Option<i32>,
    /// A pod on each node, as for a DaemonSet
    #[arg(long, conflicts_with = "replicas")]
    per_node: bool,
    /// Persistent storage in all
    #[arg(long, value_name = "QUANTITY")]
    storage: Option<String>,
    /// Whose defaults to use
    #[arg(long, value_parser = api_enum::<v1::ComponentKind>())]
    kind: Option<v1::ComponentKind>,
    /// A label that its nodes must have; may be repeated
    #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
    node_selector: Vec<Pair>,
    /// Tolerate the taints with this key; may be repeated
    #[arg(long, value_name = "KEY")]
    tolerate: Vec<String>,
}

impl ComponentFlags {
    /// Changes what the flags name, and leaves the rest.
    pub(crate) fn apply(self, component: &mut v1::Component) {
        let standard = [("cpu", self.cpu), ("memory", self.memory)];
        let standard =
            standard.into_iter().filter_map(|(name, amount)| Some((name.into(), amount?)));
        component.requests.extend(self.requests.into_iter().chain(standard));
        component.limits.extend(self.limits);
        component.replicas = self.replicas.or(component.replicas);
        component.max_surge = self.max_surge.or(component.max_surge);
        component.per_node |= self.per_node;
        component.kind = self.kind.map_or(component.kind, Into::into);
        if let Some(storage) = self.storage {
            component.storage = storage;
        }
        component.node_selector.extend(self.node_selector);
        for key in self.tolerate {
            let toleration =
                v1::Toleration { key, operator: "Exists".into(), ..Default::default() };
            if !component.tolerations.contains(&toleration) {
                component.tolerations.push(toleration);
            }
        }
    }
}

pub(crate) fn table(components: &[v1::Component], out: Output) -> String {
    let request = |component: &v1::Component, name: &str| {
        component.requests.get(name).cloned().unwrap_or_default()
    };
    let other = |component: &v1::Component| {
        let mut requests = component.requests.clone();
        requests.retain(|name, _| name != "cpu" && name != "memory");
        pairs(&requests)
    };
    let table = Table::of(components, out)
        .column("COMPONENT", |c| &c.name)
        .column("REPLICAS", |c| {
            format!("{}{}", c.replicas.unwrap_or(1), if c.per_node { " (per node)" } else { "" })
        })
        .column("CPU", |c| request(c, "cpu"))
        .column("MEMORY", |c| request(c, "memory"))
        .spare("STORAGE", |c| &c.storage)
        .wide("KIND", |c| c.kind().text())
        .wide("LIMITS", |c| pairs(&c.limits))
        .wide("NODE SELECTOR", |c| pairs(&c.node_selector));
    let has_other = components.iter().any(|component| !other(component).is_empty());
    if has_other { table.folded("OTHER", other) } else { table }.render()
}
