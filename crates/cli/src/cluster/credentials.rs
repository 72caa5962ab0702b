//! Finds a person's kubeconfig, tests it, and exports a stored one.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use berth_kube::{Kubeconfig, KubeconfigError, usual_kubeconfigs};
use berth_proto::v1;
use secrecy::ExposeSecret;
use tonic::{Code, Status};

use super::in_brackets;
use crate::exit::Exit;
use crate::output::{Output, sentence};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct Source {
    /// A kubeconfig, or - for standard input; files that it points to are embedded [default: as
    /// kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use [default: the current one]
    #[arg(long)]
    context: Option<String>,
}

impl Source {
    pub(super) fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub(super) fn load(&self) -> Result<Kubeconfig> {
        let paths =
            self.kubeconfig.clone().map_or_else(usual_kubeconfigs, |path| Ok(vec![path]))?;
        let loaded = Kubeconfig::load(&paths, self.context.as_deref().unwrap_or_default());
        loaded.map_err(|error| match error {
            KubeconfigError::Context { .. } => {
                anyhow!("the kubeconfig {error}\nChoose one with --context.")
            }
            error => anyhow::Error::new(error).context("kubeconfig"),
        })
    }

    pub(super) async fn test(self, berth: &Session, out: Output) -> Result<Exit> {
        let kubeconfig = self.load()?;
        let request = v1::TestConnectionRequest {
            kubeconfig: kubeconfig.to_text().expose_secret().into(),
            context: String::new(),
        };
        let reply = berth.attempt(request, rpc!(clusters.test_connection)).await;
        let reply = reply.map_err(|status| refused(berth, &status, Some(&kubeconfig)))?;
        let text = if reply.connected {
            format!("Connected{}.", in_brackets(&[&reply.provider, &reply.region, &reply.version]))
        } else {
            format!("Not connected. {}", reply.error)
        };
        out.show(&reply, None::<&str>, || vec![sentence(text)])?;
        Ok(if reply.connected { Exit::Done } else { Exit::ClusterUnhealthy })
    }
}

/// The error of a call that carried `kubeconfig`, with the way out if the server will not sign in.
pub(super) fn refused(
    berth: &Session,
    status: &Status,
    kubeconfig: Option<&Kubeconfig>,
) -> anyhow::Error {
    let error = berth.explain(status);
    let is_about_it =
        status.code() == Code::InvalidArgument && status.message().starts_with("kubeconfig");
    if is_about_it && kubeconfig.is_some_and(Kubeconfig::needs_login) {
        anyhow!("{error}\n`berth cluster add NAME --service-account` makes one with your login.")
    } else {
        error
    }
}

pub(super) async fn export(berth: &Session, out: Output, name: String) -> Result<Exit> {
    let request = v1::ExportKubeconfigRequest { name };
    let reply = berth.call(request, rpc!(clusters.export_kubeconfig)).await?;
    out.show_kubeconfig(&reply.kubeconfig)
}
