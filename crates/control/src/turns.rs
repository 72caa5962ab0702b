//! Limits how many calls do one thing at a time, for each cluster apart.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use berth_model::ClusterName;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Default)]
pub(crate) struct Turns<const AT_ONCE: usize>(Mutex<HashMap<ClusterName, Weak<Semaphore>>>);

/// It ends when it is dropped.
pub(crate) struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

impl<const AT_ONCE: usize> Turns<AT_ONCE> {
    pub(crate) async fn take(&self, cluster: &ClusterName) -> Turn {
        let turns = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, turns| turns.strong_count() > 0);
            let turns = all.get(cluster).and_then(Weak::upgrade);
            let turns = turns.unwrap_or_else(|| Arc::new(Semaphore::new(AT_ONCE)));
            all.insert(cluster.clone(), Arc::downgrade(&turns));
            turns
        };
        // It fails only once the semaphore is closed, which it never is.
        Turn { _permit: turns.acquire_owned().await.ok() }
    }
}
