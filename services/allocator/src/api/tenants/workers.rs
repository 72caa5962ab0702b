//! The internal `SuspensionService`.

use berth_model::operation::OperationSpec;
use berth_model::{ClusterName, Error, Namespace, Reason};
use berth_proto::internal;
use berth_proto::internal::suspension_service_server::SuspensionService;
use berth_scheduler::{Reacquired, Resumed};
use berth_suspension::namespace_of;
use tonic::Request;

use crate::api::layer::Caller;
use crate::api::placing::Suspension;
use crate::api::status::answer;
use crate::api::workers::cluster_of;
use crate::api::{Answer, Api};
use crate::leader::Desk;

fn misdirected() -> Error {
    Error::new(Reason::ForbiddenTransition, "the operation is not one that may ask for this")
}

fn cluster<'a>(desk: &Desk, spec: &'a OperationSpec) -> Result<&'a ClusterName, Error> {
    let gone = || spec.task.cluster.as_ref().map_or_else(misdirected, Error::no_cluster);
    cluster_of(desk, spec).ok_or_else(gone)
}

#[tonic::async_trait]
impl SuspensionService for Api {
    async fn pause_namespace(
        &self,
        request: Request<internal::PauseNamespaceRequest>,
    ) -> Answer<internal::PauseNamespaceResponse> {
        answer(async {
            let spec = self.claimed(request.into_inner().claim).await?;
            let namespace = namespace_of(&spec.task).ok_or_else(misdirected)?;
            let pause = move |desk: &mut Desk, now| {
                let cluster = cluster(desk, &spec)?;
                desk.ledger.suspend_namespace(cluster, &namespace, now)
            };
            self.leader.call(pause).await?;
            Ok(internal::PauseNamespaceResponse {})
        })
        .await
    }

    async fn retake_room(
        &self,
        request: Request<internal::RetakeRoomRequest>,
    ) -> Answer<internal::RetakeRoomResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let spec = self.claimed(request.claim).await?;
            let kept = request.kept_namespaces.into_iter().map(Namespace::trusted).collect();
            let resumed = match namespace_of(&spec.task) {
                Some(namespace) => Resumed::Namespace(namespace),
                None => Resumed::Tenant(spec.task.tenant.clone().ok_or_else(misdirected)?, kept),
            };
            // Pods that the suspension has only just deleted must not be taken for running ones.
            self.refresh(spec.task.cluster.as_ref().ok_or_else(misdirected)?).await?;
            let log = self.decisions.clone();
            let retake = move |desk: &mut Desk, now| {
                let cluster = cluster(desk, &spec)?;
                let Reacquired { decisions, warnings, refusal } =
                    desk.ledger.reacquire_capacity(cluster, &resumed, now)?;
                let mut warnings: Vec<_> = warnings.iter().map(ToString::to_string).collect();
                for decision in &decisions {
                    warnings.append(&mut log.record(desk, decision, caller).warnings);
                }
                refusal.map_or(Ok(internal::RetakeRoomResponse { warnings }), Err)
            };
            Ok(self.leader.call(retake).await?)
        })
        .await
    }

    async fn catch_up(
        &self,
        request: Request<internal::CatchUpRequest>,
    ) -> Answer<internal::CatchUpResponse> {
        let internal::CatchUpRequest { claim, generation } = request.into_inner();
        answer(async {
            let spec = self.claimed(claim).await?;
            let record = move |desk: &mut Desk, _| {
                if let Some((tenant, cluster)) =
                    spec.task.tenant.as_ref().zip(cluster_of(desk, &spec))
                {
                    desk.ledger.cluster_caught_up(tenant, cluster, generation);
                }
                Ok(internal::CatchUpResponse {})
            };
            Ok(self.leader.call(record).await?)
        })
        .await
    }

    async fn resize_back(
        &self,
        request: Request<internal::ResizeBackRequest>,
    ) -> Answer<internal::ResizeBackResponse> {
        let (caller, internal::ResizeBackRequest { claim, resize }) = Caller::of(request);
        answer(async {
            self.claimed(claim).await?;
            let resized =
                self.resize(resize.unwrap_or_default(), Suspension::Ignored, caller).await?;
            Ok(internal::ResizeBackResponse { resized: Some(resized) })
        })
        .await
    }
}
