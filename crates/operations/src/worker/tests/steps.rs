//! How steps are recorded, replayed, retried and cancelled.

use berth_model::Error;
use berth_model::operation::StepState::{Failed, Running, Skipped, Succeeded};
use berth_store::StoreError;

use super::*;

fn fail(reason: Reason) -> Result<(), Failure> {
    note("attempt");
    Err(Error::new(reason, "it went wrong").into())
}

fn error(operation: &Operation) -> (&str, &str, &str) {
    let error = operation.progress.error.as_ref().unwrap();
    (&error.step, &error.reason, &error.message)
}

fn outage() -> Failure {
    StoreError::Database("it is away".into()).into()
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_steps_that_ended_are_replayed_and_the_running_one_is_repeated() {
    let job: Job = |run| {
        Box::pin(async {
            let value = run.step("first", || async { Ok(note("first") + 41) }).await?;
            let failed = run.step("second", || async { fail(Reason::Internal) }).await;
            run.step("third", || async { if note("third") == 1 { hang().await } else { Ok(()) } })
                .await?;
            run.warn(&format!("{value}, {}", failed.unwrap_err()));
            Ok(())
        })
    };
    let mut rig = Rig::start().await;
    let (id, worker) = (rig.submit("a", "").await, rig.idle_worker(1, job));
    let (claim, operation) = rig.store.claim_operation(id).await.unwrap().unwrap();
    let permit = Arc::clone(&worker.permits).try_acquire_owned().unwrap();
    let task = tokio::spawn(worker.run(claim, Instant::now(), operation, permit));
    rig.until_noted("hanging").await;
    task.abort();
    task.await.unwrap_err();
    let stored = [("first", Succeeded, 1), ("second", Failed, 1), ("third", Running, 1)];
    assert_eq!(steps(&rig.operation(id).await), stored);

    rig.expire_lease(id).await;
    rig.start_worker(1, job);
    let ended = rig.ended(id).await;
    assert_eq!(ended.state, OperationState::Succeeded);
    assert_eq!(events(), ["first", "attempt", "third", "hanging", "dropped", "third"]);
    assert_eq!(steps(&ended), [stored[0], stored[1], ("third", Succeeded, 2)]);
    assert_eq!(ended.progress.warnings, ["42, it went wrong"]);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_failure_is_not_retried_and_the_later_steps_are_skipped() {
    let ended = Rig::run(|run| {
        run.plan(["first", "second"]);
        Box::pin(run.step("first", || async { fail(Reason::ConnectionFailed) }))
    })
    .await;
    assert_eq!(ended.state, OperationState::Failed);
    assert_eq!(error(&ended), ("first", "CONNECTION_FAILED", "it went wrong"));
    assert_eq!(steps(&ended), [("first", Failed, 1), ("second", Skipped, 0)]);
}

#[tokio::test(start_paused = true)]
async fn an_unavailable_cluster_is_retried_up_to_the_limit_with_delays_that_double_to_a_cap() {
    let job: Job = |run| Box::pin(run.step("apply", || async { fail(Reason::ClusterUnavailable) }));
    let ended = Rig::run(job).await;
    assert_eq!(error(&ended), ("apply", "CLUSTER_UNAVAILABLE", "it went wrong"));
    assert_eq!(steps(&ended), [("apply", Failed, ATTEMPTS)]);

    let times = times_of("attempt");
    let delays = [250, 500, 1000, 2000, 4000, 8000, 15_000, 15_000].map(Duration::from_millis);
    assert_eq!(times.len(), delays.len() + 1);
    for (pair, least) in times.windows(2).zip(delays) {
        // Jitter can double it.
        let gap = pair[1] - pair[0];
        assert!((least..=2 * least + 4 * TICK).contains(&gap), "{gap:?} for {least:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_during_an_outage_of_berth_itself_do_not_count_against_the_limit() {
    let ended = Rig::run(|run| {
        Box::pin(run.step("save", || async {
            if note("attempt") > ATTEMPTS as usize + 1 { Ok(()) } else { Err(outage()) }
        }))
    })
    .await;
    assert_eq!(ended.state, OperationState::Succeeded);
    assert_eq!(steps(&ended), [("save", Succeeded, ATTEMPTS + 2)]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_between_steps_starts_the_job_again_without_repeating_them() {
    let ended = Rig::run(|run| {
        Box::pin(async {
            run.step("first", || async { Ok(note("first")) }).await?;
            if note("read") < 3 { Err(outage()) } else { Ok(()) }
        })
    })
    .await;
    assert_eq!(ended.state, OperationState::Succeeded);
    assert_eq!(events(), ["first", "read", "read", "read"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_drops_the_running_step_and_lets_the_cleanup_finish() {
    let mut rig = Rig::start().await;
    let id = rig.submit("a", "").await;
    rig.start_worker(1, |run| {
        Box::pin(async {
            run.plan(["wait", "undo", "later"]);
            let outcome = run.step("wait", hang).await;
            run.cleanup("undo", || sleep(Duration::from_secs(3)).map(Ok)).await?;
            outcome
        })
    });
    rig.until_noted("hanging").await;
    rig.cancel(id).await;
    let (cancelled_at, ended) = (Instant::now(), rig.ended(id).await);
    assert!(times_of("dropped")[0] - cancelled_at < Duration::from_millis(1500));
    assert_eq!(ended.state, OperationState::Cancelled);
    assert_eq!(error(&ended), ("wait", "CANCELLED", "it was cancelled"));
    assert_eq!(steps(&ended), [("wait", Failed, 1), ("undo", Succeeded, 1), ("later", Skipped, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_panics_fails_its_operation() {
    let ended = Rig::run(|_| Box::pin(async { panic!("a fault") })).await;
    assert_eq!(ended.state, OperationState::Failed);
    assert_eq!(error(&ended), ("", "INTERNAL", "the worker has a fault: see its log"));
}
