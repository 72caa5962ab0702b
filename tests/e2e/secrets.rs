//! Credentials stay secret, and keys can be changed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_proto::v1::*;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, Port, Postgres, Redis, User, output_of};
use serde_json::{Value, json};
use tonic::Code;

use crate::calls::*;
use crate::deployment::{Berth, KEY, Mode, get};

in_both_modes! {
    no_credential_reaches_the_database_redis_logs_or_errors
    keys_can_be_rotated_and_a_wrong_one_is_a_clear_error
    a_credential_plugin_runs_only_if_the_operator_allowed_it
}

async fn export(berth: &Berth, name: &str) -> Result<Value> {
    let reply = berth
        .client
        .clusters()
        .export_kubeconfig(ExportKubeconfigRequest { name: name.into() })
        .await?;
    Ok(serde_json::from_str(&reply.into_inner().kubeconfig)?)
}

/// All that Berth has stored, as text.
fn stored(berth: &Berth) -> Result<String> {
    if let Some((postgres, redis)) = &berth.backing {
        let streams = ["berth:observations", "berth:probes"]
            .map(|key| redis.command(&["XRANGE", key, "-", "+"]));
        return [postgres.dump()].into_iter().chain(streams).collect();
    }
    let files = ["berth.db", "berth.db-wal"].map(|name| fs::read(berth.data_folder().join(name)));
    files.into_iter().map(|bytes| Ok(String::from_utf8_lossy(&bytes?).into_owned())).collect()
}

