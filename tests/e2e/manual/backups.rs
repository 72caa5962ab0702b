//! Restoring a backup, and opening what earlier releases stored.
//!
//! `tests/releases/VERSION` holds a release's two databases, and what its CLI read from each. To add
//! the present one: `BERTH_KEEP_RELEASE=1 ./dev test --test e2e backups`. Never rewrite an older one.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::AllocateRequest;
use berth_testkit::{ControlPlane, NodeSpec, Postgres, Signal, User, eventually, output_of, tool};
use serde_json::Value;

use super::root;
use crate::calls::request;
use crate::deployment::{Berth, KEY, Mode};

in_both_modes! {
    a_backup_restores_to_a_working_system
    what_each_release_stored_still_opens_whole
}

/// So that no record of an old release is swept away as soon as it is opened.
const SETTINGS: [(&str, &str); 7] = [
    ("BERTH_KEYS", KEY),
    ("BERTH_ALLOCATION_RETENTION", "100y"),
    ("BERTH_AUDIT_RETENTION", "100y"),
    ("BERTH_DECISION_RETENTION", "100y"),
    ("BERTH_HEALTH_RETENTION", "100y"),
    ("BERTH_OPERATION_RETENTION", "100y"),
    ("BERTH_USAGE_RETENTION", "100y"),
];

const WIKI: &str = "
{apiVersion: v1, kind: Secret, metadata: {name: wiki}, stringData: {password: example}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: wiki}
spec:
  selector: {matchLabels: {app: wiki}}
  template:
    metadata: {labels: {app: wiki}}
    spec: {containers: [{name: wiki, image: wiki, resources: {requests: {cpu: 100m}}}]}
";

const READS: [&str; 16] = [
    // One that has ended, so that its figures stay as they are. Only the period's end moves on.
    "usage --from 2020-01 --by application,cluster --application old",
    "audit --method RegisterCluster",
    "token list",
    "tenant list",
    "env list",
    "env revisions acme/wiki",
    "nodegroup settings a",
    "cluster get a",
    "cluster list",
    "cluster export a",
    "cluster history a",
    "pool list",
    "allocation list --all",
    "placement list --state placed",
    "decision list",
    "operation list",
];

async fn run(berth: &Berth, line: &str) -> Result<String> {
    let mut command = berth.command("berth")?;
    command.args(line.split(' '));
    // The stand-in kubelet needs this thread meanwhile.
    tokio::task::spawn_blocking(move || output_of(&mut command)).await?
}

fn retried() -> AllocateRequest {
    AllocateRequest { request_id: "before-the-backup".into(), ..request(1, "1") }
}

/// Some of everything that Berth stores.
async fn populate(berth: &Berth, plane: &ControlPlane) -> Result<()> {
    fs::write(berth.folder.path().join("kubeconfig"), plane.kubeconfig(User::Berth)?.to_string())?;
    run(berth, "cluster add a --kubeconfig kubeconfig --label tier=gold --node-template name=big,max=1,cpu=1,memory=1Gi,label=pool=big").await?;
    run(berth, "pool create prod --cluster a --strategy round-robin").await?;
    eventually(async || Ok(berth.allocate(retried()).await?)).await?;
    fs::write(berth.folder.path().join("wiki.yaml"), WIKI)?;
    for line in [
        "allocate shop --tenant acme --cpu 1",
        "allocate old",
        "release old",
        "tenant update acme --quota cpu=16,applications=10 --share 2 --max-priority 10",
        "placement apply acme/api --cpu 1 --priority 5 --preemptible --owner git",
        "placement apply acme/huge --cpu 12",
        "env deploy acme/wiki -f wiki.yaml",
        "env deploy late/wiki -f wiki.yaml",
        "tenant suspend late",
        "nodegroup settings a --provider hetzner --os ubuntu",
        "token create ci --role allocator --tenant acme",
    ] {
        run(berth, line).await?;
    }
    Ok(())
}

/// As the manual says to, into `folder`.
pub async fn back_up(berth: &mut Berth, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    if let Some((postgres, _)) = &berth.backing {
        return Ok(fs::write(folder.join("berth.sql"), postgres.dump()?)?);
    }
    berth.servers[0].signal(Signal::TERM)?;
    berth.servers[0].ended().await?;
    Ok(fs::copy(berth.data_folder().join("berth.db"), folder.join("berth.db")).map(drop)?)
}

