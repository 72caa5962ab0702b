//! Registering and updating a cluster: test its credentials, commit, then wait for the prober.

use std::sync::Arc;
use std::time::Duration;

use berth_model::ClusterName;
use berth_model::cluster::{ClusterPatch, ClusterSettings, Preparation};
use berth_scheduler::{BootstrapOutcome, ClusterStatus, Ledger};

use crate::bootstrap::BootstrapOptions;
use crate::connection::{KubeconfigFile, Verified};
use crate::leader::{Depth, LeaderState};
use crate::{Control, Once, Reply, Result};

/// How long a change waits for the prober, so that the cluster is usable on return.
const FIRST_PROBE: Duration = Duration::from_secs(5);

pub struct RegisterCluster {
    pub name: ClusterName,
    pub settings: ClusterSettings,
    pub kubeconfig: KubeconfigFile,
    /// `None` skips the bootstrap.
    pub bootstrap: Option<BootstrapOptions>,
}

pub struct UpdateCluster {
    pub name: ClusterName,
    pub etag: String,
    pub patch: ClusterPatch,
    pub kubeconfig: Option<KubeconfigFile>,
}

impl Control {
    pub async fn register_cluster(
        &self,
        RegisterCluster { name, mut settings, kubeconfig, bootstrap }: RegisterCluster,
        once: Once<ClusterStatus>,
    ) -> Result<Reply<ClusterStatus>> {
        let bootstrap = bootstrap.map(|options| self.check_bootstrap(options)).transpose()?;
        let kubeconfig = self.read_kubeconfig(kubeconfig).await?;
        let wanted = name.clone();
        let is_free = move |ledger: &Ledger| ledger.check_cluster_name_is_free(&wanted);
        if let Some(reply) = self.replay_or_check(&once, is_free).await? {
            return Ok(self.latest(name, reply).await);
        }

        let Verified { kubeconfig, connection, inspection } = self.verify(&kubeconfig).await?;
        settings.region = settings.region.or(inspection.region);
        settings.provider = settings.provider.or(inspection.provider);
        self.save_cluster(name, once, move |state, name| {
            let id =
                state.ledger.register_cluster(name.clone(), settings, connection, state.now)?;
            state.store_kubeconfig(id, kubeconfig);
            if let Some(bootstrap) = bootstrap {
                state.ledger.require_bootstrap(name)?;
                bootstrap.start(state, name)?;
            }
            Ok(true)
        })
        .await
    }

    pub async fn update_cluster(
        self: &Arc<Self>,
        UpdateCluster { name, etag, patch, kubeconfig }: UpdateCluster,
        once: Once<ClusterStatus>,
    ) -> Result<Reply<ClusterStatus>> {
        let mut verified = None;
        if let Some(file) = kubeconfig {
            let kubeconfig = self.read_kubeconfig(file).await?;
            let wanted = name.clone();
            let exists = move |ledger: &Ledger| ledger.cluster(&wanted).map(drop);
            if let Some(reply) = self.replay_or_check(&once, exists).await? {
                return Ok(self.latest(name, reply).await);
            }
            verified = Some(self.verify(&kubeconfig).await?);
        }
        let (kubeconfig, connection) = verified.map(|it| (it.kubeconfig, it.connection)).unzip();
        let control = Arc::clone(self);
        self.save_cluster(name, once, move |state, name| {
            let before = state.ledger.cluster(name)?;
            let (is_new, checks) =
                (kubeconfig.is_some() || !before.is_probed(), before.checks_revision);
            let id = state.ledger.update_cluster(name, &etag, patch, connection, state.now)?;
            if let Some(kubeconfig) = kubeconfig {
                state.store_kubeconfig(id, kubeconfig);
                control.bootstrap_again(state, name)?;
            }
            Ok(is_new || state.ledger.cluster(name)?.checks_revision != checks)
        })
        .await
    }

    /// New credentials are taken even if the cluster's profile is no longer on this server.
    fn bootstrap_again(&self, state: &mut LeaderState, name: &ClusterName) -> Result<()> {
        let Preparation { profile, operation, .. } =
            state.ledger.cluster(name)?.preparation.clone();
        let (Some(_), Some(last)) = (&profile, operation) else { return Ok(()) };
        match self.check_bootstrap(BootstrapOptions { profile, registry_password: None }) {
            Ok(bootstrap) => _ = bootstrap.start(state, name)?,
            Err(error) => {
                state.ledger.end_bootstrap(name, last, BootstrapOutcome::Failed(error.message));
            }
        }
        Ok(())
    }

    /// `change` returns whether the prober must start on the cluster afresh.
    async fn save_cluster(
        &self,
        name: ClusterName,
        once: Once<ClusterStatus>,
        change: impl FnOnce(&mut LeaderState, &ClusterName) -> Result<bool> + Send + 'static,
    ) -> Result<Reply<ClusterStatus>> {
        let reply = self.change_then_probe(name.clone(), once, |state, name| {
            let needs_probe = change(state, name)? && state.ledger.cluster(name)?.is_probed();
            Ok((state.ledger.cluster_status(name, state.now)?, needs_probe))
        });
        let reply = reply.await?;
        tracing::info!(cluster = %name, "saved the cluster");
        Ok(self.latest(name, reply).await)
    }

    /// Where `change` also returns true, waits for the cluster's health to take the change in.
    pub(crate) async fn change_then_probe<T: Send + 'static>(
        &self,
        name: ClusterName,
        once: Once<T>,
        change: impl FnOnce(&mut LeaderState, &ClusterName) -> Result<(T, bool)> + Send + 'static,
    ) -> Result<Reply<T>> {
        let call = self.look_up(once, None).await?;
        let step = move |state: &mut LeaderState| {
            let mut report = None;
            let reply = state.once(call, |state| {
                let (result, needs_probe) = change(state, &name)?;
                let id = state.ledger.cluster(&name)?.id;
                report = needs_probe.then(|| state.probe(id, Depth::Everything));
                Ok(result)
            })?;
            Ok((reply, report))
        };
        let (reply, report) = self.leader.call(step).await?;
        self.clusters_changed.notify_one();
        if let Some(report) = report {
            report.arrives_within(FIRST_PROBE).await;
        }
        Ok(reply)
    }

    /// The cluster as it is now, or else as it was saved.
    async fn latest(&self, name: ClusterName, saved: Reply<ClusterStatus>) -> Reply<ClusterStatus> {
        self.cluster(name).await.map_or(saved, Reply::New)
    }
}
