//! Turns a file and flags into one JSON merge patch.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use berth_client::Manifests;
use serde_json::{Map, Value, json};

use crate::flags::{Pair, pair};

/// A merge patch in the making. It may hold credentials.
#[derive(Default)]
pub(super) struct MergePatch(pub(super) Map<String, Value>);

impl MergePatch {
    /// `None` sets nothing, and null removes the field.
    pub(super) fn set<'a>(
        &mut self,
        path: impl IntoIterator<Item = &'a str>,
        value: Option<impl Into<Value>>,
    ) {
        let Some(value) = value else { return };
        let mut path: Vec<_> = path.into_iter().collect();
        let (last, mut fields) = (path.pop().unwrap_or_default(), &mut self.0);
        for name in path {
            let inner = fields.entry(name).or_insert(Value::Null);
            if !inner.is_object() {
                *inner = json!({});
            }
            let Value::Object(inner) = inner else { return };
            fields = inner;
        }
        fields.insert(last.into(), value.into());
    }
}

/// As an editor may have saved it: with a byte order mark, in UTF-16, with CRLF.
fn text_of(file: &Path) -> Result<String> {
    anyhow::ensure!(!file.is_dir(), "{} is a folder", file.display());
    Ok(Manifests::read(&[file.into()])?.text())
}

#[derive(clap::Args, Debug)]
pub struct Document {
    /// Fields as YAML or JSON, as `-o yaml` prints them; - is standard input. Flags override it
    #[arg(long, short, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The same, given in place; null removes a field
    #[arg(long, value_name = "JSON", conflicts_with = "file")]
    patch: Option<String>,
}

impl Document {
    /// `wrapper` is the field of the reply that `-o yaml` prints it in.
    pub(super) fn draft(self, wrapper: &str) -> Result<MergePatch> {
        let (source, text) = match (self.file, self.patch) {
            (Some(file), _) => (file.display().to_string(), text_of(&file)?),
            (None, Some(text)) => ("--patch".into(), text),
            (None, None) => return Ok(MergePatch::default()),
        };
        // The parser's own words quote the text, which may hold credentials.
        let read = serde_saphyr::from_str(&text).map_err(|error| {
            let place = error.location().map(|at| format!(", at line {}", at.line()));
            anyhow!("{source} is not one YAML or JSON document{}", place.unwrap_or_default())
        });
        let Value::Object(mut fields) = read? else {
            bail!("{source} must be a map of fields, such as {{\"replicas\": 3}}")
        };
        match fields.get_mut(wrapper).map(Value::take) {
            Some(Value::Object(inner)) => Ok(MergePatch(inner)),
            _ => Ok(MergePatch(fields)),
        }
    }
}

fn template(text: &str) -> Result<Value, &'static str> {
    let (kind, name) = text.split_once('/').ok_or("write Kind/name, or Kind.group/name")?;
    Ok(match kind.split_once('.') {
        Some((kind, group)) => json!({"kind": kind, "name": name, "apiGroup": group}),
        None => json!({"kind": kind, "name": name}),
    })
}

/// What both a group and a cluster's defaults have.
#[derive(clap::Args, Debug)]
pub struct MachineFlags {
    /// The cloud, such as aws or hetzner
    #[arg(long, help_heading = "machine-controller")]
    provider: Option<String>,
    /// The cloud's name for the machines' size
    #[arg(long, value_name = "TYPE", help_heading = "machine-controller")]
    instance_type: Option<String>,
    /// The root disk, in gigabytes
    #[arg(long, value_name = "GB", help_heading = "machine-controller")]
    disk_size: Option<i32>,
    /// The operating system, such as ubuntu or flatcar
    #[arg(long, value_name = "SYSTEM", help_heading = "machine-controller")]
    os: Option<String>,
    /// A file of public keys, in place of the present ones; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "machine-controller")]
    ssh_key: Vec<PathBuf>,
    /// One of the provider's fields, as JSON or else as text; may be repeated
    #[arg(long, value_parser = pair, value_name = "FIELD=VALUE", help_heading = "machine-controller")]
    set: Vec<Pair>,
    /// The same, from a file: the way to give a credential
    #[arg(long, value_parser = pair, value_name = "FIELD=FILE", help_heading = "machine-controller")]
    set_file: Vec<Pair>,
    /// The infrastructure template
    #[arg(long, value_parser = template, value_name = "KIND/NAME", help_heading = "Cluster API")]
    infrastructure: Option<Value>,
    /// The bootstrap template
    #[arg(long, value_parser = template, value_name = "KIND/NAME", help_heading = "Cluster API")]
    bootstrap: Option<Value>,
    /// The zone
    #[arg(long, value_name = "ZONE", help_heading = "Cluster API")]
    failure_domain: Option<String>,
}

