//! Registering, changing and deleting clusters, and keeping one of them the default.

use std::collections::BTreeMap;

use berth_model::cluster::{
    Bootstrap, Cluster, ClusterPatch, ClusterSettings, ClusterState, Preparation,
};
use berth_model::{ClusterId, ClusterName, Error, Reason, Timestamp};

use super::{Ledger, check_etag};
use crate::cluster_entry::{ClusterEntry, Outage};

/// What an authenticated call showed about the cluster behind a kubeconfig.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// See [`Cluster::fingerprint`].
    pub fingerprint: String,
    pub server: String,
}

fn check_default_is_active(settings: &ClusterSettings) -> Result<(), Error> {
    if settings.is_default && settings.state != ClusterState::Active {
        let problem = format!("a cluster that is {} cannot be the default", settings.state);
        return Err(Error::new(Reason::ForbiddenTransition, problem));
    }
    Ok(())
}

impl Ledger {
    pub fn cluster(&self, name: &ClusterName) -> Result<&Cluster, Error> {
        Ok(&self.entry(name)?.cluster)
    }

    /// Every cluster, by name.
    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.clusters.iter().map(|entry| &entry.cluster)
    }

    /// The default cluster. There is one whenever any cluster is active.
    pub fn default_cluster(&self) -> Option<&Cluster> {
        self.clusters().find(|cluster| cluster.settings.is_default)
    }

    pub fn check_cluster_name_is_free(&self, name: &ClusterName) -> Result<(), Error> {
        if self.clusters.contains(name) {
            return Err(Error::new(Reason::NameTaken, format!("a cluster named {name} exists")));
        }
        Ok(())
    }

    pub fn register_cluster(
        &mut self,
        name: ClusterName,
        settings: ClusterSettings,
        connection: Connection,
        now: Timestamp,
    ) -> Result<ClusterId, Error> {
        self.check_cluster_name_is_free(&name)?;
        check_default_is_active(&settings)?;
        settings.checks.validate(&[])?;
        // Two names would each promise the same room.
        if let Some(twin) = self.clusters().find(|c| c.fingerprint == connection.fingerprint) {
            let problem = format!("this cluster is already registered as {}", twin.name);
            return Err(Error::new(Reason::ClusterAlreadyRegistered, problem));
        }
        let cluster = Cluster {
            id: ClusterId(self.ids.next(now)),
            name: name.clone(),
            fingerprint: connection.fingerprint,
            server: connection.server,
            settings,
            bootstrap: Bootstrap::Skipped,
            preparation: Preparation::default(),
            installation: None,
            certificate_import: None,
            checks_revision: 0,
            closed_gates: BTreeMap::new(),
            failure_time: None,
            revision: 1,
            credentials_revision: 1,
            create_time: now,
            update_time: now,
        };
        let id = cluster.id;
        self.set(|ledger| &mut ledger.changes.clusters, id, Some(Some(cluster.clone())));
        self.clusters.insert(ClusterEntry::new(cluster));
        let added = name.clone();
        self.undo.record(move |ledger| drop(ledger.clusters.remove(&added)));
        self.require_suspensions(&name);
        self.elect_default(&name, now);
        Ok(id)
    }

    /// Changes a cluster's settings and, given the `connection` that they made, its credentials.
    pub fn update_cluster(
        &mut self,
        name: &ClusterName,
        etag: &str,
        patch: ClusterPatch,
        connection: Option<Connection>,
        now: Timestamp,
    ) -> Result<ClusterId, Error> {
        let old = self.cluster(name)?.clone();
        check_etag(etag, &old.etag())?;
        if connection.as_ref().is_some_and(|new| new.fingerprint != old.fingerprint) {
            let problem = format!("it leads to another cluster than the one registered as {name}");
            return Err(Error::new(Reason::DifferentCluster, problem).at("kubeconfig"));
        }
        let mut settings = patch.applied_to(old.settings.clone());
        if old.settings.is_default {
            settings.is_default &= settings.state == ClusterState::Active;
        }
        check_default_is_active(&settings)?;
        if settings.checks != old.settings.checks {
            settings.checks.validate(&old.installed_addons())?;
        }
        if settings == old.settings && connection.is_none() {
            return Ok(old.id);
        }

        if settings.weight != old.settings.weight {
            self.reset_rotations(name);
        }
        if settings.object_storage.is_some()
            && settings.object_storage != old.settings.object_storage
        {
            self.require_suspensions(name);
        }
        let has_other_nodes = settings.node_templates != old.settings.node_templates;
        self.revise_cluster(name, now, |cluster| {
            cluster.settings = settings;
            if let Some(connection) = connection {
                cluster.server = connection.server;
                cluster.credentials_revision = cluster.revision;
            }
        });
        if !self.cluster(name)?.is_probed() {
            self.set_field(name, |entry| &mut entry.last_report, None);
            self.set_field(name, |entry| &mut entry.outage, Outage::Unknown);
            self.set_observed(name, None);
            self.inboxes.remove(name);
            self.set_field(name, |entry| &mut entry.needs_observation, true);
        }
        if has_other_nodes {
            self.settle_before_all_else(name, now);
        }
        self.elect_default(name, now);
        Ok(old.id)
    }

    /// Takes a cluster out of the fleet and its pools, and leaves its allocations to the caller.
    pub(super) fn remove_cluster(&mut self, name: &ClusterName, now: Timestamp) {
        let Some(entry) = self.clusters.remove(name) else { return };
        self.set(|ledger| &mut ledger.changes.clusters, entry.cluster.id, Some(None));
        self.undo.record(|ledger| ledger.clusters.insert(entry));
        self.inboxes.remove(name);
        self.leave_pools(name, now);
        self.stop_waiting_for(name);
        self.drop_budgets_on(name);
        self.find_placements_out_of_step();
        self.reset_rotations(name);
        self.elect_default(name, now);
    }

    /// Leaves exactly one default among the active clusters, after `changed` was changed: itself
    /// if it asks to be, else the one that is, else the oldest other, else itself.
    fn elect_default(&mut self, changed: &ClusterName, now: Timestamp) {
        let preference = |cluster: &&Cluster| {
            let (is_default, is_changed) = (cluster.settings.is_default, cluster.name == *changed);
            (!is_default, is_default != is_changed, cluster.id)
        };
        let elected =
            self.clusters().filter(|c| c.is_active()).min_by_key(preference).map(|c| c.id);
        let wrong = self.clusters().filter(|c| c.settings.is_default != (Some(c.id) == elected));
        for name in wrong.map(|cluster| cluster.name.clone()).collect::<Vec<_>>() {
            self.revise_cluster(&name, now, |cluster| cluster.settings.is_default ^= true);
        }
    }

    fn reset_rotations(&mut self, cluster: &ClusterName) {
        for (pool, mut rotation) in BTreeMap::clone(&self.rotations) {
            if rotation.forget(cluster) {
                self.set_rotation(pool, Some(rotation));
            }
        }
    }

    /// A change that the operator sees, and that therefore changes the etag.
    fn revise_cluster(
        &mut self,
        name: &ClusterName,
        now: Timestamp,
        change: impl FnOnce(&mut Cluster),
    ) {
        self.edit_cluster(name, |cluster| {
            cluster.revision += 1;
            cluster.update_time = now;
            change(cluster);
        });
    }

    pub(super) fn edit_cluster(&mut self, name: &ClusterName, change: impl FnOnce(&mut Cluster)) {
        let Ok(old) = self.cluster(name) else { return };
        let mut new = old.clone();
        change(&mut new);
        let checked =
            |cluster: &Cluster| (cluster.check_settings(), cluster.certificate_import.clone());
        new.checks_revision += u64::from(checked(&new) != checked(old));
        self.set(|ledger| &mut ledger.changes.clusters, new.id, Some(Some(new.clone())));
        self.set_field(name, |entry| &mut entry.cluster, new);
    }
}
