//! `ClusterService`.

use std::time::{Duration, SystemTime};

use berth_model::checks::Findings;
use berth_model::cluster::Cluster;
use berth_model::health::HealthRecord;
use berth_model::{AtField, ClusterId, ClusterName, Error, Namespace, Reason, Selector, Timestamp};
use berth_proto::v1::cluster_service_server::ClusterService;
use berth_proto::{timestamp, v1};
use futures::{StreamExt, TryStreamExt};
use secrecy::ExposeSecret;
use tonic::Request;

use super::access::Identity;
use super::credentials::Credentials;
use super::layer::Caller;
use super::paging::Page;
use super::status::answer;
use super::watches::Watch;
use super::{Answer, Api, parse, render};
use crate::leader::Desk;

/// Enough for a probe that is under way to time out, and then the one that was asked for.
const ASKED_PROBE: Duration = Duration::from_secs(15);

pub(super) fn describe(
    desk: &Desk,
    name: &ClusterName,
    now: Timestamp,
) -> Result<v1::Cluster, Error> {
    Ok(render::cluster(&desk.ledger.cluster_status(name, now)?))
}

/// The picker's view lists the default first; names never start with a space.
fn list_key(name: &str, goes_first: bool) -> String {
    if goes_first { format!(" {name}") } else { name.into() }
}

impl Api {
    pub(super) async fn describe(&self, name: ClusterName) -> Result<v1::Cluster, Error> {
        self.leader.call(move |desk, now| describe(desk, &name, now)).await
    }

    async fn id_of(&self, name: ClusterName) -> Result<ClusterId, Error> {
        self.leader.call(move |desk, _| Ok(desk.ledger.cluster(&name)?.id)).await
    }
}

#[tonic::async_trait]
impl ClusterService for Api {
    type WatchClustersStream = Watch<v1::WatchClustersResponse>;

    async fn test_connection(
        &self,
        request: Request<v1::TestConnectionRequest>,
    ) -> Answer<v1::TestConnectionResponse> {
        let request = request.into_inner();
        answer(async {
            let kubeconfig = self.read_kubeconfig(request.kubeconfig, request.context).await?;
            Ok(match self.try_kubeconfig(&kubeconfig).await {
                Ok(Credentials { inspection, .. }) => v1::TestConnectionResponse {
                    connected: true,
                    version: inspection.version,
                    error: String::new(),
                    provider: render::text(inspection.provider),
                    region: render::text(inspection.region),
                },
                Err(error) => {
                    v1::TestConnectionResponse { error: error.to_string(), ..Default::default() }
                }
            })
        })
        .await
    }

