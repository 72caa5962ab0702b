//! Kubernetes versions, in any vendor's spelling, compared as numbers.

use std::fmt;
use std::str::FromStr;

use berth_model::{Invalid, quote};

/// A release series, such as 1.31.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{major}.{minor}")]
pub struct Minor {
    pub major: u32,
    pub minor: u32,
}

impl Minor {
    /// The series after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self { minor: self.minor.saturating_add(1), ..self }
    }

    /// The newest control plane that a kubelet or a kube-proxy of this series works with. The
    /// oldest is of its own series.
    #[must_use]
    pub fn newest_control_plane(self) -> Self {
        let skew = if self < (Self { major: 1, minor: 25 }) { 2 } else { 3 };
        Self { minor: self.minor.saturating_add(skew), ..self }
    }

    /// Whether a kubelet or a kube-proxy of this series works with `control_plane`.
    pub fn works_with(self, control_plane: Self) -> bool {
        (self..=self.newest_control_plane()).contains(&control_plane)
    }
}

/// What a component runs. A suffix, such as `-eks-113cf36` or `+k3s1`, is dropped: it names a
/// vendor's build, not a pre-release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{series}.{patch}")]
pub struct Version {
    pub series: Minor,
    /// The third number; 0 where there is none.
    pub patch: u32,
}

/// A version to reach. With no patch, any of the series will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub series: Minor,
    pub patch: Option<u32>,
}

impl Version {
    /// Whether it has yet to reach `target`.
    pub fn is_behind(self, target: Target) -> bool {
        self < Self::from(target)
    }

    /// Whether reaching `target` would be a downgrade.
    pub fn is_past(self, target: Target) -> bool {
        self > Self { series: target.series, patch: target.patch.unwrap_or(u32::MAX) }
    }
}

impl From<Target> for Version {
    fn from(Target { series, patch }: Target) -> Self {
        Self { series, patch: patch.unwrap_or(0) }
    }
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let bare = text.trim();
        let bare = bare.strip_prefix(['v', 'V']).unwrap_or(bare);
        let numbers = bare.split(['-', '+', '_']).next().unwrap_or_default().split('.');
        match numbers.map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[major, minor]) => Ok(Self { series: Minor { major, minor }, patch: None }),
            Ok(&[major, minor, patch]) => {
                Ok(Self { series: Minor { major, minor }, patch: Some(patch) })
            }
            _ => Err(Invalid(format!("{} is not a version, such as 1.34 or v1.34.2", quote(text)))),
        }
    }
}

impl FromStr for Version {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.parse::<Target>().map(Self::from)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.patch {
            Some(_) => Version::from(*self).fmt(f),
            None => self.series.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn every_vendors_spelling_is_the_same_version() {
        for text in [
            "1.27.3",
            " V1.27.3\n",
            "v1.27.3-eks-113cf36",
            "v1.27.3-gke.300",
            "v1.27.3+k3s1",
            "v1.27.3+rke2r1",
            "v1.27.3+vmware.1-fips.1",
            "v1.27.3-aliyun.1",
            "1.27.3-do.0",
            "1.27.3_1545",
            "v1.27.3-2+b34d9b3b4c3a2b",
        ] {
            assert_eq!(version(text).to_string(), "1.27.3", "{text}");
        }
        assert_eq!(version("1.27+").to_string(), "1.27.0");
        for bad in
            ["", "v", "1", "1.", "1.x", "latest", "1.2.3.4", "-1.2", "1.2.3x", "1.4294967296"]
        {
            assert!(bad.parse::<Version>().is_err(), "{bad}");
        }
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(version("1.9.11") < version("1.10.0"));
        assert!(version("1.30.9") < version("1.30.10"));
    }

    #[test]
    fn any_patch_meets_a_target_that_names_none() {
        let stands = |target: &str| {
            let (running, target) = (version("1.31.4"), target.parse().unwrap());
            (running.is_behind(target), running.is_past(target))
        };
        assert_eq!(["1.31", "1.31.4"].map(stands), [(false, false); 2]);
        assert_eq!(["1.32", "1.31.5"].map(stands), [(true, false); 2]);
        assert_eq!(["1.30", "1.31.0"].map(stands), [(false, true); 2]);
    }

    #[test]
    fn a_kubelet_may_be_three_minors_behind_or_two_before_1_25_and_never_ahead() {
        let works = |kubelet, plane| version(kubelet).series.works_with(version(plane).series);
        assert!(works("1.25", "1.28") && works("1.24", "1.26") && works("1.30.9", "1.30.1"));
        assert!(!works("1.25", "1.29") && !works("1.24", "1.27") && !works("1.31", "1.30"));
    }
}
