//! Keeps a table of one kind of object current, by list and watch.
//!
//! kube's `watcher` will not do: it notices a dead watch only after five minutes, where placement
//! needs to know within seconds, and it reads every cluster's pages at once when a prober starts.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::api::{ListParams, ObjectList, WatchParams};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::client::{DEADLINE, decode, within};
use crate::list::{paginate, url};
use crate::slim::{Bare, Object};
use crate::{ClusterClient, ClusterError};

const LONGEST_TURN: Duration = Duration::from_secs(1);
/// The server ends each watch after this, which shows that a quiet one was still alive.
const RENEW_SECONDS: u32 = 20;
/// Keeps a server that ends every watch at once from being asked in a tight loop.
const PAUSE: Duration = Duration::from_secs(1);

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

    /// Tells `on` of every change until the cluster cannot be followed any more.
    pub(crate) async fn follow<T: Table>(&self, mut on: impl FnMut(Change<T>)) -> ClusterError {
        loop {
            let Err(error) = self.list_and_watch(&mut on).await;
            if !matches!(error, ClusterError::Expired(_)) {
                return error;
            }
            on(Change::Outdated);
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn list_and_watch<T: Table>(
        &self,
        on: &mut impl FnMut(Change<T>),
    ) -> Result<Infallible, ClusterError> {
        let (table, version) = Box::pin(self.fill::<T>()).await?;
        self.watch_from(version, Some(table), on).await
    }

    /// Hands the `listed` table over only once a watch follows it.
    pub(crate) async fn watch_from<T: Table>(
        &self,
        mut version: String,
        listed: Option<T>,
        on: &mut impl FnMut(Change<T>),
    ) -> Result<Infallible, ClusterError> {
        let mut stream = self.open_watch::<T::Object>(&version).await?;
        listed.into_iter().for_each(|table| on(Change::Listed(table)));
        let mut was_cut = false;
        loop {
            let (opened, from) = (Instant::now(), version.clone());
            // A load balancer may cut a healthy watch; twice with nothing between is a failure.
            was_cut = match read_events(stream, &mut version, on).await? {
                End::Clean => false,
                End::Cut(error) if was_cut && version == from => return Err(error),
                End::Cut(_) => true,
            };
            tokio::time::sleep_until(opened + PAUSE).await;
            stream = self.open_watch::<T::Object>(&version).await?;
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
    let quick = tokio::time::timeout(LONGEST_TURN, &mut read).await;
    drop(turn);
    match quick {
        Ok(page) => page,
        Err(_) => read.await,
    }
}

/// How a watch ended, where another can go on from it.
#[derive(Debug, PartialEq)]
enum End {
    Clean,
    Cut(ClusterError),
}

/// Reads one watch to its end, keeping `version` at the last event.
async fn read_events<T: Table>(
    stream: impl AsyncBufRead,
    version: &mut String,
    on: &mut impl FnMut(Change<T>),
) -> Result<End, ClusterError> {
    let action = &format!("watch {}", T::Object::PLURAL);
    let silence = Duration::from_secs(RENEW_SECONDS.into()) + DEADLINE;
    let (mut stream, mut line) = (pin!(stream), Vec::new());
    loop {
        line.clear();
        match within(silence, action, stream.read_until(b'\n', &mut line)).await? {
            Ok(0) => return Ok(End::Clean),
            Ok(_) => {}
            Err(error) => return Ok(End::Cut(ClusterError::of_transport(&error))),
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
mod tests {
    use futures::{StreamExt, TryStreamExt};

    use super::*;
    use crate::pod::PodObject;

    #[derive(Default)]
    struct Unused;

    impl Table for Unused {
        type Object = PodObject;

        fn apply(&mut self, _: PodObject) -> bool {
            true
        }

        fn delete(&mut self, _: &PodObject) -> bool {
            true
        }
    }

    #[tokio::test]
    async fn a_bookmark_moves_the_version_on_and_an_expiry_comes_as_an_event() {
        let lines = concat!(
            r#"{"type":"ADDED","object":{"metadata":{"resourceVersion":"7"},"spec":{"containers":null}}}"#,
            "\n",
            r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"},"spec":{"containers":null},"status":{}}}"#,
            "\n",
            r#"{"type":"ERROR","object":{"kind":"Status","metadata":{},"status":"Failure","code":410}}"#,
        );
        let (mut version, mut changes) = (String::new(), 0);
        let mut count = |_: Change<Unused>| changes += 1;
        let ended = read_events(lines.as_bytes(), &mut version, &mut count).await;
        assert_eq!(ended, Err(ClusterError::Expired("watch pods".into())));
        assert_eq!((version.as_str(), changes), ("9", 1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_fails_once_it_has_been_silent_for_longer_than_a_renewal() {
        let bookmark = async |_| {
            tokio::time::sleep(Duration::from_secs(24)).await;
            Ok(br#"{"type":"BOOKMARK","object":{"metadata":{}}}"#.iter().chain(b"\n").copied().collect::<Vec<u8>>())
        };
        let events = futures::stream::iter(0..3).then(bookmark).chain(futures::stream::pending());
        let (start, mut ignore) = (Instant::now(), |_: Change<Unused>| {});
        let ended = read_events(events.into_async_read(), &mut String::new(), &mut ignore).await;
        assert_eq!(
            ended.unwrap_err().to_string(),
            "route: no answer in 25 s to the request to watch pods"
        );
        assert_eq!(start.elapsed().as_secs(), 3 * 24 + 25);
    }
}
