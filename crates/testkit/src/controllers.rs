//! A real kube-scheduler and kube-controller-manager. Each runs for as long as its handle lives.

use std::fs;

use anyhow::Result;

use crate::programs::component;
use crate::{ControlPlane, Server, User};

impl ControlPlane {
    pub fn start_scheduler(&self) -> Result<Server> {
        self.start_component("kube-scheduler", &[])
    }

    /// Starts the controllers, but for those that would find that the nodes have no kubelets. They
    /// leave objects behind, so this is not for a borrowed control plane.
    pub fn start_controllers(&self) -> Result<Server> {
        self.start_component(
            "kube-controller-manager",
            &[
                "--controllers=*,-node-lifecycle-controller,-taint-eviction-controller",
                "--service-account-private-key-file=accounts.key",
                "--pvclaimbinder-sync-period=1s",
                "--horizontal-pod-autoscaler-sync-period=1s",
                "--root-ca-file=apiserver.crt",
                "--flex-volume-plugin-dir=plugins",
            ],
        )
    }

    fn start_component(&self, program: &str, arguments: &[&str]) -> Result<Server> {
        let (folder, kubeconfig) = (self.folder.path(), format!("{program}.kubeconfig"));
        fs::write(folder.join(&kubeconfig), self.kubeconfig(User::Admin)?.to_string())?;
        let mut command = component(program)?;
        command.current_dir(folder).args(["--kubeconfig", &kubeconfig]).args(arguments);
        command.args(["--secure-port=0", "--leader-elect=false"]);
        command.args(["--kube-api-qps=500", "--kube-api-burst=500"]);
        Server::start(&mut command, &folder.join(format!("{program}.log")))
    }
}
