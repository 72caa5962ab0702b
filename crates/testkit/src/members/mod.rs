//! More API servers on one control plane's etcd, ways to make it fail, and its certificates.

mod certificates;
mod front;

use anyhow::Result;

pub use self::certificates::{Kubeadm, end_of_certificate};
pub use self::front::Front;
use crate::control_plane::client;
use crate::programs::component;
use crate::{ControlPlane, Port, Server, Signal, User};

/// Another API server of a control plane, with the same certificate and the same users.
pub struct Member {
    server: Server,
    port: Port,
}

impl Member {
    /// Where it listens, as `127.0.0.1:port`.
    pub fn address(&self) -> String {
        self.port.to_string()
    }

    /// Signals it: to freeze it, thaw it or kill it.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.server.signal(signal)
    }
}

impl ControlPlane {
    /// Where its first API server listens, as `127.0.0.1:port`.
    pub fn address(&self) -> String {
        self.port.to_string()
    }

    /// Signals etcd: to freeze it, thaw it or kill it.
    pub fn signal_etcd(&mut self, signal: Signal) -> Result<()> {
        self.etcd.signal(signal)
    }

    /// Starts another API server, with more flags.
    pub async fn start_member(&self, flags: &[&str]) -> Result<Member> {
        let (folder, port) = (self.folder.path(), Port::free()?);
        let mut command = component("kube-apiserver")?;
        command.current_dir(folder).args([
            &format!("--etcd-servers=http://{}", self.etcd_ports[0]),
            &format!("--secure-port={}", port.number()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
            "--token-auth-file=tokens.csv",
            "--client-ca-file=client.crt",
            "--authorization-mode=RBAC",
            "--service-account-issuer=berth-testkit",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--allow-privileged",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]);
        let log = folder.join(format!("member-{}.log", port.number()));
        let mut server = Server::start(command.args(flags), &log)?;

        let mut kubeconfig = self.kubeconfig(User::Admin)?;
        kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{port}").into();
        let client = client(kubeconfig)?;
        let is_ready = async || {
            Ok(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?)
        };
        server.until(is_ready).await?;
        Ok(Member { server, port })
    }
}
