//! Certificates: those that the API shows, and those that kubeadm lists.

use std::fs;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_proto::v1::CertificateSource::{Import, Live};
use berth_proto::v1::*;
use berth_testkit::members::{Kubeadm, end_of_certificate};
use berth_testkit::{ControlPlane, NodeSpec, User, output_of, tool};

use super::status;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

fn end(certificates: &[Certificate], source: CertificateSource, name: &str) -> Result<SystemTime> {
    let found = certificates.iter().find(|one| one.source() == source && one.name == name);
    Ok(found
        .with_context(|| format!("no {name} in {certificates:#?}"))?
        .expire_time
        .unwrap()
        .try_into()?)
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs()
}

/// The fleet's, in pages of three.
async fn listed(berth: &Berth, only_expiring: bool) -> Result<Vec<ClusterCertificate>> {
    let (mut all, mut request) =
        (Vec::new(), ListCertificatesRequest { only_expiring, page_size: 3, ..Default::default() });
    loop {
        let page = berth.maintenance().list_certificates(request.clone()).await?.into_inner();
        all.extend(page.certificates);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(all);
        }
    }
}

async fn imported(berth: &Berth, name: &str) -> Result<Vec<Certificate>> {
    let all = berth.cluster(name).await?.health.unwrap().certificates.into_iter();
    Ok(all
        .filter(|one| one.source() == Import)
        .map(|one| Certificate { import_time: None, ..one })
        .collect())
}

#[tokio::test]
async fn expiry_dates_equal_openssls_and_both_of_kubeadms_outputs_import_alike() -> Result<()> {
    let node = || NodeSpec::several(1, "4", "8Gi");
    let (mut berth, plane) =
        tokio::try_join!(Berth::start(Mode::Embedded), ControlPlane::borrow(node()))?;
    let (kubeconfig, folder) =
        (plane.kubeconfig(User::Certificate)?, berth.folder.path().to_owned());
    berth.register_with(cluster("a"), kubeconfig.to_string()).await?;
    let _other = berth.add(cluster("b"), node()).await?;
    let is_read =
        |_: &Health, checks: &Checks| status(&checks.certificates) == CheckStatus::Healthy;
    berth.checked("b", is_read).await?;
    let (health, _) = berth.checked("a", is_read).await?;

    let client = kubeconfig["users"][0]["user"]["client-certificate-data"].as_str().unwrap();
    fs::write(folder.join("kubeconfig-client"), STANDARD.decode(client)?)?;
    fs::write(
        folder.join("apiserver"),
        output_of(tool("openssl")?.args(["s_client", "-connect", &plane.address()]))?,
    )?;
    for name in ["apiserver", "kubeconfig-client"] {
        let expected = end_of_certificate(&folder.join(name))?;
        assert_eq!(end(&health.certificates, Live, name)?, expected);
        let labels = [("cluster", "a"), ("certificate", name), ("source", "live")];
        berth
            .gauge_becomes(
                "certificate_expiry_timestamp_seconds",
                &labels,
                seconds(expected) as f64,
            )
            .await?;
    }

    let kubeadm = Kubeadm::init(20)?;
    for (name, format) in [("a", "text"), ("b", "json")] {
        // As PowerShell saves it.
        let saved = format!("\u{feff}{}", kubeadm.check_expiration(format)?.replace('\n', "\r\n"));
        fs::write(
            folder.join(format),
            saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        )?;
        berth
            .assert_says(
                &format!("cluster certs import {name} -f {format}"),
                0,
                &["Imported 10 certificates", "did not find admin.conf"],
            )
            .await;
    }
    let from_text = imported(&berth, "a").await?;
    assert_eq!(from_text, imported(&berth, "b").await?);
    for (name, file) in [("etcd-peer", "etcd/peer"), ("ca", "ca")] {
        let exact = kubeadm.end_of(file)?;
        assert_eq!(
            end(&from_text, Import, name)?,
            exact - Duration::from_secs(seconds(exact) % 60)
        );
    }
    let warning = "etcd-server, front-proxy-client expire within 30 days";
    let (health, _) = berth.checked("a", |health, _| health.message.contains(warning)).await?;
    assert_eq!(health.status(), HealthStatus::Healthy);

    let fleet = listed(&berth, false).await?;
    assert!(
        fleet.is_sorted_by_key(|one| one
            .certificate
            .as_ref()
            .unwrap()
            .expire_time
            .unwrap()
            .seconds)
    );
    assert_eq!(fleet.iter().filter(|one| one.cluster == "a").count(), health.certificates.len());
    assert_eq!(listed(&berth, true).await?, fleet[..14], "seven of each cluster's end in 20 days");
    berth
        .assert_says(
            "cluster certs",
            0,
            &["CLUSTER CERTIFICATE EXPIRES STATUS IMPORTED", "expiring", "s ago"],
        )
        .await;
    berth
        .assert_says("cluster describe a", 0, &["etcd-peer (imported) expires", "Certs imported"])
        .await;
    berth.assert_says("cluster certs nowhere", 1, &["there is no cluster named nowhere"]).await;

    berth
        .assert_says("cluster certs import a -f apiserver", 1, &["is not the output of `kubeadm"])
        .await;
    berth.assert_says("cluster certs forget b", 0, &[]).await;
    berth.restart().await?;
    assert_eq!((imported(&berth, "a").await?, imported(&berth, "b").await?), (from_text, vec![]));
    Ok(())
}