impl MachineFlags {
    /// Sets its fields below those of `root`.
    pub(super) fn add_to(self, draft: &mut MergePatch, root: &[&'static str]) -> Result<()> {
        let mut set = |path: &str, value: Option<Value>| {
            draft.set(root.iter().copied().chain(path.split('.')), value);
        };
        set("cloud.provider", self.provider.map(Into::into));
        set("cloud.instanceType", self.instance_type.map(Into::into));
        set("cloud.diskSizeGb", self.disk_size.map(Into::into));
        set("cloud.infrastructureTemplate", self.infrastructure);
        set("cloud.bootstrapTemplate", self.bootstrap);
        set("cloud.failureDomain", self.failure_domain.map(Into::into));
        set("operatingSystem", self.os.map(Into::into));
        let mut keys = Vec::new();
        for file in &self.ssh_key {
            let text = text_of(file)?;
            anyhow::ensure!(
                !text.contains("PRIVATE KEY"),
                "{} is a private key: give the file that ends in .pub",
                file.display()
            );
            let lines = text.lines().map(str::trim);
            keys.extend(
                lines.filter(|it| !it.is_empty() && !it.starts_with('#')).map(String::from),
            );
        }
        set("sshPublicKeys", (!self.ssh_key.is_empty()).then(|| keys.into()));
        for (field, text) in self.set {
            // A version such as 24.10 is text, and would lose its zero as a number.
            let value = serde_json::from_str(&text).ok().filter(|value: &Value| !value.is_f64());
            set(&format!("cloud.settings.{field}"), Some(value.unwrap_or(text.into())));
        }
        for (field, file) in self.set_file {
            set(&format!("cloud.settings.{field}"), Some(text_of(file.as_ref())?.trim().into()));
        }
        Ok(())
    }
}

#[derive(clap::Args, Debug)]
pub struct GroupFlags {
    /// How many machines
    #[arg(long, allow_negative_numbers = true, value_name = "COUNT")]
    replicas: Option<i32>,
    /// The fewest that the autoscaler may leave
    #[arg(long, allow_negative_numbers = true, value_name = "COUNT")]
    min: Option<i32>,
    /// The most that it may make
    #[arg(long, allow_negative_numbers = true, value_name = "COUNT")]
    max: Option<i32>,
    /// Remove both of those
    #[arg(long, conflicts_with_all = ["min", "max"])]
    no_autoscaling: bool,
    /// The kubelets' version [default in a new group: the control plane's]
    #[arg(long, value_name = "VERSION")]
    kubelet_version: Option<String>,
    /// Hold back the replacement of machines
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    paused: Option<bool>,
    /// A label for the nodes; may be repeated
    #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
    label: Vec<Pair>,
    /// A label to take off; may be repeated
    #[arg(long, value_name = "KEY")]
    remove_label: Vec<String>,
    /// The nodes' taints, as key=value:effect, in place of the present ones; may be repeated
    #[arg(long)]
    taint: Vec<String>,
    /// Remove every taint
    #[arg(long, conflicts_with = "taint")]
    no_taints: bool,
    #[command(flatten)]
    document: Document,
    #[command(flatten)]
    machine: MachineFlags,
}

impl GroupFlags {
    pub(super) fn draft(self) -> Result<MergePatch> {
        let mut draft = self.document.draft("nodeGroup")?;
        draft.set(["replicas"], self.replicas);
        for (field, bound) in [("minReplicas", self.min), ("maxReplicas", self.max)] {
            draft.set([field], (bound.is_some() || self.no_autoscaling).then_some(bound));
        }
        draft.set(["kubeletVersion"], self.kubelet_version);
        draft.set(["paused"], self.paused);
        for key in &self.remove_label {
            draft.set(["labels", key], Some(Value::Null));
        }
        for (key, value) in self.label {
            draft.set(["labels", &key], Some(value));
        }
        draft.set(["taints"], (!self.taint.is_empty() || self.no_taints).then_some(self.taint));
        self.machine.add_to(&mut draft, &[])?;
        Ok(draft)
    }
}
