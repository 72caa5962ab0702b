//! Runs all of one cluster's checks, each in a loop of its own, so that none waits for another.

mod members;
mod remote;
mod schedule;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::ClusterClient;
use berth_kube::handshake::Handshaker;
use berth_model::checks::{Addon, Checks};
use futures::future::join_all;
use tokio::sync::watch;

pub use self::remote::Remote;
use self::schedule::{RoundTrigger, Schedule};
use crate::{addons, certificates, endpoint};

const CERTIFICATES_EVERY: Duration = Duration::from_secs(60 * 60);

/// The periodic checks of one cluster.
pub struct Monitor {
    interval: Duration,
    remote: Remote,
}

/// The clients with which a cluster is checked.
#[derive(Clone)]
struct Access {
    client: ClusterClient,
    handshaker: Arc<Handshaker>,
}

impl Monitor {
    /// A monitor that checks every `interval`, once `remote` has connected it.
    pub fn new(interval: Duration, remote: Remote) -> Self {
        Self { interval, remote }
    }

    /// Checks until it is dropped.
    pub async fn run(self) -> Infallible {
        let mut given = self.remote.access.subscribe();
        let first = given.wait_for(Option::is_some).await.ok().and_then(|given| given.clone());
        let Some(first) = first else { return pending().await };
        let (trigger, schedule) = RoundTrigger::new(self.interval, first.client.server());
        let run = Run { remote: &self.remote, first, schedule };
        run.publish(|checks| set(&mut checks.token, run.first.handshaker.token_expiry()));
        let (current, receiver) = watch::channel(Vec::new());
        tokio::select! {
            // In this order, each loop starts its round before the last looks for rounds under way.
            biased;
            never = run.find_members(&current) => never,
            never = run.check_members(receiver) => never,
            never = run.addons() => never,
            never = run.api_server() => never,
            never = run.certificates() => never,
            never = run.answer_requests(&trigger) => never,
        }
    }
}

struct Run<'a> {
    remote: &'a Remote,
    first: Access,
    schedule: Schedule,
}

/// Returns whether that changed anything.
fn set<T: PartialEq>(slot: &mut T, value: T) -> bool {
    let differs = *slot != value;
    *slot = value;
    differs
}

/// Runs `loops` until `source` changes, which it never does once its sender is gone.
async fn until_changed<T>(
    source: &mut watch::Receiver<T>,
    loops: impl IntoIterator<Item = impl Future<Output = ()>>,
) {
    let run = async {
        join_all(loops).await;
        pending().await
    };
    tokio::select! {
        biased;
        Ok(()) = source.changed() => {}
        () = run => {}
    }
}

impl Run<'_> {
    /// The newest, since an older one's certificate from a credential plugin may have run out.
    fn client(&self) -> ClusterClient {
        self.remote.access.borrow().as_ref().unwrap_or(&self.first).client.clone()
    }

    fn publish(&self, change: impl FnOnce(&mut Checks) -> bool) {
        self.remote.results.send_if_modified(change);
    }

    async fn answer_requests(&self, trigger: &RoundTrigger) -> Infallible {
        let mut asked = self.remote.asked.subscribe();
        loop {
            let request = *asked.borrow_and_update();
            let answer = async {
                trigger.rounds_have_ended().await;
                self.remote.answered.send_replace(Some(request));
            };
            until_changed(&mut asked, [answer]).await;
            trigger.start_rounds();
        }
    }

    async fn api_server(&self) -> Infallible {
        let mut schedule = self.schedule.clone();
        loop {
            schedule.begin();
            // Each check is boxed, so that an idle monitor does not keep the room for it.
            let finding = Box::pin(endpoint::api_server(&self.client())).await;
            self.publish(|checks| set(&mut checks.api_server, finding));
            schedule.due(schedule.interval).await;
        }
    }

    async fn certificates(&self) -> Infallible {
        let (handshaker, mut schedule) = (&self.first.handshaker, self.schedule.clone());
        let mut retry = schedule.retry();
        loop {
            schedule.begin();
            let before = self.remote.results.borrow().certificates.list.clone();
            let found = Box::pin(certificates::check(&self.client(), handshaker, before)).await;
            // A missing permission may last for ever, so the retries slow down.
            let slow = schedule.slow(CERTIFICATES_EVERY);
            let period = if found.finding.is_answer() { slow } else { retry.min(slow) };
            retry = if found.finding.is_answer() { schedule.retry() } else { period * 2 };
            self.publish(|checks| set(&mut checks.certificates, found));
            schedule.due(period).await;
        }
    }

    async fn addons(&self) -> Infallible {
        let mut settings = self.remote.settings.subscribe();
        loop {
            let addons = settings.borrow_and_update().addons.clone();
            let loops: Vec<_> = addons.iter().map(|addon| self.addon(addon)).collect();
            until_changed(&mut settings, loops).await;
        }
    }

    async fn addon(&self, addon: &Addon) {
        let Some(target) = &addon.target else { return };
        let mut schedule = self.schedule.clone();
        loop {
            schedule.begin();
            let finding = Box::pin(addons::check(&self.client(), target)).await;
            self.publish(|checks| {
                let slot = checks.addons.iter_mut().find(|check| check.addon == *addon);
                slot.is_some_and(|slot| set(&mut slot.finding, finding))
            });
            schedule.due(schedule.interval).await;
        }
    }
}
