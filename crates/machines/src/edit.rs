//! Makes, changes and deletes node groups.

use berth_kube::objects::{ObjectError, ObjectExt, ObjectRef, ResourceExt, Write};
use berth_model::allocation::RequestKey;
use berth_model::{AtField, Error, Namespace, Reason};
use serde_json::{Value, json};

use crate::error::despite_conflicts;
use crate::patch::difference;
use crate::{Group, GroupName, MachineApi, MachineError, Patch, Spec, rules, secret};

/// Lets the repeat of a request know the group that it made, even if no reply was ever sent.
const REQUEST_ANNOTATION: &str = "berth.dev/request";
/// They are ignored, so that a group which was read can be edited and sent back.
const OUTPUT_FIELDS: [&str; 4] = ["createTime", "deleteTime", "machineApi", "status"];

pub struct Changed {
    pub group: Group,
    /// What may not be as the caller expects.
    pub warnings: Vec<String>,
}

impl MachineApi {
    /// Makes a group from the cluster's defaults, with `given` laid over them.
    pub async fn create(
        &self,
        name: &GroupName,
        given: &Spec,
        request: Option<&RequestKey>,
    ) -> Result<Changed, MachineError> {
        // It becomes a label's value, and the start of each node's name.
        name.as_str().parse::<Namespace>().at("name")?;
        let request = request.map(|key| format!("{:016x}", key.digest));
        if let Some(group) = self.find(name.as_str()).await? {
            if request.is_some()
                && group.object.annotation(REQUEST_ANNOTATION) == request.as_deref()
            {
                return Ok(Changed { group, warnings: Vec::new() });
            }
            return Err(self.name_taken(name));
        }

        let (mut patch, secret_name) = (Patch::setting(given), secret::new_name(name.as_str()));
        let literals = secret::take_credentials(&mut patch.0, &secret_name)?;
        let (blank, mut object) =
            (Spec::default(), self.dialect.skeleton(&self.namespace, name.as_str(), &self.owner));
        let mut spec =
            blank.with_defaults(&self.defaults, &given.cloud.provider)?.patched(&patch)?;
        spec.replicas = spec.replicas.or(spec.min_replicas).or(Some(1));
        if spec.kubelet_version.is_empty() {
            spec.kubelet_version = self.control_plane.to_string();
        }
        let is_system_label = |key: &str| self.dialect.is_system_label(&object, key);
        rules::settle(&blank, &mut spec, &self.control_plane, is_system_label)?;
        self.dialect.check(None, &spec)?;

        let own = (!literals.0.is_empty()).then_some(&secret_name);
        let notes = json!({REQUEST_ANNOTATION: request, secret::ANNOTATION: own});
        for part in
            [self.dialect.render(&spec, &object), json!({"metadata": {"annotations": notes}})]
        {
            json_patch::merge(&mut object, &part);
        }
        let create = async {
            self.check_taints_are_served(&blank, &spec, &object).await?;
            match self.objects.create(&object, Write::Commit).await {
                Err(ObjectError::Conflict(_)) => Err(self.name_taken(name)),
                created => Ok(created?),
            }
        };
        let created = self.with_secret(&secret_name, &literals, create).await?;
        Ok(self.changed(&blank, Group::new(self.dialect, created)))
    }

    /// Lays `patch` over a group, and before that the cluster's defaults if that is asked for.
    pub async fn patch(
        &self,
        name: &GroupName,
        mut patch: Patch,
        apply_defaults: bool,
    ) -> Result<Changed, MachineError> {
        let is_renamed = patch.0.remove("name").is_some_and(|given| given != name.as_str());
        patch.0.retain(|field, _| !OUTPUT_FIELDS.contains(&&**field));
        let before = self.get(name).await?;
        let secret_name = (before.object.annotation(secret::ANNOTATION).map(String::from))
            .unwrap_or_else(|| secret::new_name(name.as_str()));
        let literals = secret::take_credentials(&mut patch.0, &secret_name)?;
        let edit = |old: &Spec| match apply_defaults {
            true => old.with_defaults(&self.defaults, &old.cloud.provider)?.patched(&patch),
            false => old.patched(&patch),
        };
        // What Berth can refuse by itself is refused before the Secret is touched.
        self.settled(&before, &edit)?;

        let own = (!literals.0.is_empty()).then_some(&*secret_name);
        let change = self.change(name.as_str(), own, &edit);
        let mut changed =
            self.changed(&before.spec, self.with_secret(&secret_name, &literals, change).await?);
        if is_renamed {
            changed.warnings.push(format!("a group cannot be renamed, so it is still {name}"));
        }
        Ok(changed)
    }

