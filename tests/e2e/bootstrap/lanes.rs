//! Several workers, and several operations.

use berth_testkit::Signal;
use tonic::Code;

use super::*;
use crate::calls::refusal;
use crate::deployment::Mode;

pub fn another_worker(berth: &Berth) -> Result<Server> {
    let mut command = berth.command("berth-bootstrapper")?;
    Server::start(
        command.env("BERTH_HTTP_LISTEN", "127.0.0.1:0"),
        &berth.folder.path().join("worker.log"),
    )
}

async fn cancel(berth: &Berth, id: &str) -> Result<Operation> {
    let request = CancelOperationRequest { id: id.into(), ..Default::default() };
    Ok(berth.client.operations().cancel_operation(request).await?.into_inner().operation.unwrap())
}

#[tokio::test]
async fn one_clusters_operations_take_turns_and_a_cluster_that_is_down_delays_no_other()
-> Result<()> {
    let settings = [("BERTH_STEP_ATTEMPTS", "3")];
    let (mut berth, live, mut down) = tokio::try_join!(
        Berth::start_with(Mode::Separate, &settings),
        Live::start(),
        ControlPlane::start([])
    )?;
    berth.register_with(cluster("a"), live.plane.kubeconfig(User::Berth)?.to_string()).await?;
    berth.register_with(cluster("down"), down.kubeconfig(User::Berth)?.to_string()).await?;
    down.signal(Signal::STOP)?;
    let stuck = begin(&berth, "down").await?;

    live.kubelet.hold_pods(|_| true);
    let first = begin(&berth, "a").await?;
    says(&berth, &first, "waiting for").await?;
    let _second_worker = another_worker(&berth)?;
    let mut queued = Vec::new();
    for _ in 0..4 {
        queued.push(begin(&berth, "a").await?);
    }
    assert_eq!(cancel(&berth, &queued.pop().unwrap()).await?.state(), OperationState::Cancelled);
    assert_eq!(berth.cluster("a").await?.bootstrap(), BootstrapState::Failed);

    // The second worker takes over from a frozen one, which stops when it thaws.
    berth.servers[2].signal(Signal::STOP)?;
    eventually(async || {
        ensure!(berth.operation(&first).await?.steps[2].attempts >= 2);
        Ok(())
    })
    .await?;
    berth.servers[2].signal(Signal::CONT)?;
    eventually(async || {
        ensure!(berth.servers[2].log().contains("its lease has run out"));
        Ok(())
    })
    .await?;
    assert_eq!(berth.operation(&queued[0]).await?.state(), OperationState::Pending);

    assert!(cancel(&berth, &first).await?.cancel_requested);
    let cancelled = ends(&berth, &first, OperationState::Cancelled).await?;
    assert_eq!(cancelled.error.as_ref().unwrap().step, "registry");
    let retry = RetryOperationRequest { id: first.clone(), request_id: "again".into() };
    let mut operations = berth.client.operations();
    let again = operations.retry_operation(retry.clone()).await?.into_inner().operation.unwrap();
    assert_eq!(
        operations.retry_operation(retry).await?.into_inner().operation.unwrap().id,
        again.id
    );
    assert_eq!(again.retry_of, first);

    live.kubelet.hold_pods(|_| false);
    let instant =
        |time: Option<prost_types::Timestamp>| time.map(|time| (time.seconds, time.nanos));
    let mut before = cancelled;
    for id in queued.iter().chain([&again.id]) {
        let operation = ends(&berth, id, OperationState::Succeeded).await?;
        let last_step = before.steps.iter().filter_map(|step| instant(step.end_time)).max();
        assert!(last_step <= instant(operation.start_time), "{before:#?} overlaps {operation:#?}");
        before = operation;
    }
    assert_eq!(berth.cluster("a").await?.bootstrap(), BootstrapState::Succeeded);
    let done = RetryOperationRequest { id: again.id, ..Default::default() };
    assert_eq!(refusal(operations.retry_operation(done).await).0, Code::FailedPrecondition);

    assert_ne!(berth.operation(&stuck).await?.steps[0].state(), StepState::Succeeded);
    down.signal(Signal::KILL)?;
    let failed = ends(&berth, &stuck, OperationState::Failed).await?;
    assert_eq!(failed.error.unwrap().reason, "CLUSTER_UNAVAILABLE");
    assert!(failed.steps[0].attempts >= 3);
    Ok(())
}
