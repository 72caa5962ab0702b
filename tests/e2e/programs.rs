//! The programs as an operator meets them: starting, stopping, grpcurl and the command line.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_testkit::{ControlPlane, NodeSpec, Port, Signal, User, built, output_of, tool};
use futures::StreamExt;
use serde_json::{Value, json};
use tonic_reflection::pb::{v1, v1alpha};

use crate::calls::*;
use crate::deployment::{Berth, KEY, Mode, get};

in_both_modes! {
    grpcurl_needs_no_files_and_every_call_is_measured
    the_command_line_adds_a_cluster_and_allocates
    a_signal_ends_the_programs_cleanly
}

async fn grpcurl_needs_no_files_and_every_call_is_measured(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let grpcurl = |method: &str, body: Value| -> Result<Value> {
        let arguments = ["-plaintext", "-d", &body.to_string(), &berth.address.to_string(), method];
        Ok(serde_json::from_str(&output_of(tool("grpcurl")?.args(arguments))?)?)
    };
    assert_eq!(grpcurl("grpc.health.v1.Health/Check", json!({}))?["status"], "SERVING");
    let reply = grpcurl(
        "berth.v1.AllocatorService/Allocate",
        json!({"hold_ttl": "60s", "components": [{"kind": "COMPONENT_KIND_DATABASE"}]}),
    )?;
    assert_eq!(
        reply["allocation"]["components"][0]["requests"],
        json!({"cpu": "100m", "memory": "256Mi"})
    );
    for (name, words) in [("b", r#""reason": "CLUSTER_NOT_FOUND""#), ("B", r#""field": "name""#)] {
        let said = grpcurl("berth.v1.ClusterService/GetCluster", json!({"name": name}));
        let said = said.unwrap_err().to_string();
        assert!(said.contains(words) && !said.contains("not recognized"), "{said}");
    }

    macro_rules! services {
        ($version:ident) => {{
            let list =
                $version::server_reflection_request::MessageRequest::ListServices(String::new());
            let request = $version::ServerReflectionRequest {
                host: String::new(),
                message_request: Some(list),
            };
            let mut client = $version::server_reflection_client::ServerReflectionClient::new(
                berth.client.channel(),
            );
            format!(
                "{:?}",
                client
                    .server_reflection_info(futures::stream::iter([request]))
                    .await?
                    .into_inner()
                    .next()
                    .await
            )
        }};
    }
    for listed in [services!(v1), services!(v1alpha)] {
        assert!(
            ["berth.v1.PoolService", "grpc.health.v1.Health"]
                .iter()
                .all(|name| listed.contains(name)),
            "{listed}"
        );
    }

    let metrics = get(&berth.http[0], "/metrics").await?
        + &get(&berth.http[usize::from(berth.backing.is_some())], "/metrics").await?;
    for sample in [
        r#"rpc_server_call_duration_seconds_count{rpc_method="berth.v1.AllocatorService/Allocate",rpc_response_status_code="OK""#,
        r#"rpc_server_call_duration_seconds_count{rpc_method="berth.v1.ClusterService/GetCluster",rpc_response_status_code="NOT_FOUND""#,
        r#"berth_decisions_total{outcome="placed",strategy="WEIGHTED_RESOURCE""#,
        r#"berth_probe_duration_seconds_count{outcome="ok""#,
        "berth_commit_duration_seconds_count",
    ] {
        assert!(metrics.contains(sample), "{sample} is not in\n{metrics}");
    }
    assert!(berth.logs().contains(
        "rpc{method=berth.v1.ClusterService/RegisterCluster caller=anonymous@127.0.0.1}"
    ));
    Ok(())
}

async fn the_command_line_adds_a_cluster_and_allocates(mode: Mode) -> Result<()> {
    let (berth, plane) =
        (Berth::start(mode).await?, ControlPlane::borrow(NodeSpec::several(2, "4", "16Gi")).await?);
    let run = |line: &str| -> Result<(i32, String)> {
        let output = berth.command("berth")?.args(line.split(' ')).output()?;
        Ok((
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat())?,
        ))
    };
    assert_eq!(
        run("allocate")?,
        (3, "No cluster is registered. Add one with `berth cluster add NAME`.\n".into())
    );

    // The kubeconfig is where kubectl keeps it, and points to a file beside it.
    let (folder, mut kubeconfig) =
        (berth.folder.path().join(".kube"), plane.kubeconfig(User::Berth)?);
    let entry = kubeconfig["clusters"][0]["cluster"].as_object_mut().unwrap();
    let authority =
        STANDARD.decode(entry.remove("certificate-authority-data").unwrap().as_str().unwrap())?;
    entry.insert("certificate-authority".into(), "ca.crt".into());
    fs::create_dir(&folder)?;
    fs::write(folder.join("ca.crt"), authority)?;
    fs::write(folder.join("config"), kubeconfig.to_string())?;
    let (code, said) = run("cluster add dev --region eu --skip-bootstrap")?;
    assert!(code == 0 && said.starts_with("Registered dev (eu"), "{said}");
    berth.millicores_become("dev", [0, 0, 8000]).await?;

    let (code, said) = run("allocate shop --cpu 1 --memory 4Gi --replicas 2")?;
    let id = berth.allocations(Default::default()).await?.remove(0).id;
    assert!(
        code == 0 && said.starts_with(&format!("Placed shop on dev.\n  allocation  {id}\n")),
        "{said}"
    );
    let table = "NAME  STATE   HEALTH   CPU         MEMORY      APPS  NODES  REGION\n\
        dev   active  healthy  █░░░░  25%  █░░░░  25%  1     2/2    eu\n";
    assert_eq!(run("cluster list")?, (0, table.into()));
    let reasons = "No cluster fits big.\n\nCLUSTER  WHY NOT\ndev      no node fits app: 2 nodes short of cpu (4 needed, at most 3 free)\n";
    assert_eq!(run("allocate big --cpu 4")?, (3, reasons.into()));
    assert_eq!(run("allocate big --cpu 4 --dry-run")?, (3, reasons.into()));
    assert_eq!(
        run(&format!("release {id}"))?,
        (0, format!("Allocation {id} on dev is released.\n"))
    );
    assert_eq!(run("allocate --pool none")?, (1, "error: there is no pool named none\n".into()));
    Ok(())
}

