//! The watches of allocations. One task a replica reads what has changed, for all of them.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use berth_control::{Control, Result};
use berth_model::allocation::Allocation;
use berth_model::{Error, Reason, Timestamp};
use berth_proto::v1;
use berth_store::Filter;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Feed, Watch, Watches, parse_token, token};
use crate::api::render;

const POLL: Duration = Duration::from_millis(100);
/// How often watches are told that nothing has changed.
const QUIET: Duration = Duration::from_secs(1);
const PAGE: u64 = 1000;
/// A watch that falls behind by more pages than these reads the database by itself for a while.
const KEPT_PAGES: usize = 16;

struct Change {
    version: i64,
    allocation: Allocation,
    rendered: OnceLock<v1::Allocation>,
}

/// Every allocation that was last written after one version, and up to another.
struct Changes {
    after: i64,
    up_to: i64,
    all: Vec<Change>,
    /// When nothing later was known to exist.
    complete: Option<Timestamp>,
}

type Sender = broadcast::Sender<Result<Arc<Changes>>>;

/// It runs for as long as some watch has it.
struct Reader {
    sender: Sender,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub(super) struct SharedReader(Mutex<Weak<Reader>>);

impl SharedReader {
    fn join(
        &self,
        control: &Arc<Control>,
    ) -> (Arc<Reader>, broadcast::Receiver<Result<Arc<Changes>>>) {
        let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reader) = shared.upgrade() {
            let receiver = reader.sender.subscribe();
            return (reader, receiver);
        }
        let (sender, receiver) = broadcast::channel(KEPT_PAGES);
        let task = tokio::spawn(keep_reading(Arc::clone(control), sender.clone()));
        let reader = Arc::new(Reader { sender, _task: AbortOnDropHandle::new(task) });
        *shared = Arc::downgrade(&reader);
        (reader, receiver)
    }
}

async fn keep_reading(control: Arc<Control>, sender: Sender) {
    let mut last = None;
    loop {
        if let Err(error) = read_changes(&control, &sender, &mut last).await {
            sender.send(Err(error)).ok();
        }
        sleep(POLL).await;
    }
}

/// `last` is the version up to which changes have been sent, and when.
async fn read_changes(
    control: &Control,
    sender: &Sender,
    last: &mut Option<(i64, Instant)>,
) -> Result<()> {
    let (now, head) = (control.now(), control.store.latest_version().await?);
    while last.is_none_or(|(version, time)| version != head || time.elapsed() >= QUIET) {
        let (after, mut all) = (last.map_or(head, |(version, _)| version.min(head)), Vec::new());
        if after < head {
            let page =
                control.store.changed_allocations(&Filter::default(), after, head, PAGE).await?;
            let change =
                |(version, allocation)| Change { version, allocation, rendered: OnceLock::new() };
            all.extend(page.items.into_iter().map(change));
        }
        let up_to = all.last().map_or(head, |change| change.version);
        let complete = (up_to == head).then_some(now);
        sender.send(Ok(Arc::new(Changes { after, up_to, all, complete }))).ok();
        *last = Some((up_to, Instant::now()));
    }
    Ok(())
}

/// How far one watch has come.
struct Watcher {
    control: Arc<Control>,
    filter: Filter,
    feed: Feed<v1::WatchAllocationsResponse>,
    version: i64,
    /// When nothing later than `version` was last known to exist.
    complete: Timestamp,
}

impl Watcher {
    async fn send(&mut self, allocation: Option<v1::Allocation>, version: i64) {
        let resume_token = token(version, self.complete.0);
        self.feed.send(v1::WatchAllocationsResponse { allocation, resume_token }).await;
    }

    async fn catch_up(&mut self, up_to: i64) -> Result<()> {
        while self.version < up_to {
            let page = self
                .control
                .store
                .changed_allocations(&self.filter, self.version, up_to, PAGE / 5)
                .await?;
            self.version = page.last().map_or(up_to, |(version, _)| *version);
            for (version, allocation) in page.items {
                self.send(Some(render::allocation(&allocation)), version).await;
            }
        }
        Ok(())
    }

    async fn follow(&mut self, changes: &Changes) -> Result<()> {
        self.catch_up(changes.after).await?;
        for Change { version, allocation, rendered } in &changes.all {
            if *version > self.version && self.filter.matches(allocation) {
                let rendered = rendered.get_or_init(|| render::allocation(allocation));
                self.send(Some(rendered.clone()), *version).await;
            }
        }
        self.version = self.version.max(changes.up_to);
        self.complete = changes.complete.unwrap_or(self.complete);
        if self.feed.is_quiet() {
            self.send(None, self.version).await;
        }
        Ok(())
    }
}

impl Watches {
    /// Reads the database, so it works on any replica, and across a change of leader.
    pub(crate) async fn allocations(
        self: &Arc<Self>,
        filter: Filter,
        resume_token: &str,
    ) -> Result<Watch<v1::WatchAllocationsResponse>> {
        let (control, now, start) =
            (Arc::clone(&self.control), self.control.now(), parse_token(resume_token)?);
        let start = start.map(|(version, time)| (version, Timestamp(time)));
        if start.is_some_and(|(_, time)| now.since(time) >= control.settings.retention.allocations)
        {
            let problem = "is older than ended allocations are kept: watch from now, then list";
            return Err(Error::new(Reason::ResumeTokenExpired, problem).at("resume_token"));
        }
        let (reader, mut pages) = self.allocations.join(&control);
        let head = control.store.latest_version().await?;
        // A token from before the database was restored would hide every later change.
        let (version, complete) =
            start.map_or((head, now), |(version, time)| (version.min(head), time));
        self.open(|_, feed| async move {
            let (mut watcher, _reader) =
                (Watcher { control, filter, feed, version, complete }, reader);
            watcher.send(None, version).await;
            watcher.catch_up(head).await?;
            loop {
                // One that has missed pages finds that out from the next.
                if let Ok(changes) = pages.recv().await {
                    watcher.follow(&*changes?).await?;
                }
            }
        })
    }
}
