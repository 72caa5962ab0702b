//! A rollback leaves the ledger as if the steps since its savepoint had never been tried.

use std::sync::Arc;

use berth_model::allocation::*;
use berth_model::checks::{CertificateImport, Checks};
use berth_model::cluster::*;
use berth_model::observation::*;
use berth_model::operation::{OperationKind, Origin, Task};
use berth_model::pool::{PoolPatch, PoolSettings, Strategy as Placing};
use berth_model::records::IDEMPOTENCY_WINDOW;
use berth_model::*;
use berth_scheduler::{AllocationRequest, BootstrapOutcome, Confirmation, Resumed};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use strum::VariantArray;

use crate::fleet::*;
use crate::properties::tenant_event;
use crate::shorthand::*;
use crate::tenants::{acme, of_acme};
use crate::world::{CLUSTERS, Event, World};

/// The calls that change the ledger, and that no [`Event`] makes.
#[derive(Clone, Copy, Debug, VariantArray)]
enum Call {
    CreatePool,
    UpdatePool,
    DeletePool,
    Reweigh,
    Deactivate,
    Bootstrap,
    ImportCertificates,
    Heartbeat,
    FailProbe,
    Tick,
    ResizeToObserved,
    AllocateWithKey,
    Name,
    ExtendHold,
    ResizeBack,
    ForgetAndRecall,
    SuspendNamespace,
    ResumeNamespace,
    ForceResume,
    CatchUp,
}

