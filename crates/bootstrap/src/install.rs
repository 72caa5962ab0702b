//! Runs the steps of a bootstrap.

use std::collections::BTreeSet;

use berth_kube::ClusterClient;
use berth_kube::objects::{DynamicObject, ObjectExt, ObjectRef, Write};
use berth_kube::workloads::Rollout;
use berth_model::FailureReason;
use secrecy::SecretString;
use serde_json::Value;

use crate::claims::keep_grown_size;
use crate::context::StepContext;
use crate::inventory::{self, Stage, is_owned, owner};
use crate::render::{Mode, references};
use crate::territory::Territory;
use crate::{Data, Facts, OnWait, Profile, Step, StepError, render, steps};

/// A profile, and the cluster to install it in.
#[derive(Clone, Copy)]
pub struct Bootstrap<'a> {
    pub client: &'a ClusterClient,
    pub profile: &'a Profile,
    pub password: &'a SecretString,
}

impl Bootstrap<'_> {
    /// Runs one step, whose predecessors have succeeded at some time, and waits for its workloads.
    pub async fn run(&self, step: &Step, on_wait: OnWait<'_>) -> Result<(), StepError> {
        if !steps(self.profile).contains(step) {
            let message = format!("the profile {} has no step {step}", self.profile.name());
            return Err(StepError::new(FailureReason::PrerequisiteMissing, message));
        }
        let context = StepContext::new(self.client, self.profile.timeout(), on_wait);
        match step {
            Step::Check => self.check(&context).await,
            Step::Obsolete => {
                context.delete(inventory::obsolete(&context.objects, self.profile).await?).await
            }
            Step::Prune => self.prune(&context).await,
            _ => self.install(&context, step).await,
        }
    }

    async fn check(&self, context: &StepContext<'_>) -> Result<(), StepError> {
        Facts::discover(&context.objects, self.profile).await?;
        let mut foreign = Vec::new();
        for object in references(self.profile) {
            foreign.extend(context.objects.get(&object).await?.filter(|live| !is_owned(live)));
        }
        if foreign.is_empty() { Ok(()) } else { Err(not_owned(&foreign)) }
    }

    async fn install(&self, context: &StepContext<'_>, step: &Step) -> Result<(), StepError> {
        let facts = Facts::discover(&context.objects, self.profile).await?;
        let lacks_address = match step {
            Step::Mirror => facts.registry_ip.is_none(),
            Step::NodeDns => facts.node_dns_ip.is_none(),
            _ => false,
        };
        if lacks_address {
            let message = "the Service that nodes are to use is gone: bootstrap the cluster again";
            return Err(StepError::new(FailureReason::PrerequisiteMissing, message));
        }
        let objects = render(self.profile, step, self.password, &facts)?;
        if matches!(step, Step::Addon(_)) {
            context.require_listing(&objects).await?;
        }
        context
            .delete(inventory::predecessors(&context.objects, self.profile, step).await?)
            .await?;
        let is_recorded = !Territory::read(&context.objects).await?.is_guessed();
        for stage in objects.chunk_by(|one, next| Stage::of(one) == Stage::of(next)) {
            if is_recorded {
                let namespaces = stage.iter().flat_map(ObjectRef::of).filter_map(|it| it.namespace);
                Territory::read(&context.objects)
                    .await?
                    .extend(&context.objects, namespaces)
                    .await?;
            }
            let mut applied = Vec::new();
            for object in stage {
                applied.push((object, context.apply(object).await?));
            }
            for (object, is_changed) in applied {
                context.until_usable(object, is_changed).await?;
            }
        }
        Ok(())
    }

    async fn prune(&self, context: &StepContext<'_>) -> Result<(), StepError> {
        let all = inventory::all(&context.objects).await?;
        let stale = inventory::unwanted(all.clone(), self.profile);
        let current = steps(self.profile);
        for live in &stale {
            // A DaemonSet that was only renamed has left its files to its successor.
            if !current.iter().any(|step| step.label() == owner(live)) {
                context.restore_nodes(live).await?;
            }
        }
        let gone = inventory::deletable(&context.objects, stale, Data::Keep).await?;
        let uids: BTreeSet<_> = gone.iter().map(ObjectExt::uid_str).collect();
        let kept = all.iter().filter(|live| !uids.contains(live.uid_str()));
        let inhabited = kept.filter_map(|live| live.metadata.namespace.clone()).collect();
        context.delete(gone).await?;
        Ok(Territory::read(&context.objects).await?.record(&context.objects, inhabited).await?)
    }
}

fn not_owned(foreign: &[DynamicObject]) -> StepError {
    let names: Vec<_> = foreign.iter().map(|live| ObjectRef::of_live(live).to_string()).collect();
    let message = format!(
        "not Berth's, and left alone: {}. Remove what is there, or use other names in the profile",
        names.join(", ")
    );
    StepError::new(FailureReason::NotOwned, message)
}

impl StepContext<'_> {
    /// Returns whether that made the object, or changed its spec.
    async fn apply(&self, object: &Value) -> Result<bool, StepError> {
        let reference = ObjectRef::of(object)?;
        let mut object = object.clone();
        let live = match self.objects.get(&reference).await? {
            Some(live) if !is_owned(&live) => return Err(not_owned(&[live])),
            Some(live) if live.is_terminating() => {
                self.wait.until_gone(&self.objects, &live).await?;
                None
            }
            live => live,
        };
        if let Some(live) = &live {
            // So that the object that was found to be Berth's is the one that is changed.
            object["metadata"]["uid"] = live.uid_str().into();
            keep_grown_size(&mut object, live);
        }
        let generation = live.as_ref().map(|live| live.metadata.generation);
        // A new DaemonSet starts on every node at once, and only an update goes node by node. So it
        // is first rolled out doing nothing.
        let is_new =
            live.and_then(|live| Mode::of(&live.data)).is_none_or(|mode| mode == Mode::Idle);
        if Mode::of(&object).is_some() && is_new {
            let mut idle = object.clone();
            Mode::Idle.set(&mut idle);
            self.objects.apply(&idle, Write::Commit).await?;
            self.until_rolled_out(&reference).await?;
        }
        let applied = self.objects.apply(&object, Write::Commit).await?;
        Ok(generation != Some(applied.metadata.generation))
    }

    async fn until_usable(&self, object: &Value, is_changed: bool) -> Result<(), StepError> {
        let reference = ObjectRef::of(object)?;
        if Stage::of(object) == Stage::Definition {
            self.until_served(object).await
        } else if Mode::of(object).is_some() && is_changed {
            // Its script may be what took a node down.
            self.until_rolled_out(&reference).await
        } else if Rollout::applies_to(&reference) {
            self.until_running(&reference).await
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
            inventory::labelled(&self.objects, &api_version, &kind).await?;
        }
        Ok(())
    }
}
