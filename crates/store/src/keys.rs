//! The keys that seal secrets, with XChaCha20-Poly1305.

use std::fmt;

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

const KEY_BYTES: usize = 32;
const NONCE_BYTES: usize = 24;

/// Why keys cannot be read, or a secret cannot be opened. It never holds a key or a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("no key is given: make one with `berth keys generate`")]
    NoKeys,
    /// The key at this place in the list, counting from 1, is not a key.
    #[error("key {0} is not 64 hexadecimal digits: make one with `berth keys generate`")]
    Malformed(usize),
    /// The secret was sealed with a key that is not in the list.
    #[error(
        "the database holds secrets sealed with key {wanted}, but the keys given are {given}: \
         add that key to BERTH_KEYS"
    )]
    Missing {
        /// The id of the key that sealed it.
        wanted: String,
        /// The ids of the keys in the list.
        given: String,
    },
    /// The key is right, but the secret is not what was sealed for this owner.
    #[error("a sealed secret has been altered, or belongs to another cluster")]
    Altered,
    /// The system gave no random bytes.
    #[error("cannot seal a secret: the system gave no random bytes")]
    CannotSeal,
}

struct Key {
    /// Safe to store and to show: a short hash of the key.
    id: String,
    cipher: XChaCha20Poly1305,
}

/// Keys, of which the first seals and any may open.
pub struct Keyring {
    first: Key,
    others: Vec<Key>,
}

/// A secret as the database holds it.
pub(crate) struct Sealed {
    pub(crate) key_id: String,
    /// The nonce, then the ciphertext and its tag.
    pub(crate) bytes: Vec<u8>,
}

impl Keyring {
    /// A new random key, in the form that [`Self::parse`] takes.
    pub fn generate_key() -> Result<SecretString, KeyError> {
        let mut key = Zeroizing::new([0; KEY_BYTES]);
        getrandom::fill(&mut *key).map_err(|_| KeyError::CannotSeal)?;
        Ok(hex::encode(&key[..]).into())
    }

    /// Reads hexadecimal keys, separated by commas or white space.
    pub fn parse(keys: &SecretString) -> Result<Self, KeyError> {
        let words = keys.expose_secret().split(|c: char| c == ',' || c.is_whitespace());
        let mut keys = words.filter(|word| !word.is_empty()).enumerate().map(|(index, word)| {
            let mut key = Zeroizing::new([0; KEY_BYTES]);
            hex::decode_to_slice(word, &mut *key).map_err(|_| KeyError::Malformed(index + 1))?;
            let hash = Sha256::new().chain_update("berth key id").chain_update(&key[..]).finalize();
            Ok(Key { id: hex::encode(&hash[..4]), cipher: XChaCha20Poly1305::new((&*key).into()) })
        });
        Ok(Self {
            first: keys.next().ok_or(KeyError::NoKeys)??,
            others: keys.collect::<Result<_, _>>()?,
        })
    }

    /// The id of the key that seals.
    pub fn sealing_key_id(&self) -> &str {
        &self.first.id
    }

    fn keys(&self) -> impl Iterator<Item = &Key> {
        [&self.first].into_iter().chain(&self.others)
    }

    fn key(&self, id: &str) -> Result<&Key, KeyError> {
        self.keys().find(|key| key.id == id).ok_or_else(|| KeyError::Missing {
            wanted: id.into(),
            given: self.keys().map(|key| key.id.as_str()).collect::<Vec<_>>().join(", "),
        })
    }

    pub(crate) fn check_has(&self, id: &str) -> Result<(), KeyError> {
        self.key(id).map(drop)
    }

    /// The result opens only with the same `binding`, so it is of no use in another row.
    pub(crate) fn seal(&self, binding: &str, secret: &SecretString) -> Result<Sealed, KeyError> {
        let mut nonce = [0; NONCE_BYTES];
        getrandom::fill(&mut nonce).map_err(|_| KeyError::CannotSeal)?;
        let payload = Payload { msg: secret.expose_secret().as_bytes(), aad: binding.as_bytes() };
        let ciphertext = self.first.cipher.encrypt(&XNonce::from(nonce), payload);
        let bytes = [&nonce[..], &ciphertext.map_err(|_| KeyError::CannotSeal)?].concat();
        Ok(Sealed { key_id: self.first.id.clone(), bytes })
    }

    pub(crate) fn open(&self, binding: &str, sealed: &Sealed) -> Result<SecretString, KeyError> {
        let key = self.key(&sealed.key_id)?;
        let (nonce, msg) =
            sealed.bytes.split_first_chunk::<NONCE_BYTES>().ok_or(KeyError::Altered)?;
        let plain =
            key.cipher.decrypt(&XNonce::from(*nonce), Payload { msg, aad: binding.as_bytes() });
        plain
            .ok()
            .and_then(|plain| String::from_utf8(plain).ok())
            .map(Into::into)
            .ok_or(KeyError::Altered)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.keys().map(|key| &key.id)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(keys: &str) -> Result<Keyring, KeyError> {
        Keyring::parse(&keys.into())
    }

    #[test]
    fn a_secret_opens_only_with_its_key_its_binding_and_its_bytes() {
        let (old, new) = ("1".repeat(64), "2".repeat(64));
        let mut sealed = ring(&old).unwrap().seal("east", &"token".into()).unwrap();
        let both = ring(&format!("{new}, {old}\r\n")).unwrap();
        assert_eq!(both.open("east", &sealed).unwrap().expose_secret(), "token");
        assert_eq!(both.open("west", &sealed).unwrap_err(), KeyError::Altered);
        let missing = ring(&new).unwrap().open("east", &sealed).unwrap_err();
        assert!(matches!(missing, KeyError::Missing { wanted, .. } if wanted == sealed.key_id));
        sealed.bytes[NONCE_BYTES] ^= 1;
        assert_eq!(both.open("east", &sealed).unwrap_err(), KeyError::Altered);
    }

    #[test]
    fn sealing_twice_gives_different_bytes() {
        let keys = Keyring::parse(&Keyring::generate_key().unwrap()).unwrap();
        let seal = || keys.seal("east", &"token".into()).unwrap().bytes;
        assert_ne!(seal(), seal());
    }

    #[test]
    fn a_bad_key_is_named_by_its_place() {
        assert_eq!(ring(" ").unwrap_err(), KeyError::NoKeys);
        assert_eq!(ring(&format!("{},abc", "1".repeat(64))).unwrap_err(), KeyError::Malformed(2));
    }
}
