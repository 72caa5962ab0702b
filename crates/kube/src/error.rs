//! Why a call on a cluster failed, by the step that failed.

use std::error::Error;
use std::io;
use std::time::Duration;

use rustls::pki_types::InvalidDnsNameError;
use tokio::time::error::Elapsed;

use crate::client::DEADLINE;
use crate::throttling;

/// A failed call on a cluster. Its text starts with the step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// The host's name does not resolve.
    #[error("name: {0}")]
    Name(String),
    /// Nothing answers at the address, or not in time.
    #[error("route: {0}")]
    Route(String),
    #[error("TLS: {0}")]
    Tls(String),
    /// The server does not know the user, or the credentials could not be had.
    #[error("credentials: {0}")]
    Credentials(String),
    #[error("permission: the user may not {0}")]
    Permission(String),
    /// The server no longer has the version that a watch or a list was to go on from.
    #[error("server: the history needed to {0} has expired")]
    Expired(String),
    /// A 429, with how long the server asked to be left alone.
    #[error("server: status 429 on the request to {action}")]
    Throttled { action: String, wait: Duration },
    /// The server failed with a status from 500 up, which need not happen again.
    #[error("server: status {code} on the request to {action}")]
    Failing { action: String, code: u16 },
    /// The server answered with another error, or not as an API server does.
    #[error("server: {0}")]
    Server(String),
}

impl From<crate::KubeconfigError> for ClusterError {
    fn from(error: crate::KubeconfigError) -> Self {
        Self::Credentials(error.to_string())
    }
}

/// The error and its causes, those inside an [`io::Error`] too, which `source` skips.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| {
        match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(inner) => Some(inner as &(dyn Error + 'static)),
            None => error.source(),
        }
    })
}

impl ClusterError {
    /// `action` completes "the user may not ...".
    pub(crate) fn of_status(code: u16, action: &str) -> Self {
        match code {
            401 => Self::Credentials("the server refused them".into()),
            403 => Self::Permission(action.into()),
            410 => Self::Expired(action.into()),
            429 => Self::Throttled { action: action.into(), wait: throttling::USUAL_WAIT },
            500.. => Self::Failing { action: action.into(), code },
            _ => Self::Server(format!("status {code} on the request to {action}")),
        }
    }

    pub(crate) fn of_response<B>(response: &http::Response<B>, action: &str) -> Self {
        match throttling::retry_after(response) {
            Some(wait) => Self::Throttled { action: action.into(), wait },
            None => Self::of_status(response.status().as_u16(), action),
        }
    }

    /// How long the server asked to be left alone, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Throttled { wait, .. } = self { Some(*wait) } else { None }
    }

    /// Whether the same request may succeed later, with the same credentials.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Name(_) | Self::Route(_) | Self::Throttled { .. } | Self::Failing { .. }
        )
    }

    pub fn silent(deadline: Duration, action: &str) -> Self {
        Self::Route(format!("no answer in {} s to the request to {action}", deadline.as_secs()))
    }

    pub(crate) fn undecodable(action: &str) -> Self {
        Self::Server(format!("the answer to the request to {action} is not the Kubernetes API's"))
    }

    /// kube's own text is never used: it may quote a reply, or a credential plugin's output.
    pub fn of(error: &kube::Error, action: &str) -> Self {
        match error {
            kube::Error::Api(status) => Self::of_status(status.code, action),
            kube::Error::SerdeError(_) => Self::undecodable(action),
            kube::Error::Auth(_) => Self::Credentials("the credential plugin failed".into()),
            kube::Error::RustlsTls(_) => Self::Tls(
                "the credential plugin's certificate or key cannot be used: it must be of X.509 \
                 version 3, with a key of RSA, P-256, P-384 or Ed25519"
                    .into(),
            ),
            // The connection's own deadline, which may pass before the call's or together with it.
            kube::Error::Service(_) if causes(error).any(|cause| cause.is::<Elapsed>()) => {
                Self::silent(DEADLINE, action)
            }
            kube::Error::Service(_) | kube::Error::HyperError(_) => Self::of_transport(error),
            _ => Self::Server(format!("the request to {action} could not be made or read")),
        }
    }

    pub(crate) fn of_transport(error: &(dyn Error + 'static)) -> Self {
        let root = causes(error).last().unwrap_or(error).to_string();
        // The connectors' error types are private, so they are known by their words.
        let says = |start| causes(error).any(|cause| cause.to_string().starts_with(start));
        let is_proxy = says("tunnel error") || says("SOCKS error");
        let at_fault =
            |problem| if is_proxy { format!("at the proxy: {problem}") } else { problem };
        if let Some(tls) = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
            Self::Tls(at_fault(crate::tls::in_words(tls)))
        } else if causes(error).any(|cause| cause.is::<kube::client::AuthError>()) {
            Self::Credentials("the credential plugin failed".into())
        } else if says("dns error") || causes(error).any(|cause| cause.is::<InvalidDnsNameError>())
        {
            Self::Name(at_fault(root))
        } else {
            Self::Route(at_fault(root))
        }
    }
}
