//! Jobs that finish give back their room and their quota.

use berth_model::allocation::AllocationState::{Active, Released, Reserved};
use berth_model::allocation::*;
use berth_model::demand::*;
use berth_model::observation::*;
use berth_scheduler::Resize;

use crate::fleet::*;
use crate::shorthand::*;
use crate::tenants::of_acme;

fn train(replicas: u32) -> Component {
    declared("train", Runs::Once, replicas, 3)
}

fn releasing(workload: Workload) -> Workload {
    Workload { release_when_finished: true, ..of_acme(workload) }
}

impl Fleet {
    /// Creates a Job with no pods yet, whose labels are those of the workload that its name starts with.
    fn create_job(&mut self, job: &str, parallelism: u32, cores: i64) {
        let of_workload = pod_of(job.split('-').next().unwrap(), cores, 0);
        let template =
            PodGroup { controller: job.into(), is_job: true, pods: Vec::new(), ..of_workload };
        let (create_time, wanted) = (self.now, parallelism);
        let job = Job {
            template,
            create_time,
            parallelism,
            wanted,
            is_finished: false,
            is_periodic: false,
        };
        self.change("a", |a| a.jobs.push(job));
    }

    pub fn run_job(&mut self, job: &str, parallelism: u32, cores: i64) {
        self.create_job(job, parallelism, cores);
        let template = self.clusters["a"].jobs.last().unwrap().template.clone();
        for _ in 0..parallelism {
            self.arrive(PodGroup { pods: pod(None, 0, Some(0)).pods, ..template.clone() });
        }
    }

    /// The pods' watch is ahead of the Jobs'.
    pub fn finish_job(&mut self) {
        self.change("a", |a| a.pod_groups.retain(|group| !group.is_job));
        self.change("a", |a| {
            a.jobs.iter_mut().for_each(|job| (job.is_finished, job.wanted) = (true, 0))
        });
    }

    /// The tenant's cores, and those that are held.
    fn charged_and_held(&self) -> (i64, i64) {
        (self.used("cpu").parse().unwrap(), self.cores("a")[1])
    }
}

#[test]
fn a_finished_job_is_charged_nothing_even_once_it_is_deleted_and_until_it_runs_again() {
    for workload in [manifests(vec![train(2)]), in_namespace("", workload(2, 3))] {
        let mut fleet = Fleet::new(&[&[8]]);
        let id = fleet.allocate(of_acme(workload));
        fleet.run_job("train", 2, 3);
        assert_eq!(fleet.charged_and_held(), (6, 0));
        fleet.finish_job();
        assert_eq!((fleet.charged_and_held(), fleet.get(id).state), ((0, 0), Active));
        fleet.restart();
        fleet.change("a", |a| a.jobs.clear());
        assert_eq!((fleet.charged_and_held(), fleet.used("applications")), ((0, 0), "1".into()));
        fleet.create_job("train", 2, 3);
        assert_eq!(fleet.charged_and_held().0, 6);
    }
}

#[test]
fn a_job_between_retries_keeps_its_room_and_one_that_winds_down_does_not() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(releasing(manifests(vec![train(2)])));
    fleet.run_job("train", 2, 3);
    fleet.change("a", |a| a.pod_groups.clear());
    assert_eq!(fleet.charged_and_held(), (6, 6));
    fleet.change("a", |a| a.jobs[0].wanted = 1);
    assert_eq!(fleet.charged_and_held(), (6, 3));
    fleet.wait(3600);
    fleet.observe("a");
    assert_eq!((fleet.charged_and_held(), fleet.get(id).state), ((6, 0), Active));
}

#[test]
fn a_cron_job_never_finishes_and_is_not_held_between_runs() {
    for workload in [
        manifests(vec![declared("backup", Runs::OnSchedule, 1, 3)]),
        in_namespace("", workload(1, 3)),
    ] {
        let mut fleet = Fleet::new(&[&[8]]);
        let id = fleet.allocate(releasing(workload));
        fleet.run_job("backup-29000001", 1, 3);
        fleet.change("a", |a| a.jobs[0].is_periodic = true);
        fleet.finish_job();
        fleet.change("a", |a| a.jobs.clear());
        fleet.wait(3600);
        fleet.observe("a");
        let allocation = fleet.get(id);
        assert_eq!(
            (fleet.charged_and_held(), allocation.state, allocation.observed.is_drifted),
            ((3, 0), Active, false)
        );
    }
}

#[test]
fn it_is_released_once_all_its_jobs_have_finished_even_if_no_pod_was_ever_seen() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id =
        fleet.allocate(releasing(manifests(vec![train(1), declared("report", Runs::Once, 1, 3)])));
    fleet.restart();
    fleet.create_job("train", 1, 3);
    fleet.finish_job();
    assert_eq!((fleet.charged_and_held(), fleet.get(id).state), ((3, 3), Active));
    fleet.create_job("report", 1, 3);
    fleet.finish_job();
    assert_eq!(
        (fleet.get(id).state, &*fleet.get(id).message),
        (Released, "its Jobs have finished")
    );
}

