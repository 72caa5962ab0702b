//! Which authorities may vouch for the server. sqlx reads `sslrootcert` otherwise than libpq does:
//! it ignores it under `require`, and would add it to the list in `patches/webpki-roots`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sea_orm::sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::StoreError;

/// The names that sqlx takes for it.
const PARAMETERS: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];

fn pem(certificates: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let block = |der| {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            STANDARD.encode(der)
        )
    };
    certificates.iter().map(block).collect::<String>().into()
}

pub(super) fn as_libpq(
    options: PgConnectOptions,
    url: &Url,
) -> Result<PgConnectOptions, StoreError> {
    use PgSslMode::{Allow, Disable, Prefer, Require, VerifyCa, VerifyFull};
    let given = url.query_pairs().filter(|(name, _)| PARAMETERS.contains(&&**name)).last();
    let given = given.map(|(_, file)| file.into_owned());
    let given = given.or_else(|| std::env::var("PGSSLROOTCERT").ok()).unwrap_or_default();
    let (mode, roots) = match (options.get_ssl_mode(), given.as_str()) {
        (Prefer | VerifyFull, "system") => {
            (VerifyFull, pem(&rustls_native_certs::load_native_certs().certs))
        }
        (_, "system") => {
            let problem = "sslrootcert=system needs sslmode=verify-full";
            return Err(StoreError::Database(problem.into()));
        }
        (Disable | Allow | Prefer, _) | (Require, "") => return Ok(options),
        (mode, "") => (mode, pem(webpki_root_certs::TLS_SERVER_ROOT_CERTS)),
        (Require | VerifyCa, file) => (VerifyCa, read(file)?),
        (VerifyFull, file) => (VerifyFull, read(file)?),
    };
    Ok(options.ssl_mode(mode).ssl_root_cert_from_pem(roots))
}

/// sqlx takes a certificate's own text in place of a file's name.
fn read(file: &str) -> Result<Vec<u8>, StoreError> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    let refuse = |problem| StoreError::Database(format!("the sslrootcert {file} {problem}"));
    if file.contains(BEGIN) {
        return Ok(file.into());
    }
    let bytes = std::fs::read(file).map_err(|error| refuse(format!("cannot be read: {error}")))?;
    match String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}') {
        text if text.contains(BEGIN) => Ok(text.into()),
        _ => Err(refuse("has no PEM certificate".into())),
    }
}
