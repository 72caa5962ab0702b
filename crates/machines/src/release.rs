//! An exact version for machines to install.

use berth_health::{Target, Version};
use berth_model::{Invalid, quote};

/// A version, with the suffix by which k3s, RKE2 and others name their builds.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{version}{suffix}")]
pub struct Release {
    pub version: Version,
    suffix: String,
}

impl Release {
    /// Reads `1.34.2` or `v1.34.2+k3s1`. `None` is a series alone, such as `1.34`.
    pub fn parse(text: &str) -> Result<Option<Self>, Invalid> {
        let (target, text): (Target, _) = (text.parse()?, text.trim());
        let suffix = text.find(['-', '+', '_']).map_or("", |start| &text[start..]);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
        let is_whole = suffix.ends_with(|c: char| c.is_ascii_alphanumeric());
        if !suffix.is_empty() && (suffix.len() > 64 || !is_whole || !suffix.chars().all(is_plain)) {
            let problem = format!("{} is not a version, such as 1.34.2", quote(text));
            return Err(Invalid(problem));
        }
        Ok(target.patch.map(|_| Self { version: target.into(), suffix: suffix.into() }))
    }

    /// What kubelets install to match an API server. A suffix such as `-eks-113cf36` names a build
    /// of the server alone, and is dropped.
    pub(crate) fn of_server(git_version: &str) -> Option<Self> {
        let mut release = Self::parse(git_version).ok()??;
        if !release.suffix.starts_with('+') {
            release.suffix.clear();
        }
        Some(release)
    }

    pub(crate) fn has_suffix(&self) -> bool {
        !self.suffix.is_empty()
    }

    /// Like [`Self::parse`], where the control plane's own series stands for its release.
    pub(crate) fn resolve(text: &str, control_plane: &Self) -> Result<Self, Invalid> {
        let series = text.parse::<Target>()?.series;
        match Self::parse(text)? {
            Some(release) => Ok(release),
            None if series == control_plane.version.series => Ok(control_plane.clone()),
            None => Err(Invalid(format!(
                "machines install an exact version: name the patch too, as in {series}.1"
            ))),
        }
    }

    /// The version that a caller wants for kubelets, if they can run it under `control_plane`.
    pub(crate) fn for_kubelet(text: &str, control_plane: &Self) -> Result<Self, Invalid> {
        let (wanted, running): (Target, _) = (text.parse()?, control_plane.version);
        if running.is_behind(wanted) {
            return Err(Invalid(format!(
                "{wanted} is newer than the control plane, which runs {running}"
            )));
        }
        if !wanted.series.works_with(running.series) {
            return Err(Invalid(format!(
                "{wanted} is out of skew: it works with control planes up to {}, and this one \
                 runs {running}",
                wanted.series.newest_control_plane()
            )));
        }
        Self::resolve(text, control_plane)
    }
}

/// Whether the version that an object states has yet to reach `target`. One that cannot be read has.
pub(crate) fn lags(stated: &str, target: Target) -> bool {
    !stated.parse().is_ok_and(|version: Version| !version.is_behind(target))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn under(server: &str, wanted: &str) -> String {
        let release = Release::for_kubelet(wanted, &Release::of_server(server).unwrap());
        release.map_or_else(|error| error.0, |release| release.to_string())
    }

    #[test]
    fn a_distributions_suffix_is_kept_and_a_hosted_servers_is_not() {
        assert_eq!(under("v1.31.4+rke2r1", "1.31"), "1.31.4+rke2r1");
        assert_eq!(under("v1.31.4-eks-113cf36", "v1.31"), "1.31.4");
        assert_eq!(under("v1.31.4", " v1.30.9+k3s1\n"), "1.30.9+k3s1");
    }

    #[test]
    fn a_kubelet_is_exact_never_newer_and_within_skew() {
        assert_eq!(under("v1.31.4", "1.28.0"), "1.28.0");
        for (wanted, cause) in [
            ("1.31.5", "newer than the control plane"),
            ("1.32", "newer than the control plane"),
            ("1.27.9", "out of skew"),
            ("1.30", "name the patch"),
            ("latest", "not a version"),
            ("1.31.2-; reboot", "not a version"),
            ("1.31.2+", "not a version"),
        ] {
            assert!(under("v1.31.4", wanted).contains(cause), "{wanted}");
        }
    }
}
