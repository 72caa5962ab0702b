//! Gives rustls the curve P-521, which ring lacks, from the `p521` crate.

use std::sync::{Arc, OnceLock};

use p521::SecretKey;
use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{self, Signature, VerifyingKey};
use p521::pkcs8::{DecodePrivateKey, EncodePublicKey};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// A handshake is signed with the last. An authority may use any, and openssl's choice is the first.
static ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 3] =
    [&Ecdsa::Sha256, &Ecdsa::Sha384, &Ecdsa::Sha512];

/// The process's one provider, able to verify P-521 too.
pub(super) fn added_to(provider: &CryptoProvider) -> &'static Arc<CryptoProvider> {
    static EXTENDED: OnceLock<Arc<CryptoProvider>> = OnceLock::new();
    EXTENDED.get_or_init(|| {
        let WebPkiSupportedAlgorithms { all, mapping } = provider.signature_verification_algorithms;
        let signature_verification_algorithms = WebPkiSupportedAlgorithms {
            all: [all, &ALGORITHMS].concat().leak(),
            mapping: [mapping, &[(SCHEME, &ALGORITHMS[2..])]].concat().leak(),
        };
        Arc::new(CryptoProvider { signature_verification_algorithms, ..provider.clone() })
    })
}

#[derive(Debug)]
enum Ecdsa {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let digest = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        let verify = || {
            let signature = Signature::from_der(signature)?;
            VerifyingKey::from_sec1_bytes(public_key)?.verify_prehash(&digest, &signature)
        };
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

/// `None` unless the key is on this curve.
pub(super) fn signing_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let secret = match key {
        PrivateKeyDer::Pkcs8(key) => SecretKey::from_pkcs8_der(key.secret_pkcs8_der()).ok()?,
        PrivateKeyDer::Sec1(key) => SecretKey::from_sec1_der(key.secret_sec1_der()).ok()?,
        _ => return None,
    };
    let public = secret.public_key().to_public_key_der().ok()?.into_vec();
    Some(Arc::new(Key { secret: secret.into(), public }))
}

#[derive(Clone, derive_more::Debug)]
#[debug("a P-521 key")]
struct Key {
    secret: ecdsa::SigningKey,
    public: Vec<u8>,
}

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as Box<dyn Signer>)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(self.public.as_slice().into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature =
            self.secret.try_sign(message).map_err(|it| rustls::Error::General(it.to_string()))?;
        Ok(signature.to_der().as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
