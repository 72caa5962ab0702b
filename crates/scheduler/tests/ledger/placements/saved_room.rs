//! Room that is saved for a placement which has waited long.

use berth_model::allocation::Workload;
use berth_model::cluster::ClusterState;
use berth_model::decision::RejectionReason;
use berth_model::demand::{ComponentSpec, NodeRules};
use berth_model::observation::PodGroup;
use berth_model::placement::PlacementState::Degraded;
use berth_model::pool::PoolSettings;

use super::*;
use crate::outside::{Call, Outside};
use crate::shorthand::*;

const SAVED: &str = "it could take room that is saved for a waiting placement of priority 0";

/// `acme/big` waits for a whole node of 8 cores, and has had room saved.
fn nominating(cores: &[i64], pods: &[usize]) -> Fleet {
    let mut fleet = Fleet::new(&[cores]);
    fleet.fill(pods);
    fleet.apply("acme/big", workload(1, 8));
    assert_eq!(fleet.after(PATIENCE - Duration::from_secs(2)), NOTHING);
    assert_eq!(fleet.after(Duration::from_secs(2)), ["Nominate big"]);
    fleet
}

fn is_refused_for_saved_room(fleet: &Fleet, workload: Workload) -> bool {
    let decision = fleet.dry_run(workload);
    assert!(
        decision.rejections.iter().all(|it| it.reason == RejectionReason::SavedRoom),
        "{decision:?}"
    );
    !decision.rejections.is_empty()
}

#[test]
fn what_is_freed_on_the_node_with_least_left_goes_only_to_the_waiter_or_a_higher_priority() {
    let mut fleet = nominating(&[8, 8, 8], &[8, 6, 8]);
    assert_eq!(fleet.nominated("acme/big"), "a: n1");
    let why =
        "it waits for room: room is saved for it on a (n1), where 6 of cpu must still be freed";
    assert_eq!(fleet.obstacle("acme/big"), (WaitReason::Room, why.into()));
    fleet.restart();
    assert_eq!((fleet.run_queue(), fleet.after(HOUR / 2)), (vec![], vec![]));

    let mut refused = fleet.decide(workload(1, 1));
    assert_eq!(objection(&refused), SAVED);
    refused.name_waiters(|_| true);
    assert_eq!(objection(&refused), format!("{SAVED} (acme/big)"));
    assert!(fleet.fits(at(1, workload(1, 1))));
    fleet.apply("other/small", workload(1, 1));
    fleet.fill(&[8, 1, 8]);
    assert_eq!(fleet.run_queue(), NOTHING);
    fleet.fill(&[8, 0, 7]);
    assert_eq!(fleet.run_queue(), ["Place big"]);
    fleet.start(fleet.id_of("acme/big"), 8, 1);
    assert_eq!(fleet.run_queue(), ["Place small"]);
}

#[test]
fn a_newcomer_is_judged_by_where_the_scheduler_may_put_it() {
    let selecting = |cores| {
        let rules = NodeRules { node_selector: labels(&[("size", "small")]), ..Default::default() };
        workload_of(vec![ComponentSpec { rules, ..spec(1, cores) }])
    };
    // Pods on the nominated node and on one of 6 cores, a newcomer, and whether it is refused.
    for (pods, newcomer, is_refused) in [
        ([6, 1], workload(1, 1), false),
        ([2, 4], workload(1, 1), true),
        // As likely a choice, within what lesser plugins decide.
        ([5, 3], workload(1, 1), true),
        ([2, 4], selecting(1), false),
        // It does not fit on the nominated node.
        ([7, 4], workload(1, 2), false),
        // The scheduler spreads replicas.
        ([7, 0], workload(2, 1), true),
        ([8, 0], workload(2, 1), false),
    ] {
        let mut fleet = nominating(&[8, 6], &pods);
        fleet.change("a", |a| a.nodes[1].labels = labels(&[("size", "small")]));
        assert_eq!(is_refused_for_saved_room(&fleet, newcomer), is_refused, "{pods:?}");
    }
}

