//! `ClusterService`.

use std::time::SystemTime;

use berth_bootstrap::{Data, Profile};
use berth_control::bootstrap::BootstrapOptions;
use berth_control::connection::KubeconfigFile;
use berth_control::drain::{self, DeleteCluster, DrainCluster, Paged};
use berth_control::registration::{RegisterCluster, UpdateCluster};
use berth_control::{Control, Result};
use berth_model::checks::Findings;
use berth_model::cluster::{Cluster, ClusterSettings};
use berth_model::health::HealthRecord;
use berth_model::{AtField, Error, Namespace, Reason, Selector, Timestamp};
use berth_proto::{timestamp, v1};
use futures::{StreamExt, TryStreamExt};
use secrecy::ExposeSecret;

use super::{Call, service};
use crate::api::paging::{Page, page};
use crate::api::parse::Mask;
use crate::api::watches::Watch;
use crate::api::{parse, render};

service!(v1::ClusterService {
    TestConnection, RegisterCluster, UpdateCluster, GetCluster, GetDefaultCluster, ListClusters,
    BootstrapCluster, UnbootstrapCluster, ListProfiles, DrainCluster, DeleteCluster, ProbeCluster,
    GetClusterResources, ListNamespaces, ListHealthHistory, ExportKubeconfig,
} streams { WatchClusters });

fn bootstrap_options(profile: String, password: String) -> BootstrapOptions {
    let [profile, password] = [profile, password].map(|it| Some(it).filter(|it| !it.is_empty()));
    BootstrapOptions { profile, registry_password: password.map(Into::into) }
}

/// The operation behind a cluster's profile, as it is now.
async fn bootstrap_of(control: &Control, cluster: &v1::Cluster) -> Option<v1::Operation> {
    let id = &cluster.preparation.as_ref().filter(|it| !it.profile.is_empty())?.operation_id;
    let stored = control.operation(id.parse().ok()?).await.map(|it| render::operation(&it));
    Some(stored.unwrap_or_else(|_| v1::Operation { id: id.clone(), ..Default::default() }))
}

async fn test_connection(
    call: Call<'_>,
    request: v1::TestConnectionRequest,
) -> Result<v1::TestConnectionResponse> {
    let file = KubeconfigFile { text: request.kubeconfig.into(), context: request.context };
    Ok(match call.control.test_connection(file).await? {
        Ok(inspection) => v1::TestConnectionResponse {
            connected: true,
            version: inspection.version,
            error: String::new(),
            provider: render::text(inspection.provider),
            region: render::text(inspection.region),
        },
        Err(error) => v1::TestConnectionResponse { error: error.to_string(), ..Default::default() },
    })
}

async fn register_cluster(
    call: Call<'_>,
    request: v1::RegisterClusterRequest,
) -> Result<v1::RegisterClusterResponse> {
    let key = call.key(&request.request_id, &request)?;
    let given = request.cluster.unwrap_or_default();
    let name = given.name.parse().at("cluster.name")?;
    let settings = parse::cluster_patch(given, Mask::All)?.applied_to(ClusterSettings::default());
    let options = bootstrap_options(request.profile, request.registry_password);
    if request.skip_bootstrap && (options.profile.is_some() || options.registry_password.is_some())
    {
        let problem = "leaves no use for a profile or a registry password";
        return Err(Error::invalid("skip_bootstrap", problem));
    }
    let kubeconfig = KubeconfigFile { text: request.kubeconfig.into(), context: request.context };
    let bootstrap = (!request.skip_bootstrap).then_some(options);
    let command = RegisterCluster { name, settings, kubeconfig, bootstrap };
    let register = |once| call.control.register_cluster(command, once);
    let cluster = key.once(register, render::cluster).await?;
    let operation = bootstrap_of(call.control, &cluster).await;
    Ok(v1::RegisterClusterResponse { cluster: Some(cluster), operation })
}

async fn update_cluster(
    call: Call<'_>,
    request: v1::UpdateClusterRequest,
) -> Result<v1::UpdateClusterResponse> {
    let key = call.key(&request.request_id, &request)?;
    let given = request.cluster.unwrap_or_default();
    let (name, etag) = (given.name.parse().at("cluster.name")?, given.etag.clone());
    let patch = parse::cluster_patch(given, request.update_mask.into())?;
    let is_renewal = !(request.kubeconfig.is_empty() && request.context.is_empty());
    let file = KubeconfigFile { text: request.kubeconfig.into(), context: request.context };
    let command = UpdateCluster { name, etag, patch, kubeconfig: is_renewal.then_some(file) };
    let update = |once| call.control.update_cluster(command, once);
    let cluster = key.once(update, render::cluster).await?;
    let operation = if is_renewal { bootstrap_of(call.control, &cluster).await } else { None };
    Ok(v1::UpdateClusterResponse { cluster: Some(cluster), operation })
}

