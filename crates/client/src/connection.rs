//! The flags that say where the server is, how to trust it, and who is calling.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use berth_proto::Client;
use secrecy::{ExposeSecret, SecretString};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Status};

use crate::failures::broken_connection;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The server's gRPC address; https:// for TLS
    #[arg(long, global = true, env = "BERTH_ADDR", hide_env_values = true)]
    #[arg(default_value = "127.0.0.1:50051", value_name = "HOST:PORT")]
    addr: String,
    /// Your token
    #[arg(long, global = true, env = "BERTH_TOKEN", hide_env_values = true)]
    token: Option<SecretString>,
    /// File that holds your token
    #[arg(long, global = true, env = "BERTH_TOKEN_FILE", hide_env_values = true)]
    #[arg(value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Use TLS, and trust only these authorities
    #[arg(long, global = true, env = "BERTH_CA_FILE", hide_env_values = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Your client certificate
    #[arg(long, global = true, env = "BERTH_CLIENT_CERT_FILE", hide_env_values = true)]
    #[arg(value_name = "FILE")]
    client_cert_file: Option<PathBuf>,
    /// Its private key
    #[arg(long, global = true, env = "BERTH_CLIENT_KEY_FILE", hide_env_values = true)]
    #[arg(value_name = "FILE")]
    client_key_file: Option<PathBuf>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, env = "BERTH_TLS_SERVER_NAME", hide_env_values = true)]
    #[arg(value_name = "NAME")]
    tls_server_name: Option<String>,
}

/// A server, and the means to call it.
#[derive(Clone)]
pub struct Target {
    address: String,
    has_tls: bool,
    endpoint: Endpoint,
    authorization: Option<AsciiMetadataValue>,
}

impl Target {
    /// With a new connection.
    pub fn client(&self) -> Client {
        let client = Client::over(self.endpoint.clone());
        match self.authorization.clone() {
            Some(header) => client.with_header("authorization", header),
            None => client,
        }
    }

    /// With advice, where the fault is in reaching the server.
    pub fn explain(&self, status: &Status) -> anyhow::Error {
        match broken_connection(status) {
            Some(cause) => {
                let is_absent = cause.downcast_ref().is_some_and(|error: &std::io::Error| {
                    error.kind() == std::io::ErrorKind::ConnectionRefused
                });
                let advice = match (is_absent, self.has_tls) {
                    (true, _) => "Start it with `berth serve`, or set BERTH_ADDR.",
                    (false, true) => "Check BERTH_ADDR, BERTH_CA_FILE and BERTH_TLS_SERVER_NAME.",
                    (false, false) => {
                        "If it serves TLS, set BERTH_CA_FILE, or start BERTH_ADDR with https://."
                    }
                };
                anyhow!("cannot reach Berth at {}: {cause}\n{advice}", self.address)
            }
            None if status.code() == Code::Unauthenticated && self.authorization.is_none() => {
                anyhow!(
                    "{}\nNo token was sent: set BERTH_TOKEN. `berth token init` makes the first.",
                    status.message()
                )
            }
            None if status.message().is_empty() => anyhow!("{}", status.code()),
            None => anyhow!("{}", status.message()),
        }
    }
}

fn pem(setting: &str, file: &Path, label: &str) -> Result<Vec<u8>> {
    let pem = berth_proto::read_pem(file);
    let pem = pem.with_context(|| format!("{setting}: cannot read {}", file.display()))?;
    let has_it = String::from_utf8_lossy(&pem).contains(&format!("{}-----", label.to_uppercase()));
    ensure!(has_it, "{setting}: {} holds no PEM {label}", file.display());
    Ok(pem)
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl Connection {
    pub fn target(&self) -> Result<Target> {
        let (address, authorization) = (self.addr.clone(), self.authorization()?);
        let bad_address = || anyhow!("{address:?} is not host:port");
        let (scheme, place) = address.split_once("://").unwrap_or(("", &address));
        let uri: http::Uri = format!("http://{place}").parse().map_err(|_| bad_address())?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_asked = self.ca_file.is_some()
            || self.client_cert_file.is_some()
            || self.client_key_file.is_some()
            || self.tls_server_name.is_some();
        let has_tls = match scheme {
            "https" => true,
            "http" => false,
            // A token leaves this machine in the clear only where the address says so.
            "" => is_asked || (authorization.is_some() && !is_loopback(host)),
            _ => return Err(bad_address()),
        };
        let url = format!("{}://{place}", if has_tls { "https" } else { "http" });
        let mut endpoint = Endpoint::from_shared(url).map_err(|_| bad_address())?;
        if has_tls {
            endpoint = endpoint.tls_config(self.tls(host)?).context("cannot set up TLS")?;
        }
        Ok(Target { address, has_tls, endpoint, authorization })
    }

    fn tls(&self, host: &str) -> Result<ClientTlsConfig> {
        let tls =
            ClientTlsConfig::new().domain_name(self.tls_server_name.as_deref().unwrap_or(host));
        let authority = self.ca_file.as_ref().map(|file| pem("BERTH_CA_FILE", file, "certificate"));
        let tls = match authority.transpose()? {
            Some(authority) => tls.ca_certificate(Certificate::from_pem(authority)),
            None => tls.with_native_roots(),
        };
        match (&self.client_cert_file, &self.client_key_file) {
            (Some(chain), Some(key)) => Ok(tls.identity(Identity::from_pem(
                pem("BERTH_CLIENT_CERT_FILE", chain, "certificate")?,
                pem("BERTH_CLIENT_KEY_FILE", key, "private key")?,
            ))),
            (None, None) => Ok(tls),
            _ => bail!("set both BERTH_CLIENT_CERT_FILE and BERTH_CLIENT_KEY_FILE, or neither"),
        }
    }

    fn authorization(&self) -> Result<Option<AsciiMetadataValue>> {
        let given = self.token.as_ref().map(ExposeSecret::expose_secret).filter(|t| !t.is_empty());
        let token = match (given, &self.token_file) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("set BERTH_TOKEN or BERTH_TOKEN_FILE, not both"),
            (Some(token), None) => token.into(),
            (None, Some(file)) => {
                let bytes = std::fs::read(file)
                    .with_context(|| format!("BERTH_TOKEN_FILE: cannot read {}", file.display()))?;
                // It follows a byte order mark, so that a file from PowerShell's `>` is read too.
                encoding_rs::UTF_8.decode(&bytes).0.into_owned()
            }
        };
        let header = format!("Bearer {}", token.trim()).parse().ok();
        header.map(Some).context("the token is not one line of plain text")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_sent_a_token_in_the_clear_unasked() {
        for host in ["localhost", "127.0.0.1", "::1"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["berth", "192.0.2.1", "localhost.example.com", "127.0.0.1.example.com", ""] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