#[test]
fn a_newcomer_may_take_what_the_waiter_does_not_need_on_its_node() {
    let mut fleet = Fleet::new(&[&[16]]);
    let gpus = |count: i64, cores| {
        let mut spec = spec(1, cores);
        spec.requests.insert("nvidia.com/gpu".into(), count.to_string());
        workload_of(vec![spec])
    };
    fleet.change("a", |a| a.nodes[0].allocatable.set_extended(&name("nvidia.com/gpu"), 4));
    fleet.allocate(Workload { hold_ttl: ttl(3600), ..gpus(2, 1) });
    fleet.apply("acme/train", gpus(4, 8));
    assert_eq!(fleet.after(PATIENCE), ["Nominate train"]);
    let refused = [workload(1, 7), workload(1, 8), gpus(1, 1)]
        .map(|it| is_refused_for_saved_room(&fleet, it));
    assert_eq!(refused, [false, true, true]);
}

#[test]
fn newcomers_do_not_keep_the_cluster_at_its_threshold() {
    let mut fleet = Fleet::new(&[&[2, 7, 7]]);
    let settings = PoolSettings {
        admission_threshold: Some(name("0.5")),
        is_default: true,
        ..Default::default()
    };
    fleet.add_pool("all", &["a"], settings);
    fleet.change("a", |a| a.nodes[0].labels = labels(&[("kind", "rare")]));
    fleet.fill(&[2, 3, 2]);
    let rules = NodeRules { node_selector: labels(&[("kind", "rare")]), ..Default::default() };
    fleet.apply("acme/rare", workload_of(vec![ComponentSpec { rules, ..spec(1, 2) }]));
    assert_eq!(fleet.after(PATIENCE), ["Nominate rare"]);
    assert_eq!(
        [2, 3].map(|cores| is_refused_for_saved_room(&fleet, workload(1, cores))),
        [false, true]
    );
}

#[test]
fn resizes_resumes_and_replaced_pods_are_never_refused_for_it() {
    let mut fleet = Fleet::new(&[&[8]]);
    let [grown, paused] = [(); 2].map(|()| fleet.run(1, &[0]));
    fleet.apply("other/web", workload(1, 1));
    fleet.ledger.pause(paused, fleet.now).unwrap();
    fleet.remove_pods_of(paused);
    fleet.apply("acme/big", workload(1, 8));
    assert_eq!(fleet.after(PATIENCE), ["Nominate big"]);
    assert_eq!(fleet.resize(grown, 2, 1).refusal(), None);
    assert_eq!(
        fleet.ledger.resume(paused, None, fleet.now).unwrap().unwrap().decision.refusal(),
        None
    );
    assert_eq!(fleet.apply("other/web", workload(2, 1)), PlacementState::Placed);
    fleet.remove_pods_of(grown);
    assert_eq!(fleet.cores("a"), [0, 5, 3]);
}

#[test]
fn nothing_is_saved_for_a_waiter_that_it_cannot_help() {
    let mut fleet = Fleet::new(&[&[8, 4]]);
    fleet.fill(&[2, 0]);
    fleet.arrive(PodGroup { is_daemon: true, ..pod_of("agent", 1, 0) });
    fleet.limit(&[("cpu", "6")]);
    fleet.apply("acme/over-quota", workload(1, 7));
    fleet.apply("other/beside-no-daemon", workload(1, 8));
    assert_eq!(fleet.after(PATIENCE), NOTHING);
    assert_eq!(fleet.obstacle("other/beside-no-daemon").0, WaitReason::NeverFits);

    fleet.limit(&[]);
    assert_eq!(fleet.after(Duration::from_secs(5)), ["Nominate over-quota"]);
    assert_eq!(fleet.nominated("acme/over-quota"), "a: n0");
    fleet.limit(&[("cpu", "6")]);
    fleet.run_queue();
    assert_eq!(fleet.nominated("acme/over-quota"), "");
}