#[test]
fn beside_a_deployment_only_the_jobs_part_is_given_back_and_the_caller_is_told() {
    let mut fleet = Fleet::new(&[&[8]]);
    let decision =
        fleet.decide(releasing(manifests(vec![declared("web", Runs::Always, 1, 2), train(1)])));
    assert_eq!(
        texts(&decision.warnings),
        ["release_when_finished has no effect, since these are not Jobs: web"]
    );
    fleet.run_job("train", 1, 3);
    fleet.finish_job();
    assert_eq!(
        (fleet.charged_and_held(), fleet.get(decision.allocation.unwrap()).state),
        ((2, 2), Active)
    );
}

#[test]
fn neither_an_earlier_run_nor_another_job_finishes_it() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.create_job("train", 1, 3);
    fleet.finish_job();
    let id = fleet.allocate(releasing(manifests(vec![train(1)])));
    ["train-eval", "train-2"].into_iter().for_each(|job| fleet.create_job(job, 1, 3));
    fleet.finish_job();
    assert_eq!((fleet.charged_and_held(), fleet.get(id).state), ((3, 3), Reserved));
}

#[test]
fn a_job_that_began_before_the_allocation_counts_when_it_finishes() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.run_job("train", 1, 3);
    fleet.create_job("other", 1, 1);
    fleet.change("a", |a| a.jobs[1].is_finished = true);
    let adopted =
        fleet.ledger.adopt(adoption("a", ""), false, fleet.now).unwrap().allocation.unwrap();
    fleet.finish_job();
    assert!(fleet.get(adopted.id).has_finished());
}

#[test]
fn a_migration_does_not_pass_for_a_plain_component() {
    for (cores, storage) in [(1, ""), (2, "1Gi"), (3, ""), (7, "")] {
        let mut fleet = Fleet::new(&[&[16]]);
        let server = ComponentSpec { storage: storage.into(), ..spec(1, 2) };
        fleet.allocate(of_acme(in_namespace("", workload_of(vec![server]))));
        fleet.run_job("migrate", 1, cores);
        fleet.finish_job();
        assert_eq!(fleet.charged_and_held(), (2, 2), "{cores}");
    }
    let mut fleet = Fleet::new(&[&[16]]);
    fleet.allocate(of_acme(in_namespace("", workload(1, 2))));
    fleet.arrive(pod_of("web", 2, 0));
    fleet.run_job("migrate", 1, 2);
    fleet.finish_job();
    fleet.remove_pod("a", 0);
    fleet.observe("a");
    assert_eq!(fleet.charged_and_held(), (2, 2));
}

#[test]
fn a_job_that_is_deleted_unfinished_is_given_up_after_the_grace_period() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.allocate(of_acme(manifests(vec![train(1)])));
    fleet.run_job("train", 1, 3);
    fleet.change("a", |a| {
        a.jobs.clear();
        a.pod_groups[0].pods[0].terminating = true;
    });
    assert_eq!(fleet.charged_and_held(), (3, 0));
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.charged_and_held(), (3, 3));
    fleet.wait(GRACE.as_secs() + 1);
    fleet.heartbeat("a");
    assert_eq!(fleet.charged_and_held(), (0, 0));
}

#[test]
fn a_resize_holds_room_for_another_run_and_a_resume_or_a_drain_does_not() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(of_acme(manifests(vec![train(1)])));
    fleet.run_job("train", 1, 3);
    fleet.finish_job();
    let demand = fleet.get(id).workload.demand.clone();
    fleet.redeploy(id, Resize { demand, hold_ttl: Some(ttl(60)), ..resize_to(Vec::new()) });
    assert_eq!(fleet.charged_and_held(), (3, 3));
    fleet.wait(61);
    fleet.heartbeat("a");
    assert_eq!(fleet.charged_and_held(), (0, 0));

    fleet.ledger.pause(id, fleet.now).unwrap();
    fleet.allocate(workload(1, 8));
    assert_eq!(fleet.ledger.resume(id, None, fleet.now).unwrap().unwrap().decision.refusal(), None);
    fleet.register("b", &[1]);
    let moved = fleet.ledger.drain_cluster(&name("a"), ttl(60), fleet.now).unwrap();
    assert!(moved[0].replacement.is_some());
}

#[test]
fn a_job_and_its_pods_count_for_one_allocation_of_a_shared_namespace_even_after_that_has_ended() {
    for is_released in [true, false] {
        let mut fleet = Fleet::new(&[&[16]]);
        let workload =
            Workload { release_when_finished: is_released, ..of_acme(manifests(vec![train(1)])) };
        let ids = [(); 3].map(|()| fleet.allocate(workload.clone()));
        fleet.run_job("train-x7k2p", 1, 3);
        fleet.finish_job();
        fleet.restart();
        fleet.observe("a");
        assert_eq!(fleet.charged_and_held(), (6, 6));
        fleet.run_job("train-b4n9q", 1, 3);
        assert_eq!(
            (fleet.charged_and_held(), ids.map(|id| fleet.get(id).observed_replicas)),
            ((6, 3), [0, 1, 0])
        );
        fleet.ledger.release(ids[1], fleet.now).unwrap();
        fleet.finish_job();
        assert_eq!((fleet.charged_and_held(), fleet.get(ids[2]).state), ((3, 3), Reserved));
    }
}

