//! `MaintenanceService`, the checks' settings, and the gauges of each cluster's health.

mod certificates;
mod crash_loops;
mod gauges;
pub(super) mod nodes;
pub(super) mod settings;
pub(super) mod upgrade;

use berth_kube::ClusterClient;
use berth_model::ClusterName;
use berth_proto::v1;
use berth_proto::v1::maintenance_service_server::{MaintenanceService, MaintenanceServiceServer};
use tonic::Request;

use super::layer::Caller;
use super::status::{Refusal, answer};
use super::{Answer, Api, Host};

pub(super) fn serve(host: &mut Host<'_>, api: &Api) -> anyhow::Result<()> {
    serve!(host, MaintenanceServiceServer, api);
    host.process.spawn_until_shutdown("gauges of health", gauges::run(api.leader.clone()));
    Ok(())
}

async fn dial(api: &Api, name: &ClusterName) -> Result<ClusterClient, Refusal> {
    api.connect(&api.registered(name).await?).await
}

#[tonic::async_trait]
impl MaintenanceService for Api {
    async fn check_upgrade(
        &self,
        request: Request<v1::CheckUpgradeRequest>,
    ) -> Answer<v1::CheckUpgradeResponse> {
        answer(upgrade::check(self, request.into_inner())).await
    }

    async fn list_nodes(
        &self,
        request: Request<v1::ListNodesRequest>,
    ) -> Answer<v1::ListNodesResponse> {
        answer(nodes::list(self, request.into_inner())).await
    }

    async fn list_certificates(
        &self,
        request: Request<v1::ListCertificatesRequest>,
    ) -> Answer<v1::ListCertificatesResponse> {
        answer(certificates::list(self, request.into_inner())).await
    }

    async fn import_certificates(
        &self,
        request: Request<v1::ImportCertificatesRequest>,
    ) -> Answer<v1::ImportCertificatesResponse> {
        answer(certificates::import(self, request.into_inner())).await
    }

    async fn delete_certificate_import(
        &self,
        request: Request<v1::DeleteCertificateImportRequest>,
    ) -> Answer<v1::DeleteCertificateImportResponse> {
        answer(certificates::forget(self, request.into_inner())).await
    }

    async fn list_crash_loops(
        &self,
        request: Request<v1::ListCrashLoopsRequest>,
    ) -> Answer<v1::ListCrashLoopsResponse> {
        answer(crash_loops::list(self, request.into_inner())).await
    }

    async fn delete_crash_loops(
        &self,
        request: Request<v1::DeleteCrashLoopsRequest>,
    ) -> Answer<v1::DeleteCrashLoopsResponse> {
        let (caller, request) = Caller::of(request);
        answer(crash_loops::delete(self, request, caller)).await
    }
}
