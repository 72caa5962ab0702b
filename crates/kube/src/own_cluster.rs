//! The cluster that a program itself is pointed at, found as kubectl finds it.

use std::env;
use std::path::PathBuf;

use kube::Config;

use crate::client::DEADLINE;
use crate::{ClusterError, Dialer, Kubeconfig, KubeconfigError, dialer};

fn listed_kubeconfigs() -> Option<std::ffi::OsString> {
    env::var_os("KUBECONFIG").filter(|list| !list.is_empty())
}

/// Where kubectl would look. Like it, this passes over a listed file that is missing.
pub fn usual_kubeconfigs() -> Result<Vec<PathBuf>, KubeconfigError> {
    let Some(list) = listed_kubeconfigs() else {
        return Ok(vec![env::home_dir().ok_or(KubeconfigError::NoHome)?.join(".kube/config")]);
    };
    let found: Vec<_> = env::split_paths(&list).filter(|path| path.exists()).collect();
    if found.is_empty() {
        return Err(KubeconfigError::NoneExists(list.display().to_string()));
    }
    Ok(found)
}

/// In a pod that has no `KUBECONFIG`, it signs in as the pod's ServiceAccount.
pub async fn connect_to_own_cluster() -> Result<kube::Client, ClusterError> {
    let is_in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let config = if is_in_pod && listed_kubeconfigs().is_none() {
        let mut config = Config::incluster().map_err(|error| {
            ClusterError::Credentials(format!("the pod's ServiceAccount cannot be used: {error}"))
        })?;
        (config.connect_timeout, config.default_retry) = (Some(DEADLINE), false);
        config
    } else {
        let kubeconfig = Kubeconfig::load(&usual_kubeconfigs()?, "")?;
        // The file is the program's own, so its plugin needs nobody's permission.
        let plugin = kubeconfig.user.exec.iter().map(|exec| exec.command.clone());
        Dialer { allowed_commands: plugin.collect(), use_ambient_proxy: true }
            .config(&kubeconfig)?
    };
    Ok(dialer::build(config).await?.client)
}
