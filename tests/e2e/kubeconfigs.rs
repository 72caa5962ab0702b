//! Kubeconfigs as people have them connect to a real API server.

use std::fs;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_proto::v1::*;
use berth_testkit::gateways::Gateway;
use berth_testkit::{Borrowed, ControlPlane, NodeSpec, PodSpec, Port, User, output_of, tool};
use serde_json::{Value, json};
use tonic::Status;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

const LOGIN: (&str, &str) = ("me", "s3cret@:/");
const ESCAPED_LOGIN: &str = "me:s3cret%40%3A%2F";

async fn start() -> Result<(Berth, Borrowed)> {
    let nodes = NodeSpec::several(1, "4", "16Gi");
    tokio::try_join!(Berth::start(Mode::Embedded), ControlPlane::borrow(nodes))
}

async fn test(berth: &Berth, kubeconfig: &str) -> Result<TestConnectionResponse, Status> {
    let request = TestConnectionRequest { kubeconfig: kubeconfig.into(), ..Default::default() };
    Ok(berth.client.clusters().test_connection(request).await?.into_inner())
}

/// Registers the cluster, sees its prober's watch bring a new pod, and forgets it again.
async fn is_watched_through(berth: &Berth, plane: &ControlPlane, kubeconfig: Value) -> Result<()> {
    berth.register_with(cluster("a"), kubeconfig.to_string()).await?;
    berth.millicores_become("a", [0, 0, 4000]).await?;
    plane.add_pod(PodSpec::new("new", "1", "1Gi").on("node-1")).await?;
    berth.millicores_become("a", [1000, 0, 3000]).await?;
    let request = DeleteClusterRequest { name: "a".into(), ..Default::default() };
    berth.client.clusters().delete_cluster(request).await?;
    plane.delete_pods("default").await
}

/// The administrator's kubeconfig, with these fields of its cluster.
fn with_cluster(plane: &ControlPlane, fields: Value) -> Result<Value> {
    let mut kubeconfig = plane.kubeconfig(User::Berth)?;
    for (field, value) in fields.as_object().unwrap() {
        kubeconfig["clusters"][0]["cluster"][field] = value.clone();
    }
    Ok(kubeconfig)
}

fn with_user(plane: &ControlPlane, user: Value) -> Result<Value> {
    let mut kubeconfig = plane.kubeconfig(User::Berth)?;
    kubeconfig["users"][0]["user"] = user;
    Ok(kubeconfig)
}

fn with_identity(plane: &ControlPlane, identity: [&str; 2]) -> Result<Value> {
    let [certificate, key] = identity.map(|pem| STANDARD.encode(pem));
    with_user(plane, json!({"client-certificate-data": certificate, "client-key-data": key}))
}

/// The administrator's kubeconfig, as kubectl itself writes it.
fn as_yaml(berth: &Berth, plane: &ControlPlane) -> Result<String> {
    let file = berth.folder.path().join("kubeconfig.json");
    fs::write(&file, plane.kubeconfig(User::Berth)?.to_string())?;
    output_of(tool("kubectl")?.args(["config", "view", "--raw", "--kubeconfig"]).arg(file))
}

