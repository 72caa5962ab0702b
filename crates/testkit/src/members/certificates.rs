//! Certificates as the real kubeadm makes and lists them, and as openssl reads them.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

use crate::{output_of, tool};

/// When openssl says that the first certificate in a PEM file ends.
pub fn end_of_certificate(file: &Path) -> Result<SystemTime> {
    let mut openssl = tool("openssl")?;
    openssl.args(["x509", "-noout", "-enddate", "-dateopt", "iso_8601", "-in"]).arg(file);
    let line = output_of(&mut openssl)?;
    let end: k8s_openapi::jiff::Timestamp = line.trim().trim_start_matches("notAfter=").parse()?;
    Ok(end.into())
}

/// A folder with a control plane node's certificates. No server uses them.
pub struct Kubeadm {
    folder: TempDir,
    /// The folder's path as kubeadm sees it. It is empty where kubeadm is confined there.
    root: String,
}

impl Kubeadm {
    /// Has kubeadm make them, each but the authorities' for `days`.
    pub fn init(days: u32) -> Result<Self> {
        let folder = TempDir::with_prefix("kubeadm-")?;
        // kubeadm also looks in /etc/kubernetes, where only root may read, so root is confined.
        let is_root = rustix::process::geteuid().is_root();
        let root = if is_root { String::new() } else { folder.path().display().to_string() };
        let init = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
            "nodeRegistration": {"name": "cp-1", "criSocket": format!("unix://{root}/none.sock")},
        });
        let cluster = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "kubernetesVersion": "v1.34.0",
            "certificatesDir": format!("{root}/pki"),
            "certificateValidityPeriod": format!("{}h", days * 24),
            "encryptionAlgorithm": "ECDSA-P256",
        });
        fs::write(folder.path().join("kubeadm.yaml"), format!("{init}\n---\n{cluster}\n"))?;
        let kubeadm = Self { folder, root };
        kubeadm.run("init phase certs all").map(|_| kubeadm)
    }

    /// What `kubeadm certs check-expiration` prints as `text` or `json`.
    pub fn check_expiration(&self, format: &str) -> Result<String> {
        self.run(&format!("certs check-expiration --kubeconfig=none -o {format}"))
    }

    /// When openssl says that one ends, such as `ca` or `etcd/peer`.
    pub fn end_of(&self, certificate: &str) -> Result<SystemTime> {
        end_of_certificate(&self.folder.path().join(format!("pki/{certificate}.crt")))
    }

    fn run(&self, arguments: &str) -> Result<String> {
        let (Self { folder, root }, mut command) = (self, tool("kubeadm")?);
        command.current_dir(folder).env("HOME", format!("{root}/home")).args(arguments.split(' '));
        command.args(root.is_empty().then(|| format!("--rootfs={}", folder.path().display())));
        output_of(command.arg(format!("--config={root}/kubeadm.yaml")))
    }
}
