//! Namespaces' budgets, against a tenant that runs all that its ResourceQuotas admit.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::allocation::*;
use berth_model::budget::*;
use berth_model::demand::*;
use berth_model::*;
use berth_scheduler::{BudgetPhase, BudgetRequest, Fault};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fleet::*;
use crate::shorthand::*;
use crate::tenants::{acme, of_acme};

fn in_own(namespace: &str, workload: Workload) -> Workload {
    let pods = Some(PodScope { namespace: name(namespace), selector: Selector::default() });
    of_acme(Workload { pods, ..workload })
}

fn cores(count: i64) -> Allotment {
    Allotment::of_status(
        [("requests.cpu", &*count.to_string()), ("pods", &count.to_string())].into_iter(),
    )
}

/// Deployments of one core a pod, each with its autoscaler's least and most.
fn autoscaled(all: &[(&str, u32, u32)]) -> Workload {
    let pair = |(name, least, most): &(&str, u32, u32)| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{template: {{spec:
  {{containers: [{{name: c, resources: {{requests: {{cpu: 1}}}}}}]}}}}}}}}
---\n{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: {name}}},
  spec: {{scaleTargetRef: {{kind: Deployment, name: {name}}}, minReplicas: {least}, maxReplicas: {most}}}}}\n---\n"
        )
    };
    let text: String = all.iter().map(pair).collect();
    let mut demand = berth_manifest::Reader::default().read(&text).unwrap().demand;
    // The made-up clusters serve no kinds.
    demand.brought = None;
    Workload::new(demand)
}

impl Fleet {
    fn request(&self, id: AllocationId) -> BudgetRequest {
        let allocation = self.get(id);
        BudgetRequest::new(&allocation, allocation.workload.pods.clone().unwrap().namespace)
    }

    fn hard(&self, key: &BudgetKey) -> BTreeMap<String, String> {
        self.ledger.budget(key).unwrap().hard(&self.ledger.quota_of(Some(&acme())))
    }

    /// Returns the cores that the cluster now enforces.
    fn enforce(&mut self, key: &BudgetKey, running: i64) -> Option<i64> {
        let revision = self.ledger.budget(key)?.revision;
        let hard = self.hard(key)["requests.cpu"].parse().unwrap();
        let enforced =
            Enforcement { revision, quota: self.ledger.quota_of(Some(&acme())), policy: 0 };
        self.ledger.budget_enforced(key, enforced, &cores(running));
        Some(hard)
    }
}

#[test]
fn autoscalers_share_what_the_quota_has_left_and_the_tenant_is_charged_for_it() {
    let mut fleet = Fleet::new(&[&[64]]);
    fleet.limit(&[("cpu", "12")]);
    let id = fleet
        .allocate(in_own("shop", autoscaled(&[("api", 1, 100), ("cron", 1, 2), ("web", 3, 100)])));
    assert_eq!(fleet.used("cpu"), "5");
    let sizing = fleet.ledger.set_budget(&fleet.request(id)).unwrap();
    assert_eq!(
        sizing.ceilings,
        [("Deployment/api".into(), 3), ("Deployment/web".into(), 7)].into()
    );
    assert_eq!(
        sizing.warnings[1],
        "Deployment/web: the tenant's quota allows 7 of its autoscaler's maximum of 100 replicas"
    );
    assert_eq!(fleet.used("cpu"), "12");
    assert!(!fleet.fits(of_acme(workload(1, 1))));
    fleet.restart();
    assert_eq!(fleet.used("cpu"), "12");
}

