//! A cluster that Berth has filled is one that the scheduler can fill too.

use anyhow::Result;
use berth_proto::v1::AllocateRequest;
use berth_testkit::{ControlPlane, NodeSpec};
use serde_json::Value;
use tonic::Code;

use super::{App, stranded};
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

const SEEDS: u64 = 8;
/// Shuffled runs are reported and not judged, so fewer will do.
const SHUFFLED_SEEDS: usize = 4;
const FULL: f32 = 0.85;
const MILLICORES: [usize; 10] = [100, 100, 250, 250, 500, 1000, 2000, 3000, 4000, 6000];

/// SplitMix64, so that a seed means the same applications in every release.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    /// From 100m to 6 cores, with 1 to 4 GiB a core, and 1 to 3 replicas.
    fn app(&mut self, name: &str) -> App {
        let millicores = MILLICORES[self.below(MILLICORES.len())];
        let mebibytes = millicores << self.below(3);
        App::new(name, 1 + self.below(3), &format!("{millicores}m"), &format!("{mebibytes}Mi"))
    }

    fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

fn nodes() -> impl Iterator<Item = NodeSpec> {
    let sizes = [("4", "16Gi"), ("8", "16Gi"), ("8", "32Gi"), ("16", "64Gi"), ("32", "128Gi")];
    let numbered = sizes.into_iter().cycle().take(20).enumerate();
    numbered.map(|(number, (cpu, memory))| NodeSpec::new(&format!("node-{number}"), cpu, memory))
}

/// The applications that Berth places until the cluster is full, in order. It is left empty again.
async fn fill(berth: &Berth, seed: u64) -> Result<Vec<App>> {
    let (mut dice, mut apps, mut ids) = (Dice(seed), Vec::new(), Vec::new());
    for number in 0.. {
        assert!(number < 1000, "seed {seed} does not fill the cluster");
        let app = dice.app(&format!("app-{number}"));
        let request = AllocateRequest { manifests: app.manifest(), ..Default::default() };
        match berth.allocate(request).await {
            Ok(allocation) => ids.push(allocation.id),
            Err(status) if status.code() == Code::ResourceExhausted => continue,
            Err(status) => return Err(status.into()),
        }
        apps.push(app);
        let used = berth.cluster("a").await?.utilisation.unwrap();
        if used.cpu.max(used.memory) >= FULL {
            break;
        }
    }
    futures::future::try_join_all(ids.iter().map(|id| berth.release(id))).await?;
    Ok(apps)
}

/// How many applications had a Pending pod, and how many there were.
async fn judge(
    plane: &ControlPlane,
    fills: &[Vec<App>],
    order: &str,
    mut arrange: impl FnMut(&mut [Value]),
) -> Result<(usize, usize)> {
    let mut pending = 0;
    for apps in fills {
        let mut pods: Vec<_> = apps.iter().flat_map(App::pods).collect();
        arrange(&mut pods);
        pending += stranded(plane, pods).await?.len();
    }
    let all = fills.iter().map(Vec::len).sum();
    let percent = 100.0 * pending as f64 / all as f64;
    println!("{order}: {pending} of {all} applications had a Pending pod ({percent:.1}%)");
    Ok((pending, all))
}

/// `--nocapture` shows the figures.
#[tokio::test]
async fn at_most_one_application_in_a_hundred_is_left_with_a_pending_pod() -> Result<()> {
    let (berth, plane) =
        tokio::try_join!(Berth::start(Mode::Embedded), ControlPlane::start(nodes()))?;
    let _scheduler = plane.start_scheduler()?;
    berth.register(cluster("a"), &plane).await?;
    let mut fills = Vec::new();
    for seed in 1..=SEEDS {
        fills.push(fill(&berth, seed).await?);
    }
    drop(berth);

    let (pending, all) = judge(&plane, &fills, "in order", |_| ()).await?;
    assert!(100 * pending <= all, "{pending} of {all} applications had a Pending pod");

    fills.truncate(SHUFFLED_SEEDS);
    let mut dice = Dice(0);
    judge(&plane, &fills, "shuffled", |pods| dice.shuffle(pods)).await.map(drop)
}
