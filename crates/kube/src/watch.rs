//! Keeps a table of one kind of object current, by list and watch.
//!
//! kube's `watcher` will not do: it notices a dead watch only after five minutes, where placement
//! needs to know within seconds, and it reads every cluster's pages at once when a prober starts.

use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::api::{ListParams, ObjectList, WatchParams};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::client::{DEADLINE, decode, within};
use crate::list::{paginate, url};
use crate::node::NodeObject;
use crate::slim::{Bare, Object};
use crate::{ClusterClient, ClusterError, throttling};

const LONGEST_TURN: Duration = Duration::from_secs(1);
/// The server ends each watch after this, which shows that a quiet one was still alive.
const RENEW_SECONDS: u32 = 20;
/// Keeps a server that ends every watch at once from being asked in a tight loop.
const PAUSE: Duration = Duration::from_secs(1);
/// A resumed watch first gets what it missed. It has all of that once it has been quiet for the
/// first of these or, in a cluster that is never quiet, has been read for the second.
const CAUGHT_UP: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

/// Objects of one kind, cut down. Applying and deleting return whether anything that is kept changed.
pub(crate) trait Table: Default {
    type Object: Object;

    fn apply(&mut self, object: Self::Object) -> bool;
    fn delete(&mut self, object: &Self::Object) -> bool;

    /// The same table in less memory, once a list has been read: inserting leaves a tree's nodes
    /// part empty.
    fn packed(self) -> Self {
        self
    }
}

/// What a watch tells its table's owner.
pub(crate) enum Change<T: Table> {
    /// A whole list, which a watch now follows.
    Listed(T),
    Applied(T::Object),
    Deleted(T::Object),
    /// Changes were missed, and a new list is being read.
    Outdated,
    /// The watch is down, and will go on from where it was. It has a cause once that has lasted.
    Interrupted(Option<ClusterError>),
    /// All that happened during the interruption has been told.
    Resumed,
}

/// How far a kind has been followed.
pub(crate) struct Position<T> {
    version: String,
    /// A list is handed over only once a watch follows it.
    listed: Option<T>,
    is_interrupted: bool,
    /// Whether the server may have been restored from a backup since `version`.
    is_in_doubt: bool,
}

