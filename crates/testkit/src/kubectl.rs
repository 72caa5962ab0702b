//! The real kubectl, as an administrator of a control plane.

use std::fs::{self, File};

use anyhow::Result;
use tempfile::TempDir;

use crate::{ControlPlane, User, output_of, tool};

impl ControlPlane {
    /// `arguments` are separated by spaces, and `input` is what it reads for `-f -`.
    pub fn kubectl(&self, arguments: &str, input: &str) -> Result<String> {
        let files = TempDir::new_in(&self.folder)?;
        fs::write(files.path().join("kubeconfig"), self.kubeconfig(User::Admin)?.to_string())?;
        fs::write(files.path().join("input"), input)?;
        let mut kubectl = tool("kubectl")?;
        kubectl.env("HOME", self.folder.path()).env("KUBECONFIG", files.path().join("kubeconfig"));
        output_of(kubectl.args(arguments.split(' ')).stdin(File::open(files.path().join("input"))?))
    }
}
