//! Reaching a cluster, with its stored credentials or with a caller's kubeconfig.

use berth_kube::{ClusterClient, ClusterError, Inspection, Kubeconfig};
use berth_model::cluster::Cluster;
use berth_model::{AtField, ClusterName, Error, Reason};
use berth_scheduler::Connection;
use secrecy::{ExposeSecret, SecretString};

use crate::{Caller, Control, Result};

/// A kubeconfig as a caller gave it.
pub struct KubeconfigFile {
    pub text: SecretString,
    /// Empty for its current context.
    pub context: String,
}

/// Credentials that got Berth into a cluster.
pub(crate) struct Verified {
    /// The chosen context alone.
    pub(crate) kubeconfig: SecretString,
    pub(crate) connection: Connection,
    pub(crate) inspection: Inspection,
}

impl Control {
    /// A cluster's stored record.
    pub(crate) async fn registered(&self, name: &ClusterName) -> Result<Cluster> {
        self.store.cluster(name).await?.ok_or_else(|| Error::no_cluster(name))
    }

    pub(crate) async fn connect(&self, cluster: &Cluster) -> Result<ClusterClient> {
        berth_operations::connect(&self.store, &self.dialer, cluster).await
    }

    pub(crate) async fn connect_to(&self, name: &ClusterName) -> Result<ClusterClient> {
        self.connect(&self.registered(name).await?).await
    }

    /// The outer error is a kubeconfig that cannot be used, the inner one a failure to connect.
    pub async fn test_connection(
        &self,
        file: KubeconfigFile,
    ) -> Result<Result<Inspection, ClusterError>> {
        let kubeconfig = self.read_kubeconfig(file).await?;
        Ok(self.try_kubeconfig(&kubeconfig).await.map(|verified| verified.inspection))
    }

    pub async fn export_kubeconfig(
        &self,
        name: ClusterName,
        caller: Caller,
    ) -> Result<SecretString> {
        let kubeconfig = self.store.kubeconfig(self.cluster_id(name.clone()).await?).await?;
        let kubeconfig = kubeconfig.ok_or_else(|| Error::no_cluster(&name))?;
        tracing::warn!(target: berth_telemetry::AUDIT, cluster = %name, %caller, "exported the kubeconfig");
        Ok(kubeconfig)
    }

    /// Refuses a kubeconfig that the server must not use.
    pub(crate) async fn read_kubeconfig(&self, file: KubeconfigFile) -> Result<Kubeconfig> {
        if file.text.expose_secret().is_empty() {
            return Err(Error::invalid("kubeconfig", "is required"));
        }
        // A megabyte of YAML takes long enough to hold up other calls.
        let parse =
            tokio::task::spawn_blocking(move || Kubeconfig::parse(&file.text, &file.context));
        let kubeconfig =
            parse.await.map_err(|_| "cannot be read").at("kubeconfig")?.at("kubeconfig")?;
        self.dialer.check(&kubeconfig).at("kubeconfig")?;
        Ok(kubeconfig)
    }

    async fn try_kubeconfig(&self, kubeconfig: &Kubeconfig) -> Result<Verified, ClusterError> {
        let client = self.dialer.connect(kubeconfig).await?;
        let inspection = client.inspect().await?;
        let (fingerprint, server) = (inspection.fingerprint.clone(), client.server().into());
        let connection = Connection { fingerprint, server };
        Ok(Verified { kubeconfig: kubeconfig.to_text(), connection, inspection })
    }

    pub(crate) async fn verify(&self, kubeconfig: &Kubeconfig) -> Result<Verified> {
        self.try_kubeconfig(kubeconfig).await.map_err(|error| {
            let problem = format!("cannot use the cluster with this kubeconfig: {error}");
            Error::new(Reason::ConnectionFailed, problem)
        })
    }
}
