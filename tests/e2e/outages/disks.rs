//! A database whose disk is full.

use std::process::Command;

use berth_testkit::Server;
use tonic::Code;

use super::*;
use crate::deployment::{Mode, get};

/// Returns the ids of the requests that were granted before the last of the space was used.
async fn callers_are_told(berth: &Berth) -> Result<Vec<String>> {
    let (mut granted, mut refusals) = (Vec::new(), 0);
    // The first refusal is of a commit, and the others find its term over.
    for id in (0..200).map(|number| format!("id-{number}")) {
        match berth.allocate(small(&id)).await {
            Ok(_) => granted.push(id),
            Err(status) => {
                assert_eq!(status.message(), "the database's disk is full");
                assert_eq!(
                    refusal::<()>(Err(status)),
                    (Code::Unavailable, "DATABASE_UNAVAILABLE".into())
                );
                refusals += 1;
            }
        }
        if refusals == 3 {
            return Ok(granted);
        }
    }
    anyhow::bail!("the disk did not fill")
}

async fn nothing_is_lost(berth: &Berth, granted: Vec<String>) -> Result<()> {
    resumes(async || Ok(berth.allocate(small("after")).await?)).await?;
    for id in &granted {
        berth.allocate(small(id)).await?;
    }
    assert_eq!(berth.allocations(Default::default()).await?.len(), granted.len() + 1);
    Ok(())
}

#[tokio::test]
async fn callers_hear_that_postgres_has_no_space() -> Result<()> {
    let (berth, fleet) = (Berth::start(Mode::Separate).await?, stub_fleet(1)?);
    berth.add_stub(&fleet, "a").await?;
    berth.allocate(small("id-0")).await?;
    berth.postgres().query(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file'; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON allocations FOR EACH ROW EXECUTE FUNCTION refuse()",
    )?;
    let granted = callers_are_told(&berth).await?;
    berth.postgres().query("DROP TRIGGER refuse ON allocations")?;
    nothing_is_lost(&berth, granted).await
}

#[tokio::test]
#[ignore = "needs the right to mount in a user namespace"]
async fn a_disk_that_really_fills_is_named_and_serves_again_once_it_has_space() -> Result<()> {
    let (mut berth, fleet) = (Berth::start(Mode::Embedded).await?, stub_fleet(1)?);
    berth.kill();
    let (disk, pid) = (berth.folder.path().join("disk"), berth.folder.path().join("pid"));
    std::fs::create_dir(&disk)?;
    let script = r#"mount -t tmpfs -o size=8m tmpfs "$1" && echo $$ >"$2" && exec "$0" serve --data-dir "$1/berth""#;
    let mut command = Command::new("unshare");
    command.env_clear().envs(&berth.settings).env("BERTH_HTTP_LISTEN", berth.http[0].to_string());
    command.env("PATH", std::env::var("PATH")?).args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
    ]);
    command.arg(berth.command("berth")?.get_program()).args([&disk, &pid]);
    let mut server = Server::start(&mut command, &berth.folder.path().join("small.log"))?;
    server.until(async || get(&berth.http[0], "/readyz").await).await?;
    berth.add_stub(&fleet, "a").await?;

    let pid = std::fs::read_to_string(pid)?;
    let ballast = format!("/proc/{}/root{}/ballast", pid.trim(), disk.display());
    let filled = std::fs::write(&ballast, vec![1; 8 << 20]).unwrap_err();
    assert_eq!(filled.kind(), std::io::ErrorKind::StorageFull);
    let granted = callers_are_told(&berth).await?;
    eventually(async || {
        let unready = get(&berth.http[0], "/readyz").await.err().context("it is ready")?;
        ensure!(unready.to_string().ends_with("the database's disk is full\n"), "{unready}");
        Ok(())
    })
    .await?;
    std::fs::remove_file(ballast)?;
    nothing_is_lost(&berth, granted).await
}
