//! Asks one member for `/livez`, and remembers how it likes to be asked.

use berth_kube::handshake::{Caller, Handshaker};
use berth_kube::{ClusterClient, ClusterError};
use berth_model::NodeName;
use berth_model::checks::{Certificate, Finding, MemberAddress};

use crate::read::unknown;
use crate::{certificates, endpoint};

pub(crate) struct MemberProbe<'a> {
    handshaker: &'a Handshaker,
    address: &'a MemberAddress,
    /// The names to verify it by, the one in use first.
    names: [&'a str; 2],
    caller: Caller,
    /// Kept because making one may run a credential plugin. It holds no connection.
    client: Option<ClusterClient>,
}

impl<'a> MemberProbe<'a> {
    pub(crate) fn new(handshaker: &'a Handshaker, address: &'a MemberAddress) -> Self {
        let names = handshaker.server_names();
        Self { handshaker, address, names, caller: Caller::Anonymous, client: None }
    }

    /// A certificate that does not verify is no answer: a private address may well lead to some
    /// other host from where Berth runs.
    pub(crate) async fn check(&mut self) -> Finding {
        let mut answer = self.ask().await;
        if is_misnamed(&answer) {
            self.swap_names();
            let second = self.ask().await;
            // The next check starts from the same name, and so gives the same words.
            if matches!(second, Err(ClusterError::Tls(_))) {
                self.swap_names();
            } else {
                answer = second;
            }
        }
        let is_refused =
            matches!(answer, Err(ClusterError::Credentials(_) | ClusterError::Permission(_)));
        if is_refused && self.caller == Caller::Anonymous {
            (self.caller, self.client) = (Caller::Berth, None);
            answer = self.ask().await;
        }
        if matches!(answer, Err(ClusterError::Credentials(_))) {
            // What a credential plugin gave may have run out.
            self.client = None;
        }
        answer.unwrap_or_else(|error| unknown(&error))
    }

    pub(crate) async fn certificate(&self, name: &NodeName) -> Option<Certificate> {
        let address = (self.address.host(), self.address.port());
        let der = self.handshaker.serving_certificate(address, self.names[0]).await.ok()?;
        certificates::served(&format!("apiserver/{name}"), &der)
    }

    fn swap_names(&mut self) {
        self.names.reverse();
        self.client = None;
    }

    async fn ask(&mut self) -> Result<Finding, ClusterError> {
        let client = match self.client.take() {
            Some(client) => client,
            None => self.handshaker.member(self.address, self.names[0], self.caller).await?,
        };
        endpoint::ask(self.client.insert(client), "/livez").await
    }
}

/// A server picks its certificate by the name it is asked for, so any fault in one may be that.
fn is_misnamed(answer: &Result<Finding, ClusterError>) -> bool {
    matches!(answer, Err(ClusterError::Tls(_)))
}
