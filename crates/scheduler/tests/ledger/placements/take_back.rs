//! A placement that a restore has lost or set back is given its clusters again.

use berth_scheduler::{Current, CurrentShare};

use super::world::*;
use super::*;
use crate::shorthand::*;

pub const WEB: &str = "acme/web";

pub fn owned(workload: Workload, terms: Terms) -> PlacementRequest {
    PlacementRequest { owner: "git".into(), ..request(WEB, workload, terms) }
}

/// As `a:2 b:1<`, for pods of one core. `<` marks a cluster that it is leaving, `.` one where it has
/// finished, and `!` one that is outdated.
pub fn had(revision: Option<Revision>, shares: &str) -> Option<Current> {
    let share = |text: &str| {
        let (cluster, replicas) =
            text.trim_end_matches(['<', '.', '!']).split_once(':').unwrap_or((text, ""));
        CurrentShare {
            granted: replicas.parse().ok().map(|it| workload(it, 1).demand),
            departure: text.ends_with('<').then_some(Departure::Drain),
            has_finished: text.ends_with('.'),
            is_outdated: text.ends_with('!'),
            ..CurrentShare::on(name(cluster))
        }
    };
    Some(Current {
        revision,
        shares: shares.split_whitespace().map(share).collect(),
        ..Default::default()
    })
}

impl Fleet {
    pub fn take_back(&mut self, request: PlacementRequest, current: Option<Current>) -> String {
        self.try_to_apply(&PlacementRequest { current, ..request }).unwrap();
        self.run_queue();
        self.standing(WEB)
    }

    fn has_room_for(&self, cores: i32) -> bool {
        self.ledger.dry_run(workload(cores, 1).into(), self.now).unwrap().refusal().is_none()
    }
}

#[test]
fn pods_that_fill_a_cluster_are_counted_once_and_those_still_to_come_are_held() {
    for running in [0, 3, 6] {
        let mut fleet = Fleet::in_regions("eu:8");
        fleet.set_pods(WEB, "a", running, running);
        assert_eq!(fleet.take_back(owned(app(WEB, 6), copies(1)), had(None, "a:6")), "PLACED a:6");
        assert_eq!((fleet.has_room_for(2), fleet.has_room_for(3)), (true, false), "{running}");
        assert_eq!(fleet.get(fleet.id_of(WEB)).hold.is_some(), running < 6);
        fleet.sync(WEB);
        assert_eq!((fleet.get(fleet.id_of(WEB)).hold.clone(), fleet.has_room_for(2)), (None, true));
    }
}

#[test]
fn a_cluster_that_is_full_or_down_is_taken_all_the_same() {
    let mut fleet = Fleet::in_regions("eu:2 us:8 ap:8");
    fleet.fill(&[2]);
    fleet.lose("b");
    assert_eq!(fleet.take_back(owned(app(WEB, 2), copies(2)), had(None, "a b")), "PLACED a:2 b:2");
    fleet.lose("");
    fleet.fill(&[0]);
    assert_eq!(fleet.sync(WEB), "PLACED a:2 b:2");
}

#[test]
fn shares_stay_as_they_were_and_growth_since_must_fit() {
    let terms = divided(2, 2);
    for (workload, current, expected) in [
        (app(WEB, 8), "a:6 b:2", "PLACED a:6 b:2"),
        (app(WEB, 7), "a b", "PLACED a:4 b:3"),
        (app(WEB, 9), "a:6 b:2", "PLACED a:6 b:3"),
        (app(WEB, 99), "a:6 b:2", "DEGRADED a:6 b:2"),
        (in_namespace("app=web", workload(8, 9)), "a:6! b:2!", "DEGRADED a:6 b:2"),
    ] {
        let mut fleet = Fleet::in_regions("eu:8 us:8");
        assert_eq!(fleet.take_back(owned(workload, terms.clone()), had(None, current)), expected);
        assert!(fleet.has_room_for(4));
    }
}

#[test]
fn a_change_that_was_still_waiting_is_neither_granted_nor_shown() {
    let changes: [fn(&mut demand::Component); 3] = [
        |it| (it.name, it.replicas) = (name("renamed"), 99),
        |it| it.rules.node_selector = labels(&[("gpu", "a100")]),
        |it| it.storage = Bytes(500 << 30),
    ];
    for change in changes {
        let mut fleet = Fleet::in_regions("eu:8");
        fleet.limit_storage("a", 10);
        fleet.launch(WEB, 3, copies(1));
        let changed =
            Workload { demand: app(WEB, 3).demand.changed(|_, it| change(it)), ..app(WEB, 3) };
        let request = owned(changed, copies(1));
        assert_eq!(fleet.take_back(request.clone(), None), "DEGRADED a:3");
        assert_eq!(
            Vec::from_iter(fleet.status(WEB).outdated_clusters().cloned()),
            [name::<ClusterName>("a")]
        );
        fleet.delete(WEB);
        assert_eq!(fleet.take_back(request, had(None, "a:3!")), "DEGRADED a:3");
        assert_eq!(fleet.get(fleet.id_of(WEB)).workload.demand, app(WEB, 3).demand);
        assert_eq!(fleet.take_back(owned(app(WEB, 99), copies(1)), None), "DEGRADED a:3");
        assert_eq!(fleet.status(WEB).outdated_clusters().count(), 0);
    }
}