    /// Starts to delete a group and its machines, and returns what is left for the caller to do.
    pub async fn delete(&self, name: &GroupName) -> Result<Vec<String>, MachineError> {
        let group = self.get(name).await?;
        if group.topology_name().is_some() {
            return Err(self.belongs_to_topology(&group).into());
        }
        self.objects.delete_live(&group.object).await?;
        let left = group.object.annotation(secret::ANNOTATION).map(|secret| {
            format!(
                "the Secret {}/{secret} stays, since removing the machines takes its credentials: \
                 delete it once they are gone",
                self.namespace
            )
        });
        Ok(left.into_iter().collect())
    }

    /// Writes what `edit` makes of a group's latest settings, and nothing if they stay the same.
    pub(crate) async fn change(
        &self,
        name: &str,
        own_secret: Option<&str>,
        edit: &(impl Fn(&Spec) -> Result<Spec, Error> + Sync),
    ) -> Result<Group, MachineError> {
        despite_conflicts(|| async {
            let group = self.find(name).await?.ok_or_else(|| self.no_group(name))?;
            let new = self.settled(&group, edit)?;
            let written = self.write(&group, &new, own_secret).await;
            written.map_err(|error| error.scrubbed(&group.literals()))
        })
        .await
    }

    fn settled(
        &self,
        group: &Group,
        edit: &impl Fn(&Spec) -> Result<Spec, Error>,
    ) -> Result<Spec, Error> {
        let (old, mut new) = (&group.spec, edit(&group.spec)?);
        let is_system_label = |key: &str| self.dialect.is_system_label(&group.object.data, key);
        rules::settle(old, &mut new, &self.control_plane, is_system_label)?;
        self.dialect.check(Some(old), &new)?;
        if group.object.is_terminating() {
            let message = format!("the node group {} is being deleted", group.name());
            return Err(Error::new(Reason::ForbiddenTransition, message));
        }
        if group.topology_name().is_some() && new.resized(old.size()) != old.resized(old.size()) {
            return Err(self.belongs_to_topology(group));
        }
        Ok(new)
    }

    async fn write(
        &self,
        group: &Group,
        new: &Spec,
        own_secret: Option<&str>,
    ) -> Result<Group, MachineError> {
        let [before, after] =
            [&group.spec, new].map(|it| self.dialect.render(it, &group.object.data));
        let Some(mut patch) = difference(&before, &after) else { return Ok(group.clone()) };
        if let Some(name) = own_secret {
            patch["metadata"]["annotations"][secret::ANNOTATION] = name.into();
        }
        patch["metadata"]["resourceVersion"] = group.object.resource_version().into();
        if let Some(entry) = group.topology_name() {
            self.resize_in_topology(entry, new.size()).await?;
        }
        let mut whole = json!(group.object);
        json_patch::merge(&mut whole, &patch);
        self.check_taints_are_served(&group.spec, new, &whole).await?;
        match self.objects.merge_patch(&ObjectRef::of_live(&group.object), &patch).await {
            Err(ObjectError::NotFound(_)) => Err(self.no_group(group.name())),
            patched => Ok(Group::new(self.dialect, patched?)),
        }
    }

    /// Cluster API has taints from 1.12, and before that its API server would drop them in silence.
    /// Only an apply is checked against the schema.
    async fn check_taints_are_served(
        &self,
        old: &Spec,
        new: &Spec,
        object: &Value,
    ) -> Result<(), MachineError> {
        if !self.dialect.is_cluster_api() || new.taints.is_empty() || !old.taints.is_empty() {
            return Ok(());
        }
        let mut trial = object.clone();
        json_patch::merge(
            &mut trial,
            &json!({"metadata": {"managedFields": null}, "status": null}),
        );
        match self.objects.apply(&trial, Write::DryRun).await {
            Err(ObjectError::Invalid { reason, .. })
                if reason.contains("taints: field not declared") =>
            {
                let problem =
                    "this release of Cluster API has none: set them in the bootstrap template";
                Err(Error::invalid("taints", problem).into())
            }
            // The write itself will meet any other fault, and report it.
            _ => Ok(()),
        }
    }

    fn changed(&self, old: &Spec, group: Group) -> Changed {
        let mut warnings = rules::warnings(old, &group.spec);
        warnings.extend(self.dialect.warnings(old, &group.spec));
        Changed { group, warnings }
    }

    fn name_taken(&self, name: &GroupName) -> MachineError {
        let (host, namespace) = (&self.host.name, &self.namespace);
        let message = format!("there is already a node group {name}, in {namespace} on {host}");
        MachineError::new(Reason::NameTaken, message)
    }
}
