//! The callers. Each sends its next Allocate when its last one has been answered.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_proto::{Client, v1};
use berth_testkit::Port;
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use tonic::{Code, Status};

use crate::large::SMALL;
use crate::wire::Wire;

pub(crate) const CALLERS: usize = 64;
/// Callers share connections, as a platform's do, so that one write can carry several calls.
const CONNECTIONS: usize = 2;
const ALLOCATE: &str = "/berth.v1.AllocatorService/Allocate";
/// How long the allocator asks a caller to wait when it sheds a call.
const RETRY_INFO: Duration = Duration::from_secs(1);

/// AllocateResponse as far as the allocation's id. The decoder skips the rest.
#[derive(prost::Message)]
struct Reply {
    #[prost(message, required, tag = "1")]
    allocation: Identified,
}

#[derive(prost::Message)]
struct Identified {
    #[prost(string, tag = "1")]
    id: String,
}

/// A run ends at whichever limit comes first.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) time: Duration,
    pub(crate) calls: usize,
}

/// What one run's Allocate calls took.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) calls: usize,
    pub(crate) time: Duration,
    pub(crate) median: Duration,
    pub(crate) p99: Duration,
    pub(crate) longest: Duration,
}

impl Run {
    fn of(mut latencies: Vec<Duration>, time: Duration) -> Result<Self> {
        ensure!(!latencies.is_empty(), "no call was made");
        latencies.sort_unstable();
        let calls = latencies.len();
        let percentile = |percent: usize| latencies[(calls * percent).div_ceil(100) - 1];
        Ok(Self {
            calls,
            time,
            median: percentile(50),
            p99: percentile(99),
            longest: percentile(100),
        })
    }

    /// Calls a second.
    pub(crate) fn rate(&self) -> f64 {
        self.calls as f64 / self.time.as_secs_f64()
    }
}

pub(crate) struct Load {
    wires: Vec<Wire>,
    /// For the calls that are not measured.
    client: Client,
    dice: RefCell<fastrand::Rng>,
    /// The ids of the live allocations, oldest first.
    live: RefCell<VecDeque<String>>,
}

impl Load {
    pub(crate) async fn new(address: &Port) -> Result<Self> {
        Ok(Self {
            wires: try_join_all((0..CONNECTIONS).map(|_| Wire::connect(address, ALLOCATE))).await?,
            client: Client::new(&address.to_string())?,
            dice: RefCell::new(fastrand::Rng::with_seed(1)),
            live: RefCell::default(),
        })
    }

    /// Calls another allocator from now on.
    pub(crate) async fn turn_to(&mut self, address: &Port) -> Result<()> {
        Self { wires: self.wires, client: self.client, .. } = Self::new(address).await?;
        Ok(())
    }

    pub(crate) fn live(&self) -> usize {
        self.live.borrow().len()
    }

