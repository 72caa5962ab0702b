//! A Redis URL into a client. It names TLS files as a PostgreSQL URL does.

use std::path::Path;

use redis::{Client, ClientTlsConfig, TlsCertificates};
use secrecy::{ExposeSecret, SecretString};

use crate::BusError;

pub(crate) fn client(url: &SecretString) -> Result<Client, BusError> {
    let text = url.expose_secret();
    let parsed = redis::parse_redis_url(text).ok_or(BusError::Url)?;
    let read = |parameter: &str| {
        let file = parsed.query_pairs().find(|(name, _)| name == parameter).map(|(_, file)| file);
        let pem = file.map(|file| berth_proto::read_pem(Path::new(&*file))).transpose();
        pem.map_err(|error| BusError::Tls(format!("cannot read the {parameter}: {error}")))
    };
    let refuse = |problem: &str| BusError::Tls(problem.into());
    let client_tls = match (read("sslcert")?, read("sslkey")?) {
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        (None, None) => None,
        _ => return Err(refuse("give both sslcert and sslkey, or neither")),
    };
    match (read("sslrootcert")?, client_tls) {
        (None, None) => Client::open(text).map_err(|_| BusError::Url),
        _ if parsed.scheme() != "rediss" => {
            Err(refuse("sslrootcert, sslcert and sslkey need rediss://"))
        }
        // The parser's own errors may quote a key.
        (root_cert, client_tls) => {
            Client::build_with_tls(text, TlsCertificates { client_tls, root_cert })
                .map_err(|_| refuse("sslrootcert, sslcert and sslkey must each be a PEM file"))
        }
    }
}
