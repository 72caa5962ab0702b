//! Whether a cluster may be upgraded to a version, and what comes next.

mod facts;

use std::collections::BTreeMap;

use berth_kube::{ClusterClient, ClusterError};
use berth_model::listed;

pub use self::facts::{Budget, Facts, RemovedApi};
use crate::nodes::NodeView;
use crate::read::printable;
use crate::{Minor, Target, Version};

/// A cluster with many tenants has a budget for each, and a reply has a size.
const MAX_BUDGETS_NAMED: usize = 50;

/// What is upgraded next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing is behind the target, or the target is a downgrade.
    None,
    ControlPlane,
    Workers,
}

/// Why an upgrade may not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockerKind {
    /// The target is older than the control plane.
    Downgrade,
    /// It is more than one minor newer.
    SkippedMinor,
    /// A kubelet or a kube-proxy would not work with it.
    Skew,
    /// A disruption budget has fewer healthy pods than it wants.
    DisruptionBudget,
    NodesNotReady,
    /// Something that could block it could not be read.
    Unchecked,
}

/// Something that forbids an upgrade now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub kind: BlockerKind,
    pub message: String,
}

/// Where a cluster stands against a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpgradeCheck {
    /// What is upgraded next, once nothing blocks it.
    pub next_step: Step,
    pub control_plane: Version,
    /// The oldest kubelet among the workers, if there are any.
    pub oldest_worker: Option<Version>,
    pub workers: usize,
    /// How many of them are behind the target.
    pub outdated_workers: usize,
    /// If there are none, the upgrade may start.
    pub blockers: Vec<Blocker>,
    /// What may slow it, or break after it.
    pub warnings: Vec<String>,
}

/// Reads the cluster and judges it. It fails only if the version or the nodes cannot be read.
pub async fn check(client: &ClusterClient, target: Target) -> Result<UpgradeCheck, ClusterError> {
    Ok(judge(&Facts::read(client).await?, target))
}

pub fn judge(facts: &Facts, target: Target) -> UpgradeCheck {
    let control_plane = facts.control_plane;
    let workers = || facts.nodes.iter().filter(|node| !node.is_control_plane);
    let kubelets = || workers().filter_map(kubelet);
    let outdated_workers = kubelets().filter(|version| version.is_behind(target)).count();
    let mut check = UpgradeCheck {
        next_step: if control_plane.is_behind(target) {
            Step::ControlPlane
        } else if outdated_workers > 0 && !control_plane.is_past(target) {
            Step::Workers
        } else {
            Step::None
        },
        control_plane,
        oldest_worker: kubelets().min(),
        workers: workers().count(),
        outdated_workers,
        blockers: Vec::new(),
        warnings: Vec::new(),
    };
    check.judge_step(target);
    // Against a target that cannot be reached, skew would only repeat that for every node.
    if check.blockers.iter().all(|blocker| blocker.kind != BlockerKind::Downgrade) {
        check.judge_kubelets(&facts.nodes, target.series);
        check.judge_kube_proxy(&facts.kube_proxy, target.series);
    }
    check.judge_nodes(&facts.nodes, target);
    check.judge_budgets(&facts.budgets);
    check.judge_apis(&facts.removed_apis, target.series);
    check
}

fn kubelet(node: &NodeView) -> Option<Version> {
    node.system.kubelet_version.parse().ok()
}

/// `None` for an image that is named by its digest alone, or by a tag that is no version.
fn version_of_image(image: &str) -> Option<Version> {
    let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    tag.parse().ok().filter(|version: &Version| version.series.major == 1)
}

fn names(nodes: &[NodeView], is_meant: impl Fn(&NodeView) -> bool) -> Option<String> {
    let names = listed(nodes.iter().filter(|node| is_meant(node)).map(|node| &node.name));
    (!names.is_empty()).then_some(names)
}

/// A sentence for each of the first budgets, and one that counts the rest.
fn each_budget(budgets: Vec<&Budget>, say: impl Fn(&Budget) -> String) -> Vec<String> {
    let rest = budgets.len().saturating_sub(MAX_BUDGETS_NAMED);
    let named = budgets.into_iter().take(MAX_BUDGETS_NAMED).map(say);
    named.chain((rest > 0).then(|| format!("so do {rest} more disruption budgets"))).collect()
}

impl UpgradeCheck {
    fn block(&mut self, kind: BlockerKind, message: String) {
        self.blockers.push(Blocker { kind, message });
    }

