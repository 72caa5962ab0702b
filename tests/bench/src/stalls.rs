//! Seven inputs that could each hold up every caller, and what they cost.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use berth_proto::{Client, v1};
use berth_testkit::stub_fleet::StubPod;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{interval, sleep};

use crate::busy::CALLS_A_SECOND;
use crate::large::{Large, component, pending_jobs, pod_of};
use crate::load::CALLERS;
use crate::service::cpu_time;
use crate::system::System;

pub(crate) const NAMES: [&str; 7] = [
    "10,000 Pending pods of an allocation",
    "30,000 Pending Job pods, cluster full",
    "a dry run with 1,280 spread rules",
    "resizes among 50,000 holds",
    "a release, 3,000 on nodes to come",
    "four pages of large allocations",
    "1,000 watchers",
];
/// How many calls of each kind are made among the holds.
const CALLS: usize = 500;
/// Long enough for the leader's next tick, and the settlement that it begins.
const SETTLING: Duration = Duration::from_secs(2);

/// A figure for each of [`NAMES`].
pub(crate) type Stalls<T> = [T; NAMES.len()];

#[derive(Clone, Copy)]
pub(crate) enum Measure<'a> {
    /// Of a plain call meanwhile.
    LongestWait,
    /// The allocator's. What else is found on the way is noted.
    CpuTime(&'a Cell<Costs>),
}

/// The allocator's processor time for one call on the large cluster, and its memory for the pages.
#[derive(Clone, Copy, Default)]
pub(crate) struct Costs {
    pub(crate) allocate: Duration,
    pub(crate) resize: Duration,
    pub(crate) release: Duration,
    pub(crate) page_bytes: u64,
}

struct Stage<'a> {
    system: &'a System,
    large: Large,
    scale: f64,
    measure: Measure<'a>,
}

/// Each in turn, on a cluster of their own.
pub(crate) async fn provoke(
    system: &System,
    scale: f64,
    watchers: usize,
    measure: Measure<'_>,
) -> Result<Stalls<Duration>> {
    let large =
        Large::register(system, &format!("stalled-{}", (scale * 100.0).round()), scale).await?;
    let stage = Stage { system, large, scale, measure };
    let (dry_run, watching) = (stage.dry_run().await?, stage.watching(watchers).await?);
    let (pending, resizes, pages) =
        (stage.pending().await?, stage.resizes().await?, stage.pages().await?);
    stage.fill().await?;
    let jobs = pending_jobs(stage.scaled(30_000), "24");
    let (jobs, release) = (stage.measured(stage.large.add(&jobs)).await?, stage.release().await?);
    let figures = [pending, jobs, dry_run, resizes, release, pages, watching];
    NAMES.iter().zip(figures).for_each(|(name, figure)| eprintln!("    {name}: {figure:.1?}"));
    Ok(figures)
}

/// Reads a watch until it fails.
pub(crate) async fn watch(
    client: &Client,
    request: v1::WatchAllocationsRequest,
) -> Result<Infallible> {
    let mut stream = client.allocator().watch_allocations(request).await?.into_inner();
    while stream.message().await?.is_some() {}
    bail!("the watch has ended")
}