    /// Names and ids are random, as real ones are: ascending ones would flatter the indexes.
    pub(crate) fn request(&self) -> v1::AllocateRequest {
        let mut dice = self.dice.borrow_mut();
        let steps = dice.u32(1..=5);
        let requests = [("cpu", format!("{steps}00m")), ("memory", format!("{}Mi", 128 * steps))];
        v1::AllocateRequest {
            request_id: format!("{:032x}", dice.u128(..)),
            application: format!("app-{:016x}", dice.u64(..)),
            strategy: v1::Strategy::LeastLoaded.into(),
            components: vec![v1::Component {
                replicas: Some(dice.i32(1..=3)),
                requests: requests
                    .into_iter()
                    .map(|(name, amount)| (name.into(), amount))
                    .collect(),
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    async fn allocate(&self, caller: usize, request: &v1::AllocateRequest) -> Result<(), Status> {
        let reply: Reply = self.wires[caller % CONNECTIONS].call(request).await?;
        self.live.borrow_mut().push_back(reply.allocation.id);
        Ok(())
    }

    /// Every call must succeed.
    pub(crate) async fn run(&self, callers: usize, limits: Limits) -> Result<Run> {
        self.run_while(callers, |time, sent| time < limits.time && sent < limits.calls).await
    }

    /// Like [`Self::run`], for as long as `work` takes.
    pub(crate) async fn run_during<T>(
        &self,
        callers: usize,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(T, Run)> {
        let is_done = Cell::new(false);
        let work = async { work.await.inspect(|_| is_done.set(true)) };
        tokio::try_join!(work, self.run_while(callers, |_, _| !is_done.get()))
    }

    /// `goes_on` is given the time and the calls so far.
    async fn run_while(
        &self,
        callers: usize,
        goes_on: impl Fn(Duration, usize) -> bool,
    ) -> Result<Run> {
        let (start, sent, goes_on) = (Instant::now(), &Cell::new(0), &goes_on);
        let caller = |caller| async move {
            let mut latencies = Vec::new();
            while goes_on(start.elapsed(), sent.get()) {
                sent.set(sent.get() + 1);
                let (request, asked) = (self.request(), Instant::now());
                self.allocate(caller, &request).await.context("an Allocate failed")?;
                latencies.push(asked.elapsed());
            }
            anyhow::Ok(latencies)
        };
        let latencies = try_join_all((0..callers).map(caller)).await?;
        let time = start.elapsed();
        Run::of(latencies.concat(), time)
    }

    /// Sends calls for the small clusters at a fixed rate for as long as `work` takes, whether or
    /// not the earlier ones have been answered. Every call must succeed.
    pub(crate) async fn paced<T>(
        &self,
        a_second: u32,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(T, Run)> {
        let call = |number| async move {
            let request = v1::AllocateRequest { cluster_selector: SMALL.into(), ..self.request() };
            let asked = Instant::now();
            self.allocate(number, &request)
                .await
                .context("an Allocate failed")
                .map(|()| asked.elapsed())
        };
        let (start, mut ticks) =
            (Instant::now(), tokio::time::interval(Duration::from_secs(1) / a_second));
        let (mut work, mut calls, mut latencies) =
            (std::pin::pin!(work), FuturesUnordered::new(), Vec::new());
        let done = loop {
            tokio::select! {
                Some(latency) = calls.next() => latencies.push(latency?),
                _ = ticks.tick() => calls.push(call(latencies.len() + calls.len())),
                done = &mut work => break done?,
            }
        };
        while let Some(latency) = calls.next().await {
            latencies.push(latency?);
        }
        Ok((done, Run::of(latencies, start.elapsed())?))
    }

    /// Sends one request again and again, until there is a leader that grants it.
    /// Returns how often it was refused.
    pub(crate) async fn insist(&self, caller: usize, pause: Duration) -> Result<usize> {
        let (request, mut refusals) = (self.request(), 0);
        loop {
            match self.allocate(caller, &request).await {
                Err(status) if status.code() == Code::Unavailable => refusals += 1,
                outcome => return Ok(outcome.map(|()| refusals)?),
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Has each of `callers` insist on one allocation, all at once. Returns how many calls were shed.
    pub(crate) async fn stampede(&self, callers: usize) -> Result<usize> {
        let callers = (0..callers).map(|caller| self.insist(caller, RETRY_INFO));
        Ok(try_join_all(callers).await?.into_iter().sum())
    }

    pub(crate) async fn release_oldest(&self) -> Result<()> {
        let id = self.live.borrow_mut().pop_front().context("no allocation is live")?;
        let request = v1::ReleaseAllocationRequest { id, ..Default::default() };
        Ok(self.client.allocator().release_allocation(request).await.map(drop)?)
    }

    /// Releases the oldest allocations, until `left` are live.
    pub(crate) async fn release_down_to(&self, left: usize) -> Result<()> {
        let caller = |_| async move {
            while self.live() > left {
                self.release_oldest().await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..CALLERS).map(caller)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_latency_that_so_many_calls_stayed_within() {
        let latencies = (1..=200).rev().map(Duration::from_millis).collect();
        let run = Run::of(latencies, Duration::from_secs(4)).unwrap();
        assert_eq!((run.median.as_millis(), run.p99.as_millis(), run.rate()), (100, 198, 50.0));
    }
}
