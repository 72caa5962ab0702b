//! Short forms of the calls that most tests make.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{Borrowed, ControlPlane, NodeSpec, User, eventually};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::deployment::Berth;

pub fn map(entries: &[(&str, &str)]) -> BTreeMap<String, String> {
    entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

pub fn mask(paths: &[&str]) -> Option<prost_types::FieldMask> {
    Some(prost_types::FieldMask { paths: strings(paths) })
}

pub fn cluster(name: &str) -> Cluster {
    Cluster { name: name.into(), ..Default::default() }
}

pub fn pool(name: &str, clusters: &[&str]) -> Pool {
    Pool { name: name.into(), clusters: strings(clusters), ..Default::default() }
}

pub fn component(replicas: i32, cpu: &str, memory: &str) -> Component {
    Component {
        replicas: Some(replicas),
        requests: map(&[("cpu", cpu), ("memory", memory)]),
        ..Default::default()
    }
}

pub fn request_for(component: Component) -> AllocateRequest {
    AllocateRequest { components: vec![component], ..Default::default() }
}

pub fn request(replicas: i32, cpu: &str) -> AllocateRequest {
    request_for(component(replicas, cpu, "1Gi"))
}

pub fn pinned(cluster: &str, request: AllocateRequest) -> AllocateRequest {
    AllocateRequest { cluster_selector: format!("name={cluster}"), ..request }
}

/// A failed call's code and stable reason.
#[track_caller]
pub fn refusal<T: Debug>(result: Result<T, Status>) -> (Code, String) {
    let status = result.unwrap_err();
    (status.code(), status.get_details_error_info().map(|info| info.reason).unwrap_or_default())
}

impl Berth {
    pub async fn register_with(
        &self,
        cluster: Cluster,
        kubeconfig: String,
    ) -> Result<Cluster, Status> {
        let request = RegisterClusterRequest {
            cluster: Some(cluster),
            kubeconfig,
            skip_bootstrap: true,
            ..Default::default()
        };
        Ok(self.client.clusters().register_cluster(request).await?.into_inner().cluster.unwrap())
    }

    /// Returns once the cluster has been observed.
    pub async fn register(&self, cluster: Cluster, plane: &ControlPlane) -> Result<Cluster> {
        let cluster =
            self.register_with(cluster, plane.kubeconfig(User::Berth)?.to_string()).await?;
        eventually(async || self.resources(&cluster.name).await).await?;
        Ok(cluster)
    }

    /// Registers a control plane that has these nodes.
    pub async fn add(
        &self,
        cluster: Cluster,
        nodes: impl IntoIterator<Item = NodeSpec>,
    ) -> Result<Borrowed> {
        let plane = ControlPlane::borrow(nodes).await?;
        self.register(cluster, &plane).await?;
        Ok(plane)
    }

    /// Clusters `a`, `b` and `c`, each of four nodes with 4 cores and 16Gi.
    pub async fn add_three(&self) -> Result<[Borrowed; 3]> {
        let add = |name| self.add(cluster(name), NodeSpec::several(4, "4", "16Gi"));
        Ok(tokio::try_join!(add("a"), add("b"), add("c"))?.into())
    }

    pub async fn cluster(&self, name: &str) -> Result<Cluster, Status> {
        Ok(self
            .client
            .clusters()
            .get_cluster(GetClusterRequest { name: name.into() })
            .await?
            .into_inner()
            .cluster
            .unwrap())
    }

    pub async fn update(&self, cluster: Cluster, paths: &[&str]) -> Result<Cluster, Status> {
        let request = UpdateClusterRequest {
            cluster: Some(cluster),
            update_mask: mask(paths),
            ..Default::default()
        };
        Ok(self.client.clusters().update_cluster(request).await?.into_inner().cluster.unwrap())
    }

    pub async fn resources(&self, name: &str) -> Result<GetClusterResourcesResponse> {
        Ok(self
            .client
            .clusters()
            .get_cluster_resources(GetClusterResourcesRequest { name: name.into() })
            .await?
            .into_inner())
    }

    /// Requested, held and free millicores.
    pub async fn millicores(&self, name: &str) -> Result<[i64; 3]> {
        let total = self.resources(name).await?.total.context("no total")?;
        Ok([total.requested, total.held, total.free].map(|amount| amount.unwrap().cpu_millicores))
    }

    pub async fn millicores_become(&self, name: &str, expected: [i64; 3]) -> Result<()> {
        eventually(async || {
            let seen = self.millicores(name).await?;
            ensure!(seen == expected, "requested, held and free are {seen:?}, not {expected:?}");
            Ok(())
        })
        .await
    }

    pub async fn create_pool(&self, pool: Pool) -> Result<Pool, Status> {
        let request = CreatePoolRequest { pool: Some(pool), ..Default::default() };
        Ok(self.client.pools().create_pool(request).await?.into_inner().pool.unwrap())
    }

    pub async fn try_allocate(&self, request: AllocateRequest) -> Result<AllocateResponse, Status> {
        Ok(self.client.allocator().allocate(request).await?.into_inner())
    }

    pub async fn allocate(&self, request: AllocateRequest) -> Result<Allocation, Status> {
        Ok(self.try_allocate(request).await?.allocation.unwrap())
    }

    pub async fn dry_run(&self, request: AllocateRequest) -> Result<Decision, Status> {
        Ok(self.try_allocate(AllocateRequest { dry_run: true, ..request }).await?.decision.unwrap())
    }

    pub async fn fits(&self, request: AllocateRequest) -> Result<bool, Status> {
        Ok(self.dry_run(request).await?.outcome() == Outcome::Placed)
    }

    pub async fn allocation(&self, id: &str) -> Result<Allocation, Status> {
        Ok(self
            .client
            .allocator()
            .get_allocation(GetAllocationRequest { id: id.into() })
            .await?
            .into_inner()
            .allocation
            .unwrap())
    }

    pub async fn allocation_becomes(
        &self,
        id: &str,
        state: AllocationState,
        pods: i32,
    ) -> Result<Allocation> {
        eventually(async || {
            let allocation = self.allocation(id).await?;
            ensure!(
                (allocation.state(), allocation.observed_replicas) == (state, pods),
                "{allocation:?}"
            );
            Ok(allocation)
        })
        .await
    }

    /// Every page of them.
    pub async fn allocations(
        &self,
        mut request: ListAllocationsRequest,
    ) -> Result<Vec<Allocation>, Status> {
        let mut all = Vec::new();
        loop {
            let page =
                self.client.allocator().list_allocations(request.clone()).await?.into_inner();
            all.extend(page.allocations);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(all);
            }
        }
    }

    pub async fn release(&self, id: &str) -> Result<Allocation, Status> {
        let request = ReleaseAllocationRequest { id: id.into(), ..Default::default() };
        Ok(self
            .client
            .allocator()
            .release_allocation(request)
            .await?
            .into_inner()
            .allocation
            .unwrap())
    }
}
