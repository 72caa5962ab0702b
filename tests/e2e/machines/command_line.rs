//! `berth nodegroup`, and the life cycle's commands.

use std::fs;

use anyhow::Result;
use berth_testkit::machines::MachineApi;
use regex::Regex;

use super::rig::{Rig, SSH_KEY};
use crate::deployment::Mode;

/// The command, what it printed and how it ended. It runs aside, since the stand-in shares this thread.
async fn run(rig: &Rig, line: &str) -> Result<String> {
    let mut command = rig.berth.command("berth")?;
    command.args(shlex::split(line).unwrap());
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    assert!(stdout.lines().all(|line| line.chars().count() <= 80), "{stdout}");
    // A followed operation's progress depends on the timing.
    let is_progress = line.starts_with("cluster") && output.status.success();
    let remarks: String =
        stderr.lines().filter(|_| !is_progress).flat_map(|it| ["! ", it, "\n"]).collect();
    let code =
        output.status.code().filter(|code| *code != 0).map(|code| format!("[exit {code}]\n"));
    Ok(format!("$ berth {line}\n{stdout}{remarks}{}\n", code.unwrap_or_default()))
}

fn masked(text: String) -> String {
    let masks = [
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "YYYY-MM-DDThh:mm:ssZ"),
        (r"(?m)  \d+[sm]$", "  Ns"),
        (r"web-[0-9a-f]{5}-[0-9a-f]{5}", "web-xxxxx-xxxxx"),
    ];
    masks.into_iter().fold(text, |text, (pattern, mask)| {
        Regex::new(pattern).unwrap().replace_all(&text, mask).into()
    })
}

#[tokio::test]
async fn the_commands_manage_a_group_and_its_cluster() -> Result<()> {
    let rig = Rig::start(MachineApi::MachineController, Mode::Embedded).await?;
    let write = |name: &str, text: &str| fs::write(rig.berth.folder.path().join(name), text);
    write("key.txt", "\u{feff}s3cret\r\n")?;
    write("keys.pub", &format!("# the team\r\n{}\r\n", SSH_KEY.replace("ops", "ann")))?;
    write(
        "web.yaml",
        "\u{feff}replicas: 2\r\nlabels: {tier: web}\r\ncloud:\r\n  disk_size_gb: 80\r\n",
    )?;
    write("broken.yaml", "cloud:\n  settings: {token: \"s3cret\n")?;
    rig.front.answer("/apis/metrics.k8s.io/v1beta1/nodes", 200, r#"{"items": []}"#);

    let mut transcript = String::new();
    for line in [
        "nodegroup list eu",
        "nodegroup settings eu --set zone=a --set-file secretAccessKey=key.txt --ssh-key keys.pub",
        "nodegroup create eu web --os ubunto",
        "nodegroup create eu web --provider hetzner",
        "nodegroup create eu web -f web.yaml --instance-type m7i.large --taint web:NoSchedule",
        "nodegroup patch eu web --min 1 --max 4 --label team=shop --remove-label tier",
        "nodegroup patch eu web -f broken.yaml",
        "nodegroup patch eu web --kubelet-version 1.34.0",
        "nodegroup scale eu web -1",
        "nodegroup scale eu web 5",
        "nodegroup patch eu web --patch '{\"replicas\": 1}'",
        "cluster wait eu --timeout 2m",
        "nodegroup list eu",
        "nodegroup get eu web",
        "nodegroup nodes eu web",
        "nodegroup metrics eu web",
        "nodegroup events eu web --type warning",
        "nodegroup events eu web --type bad",
        "cluster upgrade eu 1.34.1 --dry-run",
        "cluster upgrade eu 1.35.0 --dry-run",
        "cluster upgrade eu 1.33.5",
        "cluster pause eu",
        "nodegroup settings eu",
        "cluster resume eu",
        "cluster teardown eu --dry-run",
        "cluster teardown eu --confirm us",
        "cluster teardown eu --confirm eu",
    ] {
        transcript += &run(&rig, line).await?;
    }
    // What `get` prints can be sent back, and changes nothing.
    let before = rig.object("web").await?["spec"].take();
    let mut get = rig.berth.command("berth")?;
    get.args(["nodegroup", "get", "eu", "web", "-o", "yaml"]);
    write(
        "read.yaml",
        &tokio::task::spawn_blocking(move || berth_testkit::output_of(&mut get)).await??,
    )?;
    transcript += &run(&rig, "nodegroup patch eu web -f read.yaml").await?;
    assert_eq!(rig.object("web").await?["spec"], before);
    transcript += &run(&rig, "nodegroup delete eu web").await?;
    insta::assert_snapshot!("nodegroup", masked(transcript));
    Ok(())
}
