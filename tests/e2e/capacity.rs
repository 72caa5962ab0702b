//! Estimates, simulations and usage through the API, on real control planes.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec};
use fastrand::Rng;
use tonic::Code;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! { usage_is_what_the_clock_allows_and_outlasts_a_crash }

const SEEDS: u64 = 5;
const CLUSTERS: [&str; 3] = ["a", "b", "c"];

fn manifests(dice: &mut Rng, is_apart: bool) -> AllocateRequest {
    let (replicas, cpu, memory) = (dice.u32(1..=2), dice.u32(5..25), dice.u32(1..6));
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}},";
    let apart = if is_apart { apart } else { "" };
    let manifests = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: {replicas}, \
         selector: {{matchLabels: {{app: web}}}}, template: {{metadata: {{labels: {{app: web}}}}, spec: {{{apart} \
         containers: [{{name: web, image: web, resources: {{requests: {{cpu: {cpu}00m, memory: {memory}Gi}}}}}}]}}}}}}}}"
    );
    AllocateRequest { manifests, ..Default::default() }
}

#[tokio::test]
async fn the_estimate_is_what_allocate_admits_and_a_simulated_loss_is_what_a_drain_does()
-> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let planes = tokio::try_join!(
        berth.add(cluster("a"), NodeSpec::several(3, "4", "8Gi")),
        berth.add(cluster("b"), NodeSpec::several(2, "7", "32Gi")),
        berth.add(cluster("c"), NodeSpec::several(4, "3", "12Gi")),
    )?;
    planes.1.add_pod(PodSpec::new("stranger", "2500m", "1Gi").on("node-1")).await?;
    berth.millicores_become("b", [2500, 0, 11_500]).await?;
    let (mut capacity, mut clusters, mut totals) =
        (berth.client.capacity(), berth.client.clusters(), [0; 3]);
    for seed in 0..SEEDS {
        let (dice, mut live) = (&mut Rng::with_seed(seed), Vec::new());
        for _ in 0..dice.u32(6..12) {
            let other = request(dice.i32(1..=2), &format!("{}00m", dice.u32(3..25)));
            live.extend(berth.allocate(other).await.ok().map(|it| it.id));
        }
        let lost = CLUSTERS[dice.usize(..3)];
        let loss = SimulateFleetRequest { lose: format!("name={lost}"), ..Default::default() };
        let simulated = capacity.simulate_fleet(loss).await?.into_inner();
        let drain = DrainClusterRequest { name: lost.into(), ..Default::default() };
        let mut drained = BTreeMap::new();
        for Reassignment { allocation, replacement, .. } in
            clusters.drain_cluster(drain).await?.into_inner().reassignments
        {
            live.extend(replacement.iter().map(|it| it.id.clone()));
            drained.insert(allocation.unwrap().id, replacement.unwrap_or_default().cluster);
        }
        let all = simulated.moved_allocations.into_iter().chain(simulated.stranded_allocations);
        assert_eq!(
            BTreeMap::from_iter(all.map(|it| (it.allocation_id, it.to_cluster))),
            drained,
            "seed {seed}"
        );
        assert_eq!(simulated.displaced as usize, drained.len());
        berth
            .update(Cluster { state: ClusterState::Active.into(), ..cluster(lost) }, &["state"])
            .await?;
        for id in live.split_off(3) {
            berth.release(&id).await?;
        }

        let namespace_each = seed % 2 == 1;
        let namespace = if namespace_each { "" } else { "web" }.into();
        let application = AllocateRequest { namespace, ..manifests(dice, seed < 2) };
        let question =
            EstimateCapacityRequest { application: Some(application.clone()), namespace_each };
        let estimate = capacity.estimate_capacity(question).await?.into_inner();
        let mut admitted = BTreeMap::from(CLUSTERS.map(|it| (it.to_owned(), 0)));
        let refusal = loop {
            let name = format!("copy-{}", live.len());
            let mut copy = AllocateRequest { application: name.clone(), ..application.clone() };
            if namespace_each {
                copy.namespace = name;
            }
            match berth.allocate(copy).await {
                Ok(Allocation { id, cluster, .. }) => {
                    *admitted.get_mut(&cluster).unwrap() += 1;
                    live.push(id);
                }
                Err(refusal) => break refusal,
            }
        };
        assert_eq!(refusal.code(), Code::ResourceExhausted);
        assert_eq!(
            BTreeMap::from_iter(estimate.clusters.into_iter().map(|it| (it.cluster, it.copies))),
            admitted,
            "seed {seed}"
        );
        assert_eq!(estimate.copies, admitted.values().sum::<i32>());
        for id in live {
            berth.release(&id).await?;
        }
        totals = [
            totals[0] + simulated.displaced - simulated.stranded,
            totals[1] + simulated.stranded,
            totals[2] + estimate.copies,
        ];
    }
    assert!(totals.iter().all(|total| *total > 1), "moved, stranded and copies: {totals:?}");
    Ok(())
}

async fn usage_is_what_the_clock_allows_and_outlasts_a_crash(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let node = NodeSpec::new("n", "8", "32Gi").resource("nvidia.com/gpu", "2");
    let _plane = berth.add(cluster("a"), [node]).await?;
    let mut train = component(2, "1500m", "4Gi");
    train.requests.insert("nvidia.com/gpu".into(), "1".into());
    let of_ml = |application: &str, request| AllocateRequest {
        tenant: "ml".into(),
        application: application.into(),
        ..request
    };
    let before = SystemTime::now();
    let id = berth.allocate(of_ml("train", request_for(train))).await?.id;
    let made = SystemTime::now();
    berth.allocate(of_ml("web", request(1, "1"))).await?;
    berth.restart().await?;
    let least = made.elapsed()?.as_secs_f64();
    berth.release(&id).await?;
    let most = before.elapsed()?.as_secs_f64();

    let group_by = vec![UsageGrouping::Application.into()];
    let mut question =
        GetUsageRequest { tenant: "ml".into(), group_by, page_size: 1, ..Default::default() };
    let first = berth.client.capacity().get_usage(question.clone()).await?.into_inner();
    let hours = &first.rows[0].hours;
    for (resource, amount) in
        [("cpu", 3.0), ("memory", 8.0), ("storage", 2.0), ("nvidia.com/gpu", 2.0)]
    {
        let seconds = hours[resource] * 3600.0 / amount;
        // Berth's clock counts whole milliseconds.
        assert!(
            least - 0.001 <= seconds && seconds <= most + 0.001,
            "{resource}: {least} {seconds} {most}"
        );
    }
    question.page_token = first.next_page_token;
    let second = berth.client.capacity().get_usage(question).await?.into_inner();
    assert_eq!((&*second.rows[0].application, &*second.next_page_token), ("web", ""));
    Ok(())
}
