//! Which extended resources are GPUs.

use super::Resources;
use crate::ResourceName;

/// Of every vendor and kind together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpus {
    pub allocatable: i64,
    pub free: i64,
}

impl Gpus {
    /// `None` where there are none.
    pub fn of(free: &Resources, allocatable: &Resources) -> Option<Self> {
        let count = |resources: &Resources| {
            let gpus = resources.extended().filter(|(name, _)| is_gpu(name));
            gpus.fold(0_i64, |sum, (_, units)| sum.saturating_add(units.max(0)))
        };
        Some(Self { allocatable: count(allocatable), free: count(free) })
            .filter(|gpus| gpus.allocatable > 0)
    }
}

/// Device plugins also offer a GPU's memory and cores as resources, and those are not counted.
fn is_gpu(name: &ResourceName) -> bool {
    match name.as_str().split_once('/') {
        Some((_, "gpu" | "gpu.shared") | ("gpu.intel.com", "i915" | "xe")) => true,
        Some(("nvidia.com", kind)) => kind.starts_with("mig-"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_vendors_gpus_count_but_not_their_memory() {
        let of = |names: &[&str]| {
            let mut resources = Resources::default();
            names.iter().for_each(|it| resources.set_extended(&ResourceName::trusted(*it), 2));
            resources
        };
        let others = ["nvidia.com/gpumem", "gpu.intel.com/millicores", "example.com/fpga"];
        let gpus = ["nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "amd.com/gpu", "gpu.intel.com/xe"];
        assert_eq!(Gpus::of(&of(&others), &of(&others)), None);
        assert_eq!(
            Gpus::of(&of(&gpus[..1]), &of(&[&gpus[..], &others].concat())),
            Some(Gpus { allocatable: 8, free: 2 })
        );
    }
}
