//! The system's certificate authorities, for clusters whose kubeconfig names none.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustls::crypto::CryptoProvider;
use rustls_platform_verifier::Verifier;

use crate::ClusterError;

/// After this, a new connection sees an authority that was installed since.
const REREAD_AFTER: Duration = Duration::from_mins(5);

/// Clients share one, since it is over 100 KiB and a prober may have a thousand of them.
pub(super) fn verifier(provider: &Arc<CryptoProvider>) -> Result<Arc<Verifier>, ClusterError> {
    static LATEST: Mutex<Option<(Instant, Arc<Verifier>)>> = Mutex::new(None);
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, known)) = latest.as_ref().filter(|(read, _)| read.elapsed() < REREAD_AFTER) {
        return Ok(Arc::clone(known));
    }
    let verifier = Arc::new(Verifier::new(Arc::clone(provider)).map_err(|error| {
        ClusterError::Tls(format!("the system's certificate authorities cannot be read: {error}"))
    })?);
    *latest = Some((Instant::now(), Arc::clone(&verifier)));
    Ok(verifier)
}
