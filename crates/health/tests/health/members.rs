//! Finding a control plane's members, and asking each of them.

use std::sync::Arc;

use anyhow::Result;
use berth_health::members::discover;
use berth_model::checks::{CheckSettings, CheckStatus, Checks, Finding};
use berth_model::health::HealthStatus;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, NodeSpec, Port, Signal, User};
use http::Method;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::rig::{
    CONTROL_PLANE, Monitored, addresses, connect, create, self_signed, set_status, verdict,
};

fn member_node(name: &str) -> NodeSpec {
    NodeSpec::new(name, "1", "1Gi").label(CONTROL_PLANE, "")
}

async fn give_address(plane: &ControlPlane, node: &str, address: &str) -> Result<()> {
    let status = json!({"addresses": [{"type": "Hostname", "address": node}, {"type": "InternalIP", "address": address}]});
    set_status(plane, &format!("/api/v1/nodes/{node}"), status).await
}

fn findings(checks: &Checks) -> Vec<(&str, Finding)> {
    checks
        .members
        .list
        .iter()
        .map(|member| (member.name.as_str(), member.finding.clone()))
        .collect()
}

fn live() -> Finding {
    Finding::healthy("/livez passes")
}

#[tokio::test]
async fn one_of_two_members_going_down_is_shown_by_name() -> Result<()> {
    let plane = ControlPlane::borrow([member_node("cp-1"), member_node("cp-2")]).await?;
    // It answers only those who sign in, as RKE2's and k3s's do.
    let mut second = plane.start_member(&["--anonymous-auth=false"]).await?;
    // The kubeconfig's own host, so the first is dialled on the kubeconfig's port.
    give_address(&plane, "cp-1", "127.0.0.1").await?;
    let member_overrides = addresses([("cp-2", second.address())])?;
    let settings = CheckSettings { member_overrides, ..Default::default() };
    let mut monitor = Monitored::start(&plane.kubeconfig(User::Certificate)?, settings).await?;
    let checks = monitor.complete().await?;
    assert_eq!(findings(&checks), [("cp-1", live()), ("cp-2", live())]);
    assert_eq!(checks.members.list[0].address, Some(plane.address().parse()?));

    second.signal(Signal::KILL)?;
    let expected = [("cp-1", live()), ("cp-2", Finding::unknown("no answer"))];
    let checks = monitor.until(|checks| findings(checks) == expected).await?;
    let verdict = verdict(&checks);
    assert_eq!(verdict.status, HealthStatus::Healthy);
    assert!(verdict.message.starts_with("control plane member cp-2: no answer"), "{verdict:?}");
    Ok(())
}

#[tokio::test]
async fn a_member_that_lacks_the_load_balancers_name_is_verified_by_the_in_cluster_one()
-> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let front = Front::start(&plane, User::Admin).await?;
    let mut kubeconfig = front.kubeconfig();
    kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = "balancer.invalid".into();
    let settings =
        CheckSettings { members: addresses([("cp", plane.address())])?, ..Default::default() };
    let checks = Monitored::start(&kubeconfig, settings.clone()).await?.complete().await?;
    assert_eq!(findings(&checks), [("cp", live())]);

    kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"] = Value::Null;
    let checks = Monitored::start(&kubeconfig, settings).await?.complete().await?;
    let reason = "TLS: the kubeconfig has no certificate authority to verify a member with";
    assert_eq!(findings(&checks), [("cp", Finding::unknown(reason))]);
    Ok(())
}

