//! What a caller should know about the objects in its manifests, whatever the cluster.

/// They are reported in the order of the variants, whose names are their warnings' stable reasons.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    derive_more::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Concern {
    #[display("may run pods, which are not counted: the kind is unknown")]
    UnknownWorkload,
    #[display("its pods are not counted: Berth finds no template for them")]
    NoTemplate,
    #[display(
        "its pods are counted, but may have volumes or scheduling rules that Berth does not see"
    )]
    PartlyDescribed,
    #[display(
        "a container with no cpu or memory request counts as none, unless a LimitRange gives it one"
    )]
    NoRequests,
    #[display("suspended, so counted as no pods")]
    Suspended,
    #[display("not counted: a Helm hook that no install or upgrade runs")]
    HelmHook,
    #[display("given more than once; the last one counts")]
    Repeated,
    #[display("autoscaling is not modelled; workloads count as written")]
    Autoscaler,
    #[display("autoscaled, and counted at its minimum; count_max_replicas counts the maximum")]
    CountedAtMinimum,
    #[display("nodeName is set, so only a node of that name fits")]
    NodeName,
    #[display("has another schedulerName, but is judged by kube-scheduler's rules")]
    Scheduler,
    #[display("schedulingGates are ignored: the pods count at once")]
    SchedulingGates,
    #[display("its ephemeral volumes count once, not once for each node")]
    DaemonStorage,
}

impl Concern {
    pub(super) fn is_unchecked(self) -> bool {
        matches!(
            self,
            Self::UnknownWorkload
                | Self::NoTemplate
                | Self::PartlyDescribed
                | Self::Autoscaler
                | Self::Scheduler
                | Self::SchedulingGates
                | Self::DaemonStorage
        )
    }
}
