//! Runs the steps of a bootstrap.

use std::collections::BTreeSet;

use berth_kube::ClusterClient;
use berth_kube::dynamic::{ObjectRef, Rollout, Write};
use secrecy::SecretString;
use serde_json::Value;

use crate::inventory::{self, Stage, is_owned, owner};
use crate::render::{Mode, references};
use crate::session::Session;
use crate::{Data, Facts, OnWait, Profile, Reason, Step, StepError, render, steps};

/// A profile, and the cluster to install it in.
#[derive(Clone, Copy)]
pub struct Bootstrap<'a> {
    /// The cluster.
    pub client: &'a ClusterClient,
    /// What to install.
    pub profile: &'a Profile,
    /// The registry's password.
    pub password: &'a SecretString,
}

impl Bootstrap<'_> {
    /// Runs one step, whose predecessors have succeeded at some time, and waits for its workloads.
    pub async fn run(&self, step: &Step, on_wait: OnWait<'_>) -> Result<(), StepError> {
        if !steps(self.profile).contains(step) {
            let message = format!("the profile {} has no step {step}", self.profile.name());
            return Err(StepError::new(Reason::PrerequisiteMissing, message));
        }
        let session = Session::new(self.client, self.profile.timeout(), on_wait);
        match step {
            Step::Check => self.check(&session).await,
            Step::Obsolete => {
                session.delete(inventory::obsolete(&session.objects, self.profile).await?).await
            }
            Step::Prune => self.prune(&session).await,
            _ => self.install(&session, step).await,
        }
    }

    async fn check(&self, session: &Session<'_>) -> Result<(), StepError> {
        Facts::discover(&session.objects, self.profile).await?;
        let mut foreign = Vec::new();
        for object in references(self.profile) {
            foreign.extend(session.objects.get(&object).await?.filter(|live| !is_owned(live)));
        }
        if foreign.is_empty() { Ok(()) } else { Err(not_owned(&foreign)) }
    }

    async fn install(&self, session: &Session<'_>, step: &Step) -> Result<(), StepError> {
        let facts = Facts::discover(&session.objects, self.profile).await?;
        let lacks_address = match step {
            Step::Mirror => facts.registry_ip.is_none(),
            Step::NodeDns => facts.node_dns_ip.is_none(),
            _ => false,
        };
        if lacks_address {
            let message = "the Service that nodes are to use is gone: bootstrap the cluster again";
            return Err(StepError::new(Reason::PrerequisiteMissing, message));
        }
        let objects = render(self.profile, step, self.password, &facts)?;
        if matches!(step, Step::Addon(_)) {
            session.require_listing(&objects).await?;
        }
        session
            .delete(inventory::predecessors(&session.objects, self.profile, step).await?)
            .await?;
        for stage in objects.chunk_by(|one, next| Stage::of(one) == Stage::of(next)) {
            for object in stage {
                session.apply(object).await?;
            }
            for object in stage {
                session.until_usable(object).await?;
            }
        }
        Ok(())
    }

    async fn prune(&self, session: &Session<'_>) -> Result<(), StepError> {
        let stale = inventory::unwanted(inventory::all(&session.objects).await?, self.profile);
        let current = steps(self.profile);
        for live in &stale {
            // A DaemonSet that was only renamed has left its files to its successor.
            if !current.iter().any(|step| step.label() == owner(live)) {
                session.restore_nodes(live).await?;
            }
        }
        session.delete(inventory::deletable(&session.objects, stale, Data::Keep).await?).await
    }
}

fn not_owned(foreign: &[Value]) -> StepError {
    let names: Vec<_> =
        foreign.iter().flat_map(ObjectRef::of).map(|object| object.to_string()).collect();
    let message = format!(
        "not Berth's, and left alone: {}. Remove what is there, or use other names in the profile",
        names.join(", ")
    );
    StepError::new(Reason::NotOwned, message)
}

impl Session<'_> {
    async fn apply(&self, object: &Value) -> Result<(), StepError> {
        let reference = ObjectRef::of(object)?;
        let mut object = object.clone();
        let live = match self.objects.get(&reference).await? {
            Some(live) if !is_owned(&live) => return Err(not_owned(&[live])),
            Some(live) if live["metadata"]["deletionTimestamp"].is_string() => {
                self.until_gone(&live).await?;
                None
            }
            live => live,
        };
        if let Some(live) = &live {
            // So that the object that was found to be Berth's is the one that is changed.
            object["metadata"]["uid"] = live["metadata"]["uid"].clone();
        }
        // A new DaemonSet starts on every node at once, and only an update goes node by node. So it
        // is first rolled out doing nothing.
        let is_new = live.as_ref().and_then(Mode::of).is_none_or(|mode| mode == Mode::Idle);
        if Mode::of(&object).is_some() && is_new {
            let mut idle = object.clone();
            Mode::Idle.set(&mut idle);
            self.objects.apply(&idle, Write::Commit).await?;
            self.until_rolled_out(&reference).await?;
        }
        self.objects.apply(&object, Write::Commit).await?;
        Ok(())
    }

    async fn until_usable(&self, object: &Value) -> Result<(), StepError> {
        let reference = ObjectRef::of(object)?;
        if Stage::of(object) == Stage::Definition {
            self.until_served(object).await
        } else if Rollout::applies_to(&reference) {
            self.until_rolled_out(&reference).await
        } else {
            Ok(())
        }
    }

    /// An object that Berth could make but not list would never be pruned or unbootstrapped.
    async fn require_listing(&self, objects: &[Value]) -> Result<(), StepError> {
        let references = objects.iter().flat_map(ObjectRef::of);
        let kinds: BTreeSet<_> =
            references.map(|object| (object.api_version, object.kind)).collect();
        for (api_version, kind) in kinds {
            inventory::of_kind(&self.objects, &api_version, &kind).await?;
        }
        Ok(())
    }
}
