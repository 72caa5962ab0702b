//! What an allocation shows of its pods, and when that is stored.

use berth_model::cluster::ClusterState;
use berth_model::observation::*;

use crate::fleet::*;

#[test]
fn a_rollout_of_a_minute_is_written_every_five_seconds_and_its_end_is_not_lost() {
    let mut fleet = Fleet::new(&[&[64]]);
    let id = fleet.run(1, &[0; 20]);
    fleet.commit();
    let mut writes = 0;
    for second in 0..60 {
        fleet.change("a", |a| match second % 3 {
            0 => a.pod_groups.push(pod(Some(id), 1, None)),
            1 => a.pod_groups[20] = pod(Some(id), 1, Some(0)),
            _ => drop(a.pod_groups.remove(0)),
        });
        fleet.tick(1);
        writes += u32::from(fleet.commit());
    }
    assert!((10..=20).contains(&writes), "{writes}");
    fleet.change("a", |a| a.pod_groups[0].pods[0].phase = Phase::Pending);
    fleet.tick(5);
    fleet.restart();
    let observed = &fleet.get(id).observed;
    assert_eq!((observed.ready, observed.pending, observed.requests.cpu.0), (19, 1, 20_000));
}

#[test]
fn its_figures_are_stale_while_its_cluster_is_not_heard_from() {
    let silences: [fn(&mut Fleet); 4] = [
        |fleet| {
            let report = fleet.report("a", ReportBody::Failed("down".into()));
            fleet.deliver(report);
        },
        |fleet| fleet.wait(20),
        |fleet| fleet.set_state("a", ClusterState::Inactive),
        |fleet| {
            fleet.restart();
            fleet.tick(0);
            fleet.wait(10);
        },
    ];
    for silence in silences {
        let mut fleet = Fleet::new(&[&[8]]);
        let id = fleet.run(1, &[0, 0]);
        fleet.tick(1);
        assert!(!fleet.get(id).is_stale());
        silence(&mut fleet);
        fleet.tick(1);
        fleet.restart();
        assert_eq!((fleet.get(id).is_stale(), fleet.get(id).observed.ready), (true, 2));
        let totals = fleet.ledger.check_summaries(fleet.now).next().unwrap().pods;
        assert_eq!((totals.declared, totals.ready, totals.unknown), (2, 0, 2));
        fleet.set_state("a", ClusterState::Active);
        fleet.observe("a");
        assert!(!fleet.get(id).is_stale());
    }
}

#[test]
fn a_pod_that_is_soon_replaced_costs_no_write_until_another_promise_may_rest_on_its_hold() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let id = fleet.run(3, &[0, 1]);
    fleet.commit();
    fleet.remove_pod("a", 0);
    fleet.start(id, 3, 0);
    fleet.remove_pod("a", 0);
    assert!(!fleet.commit());
    fleet.allocate(workload(1, 1));
    fleet.restart();
    assert_eq!(fleet.assignments(id, 0), "n0:1 n1:1");
}
