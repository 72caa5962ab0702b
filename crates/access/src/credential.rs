//! What a caller is known by: a name, and a secret or a certificate.

use std::str::FromStr;

use berth_model::{ClusterName, Invalid};
use secrecy::SecretString;
use sha2::{Digest, Sha256};

/// The name of a caller that showed nothing.
pub const ANONYMOUS: &str = "anonymous";
/// The name under which Berth starts work of its own.
const OWN: &str = "berth";

/// Lets people and secret scanners tell what they have found.
const PREFIX: &str = "berth_";
const SECRET_BYTES: usize = 32;
const MAX_CERTIFICATE_NAME: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub struct TokenName(String);

impl TokenName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for TokenName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if holds_secret(text) {
            return Err(Invalid("is a token's secret: give its name".into()));
        }
        if [ANONYMOUS, OWN].contains(&text) {
            return Err(Invalid(format!("{text} is kept for Berth's own use")));
        }
        // The rule is that of a cluster's name.
        text.parse::<ClusterName>().map(|_| Self(text.into()))
    }
}

/// The secret that these random bytes make, and what is stored in its place.
pub fn new_secret(random: &[u8; SECRET_BYTES]) -> (Credential, SecretString) {
    let secret = format!("{PREFIX}{}", hex::encode(random));
    (Credential::hash_of(&secret), secret.into())
}

/// Whether someone has pasted a secret, or much of one, where a name belongs.
pub(crate) fn holds_secret(text: &str) -> bool {
    let digits = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count();
    text.split(PREFIX).skip(1).any(|rest| digits(rest) >= 16)
}

/// The key under which a token is stored and found. It gives no secret away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credential(String);

impl Credential {
    /// A secret is random, so a fast hash is enough.
    fn hash_of(secret: &str) -> Self {
        Self(format!("sha256:{}", hex::encode(Sha256::digest(secret))))
    }

    /// `None` for text that cannot be a secret.
    pub fn of_secret(secret: &str) -> Option<Self> {
        let digits = secret.strip_prefix(PREFIX)?;
        (digits.len() == 2 * SECRET_BYTES && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| Self::hash_of(secret))
    }

    /// The same, from an `authorization` header.
    pub fn of_header(header: &str) -> Option<Self> {
        let (scheme, secret) = header.split_once(' ')?;
        Self::of_secret(secret.trim()).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
    }

    /// That of a client certificate that has this name.
    pub fn of_certificate(name: &str) -> Result<Self, Invalid> {
        if name.len() > MAX_CERTIFICATE_NAME || name.chars().any(char::is_control) {
            return Err(Invalid(format!(
                "must be one line of at most {MAX_CERTIFICATE_NAME} bytes"
            )));
        }
        Ok(Self(format!("certificate:{name}")))
    }

    /// As it is stored.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
