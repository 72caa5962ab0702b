//! The watches of a table whose rows have versions. One task a replica reads what has changed in
//! it, for all of them.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use berth_control::{Audience, Control, Result};
use berth_model::{Error, Reason, Timestamp};
use berth_store::{Filter, Store};
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Feed, Watch, Watches, parse_token, token};

const POLL: Duration = Duration::from_millis(100);
/// How often watches are told that nothing has changed.
const QUIET: Duration = Duration::from_secs(1);
const PAGE: u64 = 1000;
/// A watch that falls behind by more pages than these reads the database by itself for a while.
const KEPT_PAGES: usize = 16;

/// A row as it was last written.
pub(super) trait Row: Sized + Send + Sync + 'static {
    type Response: Send + 'static;

    fn latest_version(store: &Store) -> impl Future<Output = Result<i64>> + Send;

    /// Up to `limit` of those whose versions are in `range`, each with its version, in that order.
    fn changed(
        store: &Store,
        filter: &Filter,
        range: Versions,
        limit: u64,
    ) -> impl Future<Output = Result<Vec<(i64, Self)>>> + Send;

    fn matches(&self, filter: &Filter) -> bool;

    fn response(row: Option<&Self>, audience: &Audience, resume_token: String) -> Self::Response;
}

#[derive(Clone, Copy)]
pub(super) struct Versions {
    pub(super) after: i64,
    pub(super) up_to: i64,
}

/// Every row that was last written after one version, and up to another.
struct Changes<R> {
    after: i64,
    up_to: i64,
    all: Vec<(i64, R)>,
    /// When nothing later was known to exist.
    complete: Option<Timestamp>,
}

type Sender<R> = broadcast::Sender<Result<Arc<Changes<R>>>>;
type Receiver<R> = broadcast::Receiver<Result<Arc<Changes<R>>>>;

/// It runs for as long as some watch has it.
struct Reader<R> {
    sender: Sender<R>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct SharedReader<R>(Mutex<Weak<Reader<R>>>);

impl<R> Default for SharedReader<R> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<R: Row> SharedReader<R> {
    fn join(&self, control: &Arc<Control>) -> (Arc<Reader<R>>, Receiver<R>) {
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

async fn keep_reading<R: Row>(control: Arc<Control>, sender: Sender<R>) {
    let mut last = None;
    loop {
        if let Err(error) = read_changes(&control, &sender, &mut last).await {
            sender.send(Err(error)).ok();
        }
        sleep(POLL).await;
    }
}

/// `last` is the version up to which changes have been sent, and when.
async fn read_changes<R: Row>(
    control: &Control,
    sender: &Sender<R>,
    last: &mut Option<(i64, Instant)>,
) -> Result<()> {
    let (now, head) = (control.now(), R::latest_version(&control.store).await?);
    while last.is_none_or(|(version, time)| version != head || time.elapsed() >= QUIET) {
        let (after, mut all) = (last.map_or(head, |(version, _)| version.min(head)), Vec::new());
        if after < head {
            all = R::changed(
                &control.store,
                &Filter::default(),
                Versions { after, up_to: head },
                PAGE,
            )
            .await?;
        }
        let up_to = all.last().map_or(head, |(version, _)| *version);
        let complete = (up_to == head).then_some(now);
        sender.send(Ok(Arc::new(Changes { after, up_to, all, complete }))).ok();
        *last = Some((up_to, Instant::now()));
    }
    Ok(())
}

/// How far one watch has come.
struct Watcher<R: Row> {
    control: Arc<Control>,
    filter: Filter,
    audience: Audience,
    feed: Feed<R::Response>,
    version: i64,
    /// When nothing later than `version` was last known to exist.
    complete: Timestamp,
}

impl<R: Row> Watcher<R> {
    async fn send(&mut self, row: Option<&R>, version: i64) {
        self.feed.send(R::response(row, &self.audience, token(version, self.complete.0))).await;
    }

    async fn catch_up(&mut self, up_to: i64) -> Result<()> {
        while self.version < up_to {
            let range = Versions { after: self.version, up_to };
            let page = R::changed(&self.control.store, &self.filter, range, PAGE / 5).await?;
            self.version = page.last().map_or(up_to, |(version, _)| *version);
            for (version, row) in page {
                self.send(Some(&row), version).await;
            }
        }
        Ok(())
    }

    async fn follow(&mut self, changes: &Changes<R>) -> Result<()> {
        self.catch_up(changes.after).await?;
        for (version, row) in &changes.all {
            if *version > self.version && row.matches(&self.filter) {
                self.send(Some(row), *version).await;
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
    pub(super) async fn rows<R: Row>(
        self: &Arc<Self>,
        shared: &SharedReader<R>,
        filter: Filter,
        audience: Audience,
        resume_token: &str,
    ) -> Result<Watch<R::Response>> {
        let (control, now, start) =
            (Arc::clone(&self.control), self.control.now(), parse_token(resume_token)?);
        let start = start.map(|(version, time)| (version, Timestamp(time)));
        if start.is_some_and(|(_, time)| now.since(time) >= control.settings.retention.allocations)
        {
            let problem = "is older than ended allocations are kept: watch from now, then list";
            return Err(Error::new(Reason::ResumeTokenExpired, problem).at("resume_token"));
        }
        let (reader, mut pages) = shared.join(&control);
        let head = R::latest_version(&control.store).await?;
        // A token from before the database was restored would hide every later change.
        let (version, complete) =
            start.map_or((head, now), |(version, time)| (version.min(head), time));
        self.open(|_, feed| async move {
            let (mut watcher, _reader) =
                (Watcher::<R> { control, filter, audience, feed, version, complete }, reader);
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