    fn judge_step(&mut self, target: Target) {
        let (running, next) = (self.control_plane, self.control_plane.series.next());
        if running.is_past(target) {
            let message = format!("{target} is a downgrade: the control plane runs {running}");
            self.block(BlockerKind::Downgrade, message);
        } else if target.series > next {
            let message =
                format!("{target} skips a minor version: from {running}, upgrade to {next} first");
            self.block(BlockerKind::SkippedMinor, message);
        }
    }

    fn block_for_skew(&mut self, component: &str, series: Minor, target: Minor, which: String) {
        let message = format!(
            "{component} {series} would be out of skew with {target}, since it works with control \
             planes from {series} to {}: {which}",
            series.newest_control_plane(),
        );
        self.block(BlockerKind::Skew, message);
    }

    fn judge_kubelets(&mut self, nodes: &[NodeView], target: Minor) {
        let mut by_series = BTreeMap::<_, Vec<_>>::new();
        for node in nodes {
            if let Some(version) = kubelet(node).filter(|v| !v.series.works_with(target)) {
                by_series.entry(version.series).or_default().push(&node.name);
            }
        }
        for (series, nodes) in by_series {
            self.block_for_skew("kubelet", series, target, listed(nodes));
        }
    }

    fn judge_kube_proxy(&mut self, image: &Result<Option<String>, ClusterError>, target: Minor) {
        let why = match image {
            Ok(None) => return,
            Ok(Some(image)) => match version_of_image(image) {
                Some(Version { series, .. }) if series.works_with(target) => return,
                Some(Version { series, .. }) => {
                    let which = "DaemonSet kube-system/kube-proxy".into();
                    return self.block_for_skew("kube-proxy", series, target, which);
                }
                None => format!("its image {} names none", printable(image)),
            },
            Err(error) => error.to_string(),
        };
        self.warnings.push(format!("kube-proxy's version could not be checked: {why}"));
    }

    fn judge_nodes(&mut self, nodes: &[NodeView], target: Target) {
        if let Some(names) = names(nodes, |node| !node.ready) {
            self.block(BlockerKind::NodesNotReady, format!("some nodes are not ready: {names}"));
        }
        if let Some(names) = names(nodes, |node| kubelet(node).is_none()) {
            self.warnings.push(format!("some nodes report no readable kubelet version: {names}"));
        }
        let lags = |node: &NodeView| {
            node.is_control_plane && kubelet(node).is_some_and(|version| version.is_behind(target))
        };
        if let Some(names) = names(nodes, lags).filter(|_| self.next_step != Step::ControlPlane) {
            self.warnings
                .push(format!("some control plane nodes are still behind {target}: {names}"));
        }
    }

    fn judge_budgets(&mut self, budgets: &Result<Vec<Budget>, ClusterError>) {
        let budgets = match budgets {
            Ok(budgets) => budgets,
            Err(error) => {
                let message = format!("the disruption budgets could not be checked: {error}");
                return self.block(BlockerKind::Unchecked, message);
            }
        };
        // With no pods, as while its workload is paused, it has nothing to keep from eviction.
        let (short, met): (Vec<_>, Vec<_>) =
            budgets.iter().partition(|budget| budget.healthy < budget.wanted && budget.pods > 0);
        let is_short = |Budget { name, healthy, wanted, .. }: &Budget| {
            format!("the disruption budget {name} has {healthy} healthy pods and wants {wanted}")
        };
        for message in each_budget(short, is_short) {
            self.block(BlockerKind::DisruptionBudget, message);
        }
        let tight = met.iter().filter(|budget| budget.allowed == 0 && budget.pods > 0);
        self.warnings.extend(each_budget(tight.copied().collect(), |Budget { name, .. }| {
            format!(
                "the disruption budget {name} allows no disruption, so a drain would wait on it"
            )
        }));
        let stale = met.iter().filter(|budget| !budget.is_current);
        self.warnings.extend(each_budget(stale.copied().collect(), |Budget { name, .. }| {
            format!("the disruption budget {name} has a status that is out of date")
        }));
    }

    fn judge_apis(&mut self, apis: &Result<Vec<RemovedApi>, ClusterError>, target: Minor) {
        match apis {
            Ok(apis) => {
                self.warnings.extend(apis.iter().filter(|api| api.removed_in <= target).map(
                    |RemovedApi { api_version, resource, removed_in }| {
                        format!("{api_version} {resource} is in use, and {removed_in} removes it")
                    },
                ))
            }
            Err(error) => {
                self.warnings
                    .push(format!("the use of removed APIs could not be checked: {error}"));
            }
        }
    }
}
