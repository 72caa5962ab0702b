//! A stand-in for machine-controller and for Cluster API's controllers. It makes MachineSets, Machines
//! and Nodes for MachineDeployments, and replaces machines one at a time. It calls no cloud.

mod crds;
mod reconcile;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::task::JoinHandle;

pub use self::crds::crd;
use self::reconcile::Reconciler;
use crate::ControlPlane;
use crate::kubelet::{items, text};

const KINDS: [&str; 3] = ["MachineDeployment", "MachineSet", "Machine"];

/// A machine API, in one of its versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineApi {
    /// Kubermatic's machine-controller.
    MachineController,
    /// Cluster API before 1.11.
    ClusterApiV1beta1,
    /// Cluster API from 1.11.
    ClusterApiV1beta2,
}

impl MachineApi {
    /// The group and version of its objects.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::MachineController => "cluster.k8s.io/v1alpha1",
            Self::ClusterApiV1beta1 => "cluster.x-k8s.io/v1beta1",
            Self::ClusterApiV1beta2 => "cluster.x-k8s.io/v1beta2",
        }
    }
}

/// What becomes of a group's machines that have no node yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// They get a ready node.
    Join,
    /// They wait.
    Hang,
    /// They fail for good, with this message.
    Fail(String),
}

#[derive(Default)]
struct Shared {
    fates: BTreeMap<String, Fate>,
    last_error: String,
}

/// The running stand-in. It stops when it is dropped.
pub struct MachineController {
    shared: Arc<Mutex<Shared>>,
    task: JoinHandle<()>,
}

impl ControlPlane {
    /// Starts the stand-in on this control plane's MachineDeployments, with their nodes in `workload`.
    pub fn start_machine_controller(
        &self,
        api: MachineApi,
        workload: &ControlPlane,
    ) -> Result<MachineController> {
        let shared = Arc::<Mutex<Shared>>::default();
        let reconciler = Reconciler {
            api,
            host: self.admin_client()?,
            workload: workload.admin_client()?,
            shared: shared.clone(),
        };
        Ok(MachineController { shared, task: tokio::spawn(reconciler.run()) })
    }
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl MachineController {
    /// Decides for a group's machines from now on. Until then, they join.
    pub fn set_fate(&self, group: &str, fate: Fate) {
        lock(&self.shared).fates.insert(group.into(), fate);
    }

    /// The latest call of its own that failed, for a failing test to print.
    pub fn last_error(&self) -> String {
        lock(&self.shared).last_error.clone()
    }
}

impl Drop for MachineController {
    fn drop(&mut self) {
        self.task.abort();
    }
}
