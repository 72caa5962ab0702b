//! The fleet's certificates, and what kubeadm says of them.

use std::sync::Arc;

use berth_health::kubeadm;
use berth_model::checks::{CertificateImport, Findings};
use berth_model::{AtField, ClusterName, Error};
use berth_proto::v1;
use prost::Message;

use crate::api::paging::Page;
use crate::api::registration::FIRST_PROBE;
use crate::api::status::Refusal;
use crate::api::{Api, parse};
use crate::leader::{Desk, Ticket};

/// Sorts soonest first, as text.
fn key(v1::ClusterCertificate { cluster, certificate }: &v1::ClusterCertificate) -> String {
    let Some(v1::Certificate { expire_time, name, source, .. }) = certificate else {
        return String::new();
    };
    format!("{:020} {cluster} {source} {name}", expire_time.unwrap_or_default().seconds)
}

pub(super) async fn list(
    api: &Api,
    request: v1::ListCertificatesRequest,
) -> Result<v1::ListCertificatesResponse, Refusal> {
    let query = v1::ListCertificatesRequest { page_size: 0, page_token: String::new(), ..request };
    let page = Page::<String>::parse(request.page_size, &request.page_token, &query)?;
    let only: Option<ClusterName> = parse::optional(&query.cluster, "cluster")?;
    let read = move |desk: &mut Desk, now| {
        only.iter().try_for_each(|name| desk.ledger.cluster(name).map(drop))?;
        let checkups = desk.ledger.check_summaries(now);
        Ok(checkups
            .filter(|one| only.as_ref().is_none_or(|name| *name == one.cluster))
            .collect::<Vec<_>>())
    };
    // A new leader has no results until the probers have answered it.
    let (checkups, now) = (api.leader.place(read).await?, berth_runtime::now());

    let mut all = Vec::new();
    for checkup in checkups {
        let certificates = berth_proto::certificates(&checkup.findings, now).into_iter();
        let wanted =
            certificates.filter(|one| !query.only_expiring || one.expiry() != v1::Expiry::Valid);
        all.extend(wanted.map(|one| v1::ClusterCertificate {
            cluster: checkup.cluster.to_string(),
            certificate: Some(one),
        }));
    }
    all.retain(|one| page.after.as_ref().is_none_or(|after| key(one) > *after));
    all.sort_by_cached_key(key);
    let (certificates, next_page_token) = page.fill(all, key);
    Ok(v1::ListCertificatesResponse { certificates, next_page_token })
}

pub(super) async fn import(
    api: &Api,
    request: v1::ImportCertificatesRequest,
) -> Result<v1::ImportCertificatesResponse, Refusal> {
    let ticket = parse::ticket("ImportCertificates", &request.request_id, &request)?;
    let (name, now) = (request.cluster.parse().at("cluster")?, berth_runtime::now());
    let import = Arc::new(kubeadm::import(&request.output, now).at("output")?);
    let findings = Findings { checks: None, import: Some(Arc::clone(&import)) };
    let reply = v1::ImportCertificatesResponse {
        certificates: berth_proto::certificates(&findings, now),
        missing: import.missing.clone(),
    };
    Ok(set_import(api, name, Some(import), ticket, reply).await?)
}

pub(super) async fn forget(
    api: &Api,
    request: v1::DeleteCertificateImportRequest,
) -> Result<v1::DeleteCertificateImportResponse, Refusal> {
    let ticket = parse::ticket("DeleteCertificateImport", &request.request_id, &request)?;
    let name = request.cluster.parse().at("cluster")?;
    Ok(set_import(api, name, None, ticket, v1::DeleteCertificateImportResponse {}).await?)
}

/// Waits for the prober too, so that the cluster's health has taken the change in on return.
async fn set_import<R: Message + Default + 'static>(
    api: &Api,
    name: ClusterName,
    import: Option<Arc<CertificateImport>>,
    ticket: Option<Ticket>,
    reply: R,
) -> Result<R, Error> {
    let job = move |desk: &mut Desk, now| {
        let mut probe = None;
        let reply = desk.once(ticket, now, |desk| {
            desk.ledger.set_certificate_import(&name, import)?;
            probe = Some(desk.probe(desk.ledger.cluster(&name)?.id));
            Ok(reply)
        })?;
        Ok((reply, probe))
    };
    let (reply, probe) = api.leader.call(job).await?;
    if let Some(probe) = probe {
        probe.arrives_within(FIRST_PROBE).await;
    }
    Ok(reply)
}
