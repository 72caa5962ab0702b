//! The workloads that are in a namespace, and which of them each pod belongs to.

use std::collections::{HashMap, HashSet};

use berth_kube::objects::{ObjectError, ObjectExt, Objects};
use berth_kube::workloads::{Kind, Workload};
use berth_model::Namespace;
use strum::VariantArray;

use super::stage::Wave;

/// Every object of the kinds that make pods, and the pods.
pub(super) struct Workloads(Vec<Workload>);

/// What is at the top of a pod's chain of controllers.
pub(super) enum RootOwner<'a> {
    /// A workload that nothing controls. For a bare pod, that is itself.
    Workload(&'a Workload),
    /// A workload that has been deleted.
    Gone,
    /// An operator, whose kinds Berth does not know.
    Unknown,
}

impl RootOwner<'_> {
    pub(super) fn is_deleted(&self) -> bool {
        match self {
            Self::Workload(live) => live.is_terminating(),
            Self::Gone => true,
            Self::Unknown => false,
        }
    }
}

impl Workloads {
    pub(super) async fn read(
        objects: &Objects,
        namespace: &Namespace,
    ) -> Result<Self, ObjectError> {
        let mut found = Vec::new();
        // Owners are read after what they own, so that a new one is not taken for a deleted one.
        for kind in Kind::VARIANTS.iter().rev() {
            found.extend(objects.workloads(*kind, Some(namespace.as_str()), "").await?);
        }
        Ok(Self(found))
    }

    /// Those of a wave that nothing controls.
    pub(super) fn of_wave(&self, wave: Wave) -> Vec<&Workload> {
        self.0.iter().filter(|it| it.controller().is_none() && Wave::of_live(it) == wave).collect()
    }

    /// The Jobs that a wave's CronJobs have started.
    pub(super) fn cron_runs(&self, wave: Wave) -> Vec<&Workload> {
        let owners: HashSet<_> = self.of_wave(wave).into_iter().map(|it| it.uid_str()).collect();
        let jobs = self.0.iter().filter(|live| live.kind() == Kind::Job);
        jobs.filter(|job| job.controller().is_some_and(|by| owners.contains(&*by.uid))).collect()
    }

    pub(super) fn running_pods(&self) -> impl Iterator<Item = (&Workload, RootOwner<'_>)> {
        let by_uid: HashMap<_, _> = self.0.iter().map(|live| (live.uid_str(), live)).collect();
        let pods = self.0.iter().filter(|live| live.kind() == Kind::Pod && !live.is_finished());
        pods.map(move |pod| {
            let (mut last, mut seen) = (pod, HashSet::new());
            while let Some(owner) = last.controller().filter(|_| seen.insert(last.uid_str())) {
                match (by_uid.get(&*owner.uid), Kind::of(&owner.api_version, &owner.kind)) {
                    (Some(found), _) => last = found,
                    (None, Some(_)) => return (pod, RootOwner::Gone),
                    (None, None) => return (pod, RootOwner::Unknown),
                }
            }
            (pod, RootOwner::Workload(last))
        })
    }
}
