//! Transactions, stored replies and terms.

use std::time::Duration;

use berth_model::operation::{OperationKind, Task};
use berth_model::pool::PoolSettings;
use berth_model::{Error, Reason};
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::advance;

use super::rig::*;
use crate::leader::LeaderState;
use crate::{Reply, Result, Settings};

fn only_a() -> PoolSettings {
    PoolSettings { clusters: [name("a")].into(), ..Default::default() }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_fails_halfway_changes_nothing_and_spares_its_neighbours() {
    let rig = Rig::start(&[4]).await;
    let call = rig.control.look_up(key("first", 1), None).await.unwrap();
    let doomed = |state: &mut LeaderState| -> Result<()> {
        state.once(call, |state| command(2).run(state))?;
        state.ledger.create_pool(name("blue"), only_a(), state.now)?;
        let task = Task::on_cluster(OperationKind::Bootstrap, name("a"));
        state.start_operation(task, None)?;
        Err(Error::new(Reason::Internal, "halfway"))
    };
    let before = rig.control.cluster(name("a")).await.unwrap().cluster;
    let (_, failed, _) =
        tokio::join!(rig.allocate(1), rig.control.leader.call(doomed), rig.allocate(1));

    assert_eq!(failed.unwrap_err().message, "halfway");
    assert_eq!((rig.free_cores("a").await, rig.rows().await), (2, [2, 2, 0]));
    assert_eq!(rig.control.pool(name("blue")).await.unwrap_err().reason, Reason::PoolNotFound);
    assert_eq!(rig.control.cluster(name("a")).await.unwrap().cluster, before);
    assert_eq!(rig.control.replay(&key::<()>("first", 1)).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn callers_that_come_at_once_never_get_the_same_capacity() {
    // With no time in the loop, every fit and settlement is made on another thread.
    for step_work in [crate::STEP_WORK, 0] {
        let rig = Rig::start_with(&[4, 3], Settings { step_work, ..settings() }).await;
        let answers = join_all((0..20).map(|_| rig.control.allocate(command(1), caller()))).await;
        let refusals = answers.into_iter().filter_map(|answer| Some(answer.err()?.reason));
        assert_eq!(Vec::from_iter(refusals), [Reason::NothingFits; 13]);
        assert_eq!(rig.rows().await, [7, 20, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_is_stuck_gives_up_its_lease_and_its_readiness_until_it_runs_again() {
    let rig = Rig::start(&[4]).await;
    let (store, is_ready) = (&rig.control.store, rig.control.leader.readiness());
    let after = async |seconds| {
        for _ in 0..seconds {
            advance(Duration::from_secs(1)).await;
            // SQLite has one writer, so each of these waits for a write that is under way.
            for _ in 0..4 {
                store.incumbent().await.unwrap();
            }
        }
        (store.incumbent().await.unwrap().is_some(), *is_ready.borrow())
    };
    assert_eq!(after(15).await, (true, true));
    rig.is_stuck.send_replace(true);
    assert_eq!([after(8).await, after(4).await], [(true, true), (false, false)]);
    rig.is_stuck.send_replace(false);
    assert_eq!(after(8).await, (true, true));
    rig.allocate(4).await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_gets_the_stored_reply_from_a_new_leader_for_a_day() {
    let rig = Rig::start(&[4]).await;
    let create = async |rig: &Rig, digest| {
        rig.control.create_pool(name("blue"), only_a(), key("id", digest)).await
    };
    let first = format!("{:?}", new(create(&rig, 1).await));

    let rig = rig.restart().await;
    assert!(matches!(create(&rig, 1).await, Ok(Reply::Replayed(text)) if text == first.as_bytes()));
    assert_eq!(create(&rig, 2).await.unwrap_err().reason, Reason::RequestIdReused);

    pass(DAY + Duration::from_secs(1));
    let rig = rig.restart().await;
    assert_eq!(create(&rig, 1).await.unwrap_err().reason, Reason::NameTaken);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_first_release_stored_replays_and_new_ones_are_where_it_looks() {
    let rig = Rig::start(&[]).await;
    let (method, reply, time) = ("Test".into(), b"old".into(), rig.control.now());
    let unowned =
        berth_store::Receipt { method, owner: None, key: request_key("old", 1), reply, time };
    let store = |state: &mut LeaderState| {
        state.store_receipt(unowned);
        Ok(())
    };
    rig.control.leader.call(store).await.unwrap();
    let rig = rig.restart().await;
    let update = async |tenant: &str, id, digest| {
        rig.control
            .update_tenant(name(tenant), String::new(), Default::default(), key(id, digest))
            .await
    };
    assert_eq!(update("acme", "old", 1).await, Ok(Reply::Replayed("old".into())));
    assert_eq!(update("acme", "old", 2).await.unwrap_err().reason, Reason::RequestIdReused);

    new(update("acme", "new", 1).await);
    new(update("zeta", "new", 2).await);
    for (method, digests) in [("Test", &[1, 1][..]), ("Test/acme", &[]), ("Test/zeta", &[2])] {
        let stored = rig.control.store.receipts_under(method, time).await.unwrap();
        assert_eq!(Vec::from_iter(stored.iter().map(|it| it.key.digest)), digests);
    }
}

#[tokio::test(start_paused = true)]
async fn work_in_a_cluster_is_repeated_only_until_it_has_succeeded() {
    let rig = Rig::start(&[]).await;
    let call = async |outcome| rig.control.once_in_cluster(key("id", 1), async { outcome }).await;
    let down = Error::new(Reason::ClusterUnavailable, "down");
    assert_eq!(call(Err(down.clone())).await, Err(down));
    assert_eq!(call(Ok(1)).await, Ok(Reply::New(1)));
    assert_eq!(call(Ok(2)).await, Ok(Reply::Replayed("1".into())));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_done_for_a_caller_that_has_given_up() {
    let rig = Rig::start(&[4]).await;
    assert!(rig.control.allocate(command(1), caller()).now_or_never().is_none());
    assert_eq!((rig.free_cores("a").await, rig.rows().await), (4, [0, 0, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_deposed_leader_answers_nothing_that_it_could_not_commit() {
    let rig = Rig::start(&[4]).await;
    let (store, address) = (&rig.control.store, "127.0.0.1:2".into());
    store.break_leases().await.unwrap();
    store.take_lease(&berth_store::Holder { id: "two".into(), address }).await.unwrap().unwrap();

    let refusal = rig.control.allocate(command(1), caller()).await.unwrap_err();
    assert_eq!((refusal.reason, rig.rows().await), (Reason::NoLeader, [0, 0, 0]));
    advance(Duration::from_millis(100)).await;
    assert_eq!(rig.control.leader.elsewhere().await.unwrap().unwrap().address, "127.0.0.1:2");
}

#[tokio::test(start_paused = true)]
async fn a_worker_hears_of_an_operation_once_it_can_read_it() {
    let rig = Rig::start(&[4]).await;
    let mut wake_ups = rig.bus.operations.consumer("worker").unwrap();
    let task = Task::on_cluster(OperationKind::WaitForWorkers, name("a"));
    let start = rig.control.start_operation(task, None, None, no_key());
    let (started, read) =
        tokio::join!(start, async { rig.control.operation(wake_ups.next().await).await });
    assert_eq!(read.unwrap(), new(started));
}
