//! What keeps a replica off a node that suits it and has the room.

/// It displays as it follows a number of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub(crate) enum Violation {
    /// With its own demand's pods.
    #[display("ruled out by an anti-affinity or a host port among its own pods")]
    Avoidance,
    #[display("ruled out by its anti-affinity to other pods")]
    Avoided,
    #[display("ruled out by another pod's anti-affinity")]
    Repelled,
    #[display("with host port {_0} taken")]
    Port(u32),
    #[display("ruled out by its pod affinity")]
    Affinity,
    #[display("ruled out by its topology spread")]
    Spread,
    #[display("out of reach of its volume")]
    VolumeElsewhere,
    #[display("outside its StorageClass's allowed topologies")]
    ClassElsewhere,
    #[display("with no free PersistentVolume for it")]
    NoVolume,
    #[display("ruled out by a ReadWriteOncePod claim that another pod has")]
    SinglePodClaim,
    #[display("ruled out by a single-node claim that is mounted elsewhere")]
    SingleNodeClaim,
    #[display("at the limit of attached volumes")]
    AttachLimit,
    #[display("without the free devices that it claims")]
    Devices,
}
