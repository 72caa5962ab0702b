//! The certificates that the API shows, and Berth's own token.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_model::Timestamp;
use berth_model::checks::{CheckSettings, CheckStatus, Checks, TokenExpiry};
use berth_model::health::HealthStatus;
use berth_testkit::{ControlPlane, Port, User, eventually};
use k8s_openapi::jiff;
use serde_json::{Value, json};

use crate::rig::{Monitored, addresses, create, end_of, openssl, self_signed, verdict};

#[tokio::test]
async fn expiry_dates_equal_openssls() -> Result<()> {
    let (plane, temporary) = (ControlPlane::start([]).await?, tempfile::tempdir()?);
    let (kubeconfig, folder) = (plane.kubeconfig(User::Certificate)?, temporary.path());
    let pem = |data: &Value| -> Result<String> {
        Ok(String::from_utf8(STANDARD.decode(data.as_str().context("no data")?)?)?)
    };
    let chain = pem(&kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"])?;
    let (_, authority) = chain.split_once("END CERTIFICATE-----").context("no leaf")?;
    fs::write(folder.join("authority.crt"), authority)?;
    fs::write(
        folder.join("client.crt"),
        pem(&kubeconfig["users"][0]["user"]["client-certificate-data"])?,
    )?;
    fs::write(
        folder.join("served.crt"),
        openssl(folder, &format!("s_client -connect {}", plane.address()))?,
    )?;
    // A time after 2049 has another encoding.
    let roots =
        [self_signed(folder, "old", 20, "")?, self_signed(folder, "new", 20_000, "")?].concat();
    let root = json!({"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": roots}});
    create(&plane, "/api/v1/namespaces/kube-system/configmaps", root).await?;
    let proxy =
        json!({"data": {"requestheader-client-ca-file": self_signed(folder, "proxy", 400, "")?}});
    let authentication =
        "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    eventually(async || plane.patch(authentication, proxy.clone()).await).await?;

    let settings =
        CheckSettings { members: addresses([("cp", plane.address())])?, ..Default::default() };
    let checks = Monitored::start(&kubeconfig, settings).await?.complete().await?;
    assert_eq!(checks.certificates.finding.status, CheckStatus::Healthy);
    let all = checks.all_certificates();
    assert!(all.is_sorted_by_key(|certificate| certificate.expire_time));
    // The API server's own subjects end in `@` and the time at which it made them.
    let stem = |name: &str| name.split('@').next().unwrap_or_default().to_owned();
    let found: BTreeMap<_, _> =
        all.iter().map(|c| (stem(&c.name), (stem(&c.authority), c.expire_time))).collect();
    let mut expected = BTreeMap::new();
    for (name, authority, file) in [
        ("apiserver", "127.0.0.1-ca", "served.crt"),
        ("apiserver/cp", "127.0.0.1-ca", "served.crt"),
        ("kubeconfig-ca/127.0.0.1", "127.0.0.1-ca", "served.crt"),
        ("kubeconfig-ca/127.0.0.1-ca", "127.0.0.1-ca", "authority.crt"),
        ("kubeconfig-client", "admin", "client.crt"),
        ("client-ca", "admin", "client.crt"),
        ("front-proxy-ca", "proxy", "proxy.crt"),
        ("kube-root-ca/old", "old", "old.crt"),
        ("kube-root-ca/new", "new", "new.crt"),
    ] {
        expected.insert(name.into(), (authority.into(), end_of(folder, file)?));
    }
    assert_eq!(found, expected);

    let verdict = verdict(&checks);
    assert_eq!(verdict.status, HealthStatus::Healthy);
    assert_eq!(verdict.warnings[0], "the certificate kube-root-ca/old expires within 30 days");
    assert_eq!(serde_json::from_value::<Checks>(serde_json::to_value(&checks)?)?, checks);
    Ok(())
}

#[tokio::test]
async fn the_end_of_a_service_accounts_token_is_the_one_that_the_server_gave_it() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    create(&plane, accounts, json!({"metadata": {"name": "berth"}})).await?;
    let request = json!({"spec": {"expirationSeconds": 86_400}});
    let issued = create(&plane, &format!("{accounts}/berth/token"), request).await?;
    let end: jiff::Timestamp =
        issued["status"]["expirationTimestamp"].as_str().context("no end")?.parse()?;

    let mut kubeconfig = plane.kubeconfig(User::Admin)?;
    kubeconfig["users"][0]["user"]["token"] = issued["status"]["token"].clone();
    let checks = Monitored::start(&kubeconfig, CheckSettings::default()).await?.complete().await?;
    let TokenExpiry::At(Timestamp(found)) = checks.token else {
        anyhow::bail!("{:?}", checks.token)
    };
    // The server reads its clock once for the claim and once for the reply.
    ensure!((found - end.as_millisecond()).abs() <= 1000, "{found} is not {end}");
    assert_eq!(verdict(&checks).warnings[0], "Berth's token expires within 30 days");
    Ok(())
}

#[tokio::test]
async fn a_cluster_behind_a_proxy_is_never_dialled_around_it() -> Result<()> {
    let (plane, closed) = (ControlPlane::borrow([]).await?, Port::free()?);
    let mut kubeconfig = plane.kubeconfig(User::Admin)?;
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = format!("http://{closed}").into();
    let settings =
        CheckSettings { members: addresses([("cp", plane.address())])?, ..Default::default() };
    let checks = Monitored::start(&kubeconfig, settings).await?.complete().await?;
    assert_eq!(checks.members.list[0].finding.reason, "no answer");
    assert!(checks.all_certificates().iter().all(|found| found.name.starts_with("kubeconfig-")));
    assert!(checks.certificates.finding.reason.starts_with("apiserver: "));
    Ok(())
}
