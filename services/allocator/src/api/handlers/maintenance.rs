//! `MaintenanceService`.

use std::sync::Arc;

use berth_control::Result;
use berth_control::maintenance::{DeletedPods, NodeQuery};
use berth_health::crashloops::Filter;
use berth_health::kubeadm;
use berth_health::nodes::NodeView;
use berth_model::AtField;
use berth_model::checks::Findings;
use berth_proto::v1;

use super::{Call, service};
use crate::api::paging::{Page, page};
use crate::api::{parse, render};

service!(v1::MaintenanceService {
    CheckUpgrade,
    ListNodes,
    ListCertificates,
    ImportCertificates,
    DeleteCertificateImport,
    ListCrashLoops,
    DeleteCrashLoops,
});

async fn check_upgrade(
    call: Call<'_>,
    request: v1::CheckUpgradeRequest,
) -> Result<v1::CheckUpgradeResponse> {
    let cluster = request.cluster.parse().at("cluster")?;
    let target = request.target_version.parse().at("target_version")?;
    Ok(render::upgrade_check(call.control.check_upgrade(&cluster, target).await?))
}

async fn list_nodes(
    call: Call<'_>,
    mut request: v1::ListNodesRequest,
) -> Result<v1::ListNodesResponse> {
    let (page, cluster) = (page!(request)?, request.cluster.parse().at("cluster")?);
    let query = NodeQuery {
        selector: request.selector.parse().at("selector")?,
        after: page.after.clone(),
        hide_new_problems: request.hide_new_problems,
        only_problems: request.only_problems,
        with_use: request.with_use,
    };
    let (found, live) = call.control.nodes(&cluster, query).await?;
    let (use_error, live) = (render::text(live.as_ref().err()), live.unwrap_or_default());
    let node = |it: NodeView| v1::Node {
        r#use: live.get(&it.name).map(render::live_use),
        ..render::node(it)
    };
    let (nodes, next_page_token) = page.fill(found.into_iter().map(node), |it| it.name.clone());
    Ok(v1::ListNodesResponse { nodes, next_page_token, use_error })
}

/// Sorts soonest first, as text.
fn certificate_key(it: &v1::ClusterCertificate) -> String {
    let Some(v1::Certificate { expire_time, name, source, .. }) = &it.certificate else {
        return String::new();
    };
    format!("{:020} {} {source} {name}", expire_time.unwrap_or_default().seconds, it.cluster)
}

async fn list_certificates(
    call: Call<'_>,
    mut request: v1::ListCertificatesRequest,
) -> Result<v1::ListCertificatesResponse> {
    let (page, only): (Page<String>, _) =
        (page!(request)?, parse::optional(&request.cluster, "cluster")?);
    let mut all = Vec::new();
    for summary in call.control.check_summaries(only).await? {
        for certificate in berth_proto::certificates(&summary.findings, call.control.now()) {
            if !request.only_expiring || certificate.expiry() != v1::Expiry::Valid {
                let cluster = summary.cluster.to_string();
                all.push(v1::ClusterCertificate { cluster, certificate: Some(certificate) });
            }
        }
    }
    let (certificates, next_page_token) = page.cut(all, certificate_key);
    Ok(v1::ListCertificatesResponse { certificates, next_page_token })
}

async fn import_certificates(
    call: Call<'_>,
    request: v1::ImportCertificatesRequest,
) -> Result<v1::ImportCertificatesResponse> {
    let key = call.key(&request.request_id, &request)?;
    let (cluster, now) = (request.cluster.parse().at("cluster")?, call.control.now());
    let import = Arc::new(kubeadm::import(&request.output, now).at("output")?);
    let (missing, findings) =
        (import.missing.clone(), Findings { checks: None, import: Some(import) });
    let certificates = berth_proto::certificates(&findings, now);
    let reply = v1::ImportCertificatesResponse { certificates, missing };
    let import = |once| call.control.set_certificate_import(cluster, findings.import, once);
    key.once(import, move |()| reply.clone()).await
}

async fn delete_certificate_import(
    call: Call<'_>,
    request: v1::DeleteCertificateImportRequest,
) -> Result<v1::DeleteCertificateImportResponse> {
    let key = call.key(&request.request_id, &request)?;
    let cluster = request.cluster.parse().at("cluster")?;
    let forget = |once| call.control.set_certificate_import(cluster, None, once);
    key.once(forget, |()| v1::DeleteCertificateImportResponse {}).await
}

fn pod_filter(given: Option<v1::CrashLoopFilter>) -> Result<Filter> {
    let v1::CrashLoopFilter { namespace, selector, min_restarts } = given.unwrap_or_default();
    let namespace = parse::optional(&namespace, "filter.namespace")?;
    Ok(Filter { namespace, selector: selector.parse().at("filter.selector")?, min_restarts })
}

async fn list_crash_loops(
    call: Call<'_>,
    mut request: v1::ListCrashLoopsRequest,
) -> Result<v1::ListCrashLoopsResponse> {
    let (page, cluster): (Page<String>, _) =
        (page!(request)?, request.cluster.parse().at("cluster")?);
    let found = call.control.crash_loops(&cluster, &pod_filter(request.filter)?).await?;
    // Restart counts move between pages, and names do not.
    let key = |pod: &v1::CrashLoop| format!("{} {}", pod.namespace, pod.name);
    let (pods, next_page_token) = page.cut(found.into_iter().map(render::crash_loop), key);
    Ok(v1::ListCrashLoopsResponse { pods, next_page_token })
}

async fn delete_crash_loops(
    call: Call<'_>,
    request: v1::DeleteCrashLoopsRequest,
) -> Result<v1::DeleteCrashLoopsResponse> {
    let (key, is_dry_run) = (call.key(&request.request_id, &request)?, request.dry_run);
    let (cluster, filter) = (request.cluster.parse().at("cluster")?, pod_filter(request.filter)?);
    let delete = |once| call.control.delete_crash_loops(&cluster, &filter, is_dry_run, once);
    let reply = |deleted: &DeletedPods| v1::DeleteCrashLoopsResponse {
        deletions: deleted.deletions.iter().map(render::pod_deletion).collect(),
        remaining: deleted.remaining.try_into().unwrap_or(u32::MAX),
    };
    key.unless(is_dry_run).once(delete, reply).await
}
