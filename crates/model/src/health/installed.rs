//! What is checked in a cluster: what its operator lists, and what bootstrap installed.

use std::collections::BTreeSet;

use super::addon::{Addon, AddonTarget, WorkloadRef};
use super::settings::CheckSettings;
use crate::ComponentName;
use crate::cluster::{Bootstrap, Cluster, InstalledWorkload};

const CATEGORY: &str = "bootstrap";

impl Cluster {
    /// What its prober is to check.
    pub fn check_settings(&self) -> CheckSettings {
        self.settings.checks.clone().with_installed(self.installed_addons())
    }

    /// An add-on for each installed workload, unless they are being removed.
    pub fn installed_addons(&self) -> Vec<Addon> {
        let installation =
            self.installation.as_ref().filter(|_| self.bootstrap != Bootstrap::Removing);
        installation.map(|installation| addons(&installation.workloads)).unwrap_or_default()
    }
}

fn addons(workloads: &[InstalledWorkload]) -> Vec<Addon> {
    let mut taken = BTreeSet::new();
    let addon = |InstalledWorkload { kind, namespace, name }: &InstalledWorkload| {
        let workload = WorkloadRef::new(kind.parse().ok()?, namespace.clone(), name).ok()?;
        Some(Addon {
            name: ComponentName::unique(&name.replace('.', "-"), &mut taken)
                .as_str()
                .parse()
                .ok()?,
            category: CATEGORY.parse().ok(),
            required: false,
            target: Some(AddonTarget::Workload(workload)),
        })
    };
    workloads.iter().filter_map(addon).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_installed_workload_gets_a_name_of_its_own() {
        let workloads =
            [("Deployment", "a", "logs"), ("DaemonSet", "b", "logs"), ("StatefulSet", "a", "x.y")];
        let workloads = workloads.map(|(kind, namespace, name)| InstalledWorkload {
            kind: kind.into(),
            namespace: namespace.parse().unwrap(),
            name: name.into(),
        });
        let spelled = |addon: Addon| format!("{} {}", addon.name, addon.target.unwrap());
        assert_eq!(
            addons(&workloads).into_iter().map(spelled).collect::<Vec<_>>(),
            ["logs deployment/a/logs", "logs-2 daemonset/b/logs", "x-y statefulset/a/x.y"]
        );
    }
}