#[test]
fn a_tenant_has_one_nomination_for_its_highest_priority_and_others_get_other_nodes() {
    let mut fleet = nominating(&[8, 8, 8], &[5, 6, 7]);
    fleet.apply("acme/second", workload(1, 8));
    fleet.apply("other/theirs", workload(1, 8));
    assert_eq!(fleet.after(PATIENCE), ["Nominate theirs"]);
    assert_eq!(
        ["acme/big", "acme/second", "other/theirs"].map(|it| fleet.nominated(it)),
        ["a: n0", "", "a: n1"]
    );
    fleet.apply("acme/urgent", at(1, workload(1, 8)));
    assert_eq!(fleet.after(PATIENCE), ["Nominate urgent"]);
    assert_eq!(["acme/big", "acme/urgent"].map(|it| fleet.nominated(it)), ["", "a: n0"]);

    fleet.delete("acme/second");
    fleet.fill(&[0, 0, 0]);
    assert_eq!(fleet.run_queue(), ["Place urgent", "Place theirs", "Place big"]);
}

#[test]
fn two_equal_nominees_whose_nodes_empty_together_do_not_wait_for_each_other() {
    let mut fleet = nominating(&[8, 8], &[6, 5]);
    fleet.apply("other/theirs", workload(1, 8));
    fleet.after(PATIENCE);
    fleet.fill(&[0, 0]);
    assert_eq!(fleet.run_queue(), ["Place big", "Place theirs"]);
}

#[test]
fn a_nomination_moves_to_a_node_with_clearly_less_left_or_off_one_that_is_lost() {
    let mut fleet = nominating(&[8, 8], &[5, 6]);
    fleet.fill(&[5, 5]);
    assert_eq!(fleet.run_queue(), NOTHING);
    fleet.fill(&[5, 2]);
    assert_eq!(
        (fleet.run_queue(), fleet.nominated("acme/big")),
        (vec!["Nominate big".into()], "a: n1".into())
    );
    fleet.change("a", |a| a.nodes[1].cordoned = true);
    assert_eq!(
        (fleet.run_queue(), fleet.nominated("acme/big")),
        (vec!["Nominate big".into()], "a: n0".into())
    );
    fleet.set_state("a", ClusterState::Maintenance);
    assert_eq!((fleet.run_queue(), fleet.nominated("acme/big")), (vec![], "".into()));
}

#[test]
fn one_that_gains_nothing_for_an_hour_is_dropped_and_its_tenant_backs_off() {
    let (mut fleet, minute) = (nominating(&[8], &[6]), Duration::from_mins(1));
    fleet.apply("acme/next", workload(1, 7));
    fleet.after(59 * minute);
    fleet.fill(&[5]);
    fleet.run_queue();
    fleet.after(59 * minute);
    assert!(is_refused_for_saved_room(&fleet, workload(1, 1)));
    fleet.after(minute);
    assert!(fleet.fits(workload(1, 1)));

    fleet.restart();
    assert_eq!(fleet.after(59 * minute), NOTHING);
    assert!(fleet.obstacle("acme/next").1.contains("none is saved for up to 1 min"));
    assert_eq!(fleet.after(minute), ["Nominate next"]);
}

#[test]
fn deleting_each_nominee_in_time_does_not_keep_a_cluster_closed() {
    let (mut fleet, minute) = (nominating(&[8], &[6]), Duration::from_mins(1));
    fleet.apply("acme/next", workload(1, 8));
    fleet.after(50 * minute);
    fleet.delete("acme/big");
    assert_eq!(fleet.after(49 * minute), NOTHING);
    assert_eq!(fleet.after(2 * minute), ["Nominate next"]);
}

#[test]
fn growth_has_room_saved_for_what_it_adds() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    fleet.deploy("acme/web", workload(1, 4), &[0]);
    fleet.fill(&[0, 2]);
    assert_eq!(fleet.apply("acme/web", workload(2, 4)), Degraded);
    assert_eq!(
        (fleet.after(PATIENCE), fleet.nominated("acme/web")),
        (vec!["Nominate web".into()], "a: n1".into())
    );
    assert!(is_refused_for_saved_room(&fleet, workload(1, 1)));
    fleet.fill(&[0, 0]);
    assert_eq!(fleet.run_queue(), ["Resize web"]);
}

