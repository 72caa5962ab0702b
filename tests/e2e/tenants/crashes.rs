//! A worker that is killed again and again.

use anyhow::{Result, ensure};
use berth_testkit::members::Front;
use berth_testkit::{Server, User, eventually};

use super::calls::*;
use super::rig::{POD_SECRET, Rig, path};
use crate::deployment::{Berth, Mode};

/// The database refuses to record more of a cluster's steps than `gate` allows, or the note on one
/// pod while it is shut, and says in a sequence what it was asked.
const TRAPS: &str = "
    CREATE TABLE gate AS SELECT 0 AS steps, true AS is_shut;
    CREATE SEQUENCE reached MINVALUE 0;
    CREATE SEQUENCE refused_notes MINVALUE 0;
    CREATE FUNCTION trap_step() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE done bigint := (SELECT count(*) FROM json_array_elements(NEW.progress::json->'steps') s
                            WHERE s->>'state' = 'succeeded');
    BEGIN
        IF done > (SELECT steps FROM gate) THEN PERFORM setval('reached', done); RAISE 'not yet'; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER trap BEFORE UPDATE ON operations FOR EACH ROW WHEN (NEW.cluster IS NOT NULL)
        EXECUTE FUNCTION trap_step();
    CREATE FUNCTION trap_note() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF (SELECT is_shut FROM gate) THEN PERFORM nextval('refused_notes'); RAISE 'not yet'; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER trap BEFORE INSERT ON secrets FOR EACH ROW WHEN (NEW.purpose = 'POD')
        EXECUTE FUNCTION trap_note();";

fn sql(berth: &Berth, statement: &str) -> Result<String> {
    Ok(berth.backing.as_ref().unwrap().0.query(statement)?.trim().into())
}

async fn until(berth: &Berth, condition: &str) -> Result<()> {
    eventually(async || {
        ensure!(
            sql(berth, &format!("SELECT {condition}"))? == "t",
            "{condition}\n{}",
            berth.logs()
        );
        Ok(())
    })
    .await
}

/// The dead worker's leases are ended too, to spare waiting them out.
fn replace_worker(berth: &mut Berth, meanwhile: &str) -> Result<()> {
    berth.servers.truncate(2);
    sql(
        berth,
        &format!("{meanwhile}; UPDATE operations SET lease_end = 0 WHERE end_time IS NULL"),
    )?;
    let mut command = berth.command("berth-bootstrapper")?;
    command.env("BERTH_HTTP_LISTEN", berth.http[2].to_string());
    berth
        .servers
        .push(Server::start(&mut command, &berth.folder.path().join("berth-bootstrapper.log"))?);
    Ok(())
}

/// Kills the worker when each of these steps has done its work, and before that is recorded.
async fn kill_at(berth: &mut Berth, steps: std::ops::RangeInclusive<u32>) -> Result<()> {
    for step in steps {
        until(berth, &format!("last_value = {step} FROM reached")).await?;
        replace_worker(berth, &format!("UPDATE gate SET steps = {step}"))?;
    }
    Ok(())
}

/// Each step of the newest operation on the cluster was cut short at least once.
async fn assert_each_step_ran_again(berth: &Berth, count: usize) -> Result<()> {
    let steps = operations(berth).await?.remove(0).steps;
    assert!(steps.len() == count && steps.iter().all(|step| step.attempts > 1), "{steps:?}");
    Ok(())
}

#[tokio::test]
async fn killing_the_worker_at_each_step_loses_no_bare_pod() -> Result<()> {
    let (mut berth, rig) = tokio::try_join!(Berth::start(Mode::Separate), Rig::start())?;
    let front = Front::start(&rig.plane, User::Guest).await?;
    rig.register_through(&berth, front.kubeconfig()).await?;
    rig.add_shop("shop").await?;
    rig.add_pod("shop", "tool-2").await?;
    rig.comes_to_run("shop", "tool tool-2 web web").await?;
    let uid = rig.get(&path("shop", "pods/tool")).await?["metadata"]["uid"].take();
    sql(&berth, &TRAPS.replace("POD", uid.as_str().unwrap()))?;

    let id = suspend(&berth, "acme").await?;
    kill_at(&mut berth, 1..=5).await?;
    until(&berth, "last_value > 0 FROM refused_notes").await?;
    rig.comes_to_run("shop", "tool tool-2").await?;

    // It is killed between one pod's deletion and the next.
    let second = path("shop", "pods/tool-2");
    front.hang(&second);
    sql(&berth, "UPDATE gate SET is_shut = false")?;
    rig.comes_to_run("shop", "tool-2").await?;
    berth.servers.truncate(2);
    front.pass(&second);
    replace_worker(&mut berth, "")?;
    kill_at(&mut berth, 6..=10).await?;
    succeeds(&berth, &id).await?;
    assert_each_step_ran_again(&berth, 10).await?;
    assert!(rig.running("shop").await?.is_empty() && !rig.minio.serves("acme"));
    let clear = format!("position('{POD_SECRET}' IN encode(sealed, 'escape')) > 0");
    assert_eq!(sql(&berth, &format!("SELECT count(*), bool_or({clear}) FROM secrets"))?, "5|f");

    sql(&berth, "UPDATE gate SET steps = 0")?;
    let id = resume(&berth, "acme").await?;
    kill_at(&mut berth, 1..=9).await?;
    succeeds(&berth, &id).await?;
    assert_each_step_ran_again(&berth, 9).await?;
    rig.comes_to_run("shop", "tool tool-2 web web").await?;
    assert!(rig.minio.serves("acme"));
    let left = "SELECT (SELECT count(*) FROM secrets), (SELECT count(*) FROM restraints)";
    assert_eq!(sql(&berth, left)?, "1|0", "only the kubeconfig is left");
    Ok(())
}