#[test]
fn its_id_its_daemons_and_its_loss_come_back_although_the_cluster_is_not_observed() {
    let mut fleet = Fleet::in_regions("eu:8");
    let agent = app(WEB, 1).demand.changed(|_, it| it.is_daemon = true);
    let id = "01900000-0000-7000-8000-000000000001".parse().unwrap();
    let share = CurrentShare {
        allocation: Some(id),
        granted: Some(agent.clone()),
        ..CurrentShare::on(name("a"))
    };
    let current =
        Current { shares: vec![share], lost_cluster: Some(name("z")), ..Default::default() };
    fleet.restart();
    let request =
        owned(Workload { demand: agent.with_daemons_uncounted(), ..app(WEB, 1) }, copies(2));
    assert_eq!(fleet.take_back(request, Some(current)), "DEGRADED a:1");
    fleet.pass(1);
    assert_eq!((fleet.id_of(WEB), fleet.has_room_for(7), fleet.has_room_for(8)), (id, true, false));
    assert_eq!(fleet.placement(WEB).loss.as_ref().unwrap().cluster.as_str(), "z");
}

#[test]
fn a_move_that_was_under_way_still_waits_for_the_new_pods() {
    for (current, terms, moving, moved) in [
        ("a:2< b:2", copies(1), "PLACED a:2 b:2", "PLACED b:2"),
        ("a b", copies(1), "PLACED a:2 b:2", "PLACED b:2"),
        ("c:2 a:2< b:2", by_region(copies(2)), "PLACED a:2 b:2 c:2", "PLACED b:2 c:2"),
        ("a:1< c:1 b:1", divided(2, 2), "PLACED a:1 b:1 c:1", "PLACED b:1 c:1"),
    ] {
        let mut fleet = Fleet::in_regions("eu:8 eu:8 us:8");
        assert_eq!(fleet.take_back(owned(app(WEB, 2), terms), had(None, current)), moving);
        assert_eq!(fleet.sync(WEB), moved);
    }
}

#[test]
fn only_a_tenant_is_held_to_its_quota_and_a_move_counts_once() {
    for (shares, replicas, is_a_tenants, used) in [
        ("a:4< b:4", 5, true, Ok("4")),
        ("a:5", 5, true, Err(Reason::QuotaExceeded)),
        ("a:5", 3, true, Ok("3")),
        ("a:5", 5, false, Ok("5")),
    ] {
        let mut fleet = Fleet::in_regions("eu:8 us:8");
        fleet.limit(&[("cpu", "4")]);
        let current = had(None, shares).map(|it| Current { is_a_tenants, ..it });
        let (owner, request) =
            ("berth-operator/h/n/web".into(), owned(app(WEB, replicas), copies(1)));
        let applied = fleet.try_to_apply(&PlacementRequest { current, owner, ..request });
        assert_eq!(
            applied.map(|_| fleet.used("cpu")).map_err(|it| it.reason),
            used.map(String::from)
        );
    }
}

#[test]
fn finished_jobs_hold_no_room() {
    let mut fleet = Fleet::in_regions("eu:8");
    assert_eq!(fleet.take_back(owned(app(WEB, 8), copies(1)), had(None, "a:8.")), "FINISHED a:8");
    assert!(fleet.listed(WEB) == "a" && fleet.has_room_for(8));
}

#[test]
fn a_caller_who_is_behind_undoes_nothing_and_one_who_saw_a_lost_change_is_believed() {
    let (mut fleet, request) = (Fleet::in_regions("eu:8 eu:6 eu:4"), owned(app(WEB, 2), copies(1)));
    fleet.take_back(request.clone(), None);
    assert_eq!(fleet.sync(WEB), "PLACED a:2");
    let (old, backup) = (fleet.placement(WEB).revision(), fleet.back_up());
    fleet.pass(5);
    fleet.ask_to_move(WEB, "a", "b").unwrap();
    assert_eq!(fleet.sync(WEB), "PLACED b:2");
    let seen = fleet.placement(WEB).revision();
    for revision in [Some(old), None] {
        assert_eq!(fleet.take_back(request.clone(), had(revision, "a:2")), "PLACED b:2");
    }

    // The restored placement goes its own way before the caller comes.
    fleet.restore(backup);
    fleet.pass(60);
    assert_eq!(fleet.ask_to_move(WEB, "a", "c").unwrap(), "PLACED a:2 c:2");
    assert!(fleet.placement(WEB).has_forgotten(seen) && !fleet.placement(WEB).has_forgotten(old));
    assert_eq!(fleet.take_back(request.clone(), had(Some(seen), "b:2")), "PLACED b:2");
    assert!(fleet.has_room_for(8));
    fleet.ask_to_move(WEB, "b", "c").unwrap();
    assert_eq!(fleet.take_back(request, had(Some(seen), "b:2")), "PLACED b:2 c:2");
}

