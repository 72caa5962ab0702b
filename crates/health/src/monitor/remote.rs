//! Steers a running monitor, and reads what it finds.

use std::sync::Arc;

use berth_kube::{ClusterClient, ClusterError, Dialer, Kubeconfig};
use berth_model::checks::{Addon, AddonCheck, CheckSettings, Checks, Finding};
use tokio::sync::watch;

use super::{Access, set};

/// A handle on a [`super::Monitor`].
#[derive(Clone, Default)]
pub struct Remote {
    pub(super) access: watch::Sender<Option<Access>>,
    pub(super) settings: watch::Sender<CheckSettings>,
    pub(super) results: watch::Sender<Checks>,
    /// Counts the requests to check now.
    pub(super) asked: watch::Sender<u64>,
    /// The latest of them after which every check has ended.
    pub(super) answered: watch::Sender<Option<u64>>,
}

impl Remote {
    /// Starts the checks, or gives them a newer client for the same kubeconfig. It fails only on a
    /// kubeconfig that [`Dialer::connect`] refuses too.
    pub fn connect(
        &self,
        client: ClusterClient,
        kubeconfig: &Kubeconfig,
        dialer: &Dialer,
    ) -> Result<(), ClusterError> {
        let handshaker = Arc::new(dialer.handshaker(kubeconfig)?);
        self.access.send_replace(Some(Access { client, handshaker }));
        Ok(())
    }

    /// Checks by `settings` from now on. The results list their add-ons at once.
    pub fn follow(&self, settings: CheckSettings) {
        self.results.send_if_modified(|checks| {
            let list = settings.addons.iter().map(|addon| carried_over(addon, &checks.addons));
            let list = list.collect();
            set(&mut checks.addons, list)
        });
        self.settings.send_if_modified(|old| set(old, settings));
    }

    /// Runs every check now.
    pub fn check_now(&self) {
        self.asked.send_modify(|asked| *asked += 1);
    }

    /// Waits until every check has ended since the last request, unless none has been started.
    pub async fn checked(&self) {
        if self.access.borrow().is_some() {
            let asked = Some(*self.asked.borrow());
            self.answered.subscribe().wait_for(|answered| *answered >= asked).await.ok();
        }
    }

    /// What the checks have found. It changes only when a finding does.
    pub fn results(&self) -> watch::Receiver<Checks> {
        self.results.subscribe()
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
