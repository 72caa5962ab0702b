//! Pauses a cluster by scaling its groups to zero, and resumes it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_kube::objects::{Pending, ResourceExt};
use berth_kube::workloads::{Kind, Typed};
use berth_model::Reason;
use berth_model::allocation::AllocationState;
use berth_model::cluster::{Cluster, ClusterState};
use berth_operations::Failure;
use berth_proto::v1;
use berth_store::machines::MachineRecord;
use berth_store::{AllocationFilter, Filter};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::Job;
use crate::api::SYSTEM_NAMESPACE;
use crate::{Fleet, MachineApi, MachineError, Size, Spec};

/// The input of a pause.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    /// Whether to go ahead in spite of live allocations.
    pub force: bool,
    /// How long the machines may take to go.
    pub timeout: Duration,
}

/// The input of a resume.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resume {
    /// How long the machines may take to be ready.
    pub timeout: Duration,
}

/// What a pause remembers, until a resume has seen the machines ready.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paused {
    /// Whether it was the pause that put the cluster into maintenance.
    pub was_active: bool,
    /// By node group name.
    pub sizes: BTreeMap<String, Size>,
}

impl Paused {
    /// What an earlier pause remembered stays, unless the operator has ended that pause by hand and
    /// made the cluster active. Even then, a zero replaces nothing.
    fn note(&mut self, group: &str, now: Size, is_active: bool) {
        let saved = self.sizes.entry(group.into()).or_default();
        if is_active || *saved == Size::default() {
            *saved = restored(now, *saved);
        }
    }
}

impl Fleet<'_> {
    /// `None` unless the cluster is paused, or partly so.
    pub async fn paused(self, cluster: &Cluster) -> Result<Option<Paused>, MachineError> {
        let record = self.store.machine_record(cluster.id, MachineRecord::Pause).await?;
        Ok(record.map(|(paused, _)| paused))
    }
}

impl MachineApi {
    /// Refuses to pause a cluster if that would leave nothing to make its machines again.
    async fn check_pausable(&self) -> Result<(), MachineError> {
        if self.host.name != self.cluster.name {
            return Ok(());
        }
        let pods = |namespace, selector| self.objects.workloads(Kind::Pod, namespace, selector);
        let controllers = if self.dialect.is_cluster_api() {
            pods(None, "cluster.x-k8s.io/provider").await?
        } else {
            let mut found = pods(Some(SYSTEM_NAMESPACE), "").await?;
            found.retain(|pod| pod.name_any().starts_with("machine-controller"));
            for selector in [
                "app in (machine-controller,machine-controller-webhook)",
                "app.kubernetes.io/name in (machine-controller,machine-controller-webhook)",
            ] {
                found.extend(pods(None, selector).await?);
            }
            found
        };
        let snapshots = self.snapshots(&self.nodes().await?).await?;
        let members = snapshots.iter().flat_map(|snapshot| &snapshot.members);
        let doomed: BTreeSet<_> =
            members.filter_map(|member| Some(member.node.as_ref()?.name.as_str())).collect();
        let at_risk = controllers.iter().filter(|pod| !pod.is_finished()).find_map(|pod| {
            let Typed::Pod(spec, _) = pod.typed() else { return None };
            Some((pod, doomed.get(spec.node_name.as_deref()?)?))
        });
        let Some((pod, node)) = at_risk else { return Ok(()) };
        let message = format!(
            "cluster {} could never be resumed: the controller that makes its machines, {}/{}, runs \
             on {node}, which the pause would remove",
            self.cluster.name,
            pod.namespace().unwrap_or_default(),
            pod.name_any(),
        );
        Err(MachineError::new(Reason::ForbiddenTransition, message))
    }
}

impl Job<'_> {
    /// Moves the cluster between two states, and leaves it alone if its operator has chosen another.
    async fn move_state(self, from: ClusterState, to: ClusterState) -> Result<(), Failure> {
        let cluster = self.cluster().await?;
        if cluster.settings.state != from {
            return Ok(());
        }
        let (name, etag, state) =
            (cluster.name.to_string(), cluster.etag(), v1::ClusterState::from(to));
        let request = v1::UpdateClusterRequest {
            cluster: Some(v1::Cluster { name, etag, state: state.into(), ..Default::default() }),
            update_mask: Some(prost_types::FieldMask { paths: vec!["state".into()] }),
            ..Default::default()
        };
        self.run.berth().await?.clusters().update_cluster(request).await?;
        Ok(())
    }

    /// A group that has gone, or is going, is passed over.
    async fn resize(self, name: &str, size: impl Fn(Size) -> Size + Sync) -> Result<(), Failure> {
        let api = self.open().await?;
        if api.find(name).await?.is_none_or(|group| group.delete_time().is_some()) {
            self.run.warn(&format!("the node group {name} has been deleted"));
            return Ok(());
        }
        api.change(name, None, &|old: &Spec| Ok(old.resized(size(old.size())))).await?;
        Ok(())
    }
}

