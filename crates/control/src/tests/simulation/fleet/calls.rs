//! What callers ask for, and how each request is sent to its use case.

use std::sync::Arc;
use std::time::Duration;

use berth_model::cluster::{ClusterPatch, ClusterState};
use berth_model::tenant::{Quota, TenantPatch};
use berth_scheduler::{Fault, MoveAction, MoveRequest};

use super::cluster::{Traits, cluster_name};
use super::shown::Part;
use super::spec::{Spec, tenant_name};
use crate::allocations::ReportFailure;
use crate::drain::DrainCluster;
use crate::placements::ApplyPlacement;
use crate::registration::UpdateCluster;
use crate::tests::rig::no_key;
use crate::{Audience, Control, Result};

#[derive(Clone, Copy, derive_more::Debug)]
pub enum Call {
    Apply(usize, Spec),
    Delete(usize, #[debug(skip)] Spec),
    Move {
        number: usize,
        #[debug(skip)]
        spec: Spec,
        from: usize,
        to: Option<usize>,
    },
    Cancel(usize, #[debug(skip)] Spec),
    Release(usize, Part),
    ReportFailure(usize, Part),
    Drain(usize),
    Activate(usize),
    Relabel(usize, Traits),
    SetQuota(usize, usize),
}

impl Call {
    pub async fn send(self, control: &Arc<Control>) -> Result<()> {
        let update = async |cluster, patch| {
            let (name, etag) = (cluster_name(cluster), String::new());
            let update = UpdateCluster { name, etag, patch, kubeconfig: None };
            control.update_cluster(update, no_key()).await.map(drop)
        };
        let request_move = async |key, from, action| {
            control.move_placement(MoveRequest { key, from, action }, no_key()).await.map(drop)
        };
        match self {
            Self::Apply(number, spec) => {
                let (request, audience) = (spec.request(number), Audience::Unlimited);
                let apply = ApplyPlacement { lacks_workload: false, request, audience };
                control.apply_placement(apply, no_key()).await.map(drop)
            }
            Self::Delete(number, spec) => {
                control.delete_placement(spec.key(number), String::new(), no_key()).await.map(drop)
            }
            Self::Move { number, spec, from, to } => {
                let action = MoveAction::Start { to: to.map(cluster_name) };
                request_move(spec.key(number), Some(cluster_name(from)), action).await
            }
            Self::Cancel(number, spec) => {
                request_move(spec.key(number), None, MoveAction::Cancel).await
            }
            Self::Release(_, Part { id, .. }) => control.release(id, no_key()).await.map(drop),
            Self::ReportFailure(_, Part { id, .. }) => {
                let (message, fault) = ("it crashes".into(), Fault::Application);
                let report = ReportFailure { id, message, fault, reallocate: false };
                control.report_failure(report, no_key()).await.map(drop)
            }
            Self::Drain(cluster) => {
                let hold_ttl = Duration::from_hours(1).try_into().unwrap();
                let drain =
                    DrainCluster { name: cluster_name(cluster), hold_ttl, is_dry_run: false };
                control.drain_cluster(drain, no_key()).await.map(drop)
            }
            Self::Activate(cluster) => {
                let state = Some(ClusterState::Active);
                update(cluster, ClusterPatch { state, ..Default::default() }).await
            }
            Self::Relabel(cluster, traits) => {
                let (region, labels) = (Some(Some(traits.region())), Some(traits.labels()));
                update(cluster, ClusterPatch { region, labels, ..Default::default() }).await
            }
            Self::SetQuota(tenant, cores) => {
                let quota = Quota::parse(&[("cpu".to_owned(), cores.to_string())].into()).unwrap();
                let patch = TenantPatch { quota: Some(quota), ..TenantPatch::default() };
                let tenant = tenant_name(tenant);
                control.update_tenant(tenant, String::new(), patch, no_key()).await.map(drop)
            }
        }
    }
}
