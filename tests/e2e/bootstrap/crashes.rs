//! A worker dies, or Redis forgets, in the middle of a bootstrap.

use super::*;
use crate::deployment::Mode;

/// Keeps a worker from recording more finished steps than `allowed` says, and counts its tries. So
/// it can be killed at the worst moment: when a step has been done, and nobody else can know it.
const BARRIER: &str = r#"
CREATE TABLE allowed AS SELECT 0 AS steps;
CREATE SEQUENCE refusals;
CREATE FUNCTION bar() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF regexp_count(NEW.progress, '"succeeded"') > (SELECT steps FROM allowed) THEN
    PERFORM nextval('refusals');
    RAISE 'barred';
  END IF;
  RETURN NEW;
END $$;
CREATE TRIGGER bar BEFORE UPDATE ON operations FOR EACH ROW EXECUTE FUNCTION bar();
"#;

#[tokio::test]
async fn killing_the_worker_after_each_step_and_flushing_redis_end_in_the_same_objects()
-> Result<()> {
    let (mut berth, live) = tokio::try_join!(Berth::start(Mode::Separate), Live::start())?;
    let sql = |berth: &Berth, sql: &str| berth.backing.as_ref().unwrap().0.query(sql);
    let flush = |berth: &Berth| berth.backing.as_ref().unwrap().1.command(&["FLUSHALL"]);
    sql(&berth, BARRIER)?;
    berth.servers.pop();
    let registered = berth
        .client
        .clusters()
        .register_cluster(registration("a", &live.plane, User::Berth)?)
        .await?;
    let id = registered.into_inner().operation.unwrap().id;

    let steps = ["check", "build", "registry", "credentials", "prune", "report"];
    for (done, step) in steps.into_iter().enumerate() {
        flush(&berth)?;
        sql(&berth, &format!("UPDATE allowed SET steps = {done}; SELECT setval('refusals', 1)"))?;
        let mut worker = lanes::another_worker(&berth)?;
        let is_barred = async || {
            ensure!(
                sql(&berth, "SELECT last_value FROM refusals")?.trim() != "1",
                "{step} is not done"
            );
            Ok(())
        };
        worker.until(is_barred).await?;
        drop(worker);
        // The first lease is waited out, and the others are cut short to save time.
        if done > 0 {
            sql(&berth, "UPDATE operations SET lease_end = 0")?;
        }
    }
    sql(&berth, "DROP TRIGGER bar ON operations")?;
    let _worker = lanes::another_worker(&berth)?;
    let ended = ends(&berth, &id, OperationState::Succeeded).await?;
    assert!(ended.steps.iter().map(|step| &step.name).eq(steps));
    assert!(ended.steps.iter().all(|step| step.attempts >= 2), "{ended:#?}");
    assert_eq!(berth.cluster("a").await?.bootstrap(), BootstrapState::Succeeded);

    // An undisturbed run finds nothing to add or change, even with no Redis at all.
    let before = live.versions().await?;
    assert_eq!(before.len(), 7, "{before:?}");
    berth.backing.as_mut().unwrap().1.stop();
    ends(&berth, &begin(&berth, "a").await?, OperationState::Succeeded).await?;
    assert_eq!(live.versions().await?, before);
    Ok(())
}
