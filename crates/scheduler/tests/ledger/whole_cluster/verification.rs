//! Which clusters a verified request waits for, and what becomes of their answers.

use berth_model::decision::{Outcome, RejectionReason};
use berth_model::demand::{Container, Requirements, Toleration, Verified};
use berth_scheduler::{Acceptance, AllocationRequest, Answer, Fault, Plan, Verification};

use super::*;

fn web() -> Workload {
    app(&[plain("web", 1, 1)])
}

/// The answer of a cluster that adds a sidecar of these cores, and tolerates the taint `spot`.
fn accepted(cores: i64) -> Answer {
    let demand = web().demand.changed(|_, component| {
        let requests = [("cpu".into(), cores.to_string().parse().unwrap())].into();
        let sidecar = Container {
            resources: Requirements { requests, ..Default::default() },
            is_init: false,
        };
        let pod = Arc::make_mut(component.pod.as_mut().unwrap());
        pod.resources.containers.push(sidecar.clone());
        pod.verified =
            Some(Verified { is_current: true, sidecars: vec![sidecar], ..Default::default() });
        component.requests = pod.resources.requests();
        component.rules.tolerate(Toleration::parse("spot", "Exists", "", "").unwrap());
    });
    Answer::Accepted(Acceptance { demand, warnings: Vec::new(), unasked_pods: Default::default() })
}

fn plan(fleet: &Fleet, answers: &[(&str, Answer)], is_closed: bool) -> Plan {
    let answers = answers.iter().map(|(cluster, it)| (name(cluster), it.clone())).collect();
    let verification = Some(Arc::new(Verification { answers, is_closed }));
    fleet.ledger.plan(AllocationRequest { verification, ..web().into() }, fleet.now).unwrap()
}

fn asks(fleet: &Fleet, answers: &[(&str, Answer)]) -> String {
    plan(fleet, answers, false).to_ask().iter().map(ToString::to_string).collect()
}

fn taint(fleet: &mut Fleet, cluster: &str, taint: &str) {
    fleet.change(cluster, |it| it.nodes[0].taints.push(taint.parse().unwrap()));
}

#[test]
fn the_winner_is_asked_and_then_the_next_until_one_accepts_and_still_fits() {
    let (fleet, refused) = (Fleet::new(&[&[4], &[3], &[2]]), Answer::Refused("no".into()));
    assert_eq!(asks(&fleet, &[]), "a");
    assert_eq!(asks(&fleet, &[("a", refused.clone())]), "b");
    assert_eq!(asks(&fleet, &[("a", refused.clone()), ("b", accepted(3))]), "c");
    assert_eq!(asks(&fleet, &[("a", refused), ("b", accepted(2))]), "");
}

#[test]
fn a_cluster_that_has_accepted_is_not_left_for_one_that_has_since_pulled_ahead() {
    let plan = plan(&Fleet::new(&[&[8], &[2]]), &[("b", accepted(1))], false);
    assert_eq!((plan.to_ask(), plan.decision().cluster()), (&[][..], Some(&name("b"))));
}

#[test]
fn nothing_is_held_on_a_cluster_that_was_not_asked() {
    let mut fleet = Fleet::new(&[&[4], &[3]]);
    let (waiting, overtaken) =
        (plan(&fleet, &[], false), plan(&fleet, &[("a", accepted(0))], false));
    assert!(fleet.ledger.apply(waiting).is_err());
    taint(&mut fleet, "a", "full:NoSchedule");
    assert!(fleet.ledger.apply(overtaken).is_err());
    assert_eq!(fleet.cores("b"), [0, 0, 3]);
}

#[test]
fn clusters_that_lose_only_by_a_taint_are_asked_with_the_winner() {
    let mut fleet = Fleet::new(&[&[8], &[7], &[6], &[5], &[4]]);
    taint(&mut fleet, "a", "spot:NoSchedule");
    taint(&mut fleet, "b", "node.kubernetes.io/disk-pressure:NoSchedule");
    taint(&mut fleet, "d", "spot:NoSchedule");
    assert_eq!(asks(&fleet, &[]), "ac");
    let plan = plan(&fleet, &[("a", accepted(0)), ("c", accepted(0))], false);
    assert_eq!(plan.decision().cluster(), Some(&name("a")));
}

#[test]
fn a_refusal_is_final_unless_a_cluster_gave_no_verdict() {
    let fleet = Fleet::new(&[&[4], &[3]]);
    for (answer, outcome, reason) in [
        (Answer::Refused("no".into()), Outcome::Refused, RejectionReason::DryRunRefused),
        (Answer::Failed("silence".into()), Outcome::Unavailable, RejectionReason::DryRunFailed),
    ] {
        let plan = plan(&fleet, &[("a", answer)], true);
        let found: Vec<_> = plan.decision().rejections.iter().map(|it| it.reason).collect();
        assert_eq!(
            (plan.decision().outcome, found),
            (outcome, vec![reason, RejectionReason::NotAsked])
        );
        assert_eq!(plan.to_ask(), []);
    }
}

#[test]
fn its_cluster_keeps_its_sidecars_and_tolerations_and_another_only_its_size() {
    let mut fleet = Fleet::new(&[&[8], &[7], &[6]]);
    ["a", "b"].iter().for_each(|cluster| taint(&mut fleet, cluster, "spot:NoSchedule"));
    let plan = plan(&fleet, &[("a", accepted(2))], false);
    let id = fleet.ledger.apply(plan).unwrap().allocation.unwrap().id;
    fleet.restart();
    fleet.observe_all();
    assert_eq!(fleet.cores("a"), [0, 3, 5]);

    assert_eq!(reasons(&fleet.roll(id, &[plain("web", 2, 1)])), [""; 0]);
    assert_eq!(fleet.cores("a"), [0, 6, 2]);
    for _ in 0..2 {
        assert_eq!(reasons(&fleet.roll(id, &[plain("web", 1, 3)])), ["NOT_VERIFIED_AGAIN"]);
        assert_eq!(fleet.cores("a"), [0, 5, 3]);
    }

    let more = fleet.roll(id, &[plain("web", 1, 3), plain("api", 0, 1)]);
    assert_eq!(more.workload.demand.components()[1].requests.cpu, Millicores(3000));

    let (_, again) =
        fleet.ledger.report_failure(id, String::new(), Fault::Cluster, true, fleet.now).unwrap();
    assert_eq!(reasons(&again.unwrap().decision), ["NOT_VERIFIED_AGAIN"]);
    assert_eq!(fleet.cores("c"), [0, 5, 1]);
}