async fn no_credential_reaches_the_database_redis_logs_or_errors(mode: Mode) -> Result<()> {
    let berth =
        Berth::start_with(mode, &[("BERTH_LOG_LEVEL", "trace"), ("RUST_LOG", "trace")]).await?;
    let nodes = || NodeSpec::several(1, "4", "16Gi");
    let (by_token, by_key) =
        tokio::try_join!(ControlPlane::borrow(nodes()), ControlPlane::borrow(nodes()))?;
    let (token, key) = (by_token.secret(User::Berth)?, by_key.secret(User::Certificate)?);
    let with_password = json!([{"name": "main", "image": "pause", "env": [{"name": "PASSWORD", "value": "pod-password"}]}]);
    by_token
        .add_pod(PodSpec::new("app", "0", "0").with("containers", with_password).on("node-1"))
        .await?;

    let clean = by_token.kubeconfig(User::Berth)?;
    let mut kubeconfig = clean.clone();
    kubeconfig["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "other", "user": {"token": "token-of-another-context"}}));
    let mut said =
        format!("{:?}", berth.register_with(cluster("by-token"), kubeconfig.to_string()).await?);
    said += &format!(
        "{:?}",
        berth
            .register_with(cluster("by-key"), by_key.kubeconfig(User::Certificate)?.to_string())
            .await?
    );
    let text = clean.to_string();
    for bad in [
        text.clone(),
        text.replace(&format!("\"{token}\""), &format!("[\"{token}\"]")),
        text.replace(&token, &format!("{token}-wrong")),
        text.replace(&token, &format!("{token}\\n{token}")),
        text.replace("https://", &format!("https://me:{token}@")),
        format!("users:\n- user:\n    token: {token}\n  oops: ["),
        token.clone(),
    ] {
        let status = berth.register_with(cluster("bad"), bad).await.unwrap_err();
        said += &format!("{status:?} {}", String::from_utf8_lossy(status.details()));
    }
    berth.millicores_become("by-key", [0, 0, 4000]).await?;
    said += &format!("{:?}", berth.try_allocate(request(1, "1")).await?);
    said += &format!(
        "{:?}",
        berth.client.clusters().list_clusters(ListClustersRequest::default()).await?
    );
    said += &get(&berth.http[0], "/metrics").await?;

    assert!(!berth.logs().contains("exported"));
    assert_eq!(export(&berth, "by-token").await?, clean, "only the chosen context is stored");
    let (logs, stored) = (berth.logs(), stored(&berth)?);
    assert!(
        logs.contains("exported the kubeconfig cluster=by-token caller=anonymous@127.0.0.1"),
        "{logs}"
    );
    assert!(
        stored.contains("by-token") && stored.contains("node-1"),
        "the search looks at real data"
    );

    let sealing_key = fs::read_to_string(berth.data_folder().join("keys")).unwrap_or(KEY.into());
    let (key_line, key_data) = (key.lines().nth(1).unwrap(), STANDARD.encode(&key));
    let secrets = [
        &token,
        key_line,
        &key_data,
        "token-of-another-context",
        "pod-password",
        sealing_key.trim(),
        Postgres::PASSWORD,
        Redis::PASSWORD,
    ];
    for (place, text) in [("replies", said), ("logs", logs), ("storage", stored)] {
        for secret in secrets {
            // A dump shows binary columns in hexadecimal.
            assert!(
                !text.contains(secret) && !text.contains(&hex::encode(secret)),
                "{secret} is in the {place}"
            );
        }
    }
    Ok(())
}

/// What the first program says as it refuses to start.
async fn refusal_to_start(berth: &mut Berth) -> Result<String> {
    berth.launch()?;
    assert!(!berth.servers[0].ended().await?.success());
    Ok(berth.servers[0].log().lines().last().unwrap().into())
}

async fn keys_can_be_rotated_and_a_wrong_one_is_a_clear_error(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let run = |berth: &Berth, word| output_of(berth.command("berth")?.args(["keys", word]));
    let (new, file) = (run(&berth, "generate")?, berth.data_folder().join("keys"));
    let old = fs::read_to_string(&file).unwrap_or(KEY.into());

    if mode == Mode::Embedded {
        assert!(
            run(&berth, "rotate")
                .unwrap_err()
                .to_string()
                .contains("another berth process is using")
        );
        berth.kill();
    } else {
        berth.settings.insert("BERTH_KEYS", format!("{},{old}", new.trim()));
        berth.restart().await?;
    }
    assert!(run(&berth, "rotate")?.starts_with("Resealed 1 secret(s)."));

    berth.settings.insert("BERTH_KEYS", old);
    let said = refusal_to_start(&mut berth).await?;
    assert!(
        said.contains("secrets sealed with key") && said.ends_with("add that key to BERTH_KEYS"),
        "{said}"
    );
    berth.settings.remove("BERTH_KEYS");
    let kept = berth.folder.path().join("kept-key");
    match mode {
        Mode::Embedded => fs::rename(&file, &kept)?,
        Mode::Separate => fs::write(&kept, format!("\u{feff}{}\r\n", new.trim()))?,
    }
    let said = refusal_to_start(&mut berth).await?;
    assert!(said.contains("key is missing") || said.contains("BERTH_KEYS is required"), "{said}");

    berth.settings.insert("BERTH_KEYS_FILE", kept.display().to_string());
    berth.restart().await?;
    assert_eq!(export(&berth, "a").await?, plane.kubeconfig(User::Berth)?);
    berth.millicores_become("a", [0, 0, 4000]).await
}

async fn a_credential_plugin_runs_only_if_the_operator_allowed_it(mode: Mode) -> Result<()> {
    let (folder, plane) =
        (tempfile::tempdir()?, ControlPlane::borrow(NodeSpec::several(1, "4", "16Gi")).await?);
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": plane.secret(User::Berth)?}});
    let through_plugin = |name: &str, ending: &str| -> Result<String> {
        let script = folder.path().join(name);
        fs::write(&script, format!("#!/bin/sh\nenv >\"$0.ran\"\necho '{credential}'\n{ending}\n"))?;
        fs::set_permissions(&script, fs::Permissions::from_mode(0o700))?;
        let mut kubeconfig = plane.kubeconfig(User::Berth)?;
        kubeconfig["users"][0]["user"] =
            json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": script}});
        Ok(kubeconfig.to_string())
    };
    let kubeconfigs = [
        through_plugin("other", "")?,
        through_plugin("broken", "exit 1")?,
        through_plugin("allowed", "")?,
    ];
    let allowed = format!("{0}/allowed,{0}/broken", folder.path().display());
    let berth = Berth::start_with(mode, &[("BERTH_ALLOW_EXEC", &allowed)]).await?;
    let [other, broken, allowed] =
        kubeconfigs.map(|kubeconfig| berth.register_with(cluster("a"), kubeconfig));

    let status = other.await.unwrap_err();
    assert!(
        status.code() == Code::InvalidArgument
            && status.message().starts_with("kubeconfig: user.exec would"),
        "{status}"
    );
    assert!(!folder.path().join("other.ran").exists());
    assert!(
        broken.await.unwrap_err().message().ends_with("credentials: the credential plugin failed")
    );
    allowed.await?;
    berth.millicores_become("a", [0, 0, 4000]).await?;
    assert!(
        !fs::read_to_string(folder.path().join("allowed.ran"))?.contains("BERTH_"),
        "the server's settings reached the plugin"
    );
    Ok(())
}

#[tokio::test]
async fn clusters_are_dialled_directly_unless_the_ambient_proxy_is_turned_on() -> Result<()> {
    let (plane, dead_proxy) = (ControlPlane::borrow([]).await?, Port::free()?);
    let request = TestConnectionRequest {
        kubeconfig: plane.kubeconfig(User::Berth)?.to_string(),
        context: String::new(),
    };
    for (is_on, connects) in [("false", true), ("true", false)] {
        let settings =
            [("HTTPS_PROXY", &*format!("http://{dead_proxy}")), ("BERTH_AMBIENT_PROXY", is_on)];
        let berth = Berth::start_with(Mode::Embedded, &settings).await?;
        assert_eq!(
            berth.client.clusters().test_connection(request.clone()).await?.into_inner().connected,
            connects
        );
    }
    Ok(())
}