async fn get_cluster(
    call: Call<'_>,
    request: v1::GetClusterRequest,
) -> Result<v1::GetClusterResponse> {
    let status = call.control.cluster(request.name.parse().at("name")?).await?;
    Ok(v1::GetClusterResponse { cluster: Some(render::cluster(&status)) })
}

async fn get_default_cluster(
    call: Call<'_>,
    _: v1::GetDefaultClusterRequest,
) -> Result<v1::GetDefaultClusterResponse> {
    let status = call.control.default_cluster().await?;
    Ok(v1::GetDefaultClusterResponse { cluster: Some(render::cluster(&status)) })
}

async fn list_clusters(
    call: Call<'_>,
    mut request: v1::ListClustersRequest,
) -> Result<v1::ListClustersResponse> {
    let is_picker =
        parse::variant::<v1::ClusterView>(request.view, "view")? == v1::ClusterView::Picker;
    if !is_picker && call.is_a_tenants() {
        let problem = "a token that is limited to tenants has only the picker's view: use \
                       CLUSTER_VIEW_PICKER, or `berth cluster list --picker`";
        return Err(Error::new(Reason::PermissionDenied, problem).at("view"));
    }
    let entitlement = call.entitlement().await?;
    let selector: Selector = request.cluster_selector.parse().at("cluster_selector")?;
    let (page, is_visible): (Page<String>, _) = (page!(request)?, call.sees_cluster());
    // The picker's view lists the default first; names never start with a space.
    let key = move |name: &str, is_default| {
        format!("{}{name}", if is_picker && is_default { " " } else { "" })
    };
    let after = page.after.clone();
    let place = move |cluster: &Cluster| {
        let (name, is_offered) = (cluster.name.as_str(), cluster.is_active() || !is_picker);
        let is_usable = entitlement.as_ref().is_none_or(|it| it.clusters.contains(&cluster.name));
        let is_listed = is_offered && is_usable && is_visible(name) && cluster.matches(&selector);
        is_listed
            .then(|| key(name, cluster.settings.is_default))
            .filter(|key| Some(key) > after.as_ref())
    };
    let statuses = call.control.clusters(place, page.count()).await?;
    let view = if is_picker { render::cluster_brief } else { render::cluster };
    let (clusters, next_page_token) =
        page.fill(statuses.iter().map(view), |it| key(&it.name, it.is_default));
    Ok(v1::ListClustersResponse { clusters, next_page_token })
}

async fn watch_clusters(
    call: Call<'_>,
    request: v1::WatchClustersRequest,
) -> Result<Watch<v1::WatchClustersResponse>> {
    let (events, is_visible) =
        (call.api.watches.clusters(&request.resume_token)?, call.sees_cluster());
    let is_shown = move |event: &v1::WatchClustersResponse| {
        std::future::ready(event.cluster.as_ref().is_none_or(|about| is_visible(&about.name)))
    };
    Ok(events.try_filter(is_shown).boxed())
}

async fn bootstrap_cluster(
    call: Call<'_>,
    request: v1::BootstrapClusterRequest,
) -> Result<v1::BootstrapClusterResponse> {
    let (key, name) = (call.key(&request.request_id, &request)?, request.name.parse().at("name")?);
    let options = bootstrap_options(request.profile, request.registry_password);
    if request.dry_run {
        let plan = call.control.plan_bootstrap(&name, options).await?;
        let objects = plan.into_iter().map(render::planned).collect();
        return Ok(v1::BootstrapClusterResponse { operation: None, objects });
    }
    let start = |once| call.control.bootstrap(name, options, once);
    let operation = Some(key.once(start, render::operation).await?);
    Ok(v1::BootstrapClusterResponse { operation, objects: Vec::new() })
}

async fn unbootstrap_cluster(
    call: Call<'_>,
    request: v1::UnbootstrapClusterRequest,
) -> Result<v1::UnbootstrapClusterResponse> {
    let (key, name) = (call.key(&request.request_id, &request)?, request.name.parse().at("name")?);
    let data = if request.delete_data { Data::Delete } else { Data::Keep };
    let start = |once| call.control.unbootstrap(name, data, once);
    Ok(v1::UnbootstrapClusterResponse {
        operation: Some(key.once(start, render::operation).await?),
    })
}