#[test]
fn a_fit_that_was_rehearsed_before_a_nomination_does_not_take_its_room() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.fill(&[6]);
    fleet.apply("acme/big", workload(1, 8));
    fleet.now = fleet.now + PATIENCE;
    Outside::of(&mut fleet);
    let mut call = Call::allocate(workload(1, 1));
    assert!(call.attempt(&mut fleet).is_none());
    assert_eq!(fleet.run_queue(), ["Nominate big"]);
    let scheduled = std::iter::repeat_with(|| call.attempt(&mut fleet)).take(4).flatten().next();
    assert_eq!(objection(&scheduled.unwrap().unwrap().decision), SAVED);
}

#[test]
fn a_nomination_that_comes_out_the_same_is_not_recorded_again() {
    let mut fleet = Fleet::new(&[&[4, 1]]);
    fleet.apply("acme/growing", workload(1, 1));
    fleet.fill(&[3, 1]);
    // Its held replica is on the node that is saved for the other, so its own node is not enough.
    fleet.apply("acme/growing", workload(2, 1));
    fleet.apply("prod/large", at(1, workload(1, 2)));
    assert_eq!(fleet.after(PATIENCE), ["Nominate large", "Nominate growing"]);
    assert_eq!(fleet.after(PATIENCE), NOTHING);
}

#[test]
fn room_that_a_nominee_no_longer_needs_goes_to_the_first_waiter_that_it_kept_out() {
    let mut fleet = Fleet::new(&[&[2], &[2]]);
    fleet.fill(&[1]);
    fleet.apply("acme/blocker", on("b", workload(1, 2)));
    fleet.apply("acme/large", workload(1, 2));
    assert_eq!(fleet.after(PATIENCE), ["Nominate large"]);
    fleet.apply("acme/older", on("a", workload(1, 1)));
    assert_eq!(fleet.run_queue(), NOTHING);
    fleet.delete("acme/blocker");
    fleet.apply("acme/lower", at(-1, on("a", workload(1, 1))));
    assert_eq!(fleet.run_queue(), ["Place large", "Place older"]);
}

#[test]
fn an_admitted_nominees_node_is_guarded_until_its_pod_is_bound_or_for_half_an_hour() {
    let endings: [fn(&mut Fleet); 3] = [
        |fleet| fleet.start(fleet.id_of("acme/big"), 8, 1),
        |fleet| drop(fleet.after(HOUR / 2)),
        |fleet| fleet.ledger.delete_placement(&key("acme/big"), "", fleet.now).map(drop).unwrap(),
    ];
    for end in endings {
        let mut fleet = nominating(&[8, 8, 8], &[4, 2, 4]);
        fleet.fill(&[4, 0, 4]);
        assert_eq!(fleet.run_queue(), ["Place big"]);
        fleet.restart();
        fleet.observe_all();
        assert!(is_refused_for_saved_room(&fleet, workload(1, 1)));
        assert!(fleet.fits(at(1, workload(1, 1))));
        assert_eq!(fleet.apply("other/small", workload(1, 1)), PlacementState::Waiting);
        end(&mut fleet);
        fleet.run_queue();
        assert_eq!(fleet.state("other/small"), PlacementState::Placed);
    }
}

#[test]
fn a_newcomer_that_could_only_swap_nodes_with_an_admitted_nominee_is_let_in() {
    let mut fleet = nominating(&[8, 8, 8], &[4, 2, 4]);
    fleet.fill(&[4, 0, 4]);
    assert_eq!(fleet.run_queue(), ["Place big"]);
    fleet.fill(&[0, 0, 4]);
    assert!(fleet.fits(workload(1, 8)) && fleet.fits(workload(1, 1)));
    assert!(is_refused_for_saved_room(&fleet, workload(2, 1)));
}

#[test]
fn a_new_leader_drops_nothing_for_quota_until_it_knows_what_runs() {
    let mut fleet = nominating(&[8], &[2]);
    fleet.limit(&[("cpu", "4")]);
    fleet.restart();
    fleet.run_queue();
    assert_eq!(fleet.nominated("acme/big"), "a: n0");
    fleet.after(Duration::from_secs(1));
    assert_eq!(fleet.nominated("acme/big"), "");
}
