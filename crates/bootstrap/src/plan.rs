//! A dry run: what a bootstrap would do to each object.

use berth_kube::objects::diff::{self, Change, masked};
use berth_kube::objects::{DynamicObject, ObjectError, ObjectRef, Objects, Write};
use serde_json::{Value, json};

use crate::claims::keep_grown_size;
use crate::inventory::{self, is_owned};
use crate::{Bootstrap, Data, Facts, Step, StepError, render, steps};

pub type Planned = diff::Planned<Step>;

impl Bootstrap<'_> {
    /// Has the server try each object without storing it, so this needs a bootstrap's permissions.
    pub async fn dry_run(&self) -> Result<Vec<Planned>, StepError> {
        let objects = self.client.objects();
        let facts = Facts::discover(&objects, self.profile).await?;
        let mut plan = Vec::<Planned>::new();
        for step in steps(self.profile) {
            for live in self.deleted_by(&objects, &step).await? {
                let object = ObjectRef::of_live(&live);
                if plan.iter().all(|planned| planned.object != object) {
                    let (step, change) = (step.clone(), Change::Delete);
                    plan.push(Planned { step, object, change, manifest: None });
                }
            }
            for manifest in render(self.profile, &step, self.password, &facts)? {
                let mut object = ObjectRef::of(&manifest)?;
                let kind = objects.kind(&object.api_version, &object.kind).await?;
                object.namespace.take_if(|_| kind.is_some_and(|kind| !kind.namespaced));
                let change = change(&objects, &object, &manifest, &plan).await?;
                let manifest = Some(masked(manifest));
                plan.push(Planned { step: step.clone(), object, change, manifest });
            }
        }
        Ok(plan)
    }

    async fn deleted_by(
        &self,
        objects: &Objects,
        step: &Step,
    ) -> Result<Vec<DynamicObject>, StepError> {
        match step {
            Step::Obsolete => inventory::obsolete(objects, self.profile).await,
            Step::Prune => {
                let stale = inventory::unwanted(inventory::all(objects).await?, self.profile);
                inventory::deletable(objects, stale, Data::Keep).await
            }
            _ => inventory::predecessors(objects, self.profile, step).await,
        }
    }
}

async fn change(
    objects: &Objects,
    object: &ObjectRef,
    manifest: &Value,
    earlier: &[Planned],
) -> Result<Change, StepError> {
    let live = objects.get(object).await?;
    if live.as_ref().is_some_and(|live| !is_owned(live)) {
        return Ok(Change::NotOwned);
    }
    // The server cannot try an object whose namespace, kind or port this same run would provide.
    let awaits = |kind: &str, pointer: &str, name: Option<&str>| {
        earlier.iter().filter(|planned| planned.object.kind == kind).any(|planned| {
            planned.manifest.as_ref().and_then(|made| made.pointer(pointer)?.as_str()) == name
        })
    };
    let port_is_freed = earlier
        .last()
        .is_some_and(|last| last.step == Step::NodePort && last.change == Change::Delete);
    let mut manifest = manifest.clone();
    live.iter().for_each(|live| keep_grown_size(&mut manifest, live));
    match (objects.apply(&manifest, Write::DryRun).await, live) {
        (Ok(applied), Some(live)) => Ok(Change::between(&json!(live), &json!(applied))),
        (Ok(_), None) => Ok(Change::Create),
        (Err(ObjectError::NotFound(_)), None)
            if awaits("Namespace", "/metadata/name", object.namespace.as_deref()) =>
        {
            Ok(Change::Create)
        }
        (Err(ObjectError::UnknownKind { .. }), None)
            if awaits("CustomResourceDefinition", "/spec/names/kind", Some(&object.kind)) =>
        {
            Ok(Change::Create)
        }
        (Err(ObjectError::Invalid { .. }), None) if port_is_freed => Ok(Change::Create),
        (Err(error), _) => Err(error.into()),
    }
}