    async fn register_cluster(
        &self,
        request: Request<v1::RegisterClusterRequest>,
    ) -> Answer<v1::RegisterClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let cluster = self.register(request, caller).await?;
            let operation = self.bootstrap_of(&cluster).await;
            Ok(v1::RegisterClusterResponse { cluster: Some(cluster), operation })
        })
        .await
    }

    async fn get_cluster(
        &self,
        request: Request<v1::GetClusterRequest>,
    ) -> Answer<v1::GetClusterResponse> {
        answer(async {
            let cluster = self.describe(request.get_ref().name.parse().at("name")?).await?;
            Ok(v1::GetClusterResponse { cluster: Some(cluster) })
        })
        .await
    }

    async fn get_default_cluster(
        &self,
        _: Request<v1::GetDefaultClusterRequest>,
    ) -> Answer<v1::GetDefaultClusterResponse> {
        let find = |desk: &mut Desk, now| {
            let none = || {
                Error::new(Reason::ClusterNotFound, "no cluster is active, so none is the default")
            };
            describe(desk, &desk.ledger.default_cluster().ok_or_else(none)?.name, now)
        };
        answer(async {
            Ok(v1::GetDefaultClusterResponse { cluster: Some(self.leader.call(find).await?) })
        })
        .await
    }

    async fn list_clusters(
        &self,
        request: Request<v1::ListClustersRequest>,
    ) -> Answer<v1::ListClustersResponse> {
        let (is_visible, request) = (Identity::sees_cluster(&request), request.into_inner());
        answer(async {
            let is_picker =
                parse::variant::<v1::ClusterView>(request.view, "view")? == v1::ClusterView::Picker;
            let selector: Selector = request.cluster_selector.parse().at("cluster_selector")?;
            let query =
                v1::ListClustersRequest { page_size: 0, page_token: String::new(), ..request };
            let page = Page::<String>::parse(request.page_size, &request.page_token, &query)?;
            let list = move |desk: &mut Desk, now| {
                let key =
                    |c: &&Cluster| list_key(c.name.as_str(), is_picker && c.settings.is_default);
                let mut listed: Vec<_> = (desk.ledger.clusters())
                    .filter(|cluster| is_visible(cluster.name.as_str()))
                    .filter(|cluster| {
                        cluster.matches(&selector) && (cluster.is_active() || !is_picker)
                    })
                    .filter(|cluster| page.after.as_ref().is_none_or(|after| key(cluster) > *after))
                    .collect();
                listed.sort_by_cached_key(key);
                let statuses =
                    listed.iter().filter_map(|c| desk.ledger.cluster_status(&c.name, now).ok());
                let view = if is_picker { render::cluster_brief } else { render::cluster };
                let (clusters, next_page_token) = page
                    .fill(statuses.map(|status| view(&status)), |c| {
                        list_key(&c.name, is_picker && c.is_default)
                    });
                Ok(v1::ListClustersResponse { clusters, next_page_token })
            };
            Ok(self.leader.call(list).await?)
        })
        .await
    }

    async fn watch_clusters(
        &self,
        request: Request<v1::WatchClustersRequest>,
    ) -> Answer<Self::WatchClustersStream> {
        let is_visible = Identity::sees_cluster(&request);
        let is_news = move |event: &v1::WatchClustersResponse| {
            std::future::ready(event.cluster.as_ref().is_none_or(|about| is_visible(&about.name)))
        };
        answer(async { Ok(self.follow_clusters(request.get_ref())?.try_filter(is_news).boxed()) })
            .await
    }

    async fn update_cluster(
        &self,
        request: Request<v1::UpdateClusterRequest>,
    ) -> Answer<v1::UpdateClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let is_renewal = !request.kubeconfig.is_empty();
            let cluster = self.update(request, caller).await?;
            let operation = if is_renewal { self.bootstrap_of(&cluster).await } else { None };
            Ok(v1::UpdateClusterResponse { cluster: Some(cluster), operation })
        })
        .await
    }

    async fn bootstrap_cluster(
        &self,
        request: Request<v1::BootstrapClusterRequest>,
    ) -> Answer<v1::BootstrapClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.bootstrap(request, caller)).await
    }

    async fn unbootstrap_cluster(
        &self,
        request: Request<v1::UnbootstrapClusterRequest>,
    ) -> Answer<v1::UnbootstrapClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            Ok(v1::UnbootstrapClusterResponse {
                operation: Some(self.unbootstrap(request, caller).await?),
            })
        })
        .await
    }

    async fn list_profiles(
        &self,
        _: Request<v1::ListProfilesRequest>,
    ) -> Answer<v1::ListProfilesResponse> {
        answer(async { Ok(v1::ListProfilesResponse { profiles: self.profiles() }) }).await
    }

    async fn drain_cluster(
        &self,
        request: Request<v1::DrainClusterRequest>,
    ) -> Answer<v1::DrainClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async { Ok(self.drain(request, caller).await?) }).await
    }

    async fn delete_cluster(
        &self,
        request: Request<v1::DeleteClusterRequest>,
    ) -> Answer<v1::DeleteClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async { Ok(self.delete(request, caller).await?) }).await
    }

    async fn probe_cluster(
        &self,
        request: Request<v1::ProbeClusterRequest>,
    ) -> Answer<v1::ProbeClusterResponse> {
        answer(async {
            let name: ClusterName = request.get_ref().name.parse().at("name")?;
            let asked = name.clone();
            let ask = move |desk: &mut Desk, _| match desk.ledger.cluster(&asked)? {
                cluster if cluster.is_probed() => Ok(desk.probe(cluster.id)),
                _ => Err(Error::new(
                    Reason::ForbiddenTransition,
                    format!("cluster {asked} is INACTIVE, so it is not probed"),
                )),
            };
            if !self.leader.call(ask).await?.arrives_within(ASKED_PROBE).await {
                return Err(Error::new(
                    Reason::NoFreshObservation,
                    format!("no prober answered for {name}"),
                )
                .into());
            }
            Ok(v1::ProbeClusterResponse { cluster: Some(self.describe(name).await?) })
        })
        .await
    }

    async fn get_cluster_resources(
        &self,
        request: Request<v1::GetClusterResourcesRequest>,
    ) -> Answer<v1::GetClusterResourcesResponse> {
        answer(async {
            let name = request.get_ref().name.parse().at("name")?;
            Ok(render::resources(
                &self.leader.place(move |desk, now| desk.ledger.cluster_usage(&name, now)).await?,
            ))
        })
        .await
    }

    async fn list_namespaces(
        &self,
        request: Request<v1::ListNamespacesRequest>,
    ) -> Answer<v1::ListNamespacesResponse> {
        let request = request.into_inner();
        answer(async {
            let name = request.cluster.parse().at("cluster")?;
            let page =
                Page::<Namespace>::parse(request.page_size, &request.page_token, &request.cluster)?;
            self.refresh(&name).await?;
            let all = self.leader.call(move |desk, now| desk.ledger.namespaces(&name, now)).await?;
            let rest = all.iter().filter(|(name, _)| Some(*name) > page.after.as_ref());
            let (namespaces, next_page_token) =
                page.fill(rest.map(render::namespace), |namespace| namespace.name.clone());
            Ok(v1::ListNamespacesResponse { namespaces, next_page_token })
        })
        .await
    }

    async fn list_health_history(
        &self,
        request: Request<v1::ListHealthHistoryRequest>,
    ) -> Answer<v1::ListHealthHistoryResponse> {
        let request = request.into_inner();
        answer(async {
            let name = request.cluster.parse().at("cluster")?;
            let page =
                Page::<i64>::parse(request.page_size, &request.page_token, &request.cluster)?;
            let history = self.store.health_history(
                self.id_of(name).await?,
                page.after.map(Timestamp),
                page.limit(),
            );
            let record = |HealthRecord { time, health, checks }| v1::HealthRecord {
                record_time: Some(timestamp(time)),
                health: Some(berth_proto::health(health, &Findings { checks, import: None }, time)),
            };
            let key = |record: &v1::HealthRecord| {
                let time = record.record_time.and_then(|time| SystemTime::try_from(time).ok());
                render::text(time.map(|time| Timestamp::from(time).0))
            };
            let (records, next_page_token) = page.fill(history.await?.into_iter().map(record), key);
            Ok(v1::ListHealthHistoryResponse { records, next_page_token })
        })
        .await
    }

    async fn export_kubeconfig(
        &self,
        request: Request<v1::ExportKubeconfigRequest>,
    ) -> Answer<v1::ExportKubeconfigResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let name: ClusterName = request.name.parse().at("name")?;
            let kubeconfig = self.store.kubeconfig(self.id_of(name.clone()).await?).await?;
            let kubeconfig = kubeconfig.ok_or_else(|| Error::no_cluster(&name))?;
            tracing::warn!(target: berth_telemetry::AUDIT, cluster = %name, %caller, "exported the kubeconfig");
            Ok(v1::ExportKubeconfigResponse { kubeconfig: kubeconfig.expose_secret().into() })
        })
        .await
    }
}