#[derive(Clone, Debug)]
enum Step {
    Event(Event),
    Call(Call, &'static str, Index),
    Kept(Vec<Step>),
    Undone(Vec<Step>),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    // A restart makes another ledger.
    let event = tenant_event().prop_filter("a restart", |event| !matches!(event, Event::Restart));
    let call = (select(Call::VARIANTS), select(&CLUSTERS[..]), any::<Index>());
    let plain = prop_oneof![
        2 => event.prop_map(Step::Event),
        1 => call.prop_map(|(call, cluster, which)| Step::Call(call, cluster, which)),
    ];
    let step = plain.prop_recursive(2, 8, 4, |inner| {
        let nested = prop::collection::vec(inner, 0..6);
        prop_oneof![nested.clone().prop_map(Step::Kept), nested.prop_map(Step::Undone)]
    });
    prop::collection::vec(step, 1..25)
}

fn call(world: &mut World, call: Call, cluster: &str, which: Index) -> Result<(), Error> {
    let World { fleet, ids, .. } = world;
    let (now, named, pool) = (fleet.now, name::<ClusterName>(cluster), name(cluster));
    let (ledger, namespace) = (&mut fleet.ledger, name("default"));
    match call {
        Call::CreatePool => {
            let (clusters, strategy) = (CLUSTERS.map(name).into(), Placing::WeightedRoundRobin);
            let settings =
                PoolSettings { clusters, strategy, is_default: true, ..Default::default() };
            ledger.create_pool(pool, settings, now)?;
        }
        Call::UpdatePool => {
            let patch =
                PoolPatch { clusters: Some([named, name("b")].into()), ..Default::default() };
            ledger.update_pool(&pool, "", patch, now)?;
        }
        Call::DeletePool => ledger.delete_pool(&pool, "")?,
        Call::Reweigh => {
            let weight = Weight::try_from(which.index(4) as i32).ok();
            let (is_default, storage_capacity) = (Some(true), Some(Some(Bytes(1 << 40))));
            fleet.update(
                cluster,
                ClusterPatch { weight, is_default, storage_capacity, ..Default::default() },
            );
        }
        Call::Deactivate => {
            fleet.set_state(cluster, ClusterState::Inactive);
            fleet.set_state(cluster, ClusterState::Active);
        }
        Call::Bootstrap => {
            let task = Task::on_cluster(OperationKind::Bootstrap, named.clone());
            ledger.require_bootstrap(&named)?;
            let id = ledger.new_operation(task, Origin::default(), now)?.id;
            ledger.end_bootstrap(&named, id, BootstrapOutcome::Failed("no".into()));
            ledger.set_gate(&named, "bootstrap", None)?;
        }
        Call::ImportCertificates => {
            let import =
                CertificateImport { time: now, certificates: Vec::new(), missing: Vec::new() };
            ledger.set_certificate_import(&named, Some(Arc::new(import)))?;
        }
        Call::Heartbeat => {
            fleet.observe(cluster);
            fleet.wait(which.index(90) as u64);
            fleet.heartbeat(cluster);
        }
        Call::FailProbe => {
            let checked = Some(Checked::Found { revision: 0, checks: Arc::new(Checks::default()) });
            let report =
                Report { checked, ..fleet.report(cluster, ReportBody::Failed("down".into())) };
            fleet.deliver(report);
        }
        Call::Tick => fleet.tick(which.index(30) as u64),
        Call::ResizeToObserved if ids.is_empty() => {}
        Call::ResizeToObserved => drop(ledger.resize_to_observed(*which.get(ids), false, now)?),
        Call::AllocateWithKey => {
            let key = Some(RequestKey { id: name(cluster), digest: 0 });
            let spec = berth_model::demand::ComponentSpec { storage: "1Gi".into(), ..spec(1, 1) };
            let workload = in_namespace("", workload_of(vec![spec]));
            ids.extend(
                ledger
                    .allocate(AllocationRequest { key, ..workload.into() }, now)?
                    .decision
                    .allocation,
            );
        }
        Call::SuspendNamespace => _ = ledger.suspend_namespace(&named, &namespace, now)?,
        Call::ResumeNamespace => {
            drop(ledger.reacquire_capacity(&named, &Resumed::Namespace(namespace), true, now)?)
        }
        Call::ForceResume => {
            ledger.resume_tenant(&acme(), true);
            fleet.retake(cluster)?;
        }
        Call::CatchUp => {
            ledger.cluster_drifted(&acme(), &name("a"));
            ledger.cluster_caught_up(&acme(), &named, ledger.tenant(&acme()).tenant.generation);
        }
        _ if ids.is_empty() => {}
        Call::Name => {
            let confirmation = Confirmation { application: Some(name("0")), pods_created: true };
            ledger.confirm(*which.get(ids), confirmation, now)?;
        }
        Call::ExtendHold => drop(ledger.extend_hold(*which.get(ids), Some(ttl(600)), now)?),
        Call::ResizeBack => {
            drop(ledger.resize_back(*which.get(ids), resize_to(vec![spec(1, 1)]), now)?)
        }
        Call::ForgetAndRecall => {
            let all: Vec<_> = ids.iter().map(|id| ledger.allocation(*id).unwrap()).collect();
            ledger.forget_idle(now + 2 * IDEMPOTENCY_WINDOW);
            all.iter().for_each(|allocation| ledger.recall(Allocation::clone(allocation)));
        }
    }
    Ok(())
}

/// Without `tries`, it makes no savepoint and leaves out the steps that would be undone.
fn run(world: &mut World, steps: &[Step], tries: bool) {
    for step in steps {
        match step {
            Step::Event(event) => {
                if let Event::Adopt(cluster) = event {
                    world.fleet.observe(cluster);
                }
                world.apply(event).ok();
            }
            Step::Call(made, cluster, which) => drop(call(world, *made, cluster, *which)),
            Step::Kept(steps) if tries => {
                let savepoint = world.fleet.ledger.savepoint();
                run(world, steps, tries);
                world.fleet.ledger.keep(savepoint);
            }
            Step::Kept(steps) => run(world, steps, tries),
            Step::Undone(steps) if tries => try_and_undo(world, steps),
            Step::Undone(_) => {}
        }
        assert_eq!(world.fleet.ledger.audit(), [""; 0]);
    }
}

/// Puts the world outside the ledger back too.
fn try_and_undo(world: &mut World, steps: &[Step]) {
    let (ids, tenant) = (world.ids.clone(), world.tenant.clone());
    let (now, clusters) = (world.fleet.now, world.fleet.clusters.clone());
    let savepoint = world.fleet.ledger.savepoint();
    run(world, steps, true);
    world.fleet.ledger.roll_back_to(savepoint);
    (world.ids, world.tenant, world.fleet.now, world.fleet.clusters) = (ids, tenant, now, clusters);
}

/// With the changes of `pending` not yet committed.
fn world_after(committed: &[Step], pending: &[Step]) -> World {
    let mut world = World::new();
    run(&mut world, committed, false);
    world.fleet.commit();
    run(&mut world, pending, false);
    world
}

/// What has been decided, and would be next, without the ids: a rollback skips some.
fn outcome(World { fleet, ids, .. }: &World) -> String {
    let allocations = ids.iter().map(|id| {
        let Allocation { cluster, pool, state, hold, observed_replicas, .. } = &*fleet.get(*id);
        format!("{cluster} {pool:?} {state} {hold:?} {observed_replicas}")
    });
    let usage = CLUSTERS.map(|cluster| fleet.ledger.cluster_usage(&name(cluster), fleet.now));
    let next = (fleet.dry_run(workload(2, 2)), fleet.ledger.tenant(&acme()));
    format!("{:?} {usage:?} {next:?}", Vec::from_iter(allocations))
}

proptest! {
    #![proptest_config(seeded(200, 3))]

    #[test]
    fn a_rollback_leaves_the_ledger_like_a_twin_that_never_tried(committed in steps(), pending in steps(), tried in steps(), later in steps()) {
        let [mut world, mut twin] = [(); 2].map(|()| world_after(&committed, &pending));
        try_and_undo(&mut world, &tried);
        prop_assert_eq!(&world.fleet.ledger, &twin.fleet.ledger);
        prop_assert_eq!(world.fleet.ledger.audit(), [""; 0]);

        for step in later.chunks(1) {
            run(&mut world, step, true);
            run(&mut twin, step, false);
            prop_assert_eq!(outcome(&world), outcome(&twin));
        }
    }
}

#[test]
fn ids_and_probe_ids_are_not_given_out_again_after_a_rollback() {
    let Fleet { mut ledger, now, .. } = Fleet::new(&[&[4]]);
    let mut attempt = || {
        ledger.trial(|ledger| {
            let decision = ledger.allocate(workload(1, 4).into(), now).unwrap().decision;
            (decision.id.unwrap(), decision.allocation.unwrap(), ledger.new_probe_id())
        })
    };
    let (first, second) = (attempt(), attempt());
    assert!(first.0 < second.0 && first.1 < second.1 && first.2 < second.2);
}

#[test]
fn a_rollback_undoes_what_an_inner_savepoint_kept_and_leaves_earlier_changes_pending() {
    let mut fleet = Fleet::new(&[&[4]]);
    let earlier = fleet.allocate(workload(1, 1));
    let outer = fleet.ledger.savepoint();
    let inner = fleet.ledger.savepoint();
    fleet.allocate(workload(1, 2));
    fleet.ledger.keep(inner);
    fleet.ledger.release(earlier, fleet.now).unwrap();
    fleet.ledger.roll_back_to(outer);

    assert_eq!(fleet.cores("a"), [0, 1, 3]);
    let pending = fleet.ledger.take_changes().allocations;
    assert_eq!(Vec::from_iter(pending.into_values()), [fleet.get(earlier)]);
}

#[test]
fn a_savepoint_owns_one_state_of_a_cluster_however_many_allocations_resume_there() {
    let mut fleet = Fleet::new(&[&[64]]);
    for number in 0..20 {
        fleet.allocate(named(&format!("app-{number}"), of_acme(workload(1, 1))));
    }
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    fleet.ledger.resume_tenant(&acme(), false);
    let observation = Arc::new(fleet.clusters["a"].clone());
    let report = fleet.report("a", ReportBody::Observed(Arc::clone(&observation)));
    fleet.deliver(report);
    // Each state of the cluster points to the observation that it was made from.
    let states = || Arc::strong_count(&observation) - 1;
    assert_eq!(states(), 1);

    let savepoint = fleet.ledger.savepoint();
    assert_eq!(fleet.retake("a").unwrap().decisions.len(), 20);
    assert_eq!((states(), fleet.cores("a")), (2, [0, 20, 44]));
    fleet.ledger.roll_back_to(savepoint);
    assert_eq!((states(), fleet.cores("a")), (1, [0, 0, 64]));
}
