//! A cluster of 5,000 nodes and 150,000 pods, or a share of that, beside the fleet.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use berth_proto::{Client, v1};
use berth_testkit::eventually;
use berth_testkit::stub_fleet::{FleetSize, StubFleet, StubPod};

use crate::system::System;

/// Selects the fleet's own clusters.
pub(crate) const SMALL: &str = "!size";
/// Each cluster's number gives it its identity, and the fleet has the low ones.
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(10_000);

pub(crate) struct Large {
    pub(crate) client: Client,
    /// Also its label `size`.
    pub(crate) name: String,
    pub(crate) fleet: StubFleet,
    pub(crate) number: usize,
    pub(crate) nodes: usize,
}

/// Each has labels of its own, as an indexed Job's pods do.
pub(crate) fn pending_jobs(count: usize, cpu: &str) -> Vec<StubPod> {
    let pod = |number: usize| {
        let job = format!("batch-{}", number / 100);
        let index = ("batch.kubernetes.io/job-completion-index".into(), number.to_string());
        StubPod {
            name: format!("{job}-{number}"),
            namespace: "batch".into(),
            labels: vec![("job-name".into(), job.clone()), index],
            cpu: cpu.into(),
            node: None,
            owner: Some(("Job", job)),
        }
    };
    (0..count).map(pod).collect()
}

impl Large {
    pub(crate) async fn register(system: &System, name: &str, scale: f64) -> Result<Self> {
        let [nodes, pods] = [5000.0, 150_000.0].map(|count: f64| (count * scale).round() as usize);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        eprintln!("  adding a cluster of {nodes} nodes and {pods} pods");
        let fleet = StubFleet::start_with_tls(FleetSize { clusters: number + 1, nodes, pods })?;
        let labels = [("size".into(), name.into())].into();
        let request = v1::RegisterClusterRequest {
            cluster: Some(v1::Cluster { name: name.into(), labels, ..Default::default() }),
            kubeconfig: fleet.kubeconfig(number).to_string(),
            skip_bootstrap: true,
            ..Default::default()
        };
        let client = system.client()?;
        client.clusters().register_cluster(request).await.context("cannot register")?;
        let large = Self { client, name: name.into(), fleet, number, nodes };
        eventually(async || large.utilisation().await).await?;
        Ok(large)
    }

    pub(crate) fn selector(&self) -> String {
        format!("size={}", self.name)
    }

    async fn utilisation(&self) -> Result<v1::Utilisation> {
        let request = v1::GetClusterRequest { name: self.name.clone() };
        let cluster = self.client.clusters().get_cluster(request).await?.into_inner().cluster;
        cluster.and_then(|it| it.utilisation).context("it has not been observed")
    }

    /// Allocates one component, and returns the allocation's id.
    pub(crate) async fn allocate(&self, replicas: usize, cpu: &str) -> Result<String> {
        let request = v1::AllocateRequest {
            components: vec![component(replicas, cpu)?],
            cluster_selector: self.selector(),
            ..Default::default()
        };
        let reply = self.client.allocator().allocate(request).await?.into_inner();
        Ok(reply.allocation.context("no allocation")?.id)
    }

    pub(crate) async fn release(&self, id: String) -> Result<()> {
        self.client
            .allocator()
            .release_allocation(v1::ReleaseAllocationRequest { id, ..Default::default() })
            .await?;
        Ok(())
    }

    /// Creates pods, and returns once Berth has taken them in. It knows that by one more pod, whose
    /// allocation it makes first.
    pub(crate) async fn add(&self, pods: &[StubPod]) -> Result<()> {
        let id = self.allocate(1, "1m").await?;
        let last = StubPod { node: Some(0), ..pod_of(&id, 0, "1m") };
        // The callers share this thread, and would wait while it made them all.
        for pods in pods.chunks(100).chain([&[last][..]]) {
            self.fleet.add_pods(self.number, pods);
            tokio::task::yield_now().await;
        }
        let is_seen = async || {
            let reply = self
                .client
                .allocator()
                .get_allocation(v1::GetAllocationRequest { id: id.clone() })
                .await?;
            ensure!(
                reply.into_inner().allocation.is_some_and(|it| it.observed_replicas == 1),
                "not seen"
            );
            Ok(())
        };
        eventually(is_seen).await
    }
}

pub(crate) fn component(replicas: usize, cpu: &str) -> Result<v1::Component> {
    let requests = [("cpu".into(), cpu.into())].into();
    Ok(v1::Component { replicas: Some(replicas.try_into()?), requests, ..Default::default() })
}

/// A Pending pod of an allocation's.
pub(crate) fn pod_of(allocation: &str, number: usize, cpu: &str) -> StubPod {
    StubPod {
        name: format!("{allocation}-{number}"),
        namespace: "allocated".into(),
        labels: vec![("berth.dev/allocation".into(), allocation.into())],
        cpu: cpu.into(),
        ..Default::default()
    }
}
