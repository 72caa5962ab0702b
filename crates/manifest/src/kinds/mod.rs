//! Operators' kinds, described by data: where their pod templates are, and how many pods each gets.
//! docs/kinds.md has the format.

mod evaluate;
mod expression;
mod pod_sets;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use berth_model::quote;
use serde::Deserialize;
use serde_saphyr::UserMessageFormatter;

use self::evaluate::{ITEM, KEY};
use self::expression::Expression;
pub(crate) use self::pod_sets::PodSet;
use crate::Source;

const SHIPPED: [&str; 7] = [
    include_str!("../../kinds/argo-rollouts.yaml"),
    include_str!("../../kinds/cloudnative-pg.yaml"),
    include_str!("../../kinds/jobset.yaml"),
    include_str!("../../kinds/kubeflow.yaml"),
    include_str!("../../kinds/kuberay.yaml"),
    include_str!("../../kinds/leader-worker-set.yaml"),
    include_str!("../../kinds/prometheus.yaml"),
];

/// The variable for the object that a description's `reference` names.
const REFERENCE: &str = "reference";

/// The descriptions in use, by API group and kind. Clones share them.
#[derive(Clone)]
pub struct Kinds(Arc<BTreeMap<(String, String), Description>>);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    group: String,
    kind: String,
    #[serde(default, rename = "let")]
    variables: BTreeMap<String, Expression>,
    /// The `kind` and `name` of another object of the same manifests.
    #[serde(default)]
    reference: Expression,
    #[serde(default)]
    suspended: Expression,
    #[serde(default)]
    incomplete: Expression,
    pods: Vec<PodsDescription>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PodsDescription {
    each: Option<Expression>,
    #[serde(rename = "if")]
    condition: Option<Expression>,
    #[serde(default)]
    name: Expression,
    template: Expression,
    #[serde(default)]
    labels: Expression,
    #[serde(default)]
    replicas: Expression,
    #[serde(default)]
    max_replicas: Expression,
    #[serde(default)]
    pods_per_replica: Expression,
    #[serde(default)]
    max_surge: Expression,
    #[serde(default)]
    max_unavailable: Expression,
    #[serde(default)]
    jobs: bool,
    #[serde(default)]
    whole: bool,
}

impl Default for Kinds {
    /// Those that come with Berth.
    fn default() -> Self {
        static KINDS: LazyLock<Kinds> = LazyLock::new(|| {
            let mut kinds = Kinds(Arc::default());
            // A test reads every file.
            SHIPPED.iter().for_each(|file| drop(kinds.add(file)));
            kinds
        });
        KINDS.clone()
    }
}

impl Kinds {
    /// Adds the descriptions in a file. Each replaces an earlier one of its kind.
    pub fn add(&mut self, file: &str) -> Result<(), String> {
        let all: Vec<Description> = serde_saphyr::from_str(file).map_err(|error| {
            error.without_snippet().render_with_formatter(&UserMessageFormatter)
        })?;
        for description in all {
            description.check().map_err(|problem| format!("{}: {problem}", description.kind))?;
            let key = (description.group.clone(), description.kind.clone());
            Arc::make_mut(&mut self.0).insert(key, description);
        }
        Ok(())
    }

    pub(crate) fn of(&self, object: &Source) -> Option<&Description> {
        let group = Some(object.group()).filter(|group| group.contains('.'))?;
        self.0.get(&(group.into(), object.kind.clone()))
    }
}

impl Description {
    /// A misspelt variable would read as a field that is not set, and so as no pods.
    fn check(&self) -> Result<(), String> {
        if !self.group.contains('.') || self.group.contains('/') {
            return Err("its group must be a domain with no version, such as example.com".into());
        }
        let mut fields = self.pods.iter().flat_map(|it| {
            [&it.template, &it.replicas, &it.max_replicas, &it.pods_per_replica]
                .into_iter()
                .chain(&it.each)
        });
        if fields.any(|it| matches!(it, Expression::Literal(value) if value.as_str().is_some())) {
            return Err("write a field in $( ), as in $(spec.template)".into());
        }
        let mut paths = Vec::new();
        for it in
            self.variables.values().chain([&self.reference, &self.suspended, &self.incomplete])
        {
            it.add_paths(false, &mut paths);
        }
        for set in &self.pods {
            let counts = [&set.replicas, &set.max_replicas, &set.pods_per_replica];
            let rest =
                [&set.name, &set.template, &set.labels, &set.max_surge, &set.max_unavailable];
            set.each.iter().for_each(|it| it.add_paths(false, &mut paths));
            let all = counts.into_iter().chain(rest).chain(&set.condition);
            all.for_each(|it| it.add_paths(set.each.is_some(), &mut paths));
        }
        paths.into_iter().try_for_each(|(path, is_in_each)| match path.0[0].as_str() {
            start @ (ITEM | KEY) if !is_in_each => {
                Err(format!("$({start}) is used outside an each"))
            }
            "metadata" | "spec" | ITEM | KEY | REFERENCE => Ok(()),
            start if self.variables.contains_key(start) => Ok(()),
            start => Err(format!("{} is neither metadata, spec nor a variable", quote(start))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_file_is_valid() {
        for file in SHIPPED {
            assert_eq!(Kinds(Arc::default()).add(file), Ok(()), "{file}");
        }
    }
}