impl<T> Position<T> {
    pub(crate) fn new(version: String, listed: Option<T>) -> Self {
        Self { version, listed, is_interrupted: false, is_in_doubt: false }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Event<K> {
    Added(K),
    Modified(K),
    Deleted(K),
    /// Its object has only a resourceVersion, and `null` where a real one has a list.
    Bookmark(Bare),
    Error {
        #[serde(default)]
        code: u16,
    },
}

fn path<K: Object>() -> String {
    let root = if K::API_VERSION == "v1" { "api" } else { "apis" };
    format!("/{root}/{}/{}", K::API_VERSION, K::PLURAL)
}

impl ClusterClient {
    pub(crate) async fn page_of<K: Object>(
        &self,
        params: ListParams,
    ) -> Result<ObjectList<K>, ClusterError> {
        let action = format!("list {}", K::PLURAL);
        self.page(&path::<K>(), params.fields(K::FIELD_SELECTOR), &action).await
    }

    pub(crate) async fn open_watch<K: Object>(
        &self,
        version: &str,
    ) -> Result<impl AsyncBufRead + use<K>, ClusterError> {
        let params = WatchParams::default().timeout(RENEW_SECONDS).fields(K::FIELD_SELECTOR);
        let url = url(kube::core::Request::new(path::<K>()).watch(&params, version))?;
        self.stream(&url, &format!("watch {}", K::PLURAL)).await
    }

    /// Tells `on` of every change, until a list fails or a watch is refused for good.
    pub(crate) async fn follow<T: Table>(&self, mut on: impl FnMut(Change<T>)) -> ClusterError {
        loop {
            let error = self.list_and_watch(&mut on).await;
            if !matches!(error, ClusterError::Expired(_)) {
                return error;
            }
            on(Change::Outdated);
            sleep(PAUSE).await;
        }
    }

    async fn list_and_watch<T: Table>(&self, on: &mut impl FnMut(Change<T>)) -> ClusterError {
        let mut position = match Box::pin(self.fill::<T>()).await {
            Ok((table, version)) => Position::new(version, Some(table)),
            Err(error) => return error,
        };
        loop {
            let error = self.watch_from(&mut position, on).await;
            if !error.may_pass() {
                return error;
            }
            let wait = error.retry_after().unwrap_or(2 * PAUSE);
            on(Change::Interrupted(Some(error)));
            sleep(wait).await;
        }
    }

    /// Renews the watch, and resumes it after a 429 or a single failure. Returns what lasts.
    pub(crate) async fn watch_from<T: Table>(
        &self,
        position: &mut Position<T>,
        on: &mut impl FnMut(Change<T>),
    ) -> ClusterError {
        let mut failing_since = None;
        loop {
            let (opened, from) = (Instant::now(), position.version.clone());
            let ended = self.watch_once(position, on).await;
            if ended.is_ok() || position.version != from {
                failing_since = None;
            }
            let Err(error) = ended else {
                sleep_until(opened + PAUSE).await;
                continue;
            };
            position.is_interrupted = true;
            position.is_in_doubt |= error.retry_after().is_none();
            let since = failing_since.unwrap_or_else(Instant::now);
            let next = match error.retry_after() {
                Some(wait) if since.elapsed() + wait <= throttling::PATIENCE => {
                    Instant::now() + wait
                }
                // A load balancer may cut a healthy watch; twice with nothing between is a failure.
                None if error.may_pass() && failing_since.is_none() => opened + PAUSE,
                Some(_) => {
                    on(Change::Interrupted(None));
                    return throttling::wait_until(since + throttling::PATIENCE, error).await;
                }
                None => return error,
            };
            failing_since = Some(since);
            on(Change::Interrupted(None));
            sleep_until(next).await;
        }
    }

    async fn watch_once<T: Table>(
        &self,
        position: &mut Position<T>,
        on: &mut impl FnMut(Change<T>),
    ) -> Result<(), ClusterError> {
        if position.is_in_doubt {
            Box::pin(self.check_history::<T::Object>(&position.version)).await?;
            position.is_in_doubt = false;
        }
        let stream = self.open_watch::<T::Object>(&position.version).await?;
        position.listed.take().into_iter().for_each(|table| on(Change::Listed(table)));
        read_events(stream, position, on).await
    }

    /// A server that was restored to before `version` accepts a watch from there, and sends nothing.
    async fn check_history<K: Object>(&self, version: &str) -> Result<(), ClusterError> {
        let present = self.page_of::<NodeObject>(ListParams::default().limit(1)).await?;
        let present = present.metadata.resource_version.and_then(|it| it.parse::<u64>().ok());
        match present.zip(version.parse().ok()) {
            Some((present, own)) if present < own => {
                Err(ClusterError::Expired(format!("watch {}", K::PLURAL)))
            }
            _ => Ok(()),
        }
    }

    /// Fills a table of its own, so that half a list is never seen.
    pub(crate) async fn fill<T: Table>(&self) -> Result<(T, String), ClusterError> {
        let (mut table, fetch) = (T::default(), |params| in_turn(self.page_of(params)));
        let version =
            paginate(ListParams::default(), fetch, |object| _ = table.apply(object)).await?;
        Ok((table.packed(), version))
    }
}

/// A page is megabytes until it is cut down, and a prober that starts lists all its clusters at once.
/// So only a few are read at a time, but one that is slow to come gives up its turn.
async fn in_turn<T>(read: impl Future<Output = T>) -> T {
    static TURNS: Semaphore = Semaphore::const_new(32);
    let (turn, mut read) = (TURNS.acquire().await, pin!(read));
    let quick = timeout(LONGEST_TURN, &mut read).await;
    drop(turn);
    match quick {
        Ok(page) => page,
        Err(_) => read.await,
    }
}

/// Reads one watch to its end, keeping `position` at the last event.
async fn read_events<T: Table>(
    stream: impl AsyncBufRead,
    Position { version, is_interrupted, .. }: &mut Position<T>,
    on: &mut impl FnMut(Change<T>),
) -> Result<(), ClusterError> {
    let action = &format!("watch {}", T::Object::PLURAL);
    let silence = Duration::from_secs(RENEW_SECONDS.into()) + DEADLINE;
    let cut = |error| ClusterError::of_transport(&error);
    let (mut stream, mut line, opened) = (pin!(stream), Vec::new(), Instant::now());
    loop {
        if *is_interrupted {
            let [quiet, longest] = CAUGHT_UP;
            let next = timeout(quiet, stream.fill_buf()).await.unwrap_or(Ok(&[]));
            if next.map_err(cut)?.is_empty() || opened.elapsed() >= longest {
                *is_interrupted = false;
                on(Change::Resumed);
            }
        }
        line.clear();
        if within(silence, action, stream.read_until(b'\n', &mut line)).await?.map_err(cut)? == 0 {
            return Ok(());
        }
        let mut seen = |object: T::Object| {
            object.version().clone_into(version);
            object
        };
        match decode(&line, action)? {
            Event::Added(object) | Event::Modified(object) => on(Change::Applied(seen(object))),
            Event::Deleted(object) => on(Change::Deleted(seen(object))),
            Event::Bookmark(mark) => *version = mark.metadata.resource_version,
            Event::Error { code } => return Err(ClusterError::of_status(code, action)),
        }
    }
}

#[cfg(test)]
mod tests;
