//! The watches of operations. One read serves all of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use berth_control::Result;
use berth_model::OperationId;
use berth_model::operation::Operation;
use berth_proto::v1;
use tokio::time::sleep;

use super::{Feed, SharedRead, Watch, Watches};
use crate::api::render;

const POLL: Duration = Duration::from_millis(150);

#[derive(Default)]
pub(super) struct WatchedOperations {
    ids: Mutex<Vec<Weak<OperationId>>>,
    read: SharedRead<Arc<HashMap<OperationId, Operation>>>,
}

impl WatchedOperations {
    fn ids(&self) -> MutexGuard<'_, Vec<Weak<OperationId>>> {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        ids.retain(|id| id.strong_count() > 0);
        ids
    }
}

impl Watches {
    pub(crate) async fn operation(
        self: &Arc<Self>,
        id: OperationId,
    ) -> Result<Watch<v1::WatchOperationResponse>> {
        let first = self.control.operation(id).await?;
        self.open(|watches, feed| watches.feed_operation(first, feed))
    }

    async fn next_state(&self, id: OperationId) -> Result<Operation> {
        sleep(POLL).await;
        let read = async {
            let ids: Vec<_> =
                self.operations.ids().iter().filter_map(|id| Some(*id.upgrade()?)).collect();
            let found = self.control.store.operations_of(&ids).await?;
            Ok(Arc::new(found.into_iter().map(|it| (it.spec.id, it)).collect()))
        };
        match self.operations.read.get(POLL / 2, read).await?.get(&id) {
            Some(operation) => Ok(operation.clone()),
            None => self.control.operation(id).await,
        }
    }

    async fn feed_operation(
        self: Arc<Self>,
        mut stored: Operation,
        mut feed: Feed<v1::WatchOperationResponse>,
    ) -> Result<()> {
        let (id, mut sent) = (Arc::new(stored.spec.id), None::<v1::Operation>);
        self.operations.ids().push(Arc::downgrade(&id));
        loop {
            let now = render::operation(&stored);
            let has_changed = |step: &&v1::OperationStep| {
                sent.as_ref().is_some_and(|sent| !sent.steps.contains(step))
            };
            let begun = now.steps.iter().filter(|step| step.start_time.is_some());
            let mut events: Vec<_> = begun.filter(has_changed).map(|it| it.name.clone()).collect();
            if events.is_empty() && (feed.is_quiet() || sent.as_ref() != Some(&now)) {
                events.push(String::new());
            }
            for step in events {
                feed.send(v1::WatchOperationResponse { operation: Some(now.clone()), step }).await;
            }
            if !stored.state.is_live() {
                return Ok(());
            }
            (sent, stored) = (Some(now), self.next_state(*id).await?);
        }
    }
}
