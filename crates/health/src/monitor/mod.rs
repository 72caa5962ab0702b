//! Runs all of one cluster's checks, each in a loop of its own, so that none waits for another.

mod members;
mod pace;

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use berth_core::checks::{Addon, AddonCheck, CheckSettings, Checks, Finding};
use berth_kube::handshake::Handshaker;
use berth_kube::{ClusterClient, ClusterError, Dialer, Kubeconfig};
use futures::future::join_all;
use tokio::sync::watch;

use self::pace::Pace;
use crate::{addons, certificates, endpoint};

const CERTIFICATES_EVERY: Duration = Duration::from_secs(60 * 60);

/// The periodic checks of one cluster.
pub struct Monitor {
    client: ClusterClient,
    handshaker: Handshaker,
    interval: Duration,
    settings: watch::Receiver<CheckSettings>,
}

impl Monitor {
    /// A monitor that checks every `interval`, and follows `settings`. It dials nothing yet, and
    /// fails only on a kubeconfig that [`Dialer::connect`] refuses too.
    pub fn new(
        client: ClusterClient,
        kubeconfig: &Kubeconfig,
        dialer: &Dialer,
        interval: Duration,
        settings: watch::Receiver<CheckSettings>,
    ) -> Result<Self, ClusterError> {
        Ok(Self { client, handshaker: dialer.handshaker(kubeconfig)?, interval, settings })
    }

    /// Checks until it is dropped, and changes `results` only when a finding changes. What they
    /// hold at the start stands until it is checked again. A send on `asks` runs every check now.
    pub async fn run(
        self,
        asks: watch::Receiver<()>,
        results: &watch::Sender<Checks>,
    ) -> Infallible {
        let pace = Pace::new(self.interval, self.client.server(), asks);
        let run = Run { monitor: &self, pace, results };
        run.publish(|checks| set(&mut checks.token, self.handshaker.token_expiry()));
        let (roster, follower) = watch::channel(Vec::new());
        tokio::select! {
            // These two come first because they fill in the lists that `is_complete` looks at.
            biased;
            never = run.addons() => never,
            never = run.find_members(&roster) => never,
            never = run.check_members(follower) => never,
            never = run.api_server() => never,
            never = run.certificates() => never,
        }
    }
}

struct Run<'a> {
    monitor: &'a Monitor,
    pace: Pace,
    results: &'a watch::Sender<Checks>,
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
    fn publish(&self, change: impl FnOnce(&mut Checks) -> bool) {
        self.results.send_if_modified(change);
    }

    async fn api_server(&self) -> Infallible {
        let mut pace = self.pace.clone();
        loop {
            pace.begin();
            let finding = endpoint::api_server(&self.monitor.client).await;
            self.publish(|checks| set(&mut checks.api_server, finding));
            pace.due(pace.interval).await;
        }
    }

    async fn certificates(&self) -> Infallible {
        let (Monitor { client, handshaker, .. }, mut pace) = (self.monitor, self.pace.clone());
        let mut retry = pace.retry();
        loop {
            pace.begin();
            let before = self.results.borrow().certificates.list.clone();
            // Boxed, so that an idle monitor does not keep the room for it.
            let found = Box::pin(certificates::check(client, handshaker, &before)).await;
            drop(before);
            // A missing permission may last for ever, so the retries slow down.
            let slow = pace.slow(CERTIFICATES_EVERY);
            let period = if found.finding.is_answer() { slow } else { retry.min(slow) };
            retry = if found.finding.is_answer() { pace.retry() } else { period * 2 };
            self.publish(|checks| set(&mut checks.certificates, found));
            pace.due(period).await;
        }
    }

    async fn addons(&self) -> Infallible {
        let mut settings = self.monitor.settings.clone();
        loop {
            let addons = settings.borrow_and_update().addons.clone();
            self.publish(|checks| {
                let list = addons.iter().map(|addon| carried_over(addon, &checks.addons)).collect();
                set(&mut checks.addons, list)
            });
            let loops: Vec<_> = addons.iter().map(|addon| self.addon(addon)).collect();
            until_changed(&mut settings, loops).await;
        }
    }

    async fn addon(&self, addon: &Addon) {
        let Some(target) = &addon.target else { return };
        let mut pace = self.pace.clone();
        loop {
            pace.begin();
            let finding = addons::check(&self.monitor.client, target).await;
            self.publish(|checks| {
                let slot = checks.addons.iter_mut().find(|check| check.addon == *addon);
                slot.is_some_and(|slot| set(&mut slot.finding, finding))
            });
            pace.due(pace.interval).await;
        }
    }
}

/// A change of settings must not, even for a moment, make an add-on that is down look unknown.
fn carried_over(addon: &Addon, before: &[AddonCheck]) -> AddonCheck {
    let finding = match before.iter().find(|old| old.addon.target == addon.target) {
        _ if addon.target.is_none() => Finding::unsupported("it has no check"),
        Some(old) => old.finding.clone(),
        None => Finding::default(),
    };
    AddonCheck { addon: addon.clone(), finding }
}
