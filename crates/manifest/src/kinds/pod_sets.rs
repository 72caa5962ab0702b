//! Applies a kind's description to one object.

use berth_model::demand::Portion;
use berth_model::{Labels, label_key, label_value};

use super::evaluate::{Evaluated, Scope};
use super::{Description, PodsDescription, REFERENCE};
use crate::Source;
use crate::field::Read;
use crate::node::Node;

/// Identical pods that an operator makes for an object.
pub(crate) struct PodSet<'a> {
    pub(crate) name: String,
    /// It is unset where the manifests do not have it.
    pub(crate) template: Evaluated<'a>,
    /// Whether the template is all that an API server needs to judge the pod.
    pub(crate) is_whole: bool,
    pub(crate) referenced: Option<&'a Source>,
    /// Those that the operator adds.
    pub(crate) labels: Labels,
    pub(crate) replicas: Option<u32>,
    /// Set where the operator itself scales them.
    pub(crate) max_replicas: Option<u32>,
    pub(crate) pods_per_replica: u32,
    pub(crate) max_surge: Option<Portion>,
    pub(crate) max_unavailable: Option<Portion>,
    pub(crate) is_suspended: bool,
    /// Whether its object has settings that bear on it, and that are not described.
    pub(crate) is_incomplete: bool,
    /// Whether Jobs run them.
    pub(crate) has_jobs: bool,
}

impl Description {
    /// `others` are the objects that its reference may name.
    pub(crate) fn pod_sets<'a>(
        &'a self,
        object: &'a Source,
        others: &[&'a Source],
    ) -> Read<Vec<PodSet<'a>>> {
        let mut scope = Scope { root: object.root(), variables: Vec::new() };
        let named = scope.evaluate(&self.reference)?.node().clone();
        let is_named = |other: &&&Source| {
            named["kind"] == &*other.kind
                && named["name"] == &*other.name
                && object.may_be_beside(other)
        };
        let referenced = others.iter().take_while(|_| !named.is_null()).find(is_named).copied();
        let found = referenced
            .map_or(Evaluated::Built(Node::default()), |it| Evaluated::Written(it.root()));
        scope.variables.push((REFERENCE, found));
        for (name, value) in &self.variables {
            scope.variables.push((name, scope.evaluate(value)?));
        }

        let (is_suspended, mut sets) = (scope.evaluate(&self.suspended)?.is_true(), Vec::new());
        let is_incomplete = scope.evaluate(&self.incomplete)?.is_true();
        for pods in &self.pods {
            for scope in pods.each.as_ref().map_or(Ok(vec![scope.clone()]), |it| scope.each(it))? {
                let condition = pods.condition.as_ref().map(|it| scope.evaluate(it)).transpose()?;
                if condition.is_none_or(|it| it.is_true()) {
                    sets.push(PodSet {
                        is_suspended,
                        is_incomplete,
                        referenced,
                        ..pods.read(&scope, object)?
                    });
                }
            }
        }
        Ok(sets)
    }
}

impl PodsDescription {
    fn read<'a>(&'a self, scope: &Scope<'a>, object: &Source) -> Read<PodSet<'a>> {
        let portion = |given| scope.evaluate(given)?.field(&scope.root, "strategy").portion();
        let (name, labels) = (scope.evaluate(&self.name)?, scope.evaluate(&self.labels)?);
        // An operator shortens a name that is too long for a label, each in its own way.
        let labels = labels.node().entries().iter().filter_map(|(key, value)| {
            let value = value.scalar_text()?;
            label_key(key).and(label_value(&value)).ok().map(|()| (key.to_string(), value))
        });
        let template = scope.evaluate(&self.template)?;
        Ok(PodSet {
            name: name.node().scalar_text().unwrap_or_else(|| object.stem().into()),
            is_whole: self.whole || matches!(template, Evaluated::Written(_)),
            template,
            referenced: None,
            labels: Labels::trusted(labels.collect()),
            replicas: scope.count(&self.replicas)?,
            max_replicas: scope.count(&self.max_replicas)?,
            pods_per_replica: scope.count(&self.pods_per_replica)?.unwrap_or(1),
            max_surge: portion(&self.max_surge)?,
            max_unavailable: portion(&self.max_unavailable)?,
            is_suspended: false,
            is_incomplete: false,
            has_jobs: self.jobs,
        })
    }
}
