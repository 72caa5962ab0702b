//! `berth token` and `berth audit`, and the flags that every command connects with.

use std::fs;

use anyhow::Result;

use super::rig::Secured;
use crate::cli::terminal::{assert_fits, masked};

#[tokio::test]
async fn tokens_are_made_used_revoked_and_audited_from_the_command_line() -> Result<()> {
    let mut rig = Secured::embedded().await?;
    let folder = rig.berth.folder.path().to_owned();
    fs::write(folder.join("admin"), format!("\u{feff}{}\r\n", rig.admin.token.as_ref().unwrap()))?;
    let mut transcript = String::new();
    let mut run = |rig: &Secured, line: &str| -> Result<String> {
        let output = rig.berth.command("berth")?.args(line.split(' ')).output()?;
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let shown = if out.starts_with("berth_") { "SECRET\n" } else { &out };
        assert_fits(shown);
        transcript +=
            &format!("$ berth {line}\n{err}{shown}[{}]\n\n", output.status.code().unwrap());
        Ok(out)
    };

    run(&rig, "pool list")?;
    run(&rig, "token init")?;
    let secret = run(
        &rig,
        "token create ci --role allocator --tenant acme,zeta --ttl 90d --token-file admin",
    )?;
    rig.berth.settings.insert("BERTH_TOKEN", secret);
    run(&rig, "allocation list --tenant acme")?;
    run(&rig, "allocation list --tenant rival")?;
    run(&rig, "cluster delete eu")?;
    run(&rig, "pool list --token-file admin")?;
    let secret = rig.berth.settings.remove("BERTH_TOKEN").unwrap();

    rig.berth.settings.insert("BERTH_TOKEN_FILE", "admin".into());
    run(&rig, "token create eu-team --role admin --tenant acme")?;
    run(&rig, "token create grafana --role viewer --certificate grafana.test")?;
    run(&rig, "token list")?;
    run(&rig, "token revoke ci")?;
    run(&rig, "token list --all -o name")?;
    run(&rig, "audit")?;
    run(&rig, "audit --caller ci --since 1h")?;
    run(&rig, "audit --method GetPool")?;
    fs::write(folder.join("ci"), secret)?;
    run(&rig, "allocation list --token-file ci")?;
    run(&rig, "pool list --ca-file ci")?;
    run(&rig, "pool list --tls-server-name other.test")?;
    rig.berth.settings.retain(|name, _| !["BERTH_CA_FILE", "BERTH_TLS_SERVER_NAME"].contains(name));
    let plain = rig.berth.command("berth")?.args(["pool", "list"]).output()?.stderr;
    let plain = String::from_utf8(plain)?;
    assert!(plain.contains("If it serves TLS, set BERTH_CA_FILE"), "{plain}");

    insta::assert_snapshot!("access", masked(&transcript));
    Ok(())
}
