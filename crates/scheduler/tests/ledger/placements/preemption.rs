//! Who gives way to whom.

use berth_model::placement::PlacementState::{Placed, Waiting};

use super::*;
use crate::shorthand::*;

/// Each is of the tenant `acme`, and runs: its name, priority, cores and node.
fn running(cores: &[i64], all: &[(&str, i32, i64, usize)]) -> Fleet {
    let mut fleet = Fleet::new(&[cores]);
    for (own, priority, cores, node) in all {
        fleet.deploy(&format!("acme/{own}"), preemptible(*priority, workload(1, *cores)), &[*node]);
    }
    fleet
}

#[test]
fn victims_are_the_lowest_and_newest_and_as_few_as_make_room() {
    let one_node = [("old", 0, 2, 0), ("new", 0, 2, 0), ("lowest", -1, 1, 0), ("high", 3, 3, 0)];
    let two_nodes = [("big", 0, 4, 0), ("x", 0, 2, 1), ("y", 1, 2, 1)];
    for (cores, all, (priority, wanted), victims) in [
        (&[8][..], &one_node[..], (5, 1), "lowest"),
        // The lowest is spared, since it makes no difference.
        (&[8], &one_node, (5, 2), "new"),
        (&[8], &one_node, (5, 3), "lowest new"),
        (&[8], &one_node, (5, 8), "lowest new old high"),
        (&[8], &one_node, (3, 6), ""),
        (&[8], &one_node, (0, 2), ""),
        (&[4, 4], &two_nodes, (5, 3), "big"),
        (&[4, 4], &two_nodes, (5, 5), ""),
    ] {
        let mut fleet = running(cores, all);
        let foreseen = fleet.rehearse("prod/web", at(priority, workload(1, wanted))).1.join(" ");
        assert_eq!(foreseen.replace("acme/", ""), victims);
        fleet.apply("prod/web", at(priority, workload(1, wanted)));
        assert_eq!(
            fleet.run_queue(),
            Vec::from_iter((!victims.is_empty()).then(|| format!("Preempt web {victims}")))
        );
    }
}

#[test]
fn only_a_placement_that_says_so_is_preempted() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.apply("acme/firm", workload(1, 2));
    fleet.allocate(Workload { hold_ttl: ttl(3600), ..at(-5, workload(1, 2)) });
    fleet.apply("prod/web", at(9, workload(1, 2)));
    assert_eq!(fleet.run_queue(), NOTHING);
    assert!(!fleet.fits(at(9, workload(1, 2))));
    fleet.apply("acme/firm", preemptible(0, workload(1, 2)));
    assert_eq!(fleet.run_queue(), ["Preempt web firm", "Place web"]);
}

#[test]
fn a_victims_pods_take_room_and_are_charged_and_nobody_else_is_preempted_for_it() {
    let mut fleet = running(&[5], &[("old", 0, 2, 0), ("new", 0, 2, 0)]);
    let victim = fleet.id_of("acme/new");
    fleet.apply("acme/later", workload(1, 2));
    fleet.apply("prod/web", at(5, workload(1, 3)));
    assert_eq!(fleet.run_queue(), ["Preempt web new"]);
    assert_eq!((fleet.listed("acme/new"), fleet.used("cpu")), ("".into(), "4".into()));
    assert_eq!(fleet.queue(), ["web", "new", "later"]);
    assert_eq!(fleet.obstacle("prod/web").0, WaitReason::Preemption);
    assert!(!fleet.fits(at(5, workload(1, 1))));

    fleet.restart();
    assert_eq!((fleet.run_queue(), fleet.after(HOUR / 60)), (vec![], vec![]));
    // Its owner never removes them, and even so there is no second victim.
    for _ in 0..5 {
        assert!(fleet.after(HOUR).iter().all(|it| it.starts_with("Nominate")));
    }
    fleet.remove_pods_of(victim);
    assert_eq!((fleet.run_queue(), fleet.used("cpu")), (vec!["Place web".into()], "2".into()));
}

#[test]
fn room_that_is_coming_serves_a_second_waiter_before_another_is_preempted() {
    let mut fleet = running(&[8], &[("old", 0, 4, 0), ("new", 0, 4, 0)]);
    for (own, decided) in
        [("one", "Preempt one new"), ("two", "Nominate two"), ("three", "Preempt three old")]
    {
        fleet.apply(&format!("prod/{own}"), at(5, workload(1, 2)));
        assert_eq!(fleet.run_queue(), [decided]);
    }
    fleet.change("a", |a| a.pod_groups.clear());
    assert_eq!(fleet.run_queue(), ["Place one", "Place two", "Place three"]);
}

#[test]
fn a_waiter_whose_room_goes_to_a_higher_priority_preempts_again() {
    let mut fleet = running(&[4], &[("old", 0, 2, 0), ("new", 0, 2, 0)]);
    fleet.apply("prod/web", at(5, workload(1, 2)));
    fleet.run_queue();
    fleet.apply("prod/db", at(6, workload(1, 2)));
    assert_eq!(fleet.run_queue(), ["Nominate db", "Preempt web old"]);
}

