//! The tokens in force. Each replica keeps them in memory, so that a call waits for no query.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use berth_access::{Credential, Grant};
use berth_control::messages::decode;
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
const MAX_AGE: Duration = Duration::from_secs(3);
const READ_LIMIT: Duration = Duration::from_secs(5);
/// Calls that wait for a reading have not passed admission, so they have a bound of their own.
const MAX_WAITING: usize = 1024;

/// A token that has not been revoked.
pub(crate) struct ActiveToken {
    pub(crate) id: Uuid,
    pub(crate) name: String,
    pub(crate) grant: Grant,
    end: Option<SystemTime>,
}

/// What to find a token by.
pub(crate) enum TokenLookup {
    Id(Uuid),
    /// The first of these that is known.
    Any(Arc<[Credential]>),
}

#[derive(Default)]
struct Snapshot {
    /// When the latest read that succeeded was begun.
    time: Option<Instant>,
    version: Option<i64>,
    by_id: HashMap<Uuid, Arc<ActiveToken>>,
    by_credential: HashMap<String, Arc<ActiveToken>>,
}

pub(crate) struct TokenCache {
    snapshot: watch::Sender<Snapshot>,
    is_wanted: Notify,
    waiting: Semaphore,
}

fn unreadable() -> Error {
    Error::new(
        Reason::DatabaseUnavailable,
        "the database is unavailable, so no token can be checked",
    )
}

impl ActiveToken {
    fn of(record: &TokenRecord) -> Result<Self, Error> {
        let token: v1::Token = decode(&record.body, "record")?;
        let end = token.expire_time.map(|end| end.try_into().unwrap_or(SystemTime::UNIX_EPOCH));
        Ok(Self { id: record.id, grant: Grant::of(&token)?, name: token.name, end })
    }
}

impl Snapshot {
    fn find(&self, key: &TokenLookup) -> Option<Arc<ActiveToken>> {
        let found = match key {
            TokenLookup::Id(id) => self.by_id.get(id),
            TokenLookup::Any(all) => {
                all.iter().find_map(|one| self.by_credential.get(one.as_str()))
            }
        };
        found.cloned()
    }

    fn is_fresh(&self) -> bool {
        self.time.is_some_and(|time| time.elapsed() < MAX_AGE)
    }
}

impl TokenCache {
    /// Unless it `is_in_use`, it reads only when it is asked for a token.
    pub(crate) fn start(process: &mut Process, is_in_use: bool) -> Arc<Self> {
        let tokens = Arc::new(Self {
            snapshot: watch::Sender::default(),
            is_wanted: Notify::new(),
            waiting: Semaphore::new(MAX_WAITING),
        });
        let (own, store) = (Arc::clone(&tokens), process.store.clone());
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
        tokens
    }

    async fn read(&self, store: &Store) -> Result<(), StoreError> {
        let (time, version) = (Some(Instant::now()), Some(store.tokens_version().await?));
        if self.snapshot.borrow().version == version {
            self.snapshot.send_modify(|snapshot| snapshot.time = time);
            return Ok(());
        }
        let mut snapshot = Snapshot { time, version, ..Snapshot::default() };
        for record in store.live_tokens().await? {
            match ActiveToken::of(&record).map(Arc::new) {
                Ok(known) => {
                    snapshot.by_id.insert(record.id, Arc::clone(&known));
                    snapshot.by_credential.insert(record.credential, known);
                }
                // A newer release may have made it, with a role of its own.
                Err(error) => tracing::warn!(token = record.name, %error, "ignoring a token"),
            }
        }
        self.snapshot.send_replace(snapshot);
        Ok(())
    }

    /// Waits until all that has been committed so far is known here.
    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        let busy = |_| Error::new(Reason::Overloaded, "too many tokens are being checked");
        let _place = self.waiting.try_acquire().map_err(busy)?;
        let (now, mut snapshots) = (Some(Instant::now()), self.snapshot.subscribe());
        self.is_wanted.notify_one();
        let read = timeout(READ_LIMIT, snapshots.wait_for(|snapshot| snapshot.time >= now)).await;
        if matches!(read, Ok(Ok(_))) { Ok(()) } else { Err(unreadable()) }
    }

    /// The token, unless it is unknown or revoked. One that has expired is an error.
    pub(crate) async fn find(&self, key: &TokenLookup) -> Result<Option<Arc<ActiveToken>>, Error> {
        let mut found = {
            let snapshot = self.snapshot.borrow();
            snapshot.find(key).filter(|_| snapshot.is_fresh())
        };
        if found.is_none() {
            // It may have been made a moment ago, on another replica.
            self.catch_up().await?;
            found = self.snapshot.borrow().find(key);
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
    pub(crate) async fn find_again(&self, id: Uuid) -> Result<Arc<ActiveToken>, Error> {
        let revoked = || Error::new(Reason::Unauthenticated, "the token has been revoked");
        self.find(&TokenLookup::Id(id)).await?.ok_or_else(revoked)
    }

    /// Waits until the token can no longer be relied on, and says why.
    pub(crate) async fn end_of(&self, id: Uuid) -> Error {
        loop {
            sleep(READ_EVERY / 2).await;
            if let Err(error) = self.find_again(id).await {
                return error;
            }
        }
    }
}
