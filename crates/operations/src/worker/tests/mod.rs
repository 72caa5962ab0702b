//! A worker on paused time, with a SQLite database and the in-process queue.

mod claims;
mod steps;

use std::cell::RefCell;
use std::future::pending;

use berth_bus::Bus;
use berth_model::operation::{OperationKind, OperationSpec, Origin, Task};
use berth_store::{Batch, Holder, Keyring, Lease, NewOperation, OperationFilter};
use berth_testkit::ManualClock;
use tempfile::TempDir;

use super::*;

const TICK: Duration = Duration::from_millis(50);
const ATTEMPTS: u32 = 9;

thread_local! {
    /// What jobs and tests have noted, and when. Each test has a thread, on which its jobs run.
    static EVENTS: RefCell<Vec<(String, Instant)>> = RefCell::default();
}

/// Returns how often the event has now happened.
fn note(event: &str) -> usize {
    EVENTS.with_borrow_mut(|events| events.push((event.into(), Instant::now())));
    times_of(event).len()
}

fn events() -> Vec<String> {
    EVENTS.with_borrow(|events| events.iter().map(|(event, _)| event.clone()).collect())
}

fn times_of(wanted: &str) -> Vec<Instant> {
    let time = |(event, time): &(String, Instant)| (event == wanted).then_some(*time);
    EVENTS.with_borrow(|events| events.iter().filter_map(time).collect())
}

/// Work that notes when it begins and when it is dropped, and never ends.
async fn hang() -> Result<(), Failure> {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            note("dropped");
        }
    }
    note("hanging");
    let _guard = Guard;
    pending().await
}

struct Rig {
    store: Store,
    queue: Queue,
    lease: Lease,
    position: i64,
    _clock: ManualClock,
    _folder: TempDir,
}

impl Rig {
    async fn start() -> Self {
        let (clock, folder) = (ManualClock::start(), tempfile::tempdir().unwrap());
        let keys = Keyring::parse(&"1".repeat(64).into()).unwrap();
        let store = Store::open_sqlite(&folder.path().join("berth.db"), keys).await.unwrap();
        let leader = Holder { id: "leader".into(), address: String::new() };
        let lease = store.take_lease(&leader).await.unwrap().unwrap();
        let queue = Bus::in_process().operations;
        Self { store, queue, lease, position: 0, _clock: clock, _folder: folder }
    }

    /// Stores an operation in the tenant's lane. Nothing is queued, so a sweep must find it.
    async fn submit(&mut self, tenant: &str, subject: &str) -> OperationId {
        self.position += 1;
        let id = format!("00000000-0000-7000-8000-{:012}", self.position).parse().unwrap();
        let task = Task::for_tenant(OperationKind::SuspendTenant, tenant.parse().unwrap(), None);
        let spec = OperationSpec {
            id,
            task: Task { subject: subject.into(), ..task },
            cluster_id: None,
            origin: Origin::default(),
            create_time: berth_runtime::now(),
        };
        let operations = vec![NewOperation { spec, position: self.position, payload: None }];
        self.store.commit(self.lease, Batch { operations, ..Batch::default() }).await.unwrap();
        id
    }

    /// It takes nothing until it is told to.
    fn idle_worker(&self, limit: u16, job: Job) -> Arc<Worker> {
        let settings = WorkerSettings {
            max_operations: limit.try_into().unwrap(),
            step_attempts: ATTEMPTS.try_into().unwrap(),
            operation_retention: Duration::MAX,
        };
        let (dialer, shutdown) = (Dialer::default(), CancellationToken::new());
        Worker::new(&self.store, &dialer, &self.queue, &shutdown, &settings, job)
    }

    fn start_worker(&self, limit: u16, job: Job) {
        let worker = self.idle_worker(limit, job);
        tokio::spawn(Arc::clone(&worker).consume(self.queue.consumer("worker").unwrap()));
        tokio::spawn(worker.sweep(watch::Sender::default()));
    }

    /// Runs one operation to its end.
    async fn run(job: Job) -> Operation {
        let mut rig = Self::start().await;
        let id = rig.submit("a", "").await;
        rig.start_worker(1, job);
        rig.ended(id).await
    }

    /// Moves the clock in small steps until `is_done`.
    async fn until(&self, mut is_done: impl AsyncFnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_mins(10);
        loop {
            // SQLite has one writer, so each of these waits for a write that is under way.
            for _ in 0..2 {
                self.store.incumbent().await.ok();
            }
            if is_done().await {
                return;
            }
            assert!(Instant::now() < deadline, "it did not happen: {:?}", events());
            tokio::time::advance(TICK).await;
        }
    }

    async fn until_noted(&self, event: &str) {
        self.until(async || !times_of(event).is_empty()).await;
    }

    async fn advance(&self, duration: Duration) {
        let end = Instant::now() + duration;
        self.until(async || Instant::now() >= end).await;
    }

    async fn operation(&self, id: OperationId) -> Operation {
        self.store.operation(id).await.unwrap().unwrap()
    }

    async fn ended(&self, id: OperationId) -> Operation {
        self.until(async || !self.operation(id).await.state.is_live()).await;
        self.operation(id).await
    }

    async fn cancel(&self, id: OperationId) {
        let filter = OperationFilter { id: Some(id), ..OperationFilter::default() };
        self.store.apply(vec![self.store.cancel_operations(&filter)]).await.unwrap();
    }

    /// Ends the first claim's lease, which runs on the database's clock and not on tokio's.
    async fn expire_lease(&self, operation: OperationId) {
        self.store.release_claim(Claim { operation, number: 1 }).await.unwrap();
    }
}

fn steps(operation: &Operation) -> Vec<(&str, StepState, u32)> {
    operation.progress.steps.iter().map(|step| (&*step.name, step.state, step.attempts)).collect()
}