#[test]
fn a_victim_goes_elsewhere_and_returns_only_once_its_pods_have_gone() {
    let mut fleet = running(&[4, 3], &[("job", 0, 2, 0)]);
    let victim = fleet.id_of("acme/job");
    fleet.apply("prod/web", at(5, on("a", workload(1, 4))));
    assert_eq!(
        (fleet.run_queue(), fleet.state("acme/job")),
        (vec!["Preempt web job".into()], Waiting)
    );
    assert!(
        fleet
            .obstacle("acme/job")
            .1
            .ends_with("it was preempted there, and its pods have not gone")
    );
    assert_eq!(fleet.obstacle("acme/job").0, WaitReason::Room);
    fleet.remove_pods_of(victim);
    assert_eq!(fleet.run_queue(), ["Place web"]);
    fleet.start(fleet.id_of("prod/web"), 4, 0);
    assert_eq!(fleet.run_queue(), ["Place job"]);

    let mut fleet = running(&[4], &[("job", 0, 2, 0)]);
    fleet.register("b", &[2]);
    fleet.apply("prod/web", at(5, workload(1, 4)));
    assert_eq!(
        (fleet.run_queue(), fleet.listed("acme/job")),
        (vec!["Preempt web job".into(), "Place job".into()], "b".into())
    );
}

#[test]
fn the_cluster_is_the_one_where_the_lowest_and_fewest_give_way() {
    let mut fleet = Fleet::new(&[&[4], &[4], &[4]]);
    for (own, cluster, priority, cores) in
        [("a1", "a", 0, 2), ("a2", "a", 0, 2), ("b1", "b", 0, 4), ("c1", "c", 1, 4)]
    {
        fleet.apply(&format!("acme/{own}"), preemptible(priority, on(cluster, workload(1, cores))));
    }
    fleet.apply("prod/web", at(5, workload(1, 4)));
    assert_eq!(fleet.run_queue(), ["Preempt web b1", "Place web"]);
}

#[test]
fn nobody_is_preempted_for_a_waiter_that_is_over_its_quota_or_has_found_room_meanwhile() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.apply("dev/job", preemptible(0, workload(1, 2)));
    let other = fleet.allocate(workload(1, 2));
    fleet.limit(&[("cpu", "1")]);
    fleet.apply("acme/web", at(5, workload(1, 2)));
    assert_eq!(fleet.run_queue(), NOTHING);

    fleet.limit(&[]);
    let tasks = fleet.survey();
    fleet.ledger.release(other, fleet.now).unwrap();
    assert_eq!(summary(&fleet.ledger.perform(&tasks[0], fleet.now).decisions), ["Place web"]);
    assert_eq!(fleet.state("dev/job"), Placed);
}

#[test]
fn a_plan_is_not_carried_out_once_it_would_not_make_room_or_its_victim_has_become_firm() {
    let changes: [fn(&mut Fleet); 2] =
        [|it| _ = it.allocate(workload(1, 1)), |it| _ = it.apply("acme/job", workload(1, 2))];
    for change in changes {
        let mut fleet = running(&[4], &[("job", 0, 2, 0)]);
        fleet.apply("prod/web", at(5, workload(1, 4)));
        let tasks = fleet.survey();
        change(&mut fleet);
        assert!(fleet.ledger.perform(&tasks[0], fleet.now).decisions.is_empty());
        assert_eq!((fleet.run_queue(), fleet.state("acme/job")), (vec![], Placed));
    }
}

#[test]
fn growth_preempts_on_its_own_cluster() {
    let mut fleet = running(&[4], &[("job", 0, 2, 0)]);
    let victim = fleet.id_of("acme/job");
    fleet.deploy("prod/web", at(5, workload(1, 2)), &[0]);
    assert_eq!(
        fleet.rehearse("prod/web", at(5, workload(2, 2))),
        (Action::Preempt, vec!["acme/job".into()])
    );
    fleet.apply("prod/web", at(5, workload(2, 2)));
    assert_eq!(fleet.run_queue(), ["Preempt web job"]);
    fleet.remove_pods_of(victim);
    assert_eq!(fleet.run_queue(), ["Resize web"]);
}

#[test]
fn a_victim_is_not_passed_by_a_younger_waiter_in_the_round_that_preempts_it() {
    let mut fleet = Fleet::new(&[&[4], &[2]]);
    fleet.apply("acme/blocker", on("b", workload(1, 2)));
    fleet.deploy("acme/victim", preemptible(0, workload(1, 2)), &[0]);
    fleet.apply("prod/web", at(5, on("a", workload(1, 4))));
    fleet.apply("acme/younger", workload(1, 2));
    fleet.delete("acme/blocker");
    assert_eq!(fleet.run_queue(), ["Preempt web victim", "Place victim"]);
}

#[test]
fn a_waiter_that_backs_off_takes_no_victim_while_room_is_coming_on_another_cluster() {
    let mut fleet = Fleet::new(&[&[2], &[2]]);
    fleet.deploy("acme/slow", preemptible(0, on("a", workload(1, 2))), &[0]);
    fleet.apply("acme/bystander", preemptible(0, on("b", workload(1, 2))));
    fleet.apply("prod/first", at(5, on("a", workload(1, 2))));
    assert_eq!(fleet.run_queue(), ["Preempt first slow"]);
    fleet.after(HOUR);
    assert_eq!(fleet.nominated("prod/first"), "");

    fleet.apply("prod/second", at(5, workload(1, 2)));
    assert_eq!(fleet.run_queue(), NOTHING);
    fleet.add_pod("b", pod(Some(fleet.id_of("acme/bystander")), 2, Some(0)));
    assert_eq!(fleet.run_queue(), NOTHING);
}

#[test]
fn quota_that_a_victims_hold_gives_back_serves_its_tenants_waiter_on_another_cluster() {
    let mut fleet = Fleet::new(&[&[4], &[2]]);
    fleet.limit(&[("cpu", "4")]);
    fleet.apply("acme/victim", preemptible(0, on("a", workload(1, 4))));
    fleet.apply("acme/other", on("b", workload(1, 2)));
    assert_eq!(fleet.run_queue(), NOTHING);
    fleet.apply("prod/web", at(5, workload(1, 4)));
    assert_eq!(fleet.run_queue(), ["Preempt web victim", "Place web", "Place other"]);
}