impl Stage<'_> {
    fn scaled(&self, count: u32) -> usize {
        (f64::from(count) * self.scale).round() as usize
    }

    async fn measured(&self, input: impl Future<Output = Result<()>>) -> Result<Duration> {
        if let Measure::LongestWait = self.measure {
            // A quick input must still meet some calls.
            let input = async { tokio::join!(input, sleep(Duration::from_millis(100))).0 };
            return Ok(self.system.load.paced(CALLS_A_SECOND, input).await?.1.longest);
        }
        let before = cpu_time(self.system.leader.service.pid)?;
        input.await?;
        Ok(cpu_time(self.system.leader.service.pid)? - before)
    }

    fn note(&self, note: impl FnOnce(Costs) -> Costs) {
        if let Measure::CpuTime(costs) = self.measure {
            costs.set(note(costs.get()));
        }
    }

    async fn release_all(&self, ids: Vec<String>) -> Result<()> {
        stream::iter(ids)
            .map(Ok)
            .try_for_each_concurrent(CALLERS, |id| self.large.release(id))
            .await
    }

    async fn pending(&self) -> Result<Duration> {
        let count = self.scaled(10_000);
        let id = self.large.allocate(count, "100m").await?;
        let pods: Vec<_> = (0..count).map(|number| pod_of(&id, number, "100m")).collect();
        let figure = self.measured(self.large.add(&pods)).await?;
        self.large.release(id).await?;
        self.large.fleet.delete_pods(self.large.number, &pods);
        self.large.add(&[]).await.and(Ok(figure))
    }

    async fn dry_run(&self) -> Result<Duration> {
        let rule = "&rule {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, \
                    labelSelector: {matchLabels: {app: spread}}}";
        let spec = format!(
            "&spec {{containers: [{{name: main, resources: {{requests: {{cpu: 100m}}}}}}], topologySpreadConstraints: [{rule}{}]}}",
            ", *rule".repeat(63)
        );
        let pod = |number| {
            let spec = if number == 0 { &spec } else { "*spec" };
            format!(
                "- {{apiVersion: v1, kind: Pod, metadata: {{name: p{number}, labels: {{app: spread}}}}, spec: {spec}}}\n"
            )
        };
        let request = v1::AllocateRequest {
            manifests: format!(
                "apiVersion: v1\nkind: List\nitems:\n{}",
                String::from_iter((0..20).map(pod))
            ),
            cluster_selector: self.large.selector(),
            dry_run: true,
            ..Default::default()
        };
        let call = async {
            let reply = self.large.client.allocator().allocate(request).await?.into_inner();
            ensure!(reply.allocation.is_some(), "the dry run found no room: {:?}", reply.decision);
            Ok(())
        };
        self.measured(call).await
    }

    async fn resizes(&self) -> Result<Duration> {
        let holds = stream::iter(0..self.scaled(50_000)).map(|_| self.large.allocate(2, "100m"));
        let holds: Vec<_> = holds.buffer_unordered(CALLERS).try_collect().await?;
        self.large.add(&[]).await?;
        let own = RefCell::new(Vec::new());
        let allocate = self.measured(async {
            for _ in 0..CALLS {
                let id = self.large.allocate(2, "100m").await?;
                own.borrow_mut().push(id);
            }
            Ok(())
        });
        let (allocate, own) = (allocate.await?, own.take());
        let resize = self.measured(async {
            for id in own.iter().cloned() {
                let request = v1::ResizeAllocationRequest {
                    id,
                    components: vec![component(3, "200m")?],
                    ..Default::default()
                };
                self.large.client.allocator().resize_allocation(request).await?;
            }
            // With the settlement that they make due.
            self.large.add(&[]).await
        });
        let resizes = resize.await?;
        let release = self
            .measured(stream::iter(own).map(Ok).try_for_each(|id| self.large.release(id)))
            .await?;
        let [allocate, resize, release] =
            [allocate, resizes, release].map(|all| all / CALLS as u32);
        self.note(|costs| Costs { allocate, resize, release, ..costs });
        self.release_all(holds).await.and(Ok(resizes))
    }

    async fn pages(&self) -> Result<Duration> {
        let toleration = |number| v1::Toleration {
            key: format!("a-long-prefix-of-a-taint.example.com/dedicated-to-team-number-{number}"),
            operator: "Exists".into(),
            effect: "NoSchedule".into(),
            ..Default::default()
        };
        let (part, tolerations) = (component(1, "1m")?, Vec::from_iter((0..64).map(toleration)));
        let part = |number| v1::Component {
            name: format!("part-{number}"),
            tolerations: tolerations.clone(),
            ..part.clone()
        };
        let request = &v1::AllocateRequest {
            tenant: self.large.name.clone(),
            components: (0..40).map(part).collect(),
            cluster_selector: self.large.selector(),
            ..Default::default()
        };
        let allocate = |_| async move {
            let reply = self.large.client.allocator().allocate(request.clone()).await?.into_inner();
            anyhow::Ok(reply.allocation.context("no allocation")?.id)
        };
        let ids = stream::iter(0..self.scaled(1000))
            .map(allocate)
            .buffer_unordered(4)
            .try_collect()
            .await?;
        sleep(SETTLING).await;

        let list = |_| async {
            let request = v1::ListAllocationsRequest {
                tenant: self.large.name.clone(),
                page_size: 1000,
                ..Default::default()
            };
            let page = self.large.client.allocator().list_allocations(request).await?.into_inner();
            ensure!(!page.allocations.is_empty(), "the page is empty");
            Ok(())
        };
        let allocator = &self.system.leader.service;
        let before = allocator.reset_peak_memory()?;
        let figure =
            self.measured(async { try_join_all((0..4).map(list)).await.map(drop) }).await?;
        let page_bytes = allocator.peak_memory()?.saturating_sub(before);
        self.note(|costs| Costs { page_bytes, ..costs });
        self.release_all(ids).await.and(Ok(figure))
    }

    /// They all follow one tenant, who writes 14 times a second.
    async fn watching(&self, watchers: usize) -> Result<Duration> {
        let (tenant, client) = (format!("watched-{}", self.large.name), &self.system.client()?);
        let request = v1::WatchAllocationsRequest { tenant: tenant.clone(), ..Default::default() };
        let write = async {
            let request = v1::AllocateRequest {
                tenant,
                components: vec![component(1, "1m")?],
                ..Default::default()
            };
            let mut ticks = interval(Duration::from_secs(1) / 14);
            for _ in 0..5 * 14 {
                ticks.tick().await;
                self.large.client.allocator().allocate(request.clone()).await?;
            }
            Ok(())
        };
        tokio::select! {
            Err(error) = try_join_all((0..watchers).map(|_| watch(client, request.clone()))) => Err(error),
            figure = async { sleep(SETTLING).await; self.measured(write).await } => figure,
        }
    }

    /// Leaves each node less than 17 cores, and the cluster below its admission threshold.
    async fn fill(&self) -> Result<()> {
        let filler = |node| StubPod {
            name: format!("filler-{node}"),
            namespace: "filler".into(),
            cpu: "46".into(),
            node: Some(node),
            ..Default::default()
        };
        self.large.add(&Vec::from_iter((0..self.large.nodes).map(filler))).await
    }

    async fn release(&self) -> Result<Duration> {
        let (replicas, name) = (self.scaled(3000), self.large.name.clone());
        let template = v1::NodeTemplate {
            name: "more".into(),
            allocatable: [("cpu".into(), "23".into()), ("memory".into(), "64Gi".into())].into(),
            labels: [("pool".into(), "more".into())].into(),
            max_nodes: replicas.try_into()?,
            ..Default::default()
        };
        let id = self.large.allocate(1, "1").await?;
        let cluster =
            Some(v1::Cluster { name, node_templates: vec![template], ..Default::default() });
        self.large
            .client
            .clusters()
            .update_cluster(v1::UpdateClusterRequest { cluster, ..Default::default() })
            .await?;
        let manifests = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: apart}}, spec: {{replicas: {replicas}, template: {{
              metadata: {{labels: &own {{app: apart}}}},
              spec: {{containers: [{{name: main, resources: {{requests: {{cpu: '17'}}}}}}], affinity: {{podAntiAffinity: {{
                requiredDuringSchedulingIgnoredDuringExecution: [
                  {{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: *own}}}}]}}}}}}}}}}}}"
        );
        let request = v1::AllocateRequest {
            manifests,
            cluster_selector: self.large.selector(),
            ..Default::default()
        };
        self.large.client.allocator().allocate(request).await?;
        sleep(SETTLING).await;
        let release = async {
            self.large.release(id).await?;
            sleep(SETTLING).await;
            Ok(())
        };
        self.measured(release).await
    }
}
