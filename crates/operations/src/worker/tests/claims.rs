//! Which operations a worker runs, and when it must let go of one.

use berth_store::LEASE_DURATION;

use super::*;

/// Notes `+subject`, waits for the test to note `end subject`, and notes `-subject`.
fn until_told(run: &Run) -> BoxFuture<'_, Result<(), Failure>> {
    let subject = &run.spec.task.subject;
    Box::pin(run.step("work", move || async move {
        note(&format!("+{subject}"));
        while times_of(&format!("end {subject}")).is_empty() {
            sleep(TICK).await;
        }
        note(&format!("-{subject}"));
        Ok(())
    }))
}

/// A worker in the middle of a step that never ends.
async fn busy_worker() -> (Rig, Arc<Worker>, OperationId) {
    let mut rig = Rig::start().await;
    let id = rig.submit("a", "").await;
    let worker = rig.idle_worker(1, |run| Box::pin(run.step("wait", hang)));
    worker.take(id).await;
    rig.until_noted("hanging").await;
    (rig, worker, id)
}

#[tokio::test(start_paused = true)]
async fn a_lane_runs_in_order_and_holds_up_no_other_lane() {
    let mut rig = Rig::start().await;
    rig.submit("a", "a1").await;
    let cancelled = rig.submit("a", "a2").await;
    let last = rig.submit("a", "a3").await;
    rig.submit("b", "b1").await;
    rig.start_worker(8, until_told);
    rig.until_noted("+b1").await;
    rig.advance(3 * SWEEP_EVERY).await;
    assert_eq!(events(), ["+a1", "+b1"]);

    rig.cancel(cancelled).await;
    note("end a3");
    note("end a1");
    rig.ended(last).await;
    assert_eq!(events()[4..], ["-a1", "+a3", "-a3"]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_at_its_limit_takes_another_operation_only_when_one_ends() {
    let mut rig = Rig::start().await;
    for name in ["a", "b", "c"] {
        rig.submit(name, name).await;
    }
    rig.start_worker(2, until_told);
    rig.until_noted("+b").await;
    rig.advance(3 * SWEEP_EVERY).await;
    assert_eq!(events(), ["+a", "+b"]);

    note("end b");
    rig.until_noted("+c").await;
    assert_eq!(events()[3..], ["-b", "+c"]);
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_waits_for_another_does_not_count_against_the_limit() {
    let mut rig = Rig::start().await;
    let child = rig.submit("a", "").await;
    let parent = rig.submit("b", &child.to_string()).await;
    let worker = rig.idle_worker(1, |run| {
        Box::pin(async {
            let Ok(child) = run.spec.task.subject.parse() else { return Ok(()) };
            note("waiting");
            run.outcome_of(child).await.map(drop)
        })
    });
    worker.take(parent).await;
    rig.until_noted("waiting").await;
    worker.take(child).await;
    assert_eq!(rig.ended(parent).await.state, OperationState::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn a_step_may_outlast_the_lease_while_the_worker_renews_it() {
    let (rig, _worker, _) = busy_worker().await;
    rig.advance(3 * LEASE_DURATION).await;
    assert_eq!(events(), ["hanging"]);
}

#[tokio::test(start_paused = true)]
async fn a_deposed_worker_stops_at_its_next_renewal_and_writes_nothing() {
    let (rig, worker, id) = busy_worker().await;
    rig.expire_lease(id).await;
    let (claim, taken) = rig.store.claim_operation(id).await.unwrap().unwrap();
    let deposed_at = Instant::now();
    rig.until(async || worker.tasks.is_empty()).await;
    assert!(times_of("dropped")[0] - deposed_at < Duration::from_millis(1500));
    assert_eq!(rig.operation(id).await, taken);
    assert!(rig.store.is_claim_current(claim).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_cannot_renew_stops_when_its_lease_ends() {
    let (rig, _worker, _) = busy_worker().await;
    rig.store.clone().close().await.unwrap();
    rig.until_noted("dropped").await;
    let ran_for = times_of("dropped")[0] - times_of("hanging")[0];
    assert!(ran_for.abs_diff(LEASE_DURATION) <= 4 * TICK, "{ran_for:?}");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_shuts_down_lets_another_take_over_at_once() {
    let (rig, worker, id) = busy_worker().await;
    worker.shutdown.cancel();
    rig.until(async || worker.tasks.is_empty()).await;
    let (claim, operation) = rig.store.claim_operation(id).await.unwrap().unwrap();
    assert_eq!((claim.number, steps(&operation)), (2, vec![("wait", StepState::Running, 1)]));
}
