//! What Berth may be unable to check on a cluster.

/// It displays as it completes "not checked: ...". Its name is the stable reason of its warning.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    derive_more::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", suffix = "_NOT_CHECKED")]
pub enum Subject {
    #[display("which kinds the cluster serves")]
    Kinds,
    #[display("the namespace's settings")]
    Namespace,
    #[display("ResourceQuotas")]
    Quota,
    #[display("LimitRanges")]
    LimitRange,
    #[display("Pod Security")]
    PodSecurity,
    #[display("what the API server admits")]
    Admission,
    #[display("the RuntimeClass")]
    RuntimeClass,
    #[display("the PriorityClass")]
    PriorityClass,
    #[display("rules about other pods")]
    PodRules,
    #[display("the scheduler's preferences")]
    Preferences,
    #[display("volumes")]
    Volumes,
    #[display("how many volumes a node can attach")]
    AttachLimit,
    #[display("devices")]
    Devices,
    #[display("a device selector")]
    DeviceSelector,
    #[display("the DaemonSets of new nodes")]
    DaemonSets,
    #[display("when its Jobs finish")]
    Jobs,
    #[display("the namespace's tenant label")]
    TenantLabel,
    #[display("its volume claims")]
    Claims,
}
