//! The tokens in force. Each replica keeps them in memory, so that a call waits for no query.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use berth_access::{Credential, Grant};
use berth_model::{Error, Reason};
use berth_proto::v1;
use berth_runtime::Process;
use berth_store::{Store, StoreError, TokenRecord};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

const READ_EVERY: Duration = Duration::from_secs(1);
/// However many unknown tokens are shown.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// A replica that cannot read for this long stops believing what it read, revocations being unseen.
const BELIEVED_FOR: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(5);
/// Calls that wait for a reading have not passed admission, so they have a bound of their own.
const MAX_WAITING: usize = 1024;

/// A token that has not been revoked.
pub(in crate::api) struct Known {
    pub(super) id: Uuid,
    pub(super) name: String,
    pub(super) grant: Grant,
    end: Option<SystemTime>,
}

/// What to find a token by.
pub(super) enum Key {
    Id(Uuid),
    /// The first of these that is known.
    Any(Arc<[Credential]>),
}

#[derive(Default)]
struct Reading {
    /// When the latest read that succeeded was begun.
    time: Option<Instant>,
    version: Option<i64>,
    by_id: HashMap<Uuid, Arc<Known>>,
    by_credential: HashMap<String, Arc<Known>>,
}

pub(super) struct Directory {
    reading: watch::Sender<Reading>,
    is_wanted: Notify,
    waiting: Semaphore,
}

fn unreadable() -> Error {
    Error::new(
        Reason::DatabaseUnavailable,
        "the database is unavailable, so no token can be checked",
    )
}

impl Known {
    fn of(record: &TokenRecord) -> Result<Self, Error> {
        let token: v1::Token = super::decode(&record.body)?;
        let end = token.expire_time.map(|end| end.try_into().unwrap_or(SystemTime::UNIX_EPOCH));
        Ok(Self { id: record.id, grant: Grant::of(&token)?, name: token.name, end })
    }
}

impl Reading {
    fn find(&self, key: &Key) -> Option<Arc<Known>> {
        let found = match key {
            Key::Id(id) => self.by_id.get(id),
            Key::Any(all) => all.iter().find_map(|one| self.by_credential.get(one.as_str())),
        };
        found.cloned()
    }

    fn is_believed(&self) -> bool {
        self.time.is_some_and(|time| time.elapsed() < BELIEVED_FOR)
    }
}

impl Directory {
    /// Unless it `is_in_use`, it reads only when it is asked for a token.
    pub(super) fn start(process: &mut Process, is_in_use: bool) -> Arc<Self> {
        let directory = Arc::new(Self {
            reading: watch::Sender::default(),
            is_wanted: Notify::new(),
            waiting: Semaphore::new(MAX_WAITING),
        });
        let (own, store) = (Arc::clone(&directory), process.store.clone());
        process.spawn_until_shutdown("reader of tokens", async move {
            let mut is_failing = false;
            loop {
                tokio::select! {
                    () = sleep(READ_EVERY), if is_in_use => {}
                    () = own.is_wanted.notified() => {}
                }
                let outcome = own.read(&store).await;
                if let (Err(error), false) = (&outcome, is_failing) {
                    tracing::warn!(%error, "cannot read the tokens");
                }
                is_failing = outcome.is_err();
                sleep(LEAST_PAUSE).await;
            }
        });
        directory
    }

    async fn read(&self, store: &Store) -> Result<(), StoreError> {
        let (time, version) = (Some(Instant::now()), Some(store.tokens_version().await?));
        if self.reading.borrow().version == version {
            self.reading.send_modify(|reading| reading.time = time);
            return Ok(());
        }
        let mut reading = Reading { time, version, ..Reading::default() };
        for record in store.live_tokens().await? {
            match Known::of(&record).map(Arc::new) {
                Ok(known) => {
                    reading.by_id.insert(record.id, Arc::clone(&known));
                    reading.by_credential.insert(record.credential, known);
                }
                // A newer release may have made it, with a role of its own.
                Err(error) => tracing::warn!(token = record.name, %error, "ignoring a token"),
            }
        }
        self.reading.send_replace(reading);
        Ok(())
    }

    /// Waits until all that has been committed so far is known here.
    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        let busy = |_| Error::new(Reason::Overloaded, "too many tokens are being checked");
        let _place = self.waiting.try_acquire().map_err(busy)?;
        let (now, mut readings) = (Some(Instant::now()), self.reading.subscribe());
        self.is_wanted.notify_one();
        let read = timeout(PATIENCE, readings.wait_for(|reading| reading.time >= now)).await;
        if matches!(read, Ok(Ok(_))) { Ok(()) } else { Err(unreadable()) }
    }

    /// The token, unless it is unknown or revoked. One that has expired is an error.
    pub(super) async fn find(&self, key: &Key) -> Result<Option<Arc<Known>>, Error> {
        let mut found = {
            let reading = self.reading.borrow();
            reading.find(key).filter(|_| reading.is_believed())
        };
        if found.is_none() {
            // It may have been made a moment ago, on another replica.
            self.catch_up().await?;
            found = self.reading.borrow().find(key);
        }
        match found {
            Some(token) if token.end.is_some_and(|end| end <= SystemTime::now()) => {
                Err(Error::new(
                    Reason::Unauthenticated,
                    format!("the token {} has expired", token.name),
                ))
            }
            found => Ok(found),
        }
    }

    /// Like [`Self::find`], for a token that was in force a moment ago.
    pub(super) async fn find_again(&self, id: Uuid) -> Result<Arc<Known>, Error> {
        let revoked = || Error::new(Reason::Unauthenticated, "the token has been revoked");
        self.find(&Key::Id(id)).await?.ok_or_else(revoked)
    }

    /// Waits until the token can no longer be relied on, and says why.
    pub(super) async fn end_of(&self, id: Uuid) -> Error {
        loop {
            sleep(READ_EVERY / 2).await;
            if let Err(error) = self.find_again(id).await {
                return error;
            }
        }
    }
}
