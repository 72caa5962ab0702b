//! An operator's checks on a cluster: nodes, upgrades, certificates and crash-looping pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_health::Target;
use berth_health::crashloops::{self, CrashLoop, Deletion, Filter};
use berth_health::nodes::{self, NodeView};
use berth_health::upgrade::{self, UpgradeCheck};
use berth_health::usage::{self, Usage, UsageError};
use berth_model::checks::CertificateImport;
use berth_model::{ClusterName, NodeName, Selector};
use berth_scheduler::CheckSummary;

use crate::leader::LeaderState;
use crate::{Control, Once, Reply, Result};

/// More would not be done within a client's deadline, or fit in its reply.
const MAX_DELETIONS: usize = 500;

pub struct NodeQuery {
    pub selector: Selector,
    pub after: Option<NodeName>,
    pub hide_new_problems: bool,
    pub only_problems: bool,
    pub with_use: bool,
}

/// Nodes are listed even where the metrics API does not answer.
pub type LiveUse = Result<BTreeMap<NodeName, Usage>, UsageError>;

pub struct DeletedPods {
    pub deletions: Vec<(CrashLoop, Deletion)>,
    /// How many more matched than one call deletes.
    pub remaining: usize,
}

impl Control {
    pub async fn check_upgrade(
        &self,
        cluster: &ClusterName,
        target: Target,
    ) -> Result<UpgradeCheck> {
        Ok(upgrade::check(&self.connect_to(cluster).await?, target).await?)
    }

    pub async fn nodes(
        &self,
        cluster: &ClusterName,
        query: NodeQuery,
    ) -> Result<(Vec<NodeView>, LiveUse)> {
        let client = self.connect_to(cluster).await?;
        let (mut nodes, now) = (nodes::list(&client, &query.selector).await?, self.now());
        nodes.retain_mut(|node| {
            if query.hide_new_problems {
                node.hide_problems_if_new(now);
            }
            Some(&node.name) > query.after.as_ref()
                && !(query.only_problems && node.problems.is_empty())
        });
        let live =
            if query.with_use { usage::of(&client, &nodes).await } else { Ok(BTreeMap::new()) };
        Ok((nodes, live))
    }

    /// What the checks have found on one cluster, or on all.
    pub async fn check_summaries(&self, only: Option<ClusterName>) -> Result<Vec<CheckSummary>> {
        let read = move |state: &mut LeaderState| {
            only.iter().try_for_each(|name| state.ledger.cluster(name).map(drop))?;
            let all = state.ledger.check_summaries(state.now);
            Ok(all.filter(|it| only.as_ref().is_none_or(|name| *name == it.cluster)).collect())
        };
        self.leader.warmed_up().await.call(read).await
    }

    /// `None` forgets the last import.
    pub async fn set_certificate_import(
        &self,
        cluster: ClusterName,
        import: Option<Arc<CertificateImport>>,
        once: Once<()>,
    ) -> Result<Reply<()>> {
        self.change_then_probe(cluster, once, |state, cluster| {
            Ok((state.ledger.set_certificate_import(cluster, import)?, true))
        })
        .await
    }

    pub async fn crash_loops(
        &self,
        cluster: &ClusterName,
        filter: &Filter,
    ) -> Result<Vec<CrashLoop>> {
        Ok(crashloops::list(&self.connect_to(cluster).await?, filter).await?)
    }

    pub async fn delete_crash_loops(
        &self,
        cluster: &ClusterName,
        filter: &Filter,
        is_dry_run: bool,
        once: Once<DeletedPods>,
    ) -> Result<Reply<DeletedPods>> {
        let caller = once.caller;
        self.once_in_cluster(once, async {
            let client = self.connect_to(cluster).await?;
            let mut pods = crashloops::list(&client, filter).await?;
            let remaining = pods.len().saturating_sub(MAX_DELETIONS);
            pods.truncate(MAX_DELETIONS);
            for CrashLoop { namespace, name: pod, .. } in pods.iter().filter(|_| !is_dry_run) {
                tracing::warn!(target: berth_telemetry::AUDIT, %cluster, %caller, namespace, pod, "deleting a crash-looping pod");
            }
            let outcomes = crashloops::delete(&client, &pods, is_dry_run).await;
            Ok(DeletedPods { deletions: pods.into_iter().zip(outcomes).collect(), remaining })
        })
        .await
    }
}
