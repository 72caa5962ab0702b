//! Callers that behave as the manual asks: they retry with their request id, and resume their watch.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use berth_proto::Client;
use berth_proto::v1::*;
use berth_testkit::eventually;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Status};
use tonic_types::StatusExt;

use crate::calls::{component, request_for};

/// Of every replica that a caller asks for.
pub const MILLICORES: i64 = 500;
const CALLERS: usize = 8;
/// Before each call, so that the load leaves the machine to other tests too.
const PACE: Duration = Duration::from_millis(40);
const ATTEMPT: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(90);

/// What the callers have been told.
#[derive(Default)]
pub struct Books {
    pub granted: BTreeMap<String, Allocation>,
    pub released: BTreeSet<String>,
    /// Those that nobody has set out to release, oldest first.
    kept: VecDeque<String>,
    requests: i32,
    refusals: usize,
    outages: usize,
    /// Calls in progress.
    waiting: usize,
    failure: Option<String>,
}

/// Clones share their records.
#[derive(Clone)]
pub struct Callers {
    /// The one in use comes first.
    replicas: VecDeque<Client>,
    books: Arc<Mutex<Books>>,
}

/// Callers at work.
pub struct Load {
    callers: Callers,
    is_over: watch::Sender<bool>,
    tasks: JoinSet<()>,
}

fn reason(status: &Status) -> String {
    status.get_details_error_info().map(|info| info.reason).unwrap_or_default()
}

/// The connection broke, or Berth said to try again.
fn is_outage(status: &Status) -> bool {
    status.source().is_some()
        || status.code() == Code::Unavailable && status.get_details_retry_info().is_some()
}

fn lacks_room(status: &Status) -> bool {
    ["NOTHING_FITS", "NO_FRESH_OBSERVATION"].contains(&&*reason(status))
}

impl Callers {
    pub fn new(replicas: &[Client]) -> Self {
        Self { replicas: replicas.iter().cloned().collect(), books: Arc::default() }
    }

