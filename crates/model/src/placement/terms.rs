//! What a placement says besides its workload.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::allocation::Workload;
use crate::demand::{Component, Runs};
use crate::{ComponentName, Error, listed, quote};

/// All of a placement's allocations are made in one commit.
pub const MAX_CLUSTERS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub abandons_volumes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_timeout: Option<Duration>,
    pub min_clusters: usize,
    pub max_clusters: usize,
    /// A key for [`crate::cluster::Cluster::label`]. The clusters that have one value are a domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_by: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub divide: BTreeSet<ComponentName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover_after: Option<Duration>,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            abandons_volumes: false,
            wait_timeout: None,
            min_clusters: 1,
            max_clusters: 1,
            spread_by: None,
            divide: BTreeSet::new(),
            failover_after: None,
        }
    }
}

impl Terms {
    pub(super) fn check(&self, workload: &Workload) -> Result<(), Error> {
        let Self { min_clusters: min, max_clusters: max, .. } = *self;
        for (field, count) in [("spec.min_clusters", min), ("spec.max_clusters", max)] {
            if !(1..=MAX_CLUSTERS).contains(&count) {
                return Err(Error::invalid(field, format!("must be from 1 to {MAX_CLUSTERS}")));
            }
        }
        if max < min {
            let problem = format!("{max} is below the min_clusters of {min}");
            return Err(Error::invalid("spec.max_clusters", problem));
        }
        let components = workload.demand.components();
        let check = |name| check_divisible(components, name, min);
        self.divide.iter().try_for_each(check).map_err(|it| Error::invalid("spec.divide", it))?;

        let fails_over = self.failover_after.is_some();
        let uprooting =
            [("spec.preemptible", workload.is_preemptible), ("spec.failover_after", fails_over)];
        if let Some((field, _)) = uprooting.into_iter().find(|(_, is_set)| *is_set)
            && (workload.demand.has_volumes() && !self.abandons_volumes)
        {
            let problem =
                "it has volumes, whose data would stay behind: set abandon_volumes to allow that";
            return Err(Error::invalid(field, problem));
        }
        if fails_over && workload.pods.is_none() {
            let problem = "needs a namespace, in which Berth sees the new pods";
            return Err(Error::invalid("spec.failover_after", problem));
        }
        Ok(())
    }
}

fn check_divisible(all: &[Component], name: &ComponentName, clusters: usize) -> Result<(), String> {
    let Some(component) = all.iter().find(|it| it.name == *name) else {
        let names = listed(all.iter().filter(|it| it.has_pods()).map(|it| &it.name));
        return Err(format!(
            "{} is none of its components, which are {names}",
            quote(name.as_str())
        ));
    };
    let replicas = component.replicas as usize;
    if component.is_daemon {
        Err(format!("{name} has a replica on each node, so there is none to share out"))
    } else if component.runs.is_some_and(|it| it != Runs::Always) {
        Err(format!("{name} is a Job, which each cluster runs whole"))
    } else if (1..clusters).contains(&replicas) {
        Err(format!("{name} has {replicas} replica(s), and each of {clusters} clusters needs one"))
    } else {
        Ok(())
    }
}