#[test]
fn a_job_that_never_appears_and_a_pod_that_ends_are_given_up_with_their_holds() {
    for has_pod in [true, false] {
        let mut fleet = Fleet::new(&[&[8]]);
        let both = manifests(vec![declared("web", Runs::Always, 1, 2), train(1)]);
        let id = fleet.allocate(Workload { hold_ttl: ttl(60), ..of_acme(both) });
        fleet.arrive(pod_of("web", 2, 0));
        if has_pod {
            fleet.arrive(PodGroup { controller: "".into(), ..pod_of("train", 3, 0) });
            assert_eq!(fleet.charged_and_held(), (5, 0));
            fleet.remove_pod("a", 1);
        }
        assert_eq!(fleet.charged_and_held(), (5, 3));
        fleet.wait(GRACE.as_secs() + 1);
        fleet.heartbeat("a");
        assert_eq!((fleet.charged_and_held(), fleet.get(id).observed.is_drifted), ((2, 0), false));
    }
}

#[test]
fn a_migration_between_a_plain_components_old_and_new_pods_does_not_end_their_hold() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.allocate(of_acme(in_namespace("", workload(1, 3))));
    fleet.arrive(pod_of("api", 3, 0));
    fleet.remove_pod("a", 0);
    fleet.run_job("migrate", 1, 3);
    fleet.finish_job();
    assert_eq!(fleet.charged_and_held(), (3, 3));
}

#[test]
fn a_job_from_the_second_of_its_allocation_counts_once_jobs_can_be_read() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.change("a", |a| a.jobs_unread = Some("forbidden".into()));
    let id = fleet.allocate(releasing(manifests(vec![train(1)])));
    fleet.create_job("train", 1, 3);
    fleet.finish_job();
    fleet.change("a", |a| {
        a.jobs[0].create_time.0 -= a.jobs[0].create_time.0 % 1000;
        a.jobs_unread = None;
    });
    assert_eq!(fleet.get(id).state, Released);
}

#[test]
fn where_jobs_cannot_be_read_it_says_so_and_stays_charged() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.change("a", |a| a.jobs_unread = Some("forbidden".into()));
    let decision = fleet.decide(releasing(manifests(vec![train(1)])));
    assert_eq!(texts(&decision.warnings), ["not checked: when its Jobs finish: forbidden"]);
    fleet.arrive(PodGroup { is_job: true, ..pod_of("train", 3, 0) });
    fleet.remove_pod("a", 0);
    fleet.wait(3600);
    fleet.observe("a");
    let observed = &fleet.get(decision.allocation.unwrap()).observed;
    assert_eq!(
        (fleet.charged_and_held(), observed.jobs_unread.as_deref()),
        ((3, 0), Some("forbidden"))
    );
}

#[test]
fn a_resume_or_a_drain_holds_a_job_that_never_appeared_and_not_a_pod_that_has_run() {
    for (has_run, held) in [(false, 3), (true, 0)] {
        let mut fleet = Fleet::new(&[&[8]]);
        let id = fleet.allocate(Workload { hold_ttl: ttl(60), ..manifests(vec![train(1)]) });
        fleet.ledger.confirm(id, Default::default(), fleet.now).unwrap();
        if has_run {
            fleet.arrive(PodGroup { controller: "".into(), ..pod_of("train", 3, 0) });
            fleet.remove_pod("a", 0);
        }
        fleet.wait(GRACE.as_secs() + 1);
        fleet.heartbeat("a");
        assert!(fleet.get(id).has_finished());

        fleet.ledger.pause(id, fleet.now).unwrap();
        fleet.register("b", &[8]);
        let moved = fleet.ledger.drain_cluster(&name("a"), ttl(60), fleet.now).unwrap();
        assert_eq!((moved.len(), fleet.cores("b")[1]), (1, held));
        fleet.ledger.resume(id, None, fleet.now).unwrap();
        assert_eq!(fleet.cores("a")[1], held);
    }
}

#[test]
fn a_job_that_first_shows_when_a_plain_components_pod_has_gone_does_not_hide_the_loss() {
    for cores in [1, 3] {
        let mut fleet = Fleet::new(&[&[8]]);
        fleet.allocate(of_acme(in_namespace("", workload(1, 3))));
        fleet.arrive(pod_of("api", 3, 0));
        let template = PodGroup { is_job: true, pods: Vec::new(), ..pod_of("migrate", cores, 0) };
        let (create_time, is_finished, is_periodic) = (fleet.now, true, false);
        let job =
            Job { template, create_time, parallelism: 1, wanted: 0, is_finished, is_periodic };
        fleet.change("a", |a| (a.pod_groups, a.jobs) = (Vec::new(), vec![job]));
        assert_eq!(fleet.charged_and_held(), (3, 3), "{cores}");
    }
}