pub async fn restore(berth: &mut Berth, folder: &Path) -> Result<()> {
    berth.kill();
    if let Some((postgres, _)) = &mut berth.backing {
        *postgres = Postgres::start().await?;
        let mut psql = tool("psql")?;
        psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "-d", &postgres.url(), "-f"]);
        output_of(psql.arg(folder.join("berth.sql")))?;
        berth.settings.insert("BERTH_DATABASE_URL", postgres.url());
    } else {
        fs::remove_dir_all(berth.data_folder())?;
        fs::create_dir(berth.data_folder())?;
        fs::copy(folder.join("berth.db"), berth.data_folder().join("berth.db"))?;
    }
    berth.restart().await
}

fn readings(folder: &Path, mode: Mode) -> std::path::PathBuf {
    folder.join(if mode == Mode::Embedded { "berth.db.json" } else { "berth.sql.json" })
}

async fn read(berth: &Berth, line: &str) -> Result<Value> {
    Ok(serde_json::from_str(&run(berth, &format!("{line} -o json")).await?)?)
}

async fn a_backup_restores_to_a_working_system(mode: Mode) -> Result<()> {
    let nodes = NodeSpec::several(2, "4", "16Gi");
    let (mut berth, plane) =
        tokio::try_join!(Berth::start_with(mode, &SETTINGS), ControlPlane::start(nodes))?;
    let _parts = (plane.start_scheduler()?, plane.start_controllers()?, plane.start_kubelet()?);
    populate(&berth, &plane).await?;
    // The registry and one wiki run, and three allocations hold a core each. A node is still to come.
    let (allocation, room) = (berth.allocate(retried()).await?, [200, 3000, 5800]);
    berth.millicores_become("a", room).await?;
    let (backup, placements) =
        (berth.folder.path().join("backup"), read(&berth, "placement list").await?);
    back_up(&mut berth, &backup).await?;
    restore(&mut berth, &backup).await?;

    berth.millicores_become("a", room).await?;
    assert_eq!(berth.allocate(retried()).await?.id, allocation.id);
    assert_eq!(read(&berth, "placement list").await?, placements);
    run(&berth, "allocate new").await?;
    run(&berth, "cluster bootstrap a").await?;
    run(&berth, "env restore acme/wiki --revision 1").await?;

    if std::env::var_os("BERTH_KEEP_RELEASE").is_some() {
        // So that nothing ever dials the cluster that is gone by then.
        run(&berth, "cluster update a --state inactive").await?;
        berth.restart().await?;
        let folder = root().join("tests/releases").join(env!("CARGO_PKG_VERSION"));
        let mut seen = serde_json::Map::new();
        for line in READS {
            let mut reading = read(&berth, line).await?;
            reading.as_object_mut().and_then(|it| it.remove("endTime"));
            seen.insert(line.into(), reading);
        }
        back_up(&mut berth, &folder).await?;
        fs::write(readings(&folder, mode), serde_json::to_string_pretty(&seen)? + "\n")?;
    }
    Ok(())
}

/// Whether `now` has all that `then` had. An object may have gained fields.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| keeps(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

async fn what_each_release_stored_still_opens_whole(mode: Mode) -> Result<()> {
    let mut berth = Berth::start_with(mode, &SETTINGS).await?;
    let mut compared = 0;
    for release in fs::read_dir(root().join("tests/releases"))? {
        let folder = release?.path();
        restore(&mut berth, &folder).await?;
        let mut recorded: Value = serde_json::from_slice(&fs::read(readings(&folder, mode))?)?;
        if folder.ends_with("0.1.0") {
            // It showed a suspended tenant's environment as running.
            recorded["env list"]["environments"][1]["state"] = "ENVIRONMENT_STATE_SUSPENDED".into();
        }
        for (line, then) in recorded.as_object().context("no readings")? {
            let now = read(&berth, line).await?;
            ensure!(
                keeps(&now, then),
                "{}: berth {line} gave {then:#}, and now {now:#}",
                folder.display()
            );
            compared += 1;
        }
    }
    assert!(compared > 0);
    Ok(())
}
