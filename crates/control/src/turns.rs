//! Limits how many calls do one thing at a time, for each cluster or namespace apart.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Turns<K, const AT_ONCE: usize>(Mutex<HashMap<K, Weak<Semaphore>>>);

impl<K, const AT_ONCE: usize> Default for Turns<K, AT_ONCE> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// It ends when it is dropped.
pub(crate) struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

impl<K: Clone + Eq + Hash, const AT_ONCE: usize> Turns<K, AT_ONCE> {
    pub(crate) async fn take(&self, key: &K) -> Turn {
        let turns = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, turns| turns.strong_count() > 0);
            let turns = all.get(key).and_then(Weak::upgrade);
            let turns = turns.unwrap_or_else(|| Arc::new(Semaphore::new(AT_ONCE)));
            all.insert(key.clone(), Arc::downgrade(&turns));
            turns
        };
        // It fails only once the semaphore is closed, which it never is.
        Turn { _permit: turns.acquire_owned().await.ok() }
    }
}
