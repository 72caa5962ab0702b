//! Checks a caller's kubeconfig, and tries it on its cluster. None of this runs in the decision loop.

use berth_kube::{ClusterClient, ClusterError, Inspection, Kubeconfig};
use berth_model::cluster::Cluster;
use berth_model::{AtField, ClusterName, Error, Reason};
use berth_scheduler::Connection;
use secrecy::SecretString;

use super::Api;
use super::status::Refusal;

/// Credentials that got Berth into a cluster.
pub(super) struct Credentials {
    /// The chosen context alone.
    pub(super) kubeconfig: SecretString,
    pub(super) connection: Connection,
    pub(super) inspection: Inspection,
}

impl Api {
    /// A cluster's record.
    pub(super) async fn registered(&self, name: &ClusterName) -> Result<Cluster, Refusal> {
        Ok(self.store.cluster(name).await?.ok_or_else(|| Error::no_cluster(name))?)
    }

    /// A client for a registered cluster, for a short call.
    pub(super) async fn connect(&self, cluster: &Cluster) -> Result<ClusterClient, Refusal> {
        berth_operations::connect(&self.store, &self.dialer, cluster).await
    }

    /// Reads a kubeconfig, and refuses one that the server must not use.
    pub(super) async fn read_kubeconfig(
        &self,
        text: String,
        context: String,
    ) -> Result<Kubeconfig, Error> {
        if text.is_empty() {
            return Err(Error::invalid("kubeconfig", "is required"));
        }
        // A megabyte of YAML takes long enough to hold up other calls.
        let parse = tokio::task::spawn_blocking(move || Kubeconfig::parse(&text.into(), &context));
        let kubeconfig =
            parse.await.map_err(|_| "cannot be read").at("kubeconfig")?.at("kubeconfig")?;
        self.dialer.check(&kubeconfig).at("kubeconfig")?;
        Ok(kubeconfig)
    }

    pub(super) async fn try_kubeconfig(
        &self,
        kubeconfig: &Kubeconfig,
    ) -> Result<Credentials, ClusterError> {
        let client = self.dialer.connect(kubeconfig).await?;
        let inspection = client.inspect().await?;
        let connection = Connection {
            fingerprint: inspection.fingerprint.clone(),
            server: client.server().into(),
        };
        Ok(Credentials { kubeconfig: kubeconfig.to_text(), connection, inspection })
    }

    /// Like [`Self::try_kubeconfig`], where failing to connect fails the call.
    pub(super) async fn require_access(
        &self,
        kubeconfig: &Kubeconfig,
    ) -> Result<Credentials, Error> {
        self.try_kubeconfig(kubeconfig).await.map_err(|error| {
            Error::new(
                Reason::ConnectionFailed,
                format!("cannot use the cluster with this kubeconfig: {error}"),
            )
        })
    }
}