impl Pause {
    pub(super) async fn perform(&self, job: Job<'_>) -> Result<(), Failure> {
        let run = job.run;
        // The gate keeps an allocation from slipping in between the check and the maintenance.
        let work = async {
            let check = || async { Ok(self.check(job.fleet(), &job.cluster().await?).await?) };
            run.step("check", check).await?;
            let names = run.step("remember the sizes", || Self::remember(job)).await?;
            let steps: Vec<_> = names.iter().map(|name| format!("scale {name} to zero")).collect();
            run.plan(["enter maintenance"]);
            run.plan(&steps);
            let enter = || job.move_state(ClusterState::Active, ClusterState::Maintenance);
            run.step("enter maintenance", enter).await?;
            for (name, step) in names.iter().zip(&steps) {
                // With its bounds, the autoscaler would scale the group up again.
                run.step(step, || job.resize(name, |_| Size::default())).await?;
            }
            let api = OnceCell::new();
            let look = || async { remaining(job.open_once(&api).await?, &names).await };
            run.step("wait for the machines to go", || job.until(self.timeout, look)).await
        };
        job.without_placements("pause", "it is being paused", work).await
    }

    /// Refuses a cluster that is in use, or that could not be resumed.
    pub async fn check(&self, fleet: Fleet<'_>, cluster: &Cluster) -> Result<(), MachineError> {
        use AllocationState::{Active, Paused, Reserved};
        fleet.open(cluster).await?.check_pausable().await?;
        let there = Filter { cluster: Some(cluster.name.clone()), ..Filter::default() };
        let which = AllocationFilter { states: &[Reserved, Active, Paused], ..Default::default() };
        let live = fleet.store.allocations(&there, which, None, 1);
        if self.force || live.await?.is_empty() {
            return Ok(());
        }
        let message = format!(
            "cluster {} has live allocations, whose pods would lose their nodes: drain it first, or \
             force the pause",
            cluster.name
        );
        Err(MachineError::new(Reason::ClusterInUse, message))
    }

    async fn remember(job: Job<'_>) -> Result<Vec<String>, Failure> {
        let (cluster, groups) = (job.cluster().await?, job.open().await?.list().await?);
        let mut paused = job.fleet().paused(&cluster).await?.unwrap_or_default();
        paused.was_active |= cluster.is_active();
        for group in &groups {
            paused.note(group.name(), group.spec.size(), cluster.is_active());
        }
        job.run.apply(vec![job.run.store().remember_pause(cluster.id, &paused)?]).await?;
        Ok(groups.iter().map(|group| group.name().into()).collect())
    }
}

async fn remaining(api: &MachineApi, names: &[String]) -> Result<Option<Pending>, Failure> {
    let mut machines = 0;
    for group in api.list().await?.iter().filter(|it| names.iter().any(|name| name == it.name())) {
        machines += api.descendants(group).await?.machines.len();
    }
    Ok((machines > 0).then(|| Pending::new(format!("the machines to go: {machines} left"))))
}

/// Whatever somebody has set during the pause stays.
fn restored(now: Size, saved: Size) -> Size {
    let bounds = if now.min.is_some() || now.max.is_some() { now } else { saved };
    Size { replicas: if now.replicas > 0 { now.replicas } else { saved.replicas }, ..bounds }
}

impl Resume {
    pub(super) async fn perform(&self, job: Job<'_>) -> Result<(), Failure> {
        let run = job.run;
        let recall = || async { Ok(job.fleet().paused(&job.cluster().await?).await?) };
        let Some(Paused { was_active, sizes }) = run.step("recall the sizes", recall).await? else {
            run.warn("the cluster was not paused, so there was nothing to restore");
            return Ok(());
        };
        let steps: Vec<_> = sizes.keys().map(|name| format!("restore {name}")).collect();
        run.plan(&steps);
        for ((name, saved), step) in sizes.iter().zip(&steps) {
            run.step(step, || job.resize(name, |now| restored(now, *saved))).await?;
        }

        let api = OnceCell::new();
        let look = || async {
            let api = job.open_once(&api).await?;
            let mut snapshots = api.snapshots(&api.nodes().await?).await?;
            snapshots.retain(|snapshot| sizes.contains_key(snapshot.group.name()));
            snapshots.iter().try_for_each(|snapshot| snapshot.check(None))?;
            Ok(snapshots.iter().find_map(|snapshot| snapshot.pending(None)))
        };
        run.step("wait for the workers", || job.until(self.timeout, look)).await?;
        if was_active {
            let leave = || job.move_state(ClusterState::Maintenance, ClusterState::Active);
            run.step("leave maintenance", leave).await?;
        }
        let forget =
            || async { run.apply(vec![run.store().forget_pause(job.cluster().await?.id)]).await };
        run.step("forget the sizes", forget).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_size_is_replaced_only_once_its_pause_was_ended_by_hand() {
        let (mut paused, size) =
            (Paused::default(), |replicas| Size { replicas, ..Size::default() });
        for (now, is_active, remembered) in
            [(5, true, 5), (0, false, 5), (1, false, 5), (0, true, 5), (9, true, 9)]
        {
            paused.note("web", size(now), is_active);
            assert_eq!(paused.sizes["web"], size(remembered));
        }
    }
}
