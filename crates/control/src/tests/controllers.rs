//! The driver's timing, and single rounds of the controllers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::Annotated;
use berth_model::allocation::AllocationState;
use berth_model::operation::{Lane, OperationKind};
use berth_model::{Error, Reason};
use berth_store::grants::{Ending, Grant};
use berth_suspension::Direction;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, advance};

use super::environments::{deploy, input};
use super::operations::set;
use super::rig::*;
use crate::controllers::*;
use crate::{Control, Result};

/// Says when it runs, and fails so many times first.
struct Flaky(mpsc::Sender<Instant>, u32);

impl Controller for Flaky {
    const TASK: &str = "work";

    async fn reconcile(&mut self, _: &Arc<Control>) -> Result<()> {
        self.0.send(Instant::now()).await.unwrap();
        let left = self.1.checked_sub(1).inspect(|left| self.1 = *left);
        left.map_or(Ok(()), |_| Err(Error::new(Reason::Internal, "not yet")))
    }

    fn wake_up(control: &Control) -> Option<&Notify> {
        Some(&control.clusters_changed)
    }
}

#[tokio::test(start_paused = true)]
async fn a_controller_backs_off_while_it_fails_and_runs_at_once_when_woken() {
    let mut rig = Rig::start(&[]).await;
    rig.stop().await;
    rig.clock = None;
    let ((sender, mut runs), start) = (mpsc::channel(1), Instant::now());
    tokio::spawn(drive(Flaky(sender, 6), Duration::from_secs(1), Arc::clone(&rig.control)));
    let mut seconds = Vec::new();
    for round in 0..10 {
        if round == 9 {
            (0..3).for_each(|_| rig.control.clusters_changed.notify_one());
        }
        seconds.push((runs.recv().await.unwrap() - start).as_secs());
    }
    assert_eq!(seconds, [0, 1, 3, 7, 15, 25, 35, 36, 37, 37]);
}

#[tokio::test(start_paused = true)]
async fn a_lagging_cluster_gets_one_operation_at_a_time_and_ever_more_rarely() {
    let rig = Rig::start(&[4]).await;
    let mut controller = CatchUpController::new(Duration::from_millis(100));
    let mut round = async || {
        controller.reconcile(&rig.control).await.unwrap();
        rig.operations().await
    };
    let cancel_newest =
        async || rig.control.cancel_operation(rig.operations().await[0].spec.id).await.unwrap();
    set(&rig, Direction::Suspend).await;
    assert_eq!(round().await.len(), 1, "the fleet's own operation is still to do it");

    cancel_newest().await;
    assert_eq!(round().await[0].spec.task, Direction::Suspend.on_cluster(name("acme"), name("a")));
    for (millis, started) in [(99, 2), (1, 3), (199, 3), (1, 4)] {
        cancel_newest().await;
        advance(Duration::from_millis(millis)).await;
        assert_eq!(round().await.len(), started);
    }
}

#[tokio::test(start_paused = true)]
async fn an_annotation_starts_one_operation_and_none_for_a_system_namespace() {
    let rig = Rig::start(&[4]).await;
    let cluster = rig.control.registered(&name("a")).await.unwrap();
    let mut watch = AnnotationWatch::new(cluster, name("example.com/status"));
    let namespace = |(namespace, value): (&str, &str)| {
        (name(namespace), Annotated { uid: namespace.into(), tenant: None, value: value.into() })
    };
    let found = [("shop", "Suspend"), ("blog", "Normal"), ("kube-system", "Suspend")];
    let found = BTreeMap::from(found.map(namespace));
    for _ in 0..2 {
        watch.start_requested(&rig.control, found.clone(), Default::default()).await.unwrap();
    }
    let started: Vec<_> = rig
        .operations()
        .await
        .into_iter()
        .map(|it| (it.spec.task.kind, it.spec.task.lane))
        .collect();
    assert_eq!(
        started,
        [(OperationKind::SuspendNamespaces, Lane::Namespace(name("a"), name("shop")))]
    );
}

#[tokio::test(start_paused = true)]
async fn an_environment_whose_first_deploy_never_began_is_forgotten() {
    let rig = Rig::start(&[4]).await;
    let operation = new(deploy(&rig, 3).await).operation.spec.id;
    PendingEnvironmentController.reconcile(&rig.control).await.unwrap();
    let allocation = rig.control.environment(&input().key).await.unwrap().allocation;

    rig.control.cancel_operation(operation).await.unwrap();
    PendingEnvironmentController.reconcile(&rig.control).await.unwrap();
    assert_eq!(rig.control.store.environment(&input().key).await.unwrap(), None);
    assert_eq!(rig.control.allocation(allocation).await.unwrap().state, AllocationState::Released);
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_cannot_be_revoked_yet_is_due_again_later() {
    let rig = Rig::start(&[4]).await;
    let (store, allocation) = (&rig.control.store, rig.allocate(1).await.id);
    let grant =
        Grant { allocation, cluster: name("a"), namespace: name("shop"), ending: Ending::Revoke };
    store.apply(vec![store.put_grant(&grant, rig.control.now()).unwrap()]).await.unwrap();
    new(rig.control.release(allocation, no_key()).await);
    let due = async || store.due_grants(rig.control.now(), 9).await.unwrap().len();
    assert_eq!(due().await, 1);

    // The cluster has no stored kubeconfig, so the attempt fails.
    GrantController.reconcile(&rig.control).await.unwrap();
    assert_eq!(due().await, 0);
    pass(Duration::from_secs(10));
    assert_eq!(due().await, 1);
}

#[tokio::test(start_paused = true)]
async fn neither_new_credentials_nor_their_revocation_spare_the_old_copy_of_a_move() {
    let rig = Rig::start(&[4]).await;
    let (store, allocation, now) =
        (&rig.control.store, rig.allocate(1).await.id, rig.control.now());
    let grant = |ending| Grant { allocation, cluster: name("a"), namespace: name("shop"), ending };
    let (revoke, vacate) =
        (grant(Ending::Revoke), grant(Ending::Vacate([("v1".into(), "Secret".into())].into())));
    let puts = [&revoke, &vacate, &revoke].map(|it| store.put_grant(it, now).unwrap());
    store.apply(puts.into_iter().chain([store.delete_grant(&revoke)]).collect()).await.unwrap();
    assert_eq!(store.grant(allocation).await.unwrap(), Some(vacate));
}

#[tokio::test(start_paused = true)]
async fn a_live_allocation_outlasts_its_decision() {
    let rig = Rig::start(&[4]).await;
    let allocation = rig.allocate(1).await;
    pass(3 * DAY);
    RetentionController.reconcile(&rig.control).await.unwrap();
    assert_eq!(rig.rows().await, [1, 0, 0]);
    let placed = rig.control.with_decision(allocation).await.unwrap();
    assert_eq!(placed.decision.id, placed.allocation.decision.to_string());
}