#[tokio::test]
async fn a_file_connects_however_it_was_saved() -> Result<()> {
    let (berth, plane) = start().await?;
    let (json, yaml) = (plane.kubeconfig(User::Berth)?, as_yaml(&berth, &plane)?);
    let token = plane.secret(User::Berth)?;
    let authority = json["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    let lines: Vec<_> = authority.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
    let wrapped = lines.join("\n      ");
    let changed = |from: &str, to: &str| {
        assert!(yaml.contains(from), "{from}");
        yaml.replace(from, to)
    };
    let forms = [
        ("YAML", yaml.clone()),
        ("JSON", json.to_string()),
        ("JSON with tabs", format!("{json:#}").replace("  ", "\t")),
        ("JSON with a BOM and CRLF", format!("\u{feff}{json:#}").replace('\n', "\r\n")),
        ("CRLF", changed("\n", "\r\n")),
        ("a BOM", format!("\u{feff}{yaml}")),
        (
            "several documents",
            format!("---\n# mine\n---\n{}---\n", changed("users:", "---\nusers:")),
        ),
        ("null lists", format!("clusters: null\ncontexts: null\nusers:\n---\n{yaml}")),
        ("null lists in a user", changed("    token:", "    as-groups: null\n    token:")),
        ("base64 wrapped in a block", changed(authority, &format!("|\n      {wrapped}"))),
        ("base64 wrapped in place", changed(authority, &wrapped)),
        ("no current context", changed("current-context: local", "current-context: \"\"")),
        (
            "a current context that is gone",
            changed("current-context: local", "current-context: old"),
        ),
        ("a token with a newline", changed(&token, &format!("|\n      {token}"))),
    ];
    for (form, text) in forms {
        let reply = test(&berth, &text).await.unwrap_or_else(|status| panic!("{form}: {status}"));
        assert!(reply.connected, "{form}: {}", reply.error);
    }

    let wide = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{}", changed("\n", "\r\n")).encode_utf16().flat_map(unit).collect()
    };
    for bytes in [wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        fs::write(berth.folder.path().join("wide"), bytes)?;
        let said =
            output_of(berth.command("berth")?.args(["cluster", "test", "--kubeconfig=wide"]))?;
        assert!(said.starts_with("Connected"), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn the_client_certificates_of_k3s_and_microk8s_sign_in() -> Result<()> {
    let (berth, plane) = start().await?;
    let [chain, key] = plane.k3s_identity()?;
    assert!(
        chain.matches("BEGIN CERTIFICATE").count() == 2 && key.contains("BEGIN EC PRIVATE KEY")
    );
    is_watched_through(&berth, &plane, with_identity(&plane, [&chain, &key])?).await?;

    let [certificate, key] = plane.microk8s_identity()?;
    let file = berth.folder.path().join("microk8s.crt");
    fs::write(&file, &certificate)?;
    let text = output_of(tool("openssl")?.args(["x509", "-noout", "-text", "-in"]).arg(file))?;
    assert!(text.contains("Version: 1 (0x0)") && key.contains("BEGIN RSA PRIVATE KEY"), "{text}");
    is_watched_through(&berth, &plane, with_identity(&plane, [&certificate, &key])?).await
}

#[tokio::test]
async fn a_server_url_keeps_its_path() -> Result<()> {
    let (berth, plane) = start().await?;
    let gateway = Gateway::under_path(&plane, "/k8s/clusters/c-7").await?;
    let at =
        |path| with_cluster(&plane, json!({"server": format!("https://{}{path}", gateway.port)}));
    assert!(test(&berth, &at("")?.to_string()).await?.error.starts_with("server: status 404"));
    assert!(test(&berth, &at("/k8s/clusters/c-7/")?.to_string()).await?.connected);
    is_watched_through(&berth, &plane, at("/k8s/clusters/c-7")?).await
}

#[tokio::test]
async fn a_proxy_url_leads_to_a_server_that_cannot_be_dialled() -> Result<()> {
    let ((berth, plane), closed) = (start().await?, Port::free()?);
    let through = |url: String| {
        with_cluster(&plane, json!({"server": format!("https://{closed}"), "proxy-url": url}))
    };
    for login in [None, Some(LOGIN)] {
        for (scheme, Gateway { port, .. }) in &[
            ("http", Gateway::http(&plane, login).await?),
            ("https", Gateway::https(&plane, login).await?),
            ("socks5", Gateway::socks5(&plane, login).await?),
        ] {
            let given = login.map(|_| format!("{ESCAPED_LOGIN}@")).unwrap_or_default();
            is_watched_through(&berth, &plane, through(format!("{scheme}://{given}{port}"))?)
                .await?;
            if login.is_some() {
                let wrong = through(format!("{scheme}://me:s3cret@{port}"))?;
                let error = test(&berth, &wrong.to_string()).await?.error;
                assert!(error.starts_with("route: at the proxy: "), "{scheme}: {error}");
                assert!(!error.contains("s3cret"), "{scheme}: {error}");
            }
        }
    }
    assert!(!berth.logs().contains("s3cret"));
    Ok(())
}

#[tokio::test]
async fn several_contexts_with_none_chosen_are_listed() -> Result<()> {
    let (berth, plane) = start().await?;
    let mut kubeconfig = plane.kubeconfig(User::Berth)?;
    let other = json!({"name": "other", "context": kubeconfig["contexts"][0]["context"]});
    kubeconfig["contexts"].as_array_mut().unwrap().push(other);
    kubeconfig["current-context"] = Value::Null;
    let listed = r#"none was chosen; its contexts are "local", "other""#;
    let status = test(&berth, &kubeconfig.to_string()).await.unwrap_err();
    assert!(status.message().ends_with(listed), "{status}");

    fs::write(berth.folder.path().join("two"), kubeconfig.to_string())?;
    let mut command = berth.command("berth")?;
    command.args(["cluster", "test", "--kubeconfig=two"]);
    let said = output_of(&mut command).unwrap_err().to_string();
    assert!(said.contains(listed) && said.contains("--context"), "{said}");
    assert!(output_of(command.arg("--context=other"))?.starts_with("Connected"));
    Ok(())
}

#[tokio::test]
async fn a_connection_error_names_the_step_that_failed() -> Result<()> {
    let ((berth, plane), closed) = (start().await?, Port::free()?);
    // A label of 64 bytes does not fit in a DNS query, so no resolver is asked.
    let nameless = format!("{}.invalid", "x".repeat(64));
    let ([chain, _], [_, other_key]) = (plane.k3s_identity()?, plane.k3s_identity()?);
    let cluster = |fields| with_cluster(&plane, fields);
    let cases = [
        (cluster(json!({"server": nameless}))?, "name: invalid dns name"),
        (
            cluster(json!({"server": nameless, "tls-server-name": "localhost"}))?,
            "name: failed to lookup",
        ),
        (cluster(json!({"server": closed.to_string()}))?, "route: Connection refused"),
        (
            cluster(json!({"proxy-url": format!("http://{closed}")}))?,
            "route: at the proxy: Connection refused",
        ),
        (
            cluster(json!({"certificate-authority-data": STANDARD.encode(&chain)}))?,
            "TLS: invalid peer certificate: UnknownIssuer",
        ),
        (
            cluster(json!({"tls-server-name": "other.example"}))?,
            "TLS: invalid peer certificate: certificate not valid for name",
        ),
        (with_user(&plane, json!({"token": "wrong"}))?, "credentials: the server refused them"),
        (
            with_identity(&plane, [&chain, &other_key])?,
            "credentials: the client key does not belong",
        ),
        (with_identity(&plane, [&chain, "s3cret"])?, "credentials: the client key is not"),
        (
            with_user(&plane, json!({"token": plane.secret(User::Admin)?, "as": "nobody"}))?,
            "permission: the user may not list nodes",
        ),
    ];
    for (kubeconfig, start) in cases {
        let reply = test(&berth, &kubeconfig.to_string()).await?;
        assert!(!reply.connected && reply.error.starts_with(start), "{start}: {}", reply.error);
    }
    Ok(())
}