    pub fn only_through(&self, replica: Client) -> Self {
        Self { replicas: [replica].into(), books: Arc::clone(&self.books) }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// Makes a call on one replica after another, until it has an answer.
    pub async fn retry<T, F>(&mut self, rpc: impl Fn(Client) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (start, mut last) = (std::time::Instant::now(), Status::ok(""));
        while start.elapsed() < DEADLINE {
            sleep(PACE).await;
            self.books().waiting += 1;
            let answer = timeout(ATTEMPT, rpc(self.replicas[0].clone())).await;
            self.books().waiting -= 1;
            match answer {
                Ok(Ok(reply)) => return Ok(reply.into_inner()),
                Ok(Err(status)) if lacks_room(&status) || !is_outage(&status) => {
                    return Err(status);
                }
                Ok(Err(status)) => last = status,
                Err(_) => last = Status::deadline_exceeded("no answer"),
            }
            self.books().outages += 1;
            self.replicas.rotate_left(1);
        }
        Err(last)
    }

    /// Places a new application, and releases the oldest ones until it fits. No request is given
    /// up, so in the end the books must be the database's.
    pub async fn place(&mut self, cluster_selector: &str) -> Result<()> {
        let number = {
            let mut books = self.books();
            books.requests += 1;
            books.requests
        };
        let request = AllocateRequest {
            request_id: format!("request-{number}"),
            application: format!("app-{number}"),
            cluster_selector: cluster_selector.into(),
            ..request_for(component(1 + number % 3, &format!("{MILLICORES}m"), "64Mi"))
        };
        let allocate = |client: Client| {
            let request = request.clone();
            async move { client.allocator().allocate(request).await }
        };
        let start = std::time::Instant::now();
        let allocation = loop {
            match self.retry(allocate).await {
                Ok(reply) => break reply.allocation.context("no allocation")?,
                Err(status) if lacks_room(&status) && start.elapsed() < DEADLINE => {
                    self.books().refusals += usize::from(status.code() == Code::ResourceExhausted);
                    self.release_oldest().await?;
                }
                Err(status) => bail!("{}: {status:?}", request.application),
            }
        };
        ensure!(allocation.application == request.application, "somebody else's: {allocation:?}");
        let mut books = self.books();
        books.kept.push_back(allocation.id.clone());
        ensure!(books.granted.insert(allocation.id.clone(), allocation).is_none(), "granted twice");
        Ok(())
    }

    async fn release_oldest(&mut self) -> Result<()> {
        let Some(id) = self.books().kept.pop_front() else { return Ok(()) };
        let release = |client: Client| {
            let request = ReleaseAllocationRequest { id: id.clone(), request_id: id.clone() };
            async move { client.allocator().release_allocation(request).await }
        };
        self.retry(release).await.with_context(|| format!("cannot release {id}"))?;
        self.books().released.insert(id);
        Ok(())
    }

    /// Half of them start at each replica.
    pub fn begin(&self) -> Load {
        let (is_over, mut tasks) = (watch::Sender::new(false), JoinSet::new());
        for number in 0..CALLERS {
            let (mut caller, is_over) = (self.clone(), is_over.subscribe());
            caller.replicas.rotate_left(number % 2);
            tasks.spawn(async move {
                while !*is_over.borrow() {
                    if let Err(error) = caller.place("").await {
                        caller.books().failure.get_or_insert(format!("{error:#}"));
                        return;
                    }
                }
            });
        }
        Load { callers: self.clone(), is_over, tasks }
    }

    async fn count(&self, what: &str, more: usize, count: fn(&Books) -> usize) -> Result<()> {
        let goal = count(&self.books()) + more;
        let is_reached = async || {
            let books = self.books();
            ensure!(count(&books) >= goal || books.failure.is_some(), "too few {what}");
            Ok(())
        };
        eventually(is_reached).await?;
        self.are_sound()
    }

    fn are_sound(&self) -> Result<()> {
        self.books().failure.iter().try_for_each(|failure| bail!("a caller failed: {failure}"))
    }

    /// Waits for new placements, and for a refusal, which shows that the room is fought over.
    pub async fn are_served(&self) -> Result<()> {
        let placed = self.count("placements", 2 * CALLERS, |books| books.granted.len());
        tokio::try_join!(placed, self.count("refusals", 1, |books| books.refusals)).map(drop)
    }

    pub async fn are_all_waiting(&self) -> Result<()> {
        eventually(async || {
            ensure!(self.books().waiting >= CALLERS, "some callers are being served");
            Ok(())
        })
        .await
    }

    /// Waits until calls are failing.
    pub async fn meet_an_outage(&self) -> Result<()> {
        self.count("failed calls", CALLERS, |books| books.outages).await
    }
}

impl Load {
    /// Lets each caller see its request through.
    pub async fn finish(self) -> Result<()> {
        self.is_over.send_replace(true);
        self.tasks.join_all().await;
        self.callers.are_sound()
    }
}

/// Every allocation's state, as known from `WatchAllocations` alone.
pub struct Mirror {
    states: Arc<Mutex<BTreeMap<String, AllocationState>>>,
    _task: JoinSet<()>,
}

impl Mirror {
    pub async fn start(replicas: [Client; 2]) -> Result<Self> {
        let mut request = WatchAllocationsRequest::default();
        let mut stream =
            replicas[0].allocator().watch_allocations(request.clone()).await?.into_inner();
        request.resume_token = stream.message().await?.context("no first message")?.resume_token;
        let (states, mut task) = (Arc::<Mutex<BTreeMap<_, _>>>::default(), JoinSet::new());
        let seen = Arc::clone(&states);
        task.spawn(async move {
            for replica in replicas.iter().cycle().skip(1) {
                while let Ok(Some(message)) = stream.message().await {
                    let change = message.allocation.map(|a| (a.id.clone(), a.state()));
                    seen.lock().unwrap().extend(change);
                    request.resume_token = message.resume_token;
                }
                sleep(PACE).await;
                if let Ok(reply) = replica.allocator().watch_allocations(request.clone()).await {
                    stream = reply.into_inner();
                }
            }
        });
        Ok(Self { states, _task: task })
    }

    pub fn states(&self) -> BTreeMap<String, AllocationState> {
        self.states.lock().unwrap().clone()
    }
}
