//! The registry's password, and the forms that it takes in a cluster.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_model::{FailureReason, Invalid};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::StepError;

/// What a cluster's password is stored under.
pub const PASSWORD_PURPOSE: &str = "registry password";
/// bcrypt ignores the rest.
const MAX_BYTES: usize = 72;
/// That of `htpasswd -B`. The registry pays it on every request.
const COST: u32 = 5;

/// A new password of 192 random bits.
pub fn generate_password() -> Result<SecretString, getrandom::Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes).into())
}

pub fn check_password(password: &SecretString) -> Result<(), Invalid> {
    match password.expose_secret().len() {
        1..=MAX_BYTES => Ok(()),
        _ => Err(Invalid(format!("must have from 1 to {MAX_BYTES} bytes"))),
    }
}

/// The password and its hash. The default is blank, for when only the objects' names matter.
#[derive(Default)]
pub(crate) struct Login {
    pub(crate) password: SecretString,
    pub(crate) hash: String,
}

impl Login {
    /// The salt comes from the cluster's identity, so that every run makes the same hash.
    pub(crate) fn new(password: &SecretString, cluster_uid: &str) -> Result<Self, StepError> {
        let invalid =
            |why| StepError::new(FailureReason::InvalidPassword, format!("the password {why}"));
        check_password(password).map_err(|error| invalid(error.0))?;
        let digest = Sha256::digest(format!("berth registry salt {cluster_uid}"));
        let salt = std::array::from_fn(|index| digest[index]);
        let hash = bcrypt::hash_with_salt(password.expose_secret(), COST, salt)
            .map_err(|_| invalid("cannot be hashed".into()))?;
        Ok(Self {
            password: password.clone(),
            hash: hash.format_for_version(bcrypt::Version::TwoY),
        })
    }

    /// As HTTP's basic authentication sends it.
    pub(crate) fn basic(&self, username: &str) -> String {
        STANDARD.encode(format!("{username}:{}", self.password.expose_secret()))
    }
}