async fn list_profiles(
    call: Call<'_>,
    _: v1::ListProfilesRequest,
) -> Result<v1::ListProfilesResponse> {
    let profile = |profile: &Profile| v1::Profile {
        name: profile.name().into(),
        description: profile.description().into(),
        steps: render::texts(berth_bootstrap::steps(profile)),
    };
    Ok(v1::ListProfilesResponse {
        profiles: call.control.settings.profiles.iter().map(profile).collect(),
    })
}

async fn drain_cluster(
    call: Call<'_>,
    request: v1::DrainClusterRequest,
) -> Result<v1::DrainClusterResponse> {
    let name = request.name.parse().at("name")?;
    if let Some(token) = parse::optional(&request.page_token, "page_token")? {
        return call.control.reassignments(Paged::Drain, &name, &token).await;
    }
    let (key, is_dry_run) = (call.key(&request.request_id, &request)?, request.dry_run);
    let hold_ttl = parse::hold_ttl(request.hold_ttl)?.unwrap_or_default();
    let command = DrainCluster { name, hold_ttl, is_dry_run };
    key.unless(is_dry_run)
        .once(|once| call.control.drain_cluster(command, once), Clone::clone)
        .await
}

async fn delete_cluster(
    call: Call<'_>,
    request: v1::DeleteClusterRequest,
) -> Result<v1::DeleteClusterResponse> {
    let reply = |page: &drain::Page| {
        let drain::Page { reassignments, environments, totals, next_page_token, warnings } =
            page.clone();
        v1::DeleteClusterResponse { reassignments, environments, totals, next_page_token, warnings }
    };
    let name = request.name.parse().at("name")?;
    if let Some(token) = parse::optional(&request.page_token, "page_token")? {
        return Ok(reply(&call.control.reassignments(Paged::Deletion, &name, &token).await?));
    }
    let key = call.key(&request.request_id, &request)?;
    let command = DeleteCluster { name, etag: request.etag, reassign: request.reassign };
    key.once(|once| call.control.delete_cluster(command, once), reply).await
}

async fn probe_cluster(
    call: Call<'_>,
    request: v1::ProbeClusterRequest,
) -> Result<v1::ProbeClusterResponse> {
    let status = call.control.probe(request.name.parse().at("name")?).await?;
    Ok(v1::ProbeClusterResponse { cluster: Some(render::cluster(&status)) })
}

async fn get_cluster_resources(
    call: Call<'_>,
    request: v1::GetClusterResourcesRequest,
) -> Result<v1::GetClusterResourcesResponse> {
    Ok(render::resources(&call.control.cluster_usage(request.name.parse().at("name")?).await?))
}

async fn list_namespaces(
    call: Call<'_>,
    request: v1::ListNamespacesRequest,
) -> Result<v1::ListNamespacesResponse> {
    let name = request.cluster.parse().at("cluster")?;
    let page = Page::<Namespace>::parse(request.page_size, &request.page_token, &request.cluster)?;
    let all = call.control.namespaces(name).await?;
    let rest = all.iter().filter(|(name, _)| Some(*name) > page.after.as_ref());
    let (namespaces, next_page_token) =
        page.fill(rest.map(render::namespace), |it| it.name.clone());
    Ok(v1::ListNamespacesResponse { namespaces, next_page_token })
}

async fn list_health_history(
    call: Call<'_>,
    request: v1::ListHealthHistoryRequest,
) -> Result<v1::ListHealthHistoryResponse> {
    let name = request.cluster.parse().at("cluster")?;
    let page = Page::<i64>::parse(request.page_size, &request.page_token, &request.cluster)?;
    let (id, before) = (call.control.cluster_id(name).await?, page.after.map(Timestamp));
    let history = call.control.store.health_history(id, before, page.limit()).await?;
    let record = |HealthRecord { time, health, checks }| v1::HealthRecord {
        record_time: Some(timestamp(time)),
        health: Some(berth_proto::health(health, &Findings { checks, import: None }, time)),
    };
    let key = |record: &v1::HealthRecord| {
        let time = record.record_time.and_then(|time| SystemTime::try_from(time).ok());
        render::text(time.map(|time| Timestamp::from(time).0))
    };
    let (records, next_page_token) =
        page.of(&history).fill(history.items.into_iter().map(record), key);
    Ok(v1::ListHealthHistoryResponse { records, next_page_token })
}

async fn export_kubeconfig(
    call: Call<'_>,
    request: v1::ExportKubeconfigRequest,
) -> Result<v1::ExportKubeconfigResponse> {
    let text =
        call.control.export_kubeconfig(request.name.parse().at("name")?, call.caller).await?;
    Ok(v1::ExportKubeconfigResponse { kubeconfig: text.expose_secret().into() })
}
