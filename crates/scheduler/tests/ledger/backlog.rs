//! Changes to more allocations than one commit should have.

use berth_model::AllocationId;
use berth_model::allocation::AllocationState::{self, Active, Expired, Paused, Reserved};
use berth_model::decision::Outcome;
use berth_model::demand::ComponentSpec;
use berth_scheduler::{ROWS_AT_ONCE, Resumed};

use crate::fleet::*;
use crate::shorthand::*;
use crate::tenants::{acme, of_acme};

const COUNT: usize = 2 * ROWS_AT_ONCE + 100;

/// Each component takes a core, and together they fill `a`.
fn crowded(components: usize) -> (Fleet, Vec<AllocationId>) {
    let mut fleet = Fleet::new(&[&[COUNT as i64]]);
    fleet.change("a", |cluster| cluster.nodes[0].allocatable.pods = COUNT as i64);
    let part = |number| ComponentSpec { name: format!("c{number}"), ..spec(1, 1) };
    let workload = of_acme(workload_of((0..components).map(part).collect()));
    let ids = (0..COUNT / components).map(|_| fleet.allocate(workload.clone())).collect();
    fleet.commit();
    (fleet, ids)
}

fn count(fleet: &Fleet, ids: &[AllocationId], state: AllocationState) -> usize {
    ids.iter().filter(|id| fleet.get(**id).state == state).count()
}

impl Fleet {
    /// As the leader does it. Returns how many commits that took.
    fn catch_up(&mut self) -> usize {
        let mut commits = 0;
        loop {
            assert!(self.ledger.pending_rows() <= ROWS_AT_ONCE);
            commits += usize::from(self.commit());
            self.ledger.catch_up(self.now);
            assert_eq!(self.ledger.audit(), [""; 0]);
            if self.ledger.pending_rows() == 0 {
                return commits;
            }
        }
    }
}

#[test]
fn a_hold_that_waits_to_expire_keeps_its_room_and_a_new_leader_goes_on() {
    let (mut fleet, ids) = crowded(1);
    fleet.wait(3600);
    fleet.observe("a");
    let rest = (COUNT - ROWS_AT_ONCE) as i64;
    assert_eq!(count(&fleet, &ids, Expired), ROWS_AT_ONCE);
    assert_eq!(fleet.cores("a"), [0, rest, ROWS_AT_ONCE as i64]);
    assert!(fleet.fits(workload(1, 1)));

    fleet.restart();
    fleet.observe("a");
    fleet.commit();
    let last = ids[COUNT - 1];
    fleet.ledger.extend_hold(last, Some(ttl(60)), fleet.now).unwrap();
    fleet.catch_up();
    assert_eq!((count(&fleet, &ids, Expired), fleet.get(last).state), (COUNT - 1, Reserved));
    assert_eq!(fleet.cores("a"), [0, 1, COUNT as i64 - 1]);
}

#[test]
fn nothing_is_promised_on_a_cluster_until_all_its_lost_pods_are_held() {
    let (mut fleet, ids) = crowded(1);
    let pods = ids.iter().map(|id| pod(Some(*id), 1, Some(0)));
    fleet.change("a", |cluster| cluster.pod_groups = pods.collect());
    assert_eq!((fleet.catch_up(), count(&fleet, &ids, Active)), (3, COUNT));
    assert_eq!(fleet.cores("a"), [COUNT as i64, 0, 0]);

    fleet.change("a", |cluster| cluster.pod_groups.clear());
    assert_eq!(fleet.dry_run(workload(1, 1)).outcome, Outcome::Unavailable);
    assert_eq!(fleet.catch_up(), 3);
    assert_eq!(fleet.dry_run(workload(1, 1)).outcome, Outcome::Refused);
    fleet.restart();
    fleet.observe("a");
    assert_eq!(fleet.cores("a"), [0, COUNT as i64, 0]);
}

#[test]
fn a_large_tenant_is_paused_across_a_restart_and_resumed_only_if_all_of_it_fits() {
    let (mut fleet, ids) = crowded(100);
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    assert_eq!(count(&fleet, &ids, Paused), ROWS_AT_ONCE / 100);
    fleet.restart();
    assert_eq!((fleet.catch_up(), count(&fleet, &ids, Paused)), (2, ids.len()));

    fleet.observe("a");
    fleet.ledger.resume_tenant(&acme(), false);
    let stranger = fleet.allocate(workload(1, 1));
    assert!(fleet.retake("a").unwrap().refusal.is_some());
    assert_eq!(count(&fleet, &ids, Paused), ids.len());

    fleet.ledger.release(stranger, fleet.now).unwrap();
    let resumed = Resumed::Tenant(acme(), Default::default());
    for has_more in [true, true, false] {
        fleet.commit();
        let outcome =
            fleet.ledger.reacquire_capacity(&name("a"), &resumed, false, fleet.now).unwrap();
        assert_eq!((outcome.refusal, outcome.has_more), (None, has_more));
        assert!(fleet.ledger.pending_rows() <= ROWS_AT_ONCE);
    }
    assert_eq!(fleet.cores("a"), [0, COUNT as i64, 0]);
}
