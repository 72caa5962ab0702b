//! Registering and updating a cluster: test its credentials, commit, then wait for the prober.

use std::time::Duration;

use berth_model::cluster::{ClusterSettings, Preparation};
use berth_model::{AtField, ClusterName, Error, Timestamp};
use berth_proto::v1;
use berth_scheduler::{BootstrapOutcome, Ledger};

use super::clusters::describe;
use super::credentials::Credentials;
use super::layer::Caller;
use super::parse::Mask;
use super::{Api, parse};
use crate::leader::{Desk, Ticket};

/// How long a change waits for the prober, so that the cluster is usable on return.
pub(super) const FIRST_PROBE: Duration = Duration::from_secs(5);

impl Api {
    pub(super) async fn register(
        &self,
        request: v1::RegisterClusterRequest,
        caller: Caller,
    ) -> Result<v1::Cluster, Error> {
        let ticket = parse::ticket("RegisterCluster", &request.request_id, &request)?;
        let given = request.cluster.unwrap_or_default();
        let name: ClusterName = given.name.parse().at("cluster.name")?;
        let mut settings =
            parse::cluster_patch(given, Mask::All)?.applied_to(ClusterSettings::default());
        if request.skip_bootstrap
            && !(request.profile.is_empty() && request.registry_password.is_empty())
        {
            return Err(Error::invalid(
                "skip_bootstrap",
                "leaves no use for a profile or a registry password",
            ));
        }
        let bootstrap = (!request.skip_bootstrap)
            .then(|| self.order_bootstrap(&request.profile, request.registry_password, &caller));
        let bootstrap = bootstrap.transpose()?;
        let kubeconfig = self.read_kubeconfig(request.kubeconfig, request.context).await?;
        if let Some(cluster) =
            self.look_back(&name, &ticket, Ledger::check_cluster_name_is_free).await?
        {
            return Ok(cluster);
        }

        let Credentials { kubeconfig, connection, inspection } =
            self.require_access(&kubeconfig).await?;
        settings.region = settings.region.or(inspection.region);
        settings.provider = settings.provider.or(inspection.provider);
        self.change_cluster(name, ticket, move |desk, name, now| {
            let id = desk.ledger.register_cluster(name.clone(), settings, connection, now)?;
            desk.store_kubeconfig(id, kubeconfig);
            if let Some(bootstrap) = bootstrap {
                desk.ledger.require_bootstrap(name)?;
                bootstrap.start(desk, name, now)?;
            }
            Ok(true)
        })
        .await
    }

    pub(super) async fn update(
        &self,
        request: v1::UpdateClusterRequest,
        caller: Caller,
    ) -> Result<v1::Cluster, Error> {
        let ticket = parse::ticket("UpdateCluster", &request.request_id, &request)?;
        let given = request.cluster.unwrap_or_default();
        let (name, etag): (ClusterName, _) =
            (given.name.parse().at("cluster.name")?, given.etag.clone());
        let patch = parse::cluster_patch(given, request.update_mask.into())?;

        let (mut kubeconfig, mut connection) = (None, None);
        if !request.kubeconfig.is_empty() || !request.context.is_empty() {
            let given = self.read_kubeconfig(request.kubeconfig, request.context).await?;
            let exists = |ledger: &Ledger, name: &ClusterName| ledger.cluster(name).map(drop);
            if let Some(cluster) = self.look_back(&name, &ticket, exists).await? {
                return Ok(cluster);
            }
            let credentials = self.require_access(&given).await?;
            (kubeconfig, connection) = (Some(credentials.kubeconfig), Some(credentials.connection));
        }
        let api = self.clone();
        let span = tracing::Span::current();
        self.change_cluster(name, ticket, move |desk, name, now| {
            let needs_probe = kubeconfig.is_some() || !desk.ledger.cluster(name)?.is_probed();
            let checked = desk.ledger.cluster(name)?.checks_revision;
            let id = desk.ledger.update_cluster(name, &etag, patch, connection, now)?;
            if let Some(kubeconfig) = kubeconfig {
                desk.store_kubeconfig(id, kubeconfig);
                span.in_scope(|| api.bootstrap_again(desk, name, &caller, now))?;
            }
            Ok(needs_probe || desk.ledger.cluster(name)?.checks_revision != checked)
        })
        .await
    }

    /// New credentials are taken even if the cluster's profile is no longer on this server.
    fn bootstrap_again(
        &self,
        desk: &mut Desk,
        name: &ClusterName,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<(), Error> {
        let Preparation { profile: Some(profile), operation: Some(last), .. } =
            desk.ledger.cluster(name)?.preparation.clone()
        else {
            return Ok(());
        };
        match self.order_bootstrap(&profile, String::new(), caller) {
            Ok(order) => _ = order.start(desk, name, now)?,
            Err(error) => {
                desk.ledger.end_bootstrap(name, last, BootstrapOutcome::Failed(error.message))
            }
        }
        Ok(())
    }

    /// The operation behind a cluster's profile, as it is now.
    pub(super) async fn bootstrap_of(&self, cluster: &v1::Cluster) -> Option<v1::Operation> {
        let preparation =
            cluster.preparation.as_ref().filter(|latest| !latest.profile.is_empty())?;
        let stored = self.stored_operation(&preparation.operation_id).await;
        let named = || v1::Operation { id: preparation.operation_id.clone(), ..Default::default() };
        Some(stored.map_or_else(|_| named(), |operation| super::operations::render(&operation)))
    }

    /// Before the cluster is dialled: answers a retry, even if the cluster has gone down since, and
    /// refuses a first call that `check` dooms.
    async fn look_back(
        &self,
        name: &ClusterName,
        ticket: &Option<Ticket>,
        check: fn(&Ledger, &ClusterName) -> Result<(), Error>,
    ) -> Result<Option<v1::Cluster>, Error> {
        let (name, ticket) = (name.clone(), ticket.clone());
        let job = move |desk: &mut Desk, now| match desk.earlier_reply(ticket.as_ref())? {
            Some(then) => Ok(Some(describe(desk, &name, now).unwrap_or(then))),
            None => check(&desk.ledger, &name).map(|()| None),
        };
        self.leader.call(job).await
    }

    /// `change` returns whether the prober must start on the cluster afresh.
    async fn change_cluster(
        &self,
        name: ClusterName,
        ticket: Option<Ticket>,
        change: impl FnOnce(&mut Desk, &ClusterName, Timestamp) -> Result<bool, Error> + Send + 'static,
    ) -> Result<v1::Cluster, Error> {
        let changed = name.clone();
        let job = move |desk: &mut Desk, now| {
            let mut probe = None;
            let committed = desk.once(ticket, now, |desk| {
                let needs_probe = change(desk, &changed, now)?;
                let cluster =
                    Some(desk.ledger.cluster(&changed)?).filter(|c| needs_probe && c.is_probed());
                probe = cluster.map(|cluster| cluster.id).map(|id| desk.probe(id));
                describe(desk, &changed, now)
            })?;
            Ok((committed, probe))
        };
        let (committed, probe) = self.leader.call(job).await?;
        tracing::info!(cluster = %name, "saved the cluster");
        if let Some(preparation) = &committed.preparation {
            self.wake(&preparation.operation_id);
        }
        if let Some(probe) = probe {
            probe.arrives_within(FIRST_PROBE).await;
        }
        Ok(self.describe(name).await.unwrap_or(committed))
    }
}