#[test]
fn a_quota_names_only_what_the_pods_request_or_the_tenants_quota_limits() {
    let mut fleet = Fleet::new(&[&[64]]);
    let id = fleet.allocate(in_own("shop", autoscaled(&[("web", 3, 8)])));
    let request = fleet.request(id);
    fleet.ledger.set_budget(&request).unwrap();
    assert_eq!(format!("{:?}", fleet.hard(&request.key)), r#"{"pods": "9", "requests.cpu": "9"}"#);
    fleet.enforce(&request.key, 0);
    let is_due = |fleet: &Fleet| {
        fleet.ledger.is_budget_due(fleet.ledger.budget(&request.key).unwrap(), 0, fleet.now)
    };
    assert!(!is_due(&fleet));
    fleet.limit(&[("memory", "1Gi"), ("services.nodeports", "2"), ("applications", "1")]);
    assert!(is_due(&fleet));
    let hard = fleet.hard(&request.key);
    assert_eq!(
        (&*hard["requests.memory"], &*hard["services.nodeports"], hard.len()),
        ("0", "0", 4)
    );
}

#[test]
fn a_declared_overhead_and_surge_end_at_the_quota_and_one_ordinary_surge() {
    let mut fleet = Fleet::new(&[&[64]]);
    fleet.limit(&[("cpu", "2")]);
    let mut greedy = workload_of(vec![ComponentSpec { surge: Some(2), ..spec(2, 1) }]);
    greedy.pod_overhead = Some(Resources::new(Millicores(4000), Bytes(0), 0));
    let request = {
        let id = fleet.allocate(in_own("shop", greedy));
        fleet.request(id)
    };
    let warnings = fleet.ledger.set_budget(&request).unwrap().warnings;
    assert!(warnings[0].contains("short of cpu (10 needed, 2 left)"), "{warnings:?}");
    assert_eq!(fleet.hard(&request.key)["requests.cpu"], "3");
}

#[test]
fn an_overhead_is_charged_only_if_the_tenant_gave_it() {
    let mut fleet = Fleet::new(&[&[64]]);
    for pays_overhead in [false, true] {
        let pod_overhead = Some(Resources::new(Millicores(3000), Bytes(0), 0));
        fleet.allocate(of_acme(Workload { pod_overhead, pays_overhead, ..workload(2, 1) }));
    }
    fleet.restart();
    assert_eq!(fleet.used("cpu"), "10");
}

#[test]
fn an_allocation_pays_for_one_namespace_only() {
    let mut fleet = Fleet::new(&[&[64]]);
    let id = fleet.allocate(of_acme(workload(1, 1)));
    let [first, second] = ["one", "two"].map(|it| BudgetRequest::new(&fleet.get(id), name(it)));
    fleet.ledger.set_budget(&first).unwrap();
    assert!(
        fleet.ledger.set_budget(&second).unwrap_err().message.ends_with("has the namespace one")
    );
}

#[test]
fn a_rollout_is_charged_only_for_the_pods_that_it_does_not_replace_one_for_one() {
    let mut fleet = Fleet::new(&[&[64]]);
    fleet.limit(&[("cpu", "7")]);
    let id = fleet.allocate(in_own("shop", workload(4, 1)));
    let steady =
        BudgetRequest { environment: Some(name("shop")), in_use: cores(4), ..fleet.request(id) };
    let rollout = BudgetRequest {
        phase: BudgetPhase::Rollout(fleet.now + Duration::from_mins(1)),
        ..steady.clone()
    };
    let after = |fleet: &mut Fleet, request: &BudgetRequest| {
        fleet.ledger.set_budget(request).unwrap();
        (fleet.enforce(&request.key, 4).unwrap(), fleet.used("cpu"))
    };
    assert_eq!(after(&mut fleet, &steady), (5, "4".into()));
    assert_eq!(after(&mut fleet, &rollout), (5, "4".into()));
    fleet.resize(id, 2, 2);
    assert_eq!(after(&mut fleet, &rollout), (9, "7".into()));
    assert_eq!(after(&mut fleet, &rollout), (9, "7".into()), "a repeat changes nothing");

    // The deploy never says that it is over.
    fleet.wait(60);
    fleet.ledger.refresh_budget(&steady.key, cores(4), fleet.now);
    assert_eq!((fleet.enforce(&steady.key, 4), fleet.used("cpu")), (Some(6), "4".into()));
}

#[test]
fn an_environments_budget_is_never_enforced_below_its_allocation_and_does_not_shrink_with_it() {
    let mut fleet = Fleet::new(&[&[64]]);
    fleet.limit(&[("cpu", "7")]);
    let id = fleet.allocate(in_own("shop", workload_of(without_surge(2))));
    let request = BudgetRequest { environment: Some(name("shop")), ..fleet.request(id) };
    fleet.ledger.set_budget(&request).unwrap();
    fleet.ledger.confirm(id, Default::default(), fleet.now).unwrap();
    for (replicas, expected) in [(1, 2), (5, 5), (1, 5)] {
        fleet.redeploy(id, resize_to(without_surge(replicas)));
        fleet.ledger.refresh_budget(&request.key, cores(0), fleet.now);
        assert_eq!(
            (fleet.enforce(&request.key, 0), fleet.used("cpu")),
            (Some(expected), expected.to_string())
        );
    }
}

#[derive(Clone, Debug)]
enum Event {
    Allocate {
        namespace: u8,
        replicas: i32,
    },
    /// For credentials or, with a phase, an environment. The cluster may not hear of it.
    Budget {
        which: Index,
        phase: Option<u8>,
        is_heard: bool,
    },
    Resize(Index, i32),
    Pause(Index),
    Resume(Index),
    Release(Index),
    Fail(Index),
    Replace(Index),
    /// The leader looks at every namespace.
    Follow,
    StopPods(Index),
    Restart,
}

fn event() -> impl Strategy<Value = Event> {
    let which = any::<Index>;
    prop_oneof![
        3 => (0..3_u8, 1..5).prop_map(|(namespace, replicas)| Event::Allocate { namespace, replicas }),
        5 => (which(), prop::option::of(0..3_u8), prop::bool::weighted(0.8))
            .prop_map(|(which, phase, is_heard)| Event::Budget { which, phase, is_heard }),
        2 => (which(), 0..7).prop_map(|(which, replicas)| Event::Resize(which, replicas)),
        1 => which().prop_map(Event::Pause),
        1 => which().prop_map(Event::Resume),
        1 => which().prop_map(Event::Release),
        1 => which().prop_map(Event::Fail),
        1 => which().prop_map(Event::Replace),
        2 => Just(Event::Follow),
        2 => which().prop_map(Event::StopPods),
        1 => Just(Event::Restart),
    ]
}

const QUOTA: i64 = 6;

/// Pods of one core, with no surge, so that the bound is the quota itself.
fn without_surge(replicas: i32) -> Vec<ComponentSpec> {
    vec![ComponentSpec { surge: Some(0), ..spec(replicas, 1) }]
}

struct Greedy {
    fleet: Fleet,
    ids: Vec<AllocationId>,
    /// The cores that each namespace's ResourceQuota allows, and those that run there.
    namespaces: BTreeMap<BudgetKey, (i64, i64)>,
}

impl Greedy {
    fn running(&self, key: &BudgetKey) -> i64 {
        self.namespaces.get(key).map_or(0, |it| it.1)
    }

    fn enforce(&mut self, key: &BudgetKey) {
        let running = self.running(key);
        if let Some(hard) = self.fleet.enforce(key, running) {
            self.namespaces.insert(key.clone(), (hard, running));
        }
    }

    fn apply(&mut self, event: &Event) -> Result<(), Error> {
        let (now, id) = (self.fleet.now, |which: &Index| *which.get(&self.ids));
        match event {
            Event::Allocate { namespace, replicas } => {
                let workload =
                    in_own(&format!("n{namespace}"), workload_of(without_surge(*replicas)));
                self.ids
                    .extend(self.fleet.ledger.allocate(workload.into(), now)?.decision.allocation);
            }
            Event::Restart => {
                self.fleet.restart();
                self.fleet.observe_all();
            }
            Event::Follow => {
                for key in self.namespaces.clone().keys() {
                    self.fleet.ledger.refresh_budget(key, cores(self.running(key)), now);
                    self.enforce(key);
                }
            }
            _ if self.ids.is_empty() => {}
            Event::Budget { which, phase, is_heard } => {
                let mut request = self.fleet.request(id(which));
                request.in_use = cores(self.running(&request.key));
                if let Some(phase) = phase {
                    // An environment has one namespace, but for a move.
                    request.environment =
                        Some(name(&format!("{}-{}", request.key.namespace, request.key.cluster)));
                    request.phase =
                        [BudgetPhase::Steady, BudgetPhase::Paused, BudgetPhase::Rollout(now)]
                            [usize::from(*phase)];
                }
                if self.fleet.get(request.allocation).state.is_live() {
                    self.fleet.ledger.set_budget(&request)?;
                    is_heard.then(|| self.enforce(&request.key));
                }
            }
            Event::Resize(which, replicas) => drop(self.fleet.ledger.resize(
                id(which),
                resize_to(without_surge(*replicas)),
                false,
                now,
            )?),
            Event::Pause(which) => drop(self.fleet.ledger.pause(id(which), now)?),
            Event::Resume(which) => drop(self.fleet.ledger.resume(id(which), None, now)?),
            Event::Release(which) => drop(self.fleet.ledger.release(id(which), now)?),
            Event::Fail(which) => {
                let (_, again) = self.fleet.ledger.report_failure(
                    id(which),
                    String::new(),
                    Fault::Application,
                    true,
                    now,
                )?;
                self.ids.extend(again.and_then(|it| it.decision.allocation));
            }
            Event::Replace(which) => {
                let request = replacing(&self.fleet.get(id(which)));
                self.ids.extend(self.fleet.ledger.allocate(request, now)?.decision.allocation);
            }
            Event::StopPods(which) => {
                self.namespaces.entry(self.fleet.request(id(which)).key).and_modify(|it| it.1 = 0);
            }
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(seeded(500, 20))]

    #[test]
    fn no_order_of_calls_lets_a_tenant_run_more_than_its_quota(events in prop::collection::vec(event(), 1..60)) {
        let mut fleet = Fleet::new(&[&[64], &[64]]);
        fleet.limit(&[("cpu", &QUOTA.to_string())]);
        let mut greedy = Greedy { fleet, ids: Vec::new(), namespaces: BTreeMap::new() };
        for event in &events {
            greedy.apply(event).ok();
            greedy.namespaces.values_mut().for_each(|(hard, running)| *running = (*running).max(*hard));
            let running: i64 = greedy.namespaces.values().map(|it| it.1).sum();
            prop_assert!(running <= QUOTA, "{running} run after {event:?}");
            prop_assert_eq!(greedy.fleet.ledger.audit(), [""; 0]);
        }

        // Once all has ended, nothing is charged.
        for id in greedy.ids.clone() {
            greedy.fleet.ledger.release(id, greedy.fleet.now).ok();
        }
        for budget in Vec::from_iter(greedy.fleet.ledger.budgets().cloned()) {
            greedy.fleet.ledger.end_budget(&budget.key, budget.owner);
        }
        prop_assert_eq!(greedy.fleet.used("cpu"), "0");
    }
}