#[tokio::test]
async fn nothing_is_sent_to_an_address_whose_certificate_is_not_the_clusters() -> Result<()> {
    let (plane, folder, port) =
        (ControlPlane::borrow([]).await?, tempfile::tempdir()?, Port::free()?);
    let names = "-addext subjectAltName=IP:127.0.0.1,DNS:kubernetes.default.svc -addext basicConstraints=CA:FALSE";
    let certificate = self_signed(folder.path(), "stranger", 9, names)?;
    #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ServerConfig::builder_with_provider(provider.into());
    let config =
        builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(
            vec![CertificateDer::from_pem_slice(certificate.as_bytes())?],
            PrivateKeyDer::from_pem_file(folder.path().join("stranger.key"))?,
        )?;
    let (acceptor, listener) =
        (TlsAcceptor::from(Arc::new(config)), TcpListener::bind(port.to_string()).await?);

    let mut kubeconfig = plane.kubeconfig(User::Admin)?;
    kubeconfig["clusters"][0]["cluster"]["insecure-skip-tls-verify"] = true.into();
    let settings =
        CheckSettings { members: addresses([("cp", port.to_string())])?, ..Default::default() };
    let mut monitor = Monitored::start(&kubeconfig, settings).await?;
    for _ in 0..4 {
        assert!(
            acceptor.accept(listener.accept().await?.0).await.is_err(),
            "a handshake ended well"
        );
    }
    let checks = monitor.complete().await?;
    let member = &checks.members.list[0];
    let why = "UnknownIssuer: no authority that the kubeconfig trusts has signed it";
    assert_eq!(member.finding, Finding::unknown(format!("TLS: invalid peer certificate: {why}")));
    assert_eq!((&member.certificate, verdict(&checks).status), (&None, HealthStatus::Healthy));
    Ok(())
}

#[tokio::test]
async fn members_outlast_a_failure_to_find_them_and_take_an_override_by_address() -> Result<()> {
    const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
    let plane = ControlPlane::borrow([]).await?;
    let (front, closed) = (Front::start(&plane, User::Admin).await?, Port::free()?);
    let slice =
        json!({"endpoints": [{"addresses": ["127.0.0.1"]}], "ports": [{"port": closed.number()}]});
    front.answer(SLICES, 200, json!({"items": [slice]}));
    let mut monitor = Monitored::start(&front.kubeconfig(), CheckSettings::default()).await?;
    let checks = monitor.complete().await?;
    assert_eq!(findings(&checks), [("127.0.0.1", Finding::unknown("no answer"))]);
    assert!(!verdict(&checks).message.contains("member"), "as on a managed cluster");

    front.answer(SLICES, 500, "");
    let member_overrides = addresses([("127.0.0.1", plane.address())])?;
    monitor.remote.follow(CheckSettings { member_overrides, ..Default::default() });
    let checks = monitor.until(|checks| findings(checks) == [("127.0.0.1", live())]).await?;
    assert_eq!(checks.members.finding.status, CheckStatus::Unknown);
    Ok(())
}

/// No monitor runs here, and the control plane is not passed on, so nothing dials these addresses.
#[tokio::test]
async fn members_come_from_the_endpoint_slice_and_the_control_planes_nodes() -> Result<()> {
    let worker = NodeSpec::new("worker", "1", "1Gi");
    let plane = ControlPlane::start([member_node("cp-1"), member_node("cp-2"), worker]).await?;
    let client = connect(&plane.kubeconfig(User::Admin)?).await?;
    for (node, address) in [("cp-1", "192.0.2.1"), ("cp-2", "192.0.2.2"), ("worker", "192.0.2.3")] {
        give_address(&plane, node, address).await?;
    }
    let finds = async |expected: &[&str]| {
        berth_testkit::eventually(async || {
            let members = discover(&client, ("balancer.invalid", 443)).await?;
            let found: Vec<_> = (members.iter())
                .filter_map(|member| Some(format!("{} {}", member.name, member.address.as_ref()?)))
                .collect();
            anyhow::ensure!(found == expected, "{found:?}");
            Ok(())
        })
        .await
    };
    finds(&["cp-1 192.0.2.1:6443", "cp-2 192.0.2.2:6443"]).await?;

    // The second has gone down, and so left the slice.
    let slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
    let slice = json!({
        "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"]}],
        "ports": [{"name": "https", "port": 8443}],
    });
    create(&plane, slices, slice).await?;
    finds(&["cp-1 192.0.2.1:8443", "cp-2 192.0.2.2:8443"]).await?;

    let elsewhere = json!({"endpoints": [{"addresses": ["198.51.100.1"]}]});
    plane.patch(&format!("{slices}/kubernetes"), elsewhere).await?;
    finds(&["198.51.100.1 198.51.100.1:8443"]).await?;

    plane.request(Method::DELETE, slices, Value::Null).await?;
    plane.request(Method::DELETE, "/api/v1/nodes", Value::Null).await?;
    finds(&[]).await
}
