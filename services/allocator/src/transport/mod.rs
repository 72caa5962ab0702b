//! How callers connect, and what they must show.

mod connection;
mod files;
mod socket;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use berth_peer::PeerKey;
use berth_runtime::Process;
use berth_store::Holder;
use clap::builder::BoolishValueParser;
use futures::stream::BoxStream;
use http::uri::Authority;
use tokio::net::TcpListener;

use self::connection::Tls;
pub(crate) use self::connection::{ClientCertificate, Connection};
use self::files::Files;
use self::socket::Socket;
use crate::settings::at_least_a_day;

/// The settings of TLS, authentication and the audit log.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Access")]
pub(crate) struct AccessSettings {
    /// Whether callers need a token [default: required with TLS, else off on loopback]
    #[arg(long, env = "BERTH_AUTH", value_name = "MODE")]
    auth: Option<Auth>,
    /// Serve TLS with this PEM certificate chain; the files are read again when they change
    #[arg(long, env = "BERTH_TLS_CERT_FILE", requires = "tls_key_file", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, env = "BERTH_TLS_KEY_FILE", requires = "tls_cert_file", value_name = "FILE")]
    tls_key_file: Option<PathBuf>,
    /// Accept client certificates from these authorities
    #[arg(long, env = "BERTH_TLS_CLIENT_CA_FILE", requires = "tls_cert_file", value_name = "FILE")]
    tls_client_ca_file: Option<PathBuf>,
    /// Refuse a caller that has no client certificate, even with a token
    #[arg(long, env = "BERTH_TLS_REQUIRE_CLIENT_CERT", value_parser = BoolishValueParser::new())]
    tls_require_client_cert: bool,
    /// With no authentication, the names besides its own by which HTTP may call it, comma-separated
    #[arg(long, env = "BERTH_ALLOW_HOSTS", value_delimiter = ',', value_parser = host, value_name = "NAME")]
    pub(crate) allow_hosts: Vec<OptionalHost>,
    /// How long audit events are kept; at least 24h
    #[arg(long, env = "BERTH_AUDIT_RETENTION", default_value = "365d", value_parser = at_least_a_day, value_name = "DURATION")]
    pub(crate) audit_retention: Duration,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Auth {
    Required,
    Off,
}

/// What callers must show.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) needs_token: bool,
    pub(crate) takes_certificates: bool,
    pub(crate) needs_certificate: bool,
}

impl Policy {
    /// Whether anyone may call.
    pub(crate) fn is_open(self) -> bool {
        !self.needs_token && !self.needs_certificate
    }
}

/// An empty variable is a list of one empty name.
type OptionalHost = Option<Authority>;

fn host(text: &str) -> Result<OptionalHost, &'static str> {
    let parse = |name: &str| name.parse().ok().filter(|_| !name.contains('*'));
    let name = Some(text.trim()).filter(|it| !it.is_empty());
    name.map(|it| parse(it).ok_or("write a host's whole name, with no scheme or path")).transpose()
}

fn is_local(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

impl AccessSettings {
    fn files(&self) -> Option<Files> {
        let (chain, key) = self.tls_cert_file.clone().zip(self.tls_key_file.clone())?;
        Some(Files { chain, key, authorities: self.tls_client_ca_file.clone() })
    }

    /// What callers will meet, in words, if the server can start at all.
    pub(crate) fn check(&self, listen: SocketAddr) -> Result<String> {
        let (policy, tls) =
            (self.policy(listen)?, self.files().map(|files| files.check()).transpose()?);
        let tls = if tls.is_some() { "with" } else { "without" };
        let callers = if policy.is_open() { "anyone" } else { "known callers" };
        Ok(format!("the API is to listen on {listen}, {tls} TLS, for {callers}"))
    }

    fn policy(&self, listen: SocketAddr) -> Result<Policy> {
        let needs_token = match self.auth {
            Some(auth) => auth == Auth::Required,
            None if self.tls_cert_file.is_some() => true,
            None if is_local(listen) => false,
            None => bail!(
                "BERTH_LISTEN is {listen}, where anyone could export every kubeconfig: set \
                 BERTH_TLS_CERT_FILE and BERTH_TLS_KEY_FILE, or BERTH_AUTH=required behind a proxy \
                 that has TLS, or BERTH_AUTH=off to allow it"
            ),
        };
        let takes_certificates = self.tls_client_ca_file.is_some();
        if self.tls_require_client_cert && !takes_certificates {
            bail!("BERTH_TLS_REQUIRE_CLIENT_CERT needs BERTH_TLS_CLIENT_CA_FILE");
        }
        Ok(Policy {
            needs_token,
            takes_certificates,
            needs_certificate: self.tls_require_client_cert,
        })
    }
}

/// The API's listening socket.
pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<Tls>,
    pub(crate) address: SocketAddr,
    pub(crate) policy: Policy,
}

impl Listener {
    /// Settings that would be unsafe are refused before anything listens.
    pub(crate) async fn bind(
        process: &mut Process,
        listen: SocketAddr,
        settings: &AccessSettings,
    ) -> Result<Self> {
        let policy = settings.policy(listen)?;
        let mut tls = None;
        if let Some(files) = settings.files() {
            tls = Some(Tls { public: files.follow(process)?, own: PeerKey::generate()? });
        }
        let socket = TcpListener::bind(listen).await;
        let socket = socket.with_context(|| format!("BERTH_LISTEN: cannot listen on {listen}"))?;
        match (is_local(listen), !policy.is_open(), &tls) {
            (false, false, _) => tracing::warn!(
                "the API has no authentication: whoever reaches it can export every kubeconfig"
            ),
            (false, true, None) => {
                tracing::warn!("the API has no TLS: tokens and kubeconfigs travel in the clear");
            }
            _ => {}
        }
        Ok(Self { address: socket.local_addr()?, socket, tls, policy })
    }

    /// Has the holder's lease tell Berth's other processes how to know this one.
    pub(crate) fn introduce(&self, holder: &mut Holder) {
        if let Some(tls) = &self.tls {
            tls.own.name_in(holder);
        }
    }

    pub(crate) fn connections(self) -> BoxStream<'static, std::io::Result<Socket>> {
        connection::accept(self.socket, self.tls)
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    #[test]
    fn only_loopback_is_open_unless_that_is_asked_for() {
        let tls = "--tls-cert-file c --tls-key-file k";
        for (listen, flags, needs_token) in [
            ("127.0.0.1:1", "", Some(false)),
            ("[::1]:1", "", Some(false)),
            ("127.0.0.1:1", tls, Some(true)),
            ("127.0.0.1:1", "--auth required", Some(true)),
            ("0.0.0.0:1", "", None),
            ("[::]:1", "", None),
            ("192.0.2.1:1", "", None),
            ("0.0.0.0:1", tls, Some(true)),
            ("0.0.0.0:1", "--auth required", Some(true)),
            ("0.0.0.0:1", "--auth off", Some(false)),
        ] {
            let command = AccessSettings::augment_args(clap::Command::new("").no_binary_name(true));
            let given =
                command.mut_args(|flag| flag.env(None)).get_matches_from(flags.split_whitespace());
            let policy =
                AccessSettings::from_arg_matches(&given).unwrap().policy(listen.parse().unwrap());
            assert_eq!(
                policy.ok().map(|policy| policy.needs_token),
                needs_token,
                "{listen} {flags}"
            );
        }
    }
}
