//! sqlx trusts this list besides the file that `sslrootcert` names, and has no setting to stop it.
//! With the list empty, the store decides alone whom to trust.
//!
//! Any other crate that used it would trust nobody, so `deny.toml` allows only sqlx to.

pub const TLS_SERVER_ROOTS: &[rustls_pki_types::TrustAnchor<'static>] = &[];
