//! Node groups, and a cluster's life cycle.

mod convert;
mod lifecycle;
mod node_groups;

use berth_machines::{Fleet, MachineError};
use berth_model::cluster::Cluster;
use berth_model::{AtField, Error, Reason};
use berth_proto::v1::lifecycle_service_server::LifecycleServiceServer;
use berth_proto::v1::node_group_service_server::NodeGroupServiceServer;
use prost::Message;

use super::status::Refusal;
use super::{Api, Host};
use crate::leader::{Desk, Ticket};

pub(super) fn serve(host: &mut Host<'_>, api: &Api) -> anyhow::Result<()> {
    serve!(host, NodeGroupServiceServer, api);
    serve!(host, LifecycleServiceServer, api);
    Ok(())
}

impl From<MachineError> for Refusal {
    fn from(error: MachineError) -> Self {
        match error {
            MachineError::Refused(error) => error.into(),
            MachineError::NotReady { .. } => {
                Error::new(Reason::ClusterNotReady, error.to_string()).into()
            }
            MachineError::Cluster(error) => error.into(),
            MachineError::Store(error) => error.into(),
        }
    }
}

impl Api {
    fn fleet(&self) -> Fleet<'_> {
        Fleet { store: &self.store, dialer: &self.dialer }
    }

    /// The cluster in a request's `cluster` field.
    async fn cluster_named(&self, name: &str) -> Result<Cluster, Refusal> {
        self.registered(&name.parse().at("cluster")?).await
    }

    /// The reply that an earlier call with this ticket got, before any cluster is asked again.
    async fn replayed<R>(&self, ticket: &Option<Ticket>) -> Result<Option<R>, Error>
    where
        R: Message + Default + 'static,
    {
        let Some(ticket) = ticket.clone() else { return Ok(None) };
        self.leader.call(move |desk: &mut Desk, _| desk.earlier_reply(Some(&ticket))).await
    }

    /// Does `work`, which calls a cluster, unless a call with this ticket has.
    async fn once_in_cluster<R>(
        &self,
        ticket: Option<Ticket>,
        work: impl Future<Output = Result<R, Refusal>>,
    ) -> Result<R, Refusal>
    where
        R: Message + Default + 'static,
    {
        if let Some(reply) = self.replayed(&ticket).await? {
            return Ok(reply);
        }
        let reply = work.await?;
        if ticket.is_none() {
            return Ok(reply);
        }
        Ok(self.leader.call(move |desk, now| desk.once(ticket, now, |_| Ok(reply))).await?)
    }
}
