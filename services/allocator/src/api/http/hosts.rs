//! Keeps web pages from a Berth that has no authentication. A page can have its own name resolve to
//! this machine, and then needs no CORS, but the browser still sends that name as the Host.

use std::net::IpAddr;

use berth_model::{Error, Reason, quote};
use http::header::HOST;
use http::uri::Authority;
use tonic::Status;

use super::Request;
use crate::api::status::status;

/// What this server is called, on any port, since a tunnel may have another.
pub(crate) struct Hosts {
    listening: IpAddr,
    names: Vec<String>,
}

/// As a host's name is compared.
fn bare(authority: &Authority) -> String {
    authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

impl Hosts {
    pub(crate) fn new<'a>(
        listening: IpAddr,
        names: impl IntoIterator<Item = &'a Authority>,
    ) -> Self {
        Self { listening, names: names.into_iter().map(bare).chain(["localhost".into()]).collect() }
    }

    fn is_own(&self, host: &str) -> bool {
        // Behind a wildcard address it may have any, and an address cannot be made to resolve elsewhere.
        let is_own_address = |ip: IpAddr| {
            ip.is_loopback() || ip == self.listening || self.listening.is_unspecified()
        };
        host.parse().is_ok_and(is_own_address) || self.names.iter().any(|name| name == host)
    }

    pub(super) fn check(&self, request: &Request) -> Result<(), Status> {
        let header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
        let host = request.uri().authority().cloned().or_else(header);
        let host = host.as_ref().map(bare).unwrap_or_default();
        if self.is_own(&host) {
            return Ok(());
        }
        let problem = match host.as_str() {
            "" => "send a Host header".into(),
            host => format!("call it as localhost, or add {} to BERTH_ALLOW_HOSTS", quote(host)),
        };
        let problem = format!(
            "this Berth has no authentication, so it answers HTTP only by its own names: {problem}"
        );
        Err(status(Error::new(Reason::PermissionDenied, problem)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_addresses_and_names_are_served() {
        let names = ["Berth:50051".parse().unwrap()];
        for (listening, host, is_served) in [
            ("127.0.0.1", "127.0.0.1:50051", true),
            ("127.0.0.1", "LOCALHOST.:8080", true),
            ("127.0.0.1", "[::1]:1", true),
            ("127.0.0.1", "berth", true),
            ("127.0.0.1", "192.0.2.1", false),
            ("192.0.2.1", "192.0.2.1", true),
            ("0.0.0.0", "192.0.2.1", true),
            ("0.0.0.0", "example.com", false),
            ("127.0.0.1", "localhost.example.com", false),
            ("127.0.0.1", "127.0.0.1.example.com", false),
            ("127.0.0.1", "", false),
        ] {
            let request = http::Request::post("/").header(HOST, host).body(Default::default());
            let verdict = Hosts::new(listening.parse().unwrap(), &names).check(&request.unwrap());
            assert_eq!(verdict.is_ok(), is_served, "{host} on {listening}");
        }
    }
}