async fn a_signal_ends_the_programs_cleanly(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    for (server, signal) in berth.servers.iter_mut().zip([Signal::TERM, Signal::INT]) {
        server.signal(signal)?;
        assert!(
            server.ended().await?.success() && !server.log().contains("WARN"),
            "{}",
            server.log()
        );
    }
    if let Some((postgres, _)) = &berth.backing {
        assert_eq!(
            postgres.query("SELECT count(*) FROM leases WHERE expire_time > 0")?.trim(),
            "0"
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_data_folder_is_private_and_has_one_user() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let mode = |name| {
        fs::metadata(berth.data_folder().join(name)).map(|file| file.permissions().mode() & 0o777)
    };
    assert_eq!((mode(".")?, mode("keys")?), (0o700, 0o600));
    let second = output_of(berth.command("berth")?.arg("serve")).unwrap_err().to_string();
    assert!(second.contains("another berth process is using"), "{second}");

    let shared = tempfile::tempdir()?;
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o1777))?;
    let said = output_of(berth.command("berth")?.args(["serve", "--data-dir"]).arg(shared.path()))
        .unwrap_err()
        .to_string();
    assert!(said.contains("it is shared with other users"), "{said}");
    assert_eq!(fs::metadata(&shared)?.permissions().mode() & 0o777, 0o777);
    Ok(())
}

#[test]
fn a_bad_setting_is_named_and_its_password_is_not() -> Result<()> {
    let (closed, home) = (Port::free()?, tempfile::tempdir()?);
    let (database, redis) =
        (format!("postgres://me:s3cret@{closed}/db"), format!("redis://:s3cret@{closed}"));
    let shared =
        [("BERTH_DATABASE_URL", &*database), ("BERTH_REDIS_URL", &redis), ("BERTH_KEYS", KEY)];
    let cases = [
        (("BERTH_REDIS_URL", ""), "BERTH_REDIS_URL is needed too"),
        (("BERTH_REDIS_URL", "http://:s3cret@cache"), "BERTH_REDIS_URL: not a Redis URL"),
        (("BERTH_DATABASE_URL", "mysql://me:s3cret@db"), "not a PostgreSQL URL"),
        (("BERTH_DATABASE_URL", &database), "Connection refused"),
        (("BERTH_KEYS", "s3cret"), "BERTH_KEYS: key 1 is not 64 hexadecimal digits"),
        (("BERTH_KEYS_FILE", "keys"), "set BERTH_KEYS or BERTH_KEYS_FILE, not both"),
        (("BERTH_ADVERTISE", "0.0.0.0:50051"), "nobody can reach a wildcard address"),
        (("BERTH_CPU_THRESHOLD", "85"), "is not a fraction from 0 to 1"),
        (("BERTH_PROBE_INTERVAL", "5m"), "must be from 100ms to 1m"),
    ];
    for ((name, value), cause) in cases {
        let output = built("berth")?
            .arg("serve")
            .env("HOME", home.path())
            .envs(shared)
            .env(name, value)
            .output()?;
        let said = String::from_utf8(output.stderr)?;
        assert!(
            !output.status.success() && said.contains(cause) && !said.contains("s3cret"),
            "{said}"
        );
    }
    assert!(!output_of(built("berth")?.args(["serve", "--help"]).envs(shared))?.contains("s3cret"));
    let alone = output_of(&mut built("berth-prober")?).unwrap_err().to_string();
    assert!(alone.contains("berth-prober needs BERTH_DATABASE_URL and BERTH_REDIS_URL"), "{alone}");
    Ok(())
}
