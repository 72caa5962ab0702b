//! Signs in as the person at the command line, as kubectl would. The server never does this.

use std::io::{self, IsTerminal};
use std::net::IpAddr;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_model::quote;
use http::Uri;
use serde::Deserialize;
use serde_json::json;

use super::Kubeconfig;
use super::format::{Cluster, Exec};
use crate::{ClusterClient, ClusterError, Dialer};

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Issued {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Kubeconfig {
    /// A client with the person's own rights. Their credential plugin runs once, with their
    /// environment and terminal, and for as long as it needs, since it may be waiting for them.
    pub async fn sign_in(&self) -> Result<ClusterClient, ClusterError> {
        let kubeconfig = self.clone();
        let kubeconfig = tokio::task::spawn_blocking(|| kubeconfig.with_issued_credentials()).await;
        let kubeconfig = kubeconfig.unwrap_or_else(|error| Err(error.to_string()));
        let dialer = Dialer { use_ambient_proxy: !self.is_on_this_machine(), ..Dialer::default() };
        dialer.connect(&kubeconfig.map_err(ClusterError::Credentials)?).await
    }

    /// kubectl takes no proxy from the environment for such a server.
    fn is_on_this_machine(&self) -> bool {
        let url = self.cluster.server.trim().parse::<Uri>().unwrap_or_default();
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    fn with_issued_credentials(mut self) -> Result<Self, String> {
        let user = &mut self.user;
        if let Some(mut provider) = user.auth_provider.take() {
            user.token =
                provider.config.remove("id-token").flatten().ok_or(
                    "the auth-provider has no id-token: run any kubectl command to get one",
                )?;
        }
        let has_own = !user.token.is_empty() || !user.client_certificate_data.is_empty();
        if let Some(exec) = user.exec.take().filter(|_| !has_own) {
            let issued = run(&exec, &self.cluster)?;
            let encoded = |pem: Option<String>| STANDARD.encode(pem.unwrap_or_default());
            user.token = issued.token.unwrap_or_default();
            user.client_certificate_data = encoded(issued.client_certificate_data);
            user.client_key_data = encoded(issued.client_key_data);
        }
        Ok(self)
    }
}

fn run(exec: &Exec, cluster: &Cluster) -> Result<Issued, String> {
    let is_interactive = exec.interactive_mode != "Never" && io::stdin().is_terminal();
    let mut spec = json!({"interactive": is_interactive});
    if exec.provide_cluster_info {
        spec["cluster"] = json!(cluster);
    }
    let request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    let plugin = format!("the credential plugin {}", quote(&exec.command));
    let output = Command::new(&exec.command)
        .args(exec.arguments())
        .envs(exec.env.iter().map(|variable| (&variable.name, &variable.value)))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            format!("cannot run {plugin}: {error}\n{}", exec.install_hint).trim_end().to_owned()
        })?;
    if !output.status.success() {
        return Err(format!("{plugin} ended with {}", output.status));
    }
    // Some plugins answer in YAML. The parsers' messages would quote the answer.
    let answer = serde_json::from_slice::<ExecCredential>(&output.stdout).ok();
    (answer.or_else(|| serde_saphyr::from_slice(&output.stdout).ok()))
        .map(|answer| answer.status)
        .filter(|issued| issued.token.is_some() || issued.client_certificate_data.is_some())
        .ok_or_else(|| format!("{plugin} gave neither a token nor a certificate"))
}
