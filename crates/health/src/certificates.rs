//! Reads the certificates in a kubeconfig, and those that its cluster shows.

use std::collections::BTreeMap;

use berth_kube::handshake::Handshaker;
use berth_kube::{Call, ClusterClient, ClusterError};
use berth_model::Timestamp;
use berth_model::checks::{Certificate, CertificatesCheck, Finding};
use k8s_openapi::api::core::v1::ConfigMap;
use x509_parser::pem::Pem;
use x509_parser::x509::X509Name;

use crate::read::{found, printable, unknown};

/// A bundle may hold every public authority, and all results travel with each change.
const MAX_PER_BUNDLE: usize = 8;
/// A load balancer gives each handshake to another member, and their certificates differ. So it
/// takes a few to find the soonest, and many to be sure that the last one found is gone.
const FEWEST_HANDSHAKES: usize = 3;
const MOST_HANDSHAKES: usize = 20;

const SERVING: &str = "apiserver";

/// A ConfigMap in `kube-system`, with each of its bundles' key and name.
struct Source(&'static str, &'static [(&'static str, &'static str)]);

const ROOT: Source = Source("kube-root-ca.crt", &[("ca.crt", "kube-root-ca")]);
const AUTHENTICATION: Source = Source(
    "extension-apiserver-authentication",
    &[("client-ca-file", "client-ca"), ("requestheader-client-ca-file", "front-proxy-ca")],
);

impl Source {
    fn names(&self) -> Vec<&'static str> {
        self.1.iter().map(|(_, name)| *name).collect()
    }

    async fn read(&self, client: &ClusterClient) -> Result<Vec<Certificate>, ClusterError> {
        let call = Call::get(
            format!("/api/v1/namespaces/kube-system/configmaps/{}", self.0),
            format!("get the configmap kube-system/{}", self.0),
        );
        let map = found::<ConfigMap>(client.call(call).await?)?;
        let data = map.and_then(|map| map.data).unwrap_or_default();
        let certificates = self.1.iter().flat_map(|(key, name)| {
            let blocks = Pem::iter_from_buffer(data.get(*key).map_or(&[], String::as_bytes));
            bundle(name, blocks.map_while(Result::ok).map(|block| block.contents))
        });
        Ok(certificates.collect())
    }
}

/// Reads them all. Where a read fails, the certificates that it gave `before` stay.
pub(crate) async fn check(
    client: &ClusterClient,
    handshaker: &Handshaker,
    before: Vec<Certificate>,
) -> CertificatesCheck {
    let mut list = bundle("kubeconfig-ca", handshaker.authorities());
    list.extend(bundle("kubeconfig-client", handshaker.client_certificate()));
    let last_served = before.iter().find(|old| old.name == SERVING);
    // One after the other, since each read at once would cost every cluster a connection.
    let bundles = async { (ROOT.read(client).await, AUTHENTICATION.read(client).await) };
    let (served, (root, authentication)) = tokio::join!(serving(handshaker, last_served), bundles);
    let mut failures = Vec::new();
    for (names, read) in
        [(vec![SERVING], served), (ROOT.names(), root), (AUTHENTICATION.names(), authentication)]
    {
        match read {
            Ok(certificates) => list.extend(certificates),
            Err(error) => {
                let is_from_here = |old: &&Certificate| {
                    old.name.split('/').next().is_some_and(|name| names.contains(&name))
                };
                list.extend(before.iter().filter(is_from_here).cloned());
                failures.push(format!("{}: {}", names.join(" and "), unknown(&error).reason));
            }
        }
    }
    list.sort();
    let finding = if failures.is_empty() {
        Finding::healthy("all that the API shows were read")
    } else {
        Finding::unknown(failures.join("; "))
    };
    CertificatesCheck { finding, list }
}

async fn serving(
    handshaker: &Handshaker,
    last: Option<&Certificate>,
) -> Result<Vec<Certificate>, ClusterError> {
    if !handshaker.has_tls() {
        return Ok(Vec::new());
    }
    let [name, _] = handshaker.server_names();
    let (mut shown, mut failures) = (Vec::new(), 0);
    for round in 1..=MOST_HANDSHAKES {
        match handshaker.serving_certificate(handshaker.server(), name).await {
            Ok(der) => shown.extend(served(SERVING, &der)),
            Err(error) if failures + 1 == FEWEST_HANDSHAKES => return Err(error),
            Err(_) => failures += 1,
        }
        if round - failures >= FEWEST_HANDSHAKES && last.is_none_or(|last| shown.contains(last)) {
            break;
        }
    }
    Ok(shown.into_iter().min().into_iter().collect())
}

/// A server's certificate, which nothing stands in for, even if it is its own authority.
pub(crate) fn served(name: &str, der: &[u8]) -> Option<Certificate> {
    let certificate = parse(der)?;
    Some(Certificate { name: name.into(), is_authority: false, ..certificate })
}

/// One certificate takes the bundle's name. Several add their subjects to it.
fn bundle(name: &str, ders: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Certificate> {
    let mut all: Vec<_> = ders.into_iter().filter_map(|der| parse(der.as_ref())).collect();
    all.sort();
    all.dedup();
    all.truncate(MAX_PER_BUNDLE);
    let (is_alone, mut counts) = (all.len() == 1, BTreeMap::<String, u32>::new());
    for certificate in &mut all {
        let count = counts.entry(certificate.name.clone()).or_default();
        *count += 1;
        certificate.name = match count {
            _ if is_alone => name.into(),
            1 => format!("{name}/{}", certificate.name),
            _ => format!("{name}/{}#{count}", certificate.name),
        };
    }
    all
}

/// Named by its subject.
fn parse(der: &[u8]) -> Option<Certificate> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Some(Certificate {
        expire_time: Timestamp(certificate.validity().not_after.timestamp().saturating_mul(1000)),
        name: common_name(certificate.subject()),
        authority: common_name(certificate.issuer()),
        is_authority: certificate.is_ca(),
    })
}

fn common_name(name: &X509Name<'_>) -> String {
    let common = name.iter_common_name().find_map(|attribute| attribute.as_str().ok());
    common.map_or_else(|| printable(&name.to_string()), printable)
}
