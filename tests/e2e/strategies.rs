//! The seven strategies, and the thresholds that come before them.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec};
use tonic::Code;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    round_robin_rotates_and_weights_share_the_turns_exactly
    each_scored_strategy_matches_its_formula
    a_cluster_at_a_threshold_takes_nothing_more
}

async fn round_robin_rotates_and_weights_share_the_turns_exactly(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let _planes = berth.add_three().await?;
    for (name, weight) in [("a", 3), ("b", 2)] {
        berth.update(Cluster { weight: Some(weight), ..cluster(name) }, &[]).await?;
    }
    let turns = async |name: &str, strategy: Strategy, count| -> Result<String> {
        berth
            .create_pool(Pool { strategy: strategy.into(), ..pool(name, &["a", "b", "c"]) })
            .await?;
        let small = AllocateRequest { pool: name.into(), ..Default::default() };
        let mut turns = String::new();
        for _ in 0..count {
            let foretold = berth.dry_run(small.clone()).await?.cluster;
            assert_eq!(berth.allocate(small.clone()).await?.cluster, foretold);
            turns += &foretold;
        }
        Ok(turns)
    };
    assert_eq!(turns("plain", Strategy::RoundRobin, 7).await?, "abcabca");
    let weighted = turns("weighted", Strategy::WeightedRoundRobin, 60).await?;
    assert_eq!(["a", "b", "c"].map(|name| weighted.matches(name).count()), [30, 20, 10]);
    Ok(())
}

/// The request needs 2 cores, 8Gi, 2 pod slots and 10Gi of storage.
///
/// | | r(cpu) | r(memory) | r(storage) | r(pods) | room | cpu | memory | pods | apps | load | crowd |
/// |-|-|-|-|-|-|-|-|-|-|-|-|
/// | a | .4 | .6 | .7 | 1 | .62 | 8/16 | 16/64 | 4/440 | 0 | .264318 | 0 |
/// | b | .6 | .6 | .5 | 1 | .67 | 4/16 | 16/64 | 2/220 | 2 | .178818 | 1.5 |
/// | c | 1 | .3875 | .7 | 1 | .755625 | 1/32 | 1/32 | 1/110 | 1 | .024693 | .75 |
async fn each_scored_strategy_matches_its_formula(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let (a, _b, _c) = tokio::try_join!(
        berth.add(
            Cluster { region: "eu".into(), ..cluster("a") },
            NodeSpec::several(4, "4", "16Gi")
        ),
        berth.add(
            Cluster { weight: Some(2), storage_capacity: "100Gi".into(), ..cluster("b") },
            NodeSpec::several(2, "8", "32Gi")
        ),
        berth.add(cluster("c"), NodeSpec::several(1, "32", "32Gi")),
    )?;
    for node in ["node-1", "node-2", "node-3", "node-4"] {
        a.add_pod(PodSpec::new(node, "2", "4Gi").on(node)).await?;
    }
    berth.millicores_become("a", [8000, 0, 8000]).await?;
    let with_storage =
        |storage: &str, component| request_for(Component { storage: storage.into(), ..component });
    for _ in 0..2 {
        berth.allocate(pinned("b", with_storage("25Gi", component(1, "2", "8Gi")))).await?;
    }
    berth.allocate(pinned("c", request(1, "1"))).await?;

    let table = [
        (Strategy::Unspecified, [("b", 265.5), ("c", 174.8125), ("a", 162.0)]),
        (Strategy::WeightedResource, [("b", 265.5), ("c", 174.8125), ("a", 162.0)]),
        (Strategy::LeastLoaded, [("c", 1_147.905_682), ("b", 1_114.618_182), ("a", 1_097.568_182)]),
        (Strategy::RegionBased, [("a", 393.0), ("b", 199.0), ("c", 162.593_75)]),
        (Strategy::LeastApps, [("a", 0.62), ("c", -0.244_375), ("b", -1.33)]),
        (Strategy::BinPack, [("a", 0.264_318), ("b", 0.178_818), ("c", 0.024_693)]),
    ];
    for (strategy, expected) in table {
        let request = AllocateRequest {
            strategy: strategy.into(),
            preferred_region: "eu".into(),
            ..with_storage("10Gi", component(2, "1", "4Gi"))
        };
        let reply = berth.try_allocate(request).await?;
        let candidates = reply.decision.unwrap().candidates;
        let scores: Vec<_> = candidates
            .iter()
            .map(|c| (c.cluster.as_str(), (c.score * 1e6).round() / 1e6))
            .collect();
        assert_eq!(scores, expected, "{strategy:?}");
        assert_eq!(reply.warnings.is_empty(), strategy == Strategy::RegionBased);
        assert_eq!(berth.release(&reply.allocation.unwrap().id).await?.cluster, expected[0].0);
    }
    Ok(())
}

async fn a_cluster_at_a_threshold_takes_nothing_more(mode: Mode) -> Result<()> {
    let berth = Berth::start_with(mode, &[("BERTH_MEMORY_THRESHOLD", "0.5")]).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "10", "10Gi")).await?;
    for (first, why) in [
        (component(1, "8499m", "0"), "cpu utilisation is 85%, and the threshold is 85%"),
        (component(1, "0", "5119Mi"), "memory utilisation is 50%, and the threshold is 50%"),
        (component(93, "0", "0"), "pod utilisation is 85.5%, and the threshold is 85%"),
    ] {
        let last = request_for(component(1, "1m", "1Mi"));
        let held = [berth.allocate(request_for(first)).await?, berth.allocate(last.clone()).await?];
        let status = berth.allocate(last).await.unwrap_err();
        assert!(
            status.code() == Code::ResourceExhausted && status.message().contains(why),
            "{status}"
        );
        for allocation in held {
            berth.release(&allocation.id).await?;
        }
    }
    Ok(())
}
