//! A stand-in for Argo CD: one ApplicationSet with a `clusterDecisionResource` generator, and a Helm
//! chart that is synced with pruning. It has Argo's ways of losing an application, too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use serde_json::Value;

use crate::{ControlPlane, output_of, tool};

/// What a template is filled in from.
pub type Parameters = BTreeMap<String, String>;

pub struct ApplicationSet {
    object: Value,
    /// The data of its generator's ConfigMap.
    duck_type: Value,
    /// Where its `repoURL` is checked out.
    repository: PathBuf,
    /// By cluster: the namespace and the manifests that were last synced.
    applications: BTreeMap<String, (String, String)>,
}

fn text<'a>(value: &'a Value, pointer: &str) -> Result<&'a str> {
    value.pointer(pointer).and_then(Value::as_str).with_context(|| format!("{pointer} is not set"))
}

/// As a Go template with `missingkey=error`, for `{{ .key }}` alone.
fn render(template: &str, parameters: &Parameters) -> Result<String> {
    let fill = |text: String, (key, value): (_, &String)| {
        text.replace(&format!("{{{{ .{key} }}}}"), value)
    };
    let rendered = parameters.iter().fold(template.to_owned(), fill);
    ensure!(!rendered.contains("{{"), "a key is missing: {rendered}");
    Ok(rendered)
}

impl ApplicationSet {
    /// `manifests` has it and its ConfigMap.
    pub fn read(manifests: &str, repository: &Path) -> Result<Self> {
        let objects: Vec<Value> = serde_saphyr::from_multiple(manifests)?;
        let object = objects
            .iter()
            .find(|it| it["kind"] == "ApplicationSet")
            .context("no ApplicationSet")?;
        let name = text(object, "/spec/generators/0/clusterDecisionResource/configMapRef")?;
        let is_named = |it: &&Value| it["kind"] == "ConfigMap" && it["metadata"]["name"] == name;
        let duck_type = objects.iter().find(is_named).context("no such ConfigMap")?["data"].clone();
        Ok(Self {
            object: object.clone(),
            duck_type,
            repository: repository.into(),
            applications: BTreeMap::new(),
        })
    }

    /// What Argo CD makes of one version of the resource. An error stands for its panic.
    pub fn parameters(&self, resource: &Value) -> Result<Vec<Parameters>> {
        if resource["status"].as_object().is_none_or(|status| status.is_empty()) {
            return Ok(Vec::new());
        }
        let list = resource["status"][text(&self.duck_type, "/statusListKey")?].clone();
        serde_json::from_value(list)
            .with_context(|| format!("no list of strings by key: {resource}"))
    }

    /// One pass, over the clusters that can be reached. Returns those that it has pruned.
    pub async fn sync(
        &mut self,
        hub: &ControlPlane,
        clusters: &[(&str, &ControlPlane)],
    ) -> Result<Vec<String>> {
        let path = format!(
            "/apis/{}/namespaces/{}/{}?fieldSelector=metadata.name%3D{}",
            text(&self.duck_type, "/apiVersion")?,
            text(&self.object, "/metadata/namespace")?,
            text(&self.duck_type, "/kind")?,
            text(&self.object, "/spec/generators/0/clusterDecisionResource/name")?,
        );
        let found = hub.request(Method::GET, &path, Value::Null).await?;
        let Some(resource) = found["items"].get(0) else {
            bail!("no clusterDecisionResources found")
        };
        let (key, mut wanted) = (text(&self.duck_type, "/matchKey")?, BTreeMap::new());
        for parameters in self.parameters(resource)?.iter().filter(|it| it.contains_key(key)) {
            let spec = render(&self.object["spec"]["template"]["spec"].to_string(), parameters)?;
            let spec: Value = serde_json::from_str(&spec)?;
            let application =
                (text(&spec, "/destination/namespace")?.into(), self.manifests(&spec["source"])?);
            wanted.insert(text(&spec, "/destination/name")?.to_owned(), application);
        }
        self.converge(wanted, clusters)
    }

    /// Deletes the ApplicationSet, and so its Applications.
    pub fn delete(mut self, clusters: &[(&str, &ControlPlane)]) -> Result<Vec<String>> {
        self.converge(BTreeMap::new(), clusters)
    }

    fn manifests(&self, source: &Value) -> Result<String> {
        let mut helm = tool("helm")?;
        helm.arg("template").arg(self.repository.join(text(source, "/path")?));
        for parameter in source["helm"]["parameters"].as_array().into_iter().flatten() {
            helm.arg(format!("--set={}={}", text(parameter, "/name")?, text(parameter, "/value")?));
        }
        output_of(&mut helm)
    }

    fn converge(
        &mut self,
        mut wanted: BTreeMap<String, (String, String)>,
        clusters: &[(&str, &ControlPlane)],
    ) -> Result<Vec<String>> {
        let mut pruned = Vec::new();
        for (name, plane) in clusters {
            match (wanted.remove(*name), self.applications.get(*name)) {
                (Some(new), old) if old != Some(&new) => {
                    let (namespace, manifests) = &new;
                    let own = format!(
                        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}"
                    );
                    plane.kubectl(
                        &format!("apply -n {namespace} -f -"),
                        &format!("---\n{own}\n{manifests}"),
                    )?;
                    self.applications.insert((*name).into(), new);
                }
                (None, Some((namespace, manifests))) => {
                    plane
                        .kubectl(&format!("delete --wait=false -n {namespace} -f -"), manifests)?;
                    pruned.extend(self.applications.remove_entry(*name).map(|(name, _)| name));
                }
                _ => {}
            }
        }
        Ok(pruned)
    }
}