#[test]
fn an_allocation_that_the_backup_has_keeps_its_id_at_the_size_that_was_seen() {
    let mut fleet = Fleet::in_regions("eu:8");
    fleet.take_back(owned(app(WEB, 2), copies(1)), None);
    let (id, backup) = (fleet.id_of(WEB), fleet.back_up());
    let made_by = fleet.get(id).decision;
    fleet.pass(5);
    fleet.take_back(owned(app(WEB, 8), copies(1)), None);
    fleet.sync(WEB);
    let seen = fleet.placement(WEB).revision();
    fleet.restore(backup);
    fleet.pass(5);
    assert_eq!(
        fleet.take_back(owned(app(WEB, 8), copies(1)), had(Some(seen), "a:8")),
        "PLACED a:8"
    );
    assert_eq!((fleet.id_of(WEB), fleet.get(id).hold.clone()), (id, None));
    assert_eq!(fleet.get(id).decision, made_by);
}

#[test]
fn a_revision_from_before_all_that_are_kept_is_not_taken_for_a_lost_one() {
    let mut fleet = Fleet::in_regions("eu:8");
    let apply = |fleet: &mut Fleet, priority| {
        fleet.take_back(owned(at(priority, app(WEB, 1)), copies(1)), None);
        fleet.placement(WEB).revision()
    };
    let seen = Vec::from_iter((0..50).map(|priority| apply(&mut fleet, priority)));
    assert!(seen.is_sorted_by(|a, b| a < b) && fleet.placement(WEB).revisions.len() == 32);
    assert!(!seen.iter().any(|it| fleet.placement(WEB).has_forgotten(*it)));
    fleet.delete(WEB);
    fleet.pass(5);
    apply(&mut fleet, 0);
    assert!(seen.iter().all(|it| fleet.placement(WEB).has_forgotten(*it)));
}

#[test]
fn a_cluster_that_is_not_registered_is_given_up_only_by_the_spec() {
    let mut fleet = Fleet::in_regions("eu:8 us:8");
    let request =
        PlacementRequest { current: had(None, "a:2 z:2"), ..owned(app(WEB, 2), copies(2)) };
    assert_eq!(fleet.try_to_apply(&request).unwrap_err().reason, Reason::ClusterNotFound);
    assert!(fleet.ledger.placement(&key(WEB)).is_err());
    let without = Workload { exclude_clusters: [name("z")].into(), ..app(WEB, 2) };
    assert_eq!(fleet.take_back(owned(without, copies(2)), request.current), "PLACED a:2 b:2");
}

#[test]
fn a_change_that_expects_another_revision_is_refused() {
    let mut fleet = Fleet::in_regions("eu:8");
    let mut apply = |replicas, expected| {
        let request =
            PlacementRequest { expected: Some(expected), ..owned(app(WEB, replicas), copies(1)) };
        fleet
            .try_to_apply(&request)
            .map(|_| fleet.placement(WEB).revision())
            .map_err(|it| it.reason)
    };
    let first = apply(1, None).unwrap();
    assert_eq!(apply(1, Some(first)), Ok(first));
    apply(2, Some(first)).unwrap();
    assert_eq!([apply(1, Some(first)), apply(1, None)], [Err(Reason::EtagMismatch); 2]);
}

#[test]
fn what_had_ended_stays_so() {
    let mut fleet = Fleet::in_regions("eu:8");
    let expired = had("1".parse().ok(), "").map(|it| Current { has_expired: true, ..it });
    assert_eq!(fleet.take_back(owned(app(WEB, 1), copies(1)), expired), "EXPIRED");

    let running = Placement {
        parts: vec![Part::new(name("a"), AllocationId(Default::default()))],
        ..Placement::clone(&fleet.placement(WEB))
    };
    let mut finished = running.clone();
    finished.parts[0].state = PartState::Finished;
    finished.revise(&running);
    assert!(running.has_forgotten(finished.revision()));
}

#[test]
fn the_backups_allocation_gives_way_to_a_later_one_on_its_cluster() {
    let (mut fleet, request) = (Fleet::in_regions("eu:8"), owned(app(WEB, 6), copies(1)));
    fleet.take_back(request.clone(), None);
    let backup = fleet.back_up();
    fleet.delete(WEB);
    fleet.pass(5);
    fleet.take_back(request.clone(), None);
    let (id, mut current) = (fleet.id_of(WEB), had(Some(fleet.placement(WEB).revision()), "a:6"));
    current.iter_mut().for_each(|it| it.shares[0].allocation = Some(id));
    fleet.restore(backup);
    fleet.pass(5);
    assert_eq!(fleet.take_back(request, current), "PLACED a:6");
    assert_eq!((fleet.id_of(WEB), fleet.has_room_for(2)), (id, true));
}
