//! Keeps a tenant from learning of other namespaces through a dry run, which has Berth's rights.

use std::collections::BTreeSet;

use berth_kube::objects::{ObjectExt, Objects, ResourceExt};
use berth_kube::system_namespaces::is_infrastructure;
use berth_model::tenant::TENANT_LABEL;

use super::Question;
use super::request::in_time;

#[derive(Default)]
pub(super) struct Confinement {
    /// Set for a token that is limited to tenants: the only namespaces that it may ask in.
    allowed: Option<BTreeSet<String>>,
    /// Those that are labelled as the tenant's.
    own: BTreeSet<String>,
    /// Those that are labelled as another tenant's.
    others: BTreeSet<String>,
    /// Those in which other tenants have allocations.
    taken: BTreeSet<String>,
}

impl Confinement {
    pub(super) async fn read(
        objects: &Objects,
        Question { workload, taken_namespaces: taken, is_inhabited, .. }: &Question,
        is_a_tenants: bool,
    ) -> Result<Self, String> {
        let tenant = workload.tenant.as_ref().map(|tenant| tenant.as_str());
        let mut confinement = Self { taken: taken.clone(), ..Self::default() };
        if tenant.is_none() && !is_a_tenants {
            return Ok(confinement);
        }
        let labelled = in_time(objects.list("v1", "Namespace", None, TENANT_LABEL)).await;
        for namespace in labelled.map_err(|error| error.to_string())? {
            match namespace.label(TENANT_LABEL) == tenant {
                true => confinement.own.insert(namespace.name_any()),
                false => confinement.others.insert(namespace.name_any()),
            };
        }
        let home = workload.pods.as_ref().map(|scope| scope.namespace.to_string());
        let home =
            home.filter(|name| !(taken.contains(name) || is_infrastructure(name) || *is_inhabited));
        let allowed = confinement.own.iter().cloned().chain(home);
        confinement.allowed = is_a_tenants.then(|| allowed.collect());
        Ok(confinement)
    }

    /// `None` is for an object that is in no namespace. The reason is the same whether or not the
    /// namespace exists.
    pub(super) fn check(&self, namespace: Option<&str>) -> Result<(), &'static str> {
        let is_allowed = |all: &BTreeSet<_>| namespace.is_some_and(|name| all.contains(name));
        match self.allowed.as_ref().is_none_or(is_allowed) && !is_allowed(&self.others) {
            true => Ok(()),
            false => Err("a tenant may ask only about its own namespaces"),
        }
    }

    /// Whether the caller may learn that an object of some name is there.
    pub(super) fn may_list(&self, namespace: Option<&str>) -> bool {
        self.allowed.is_none() || namespace.is_some_and(|name| self.own.contains(name))
    }

    /// A webhook may name the object that one in `namespace` clashes with.
    pub(super) fn censor(&self, reason: String, namespace: Option<&str>) -> String {
        let is_foreign = |word: &str| {
            (self.others.contains(word) || self.taken.contains(word))
                && !(Some(word) == namespace || self.own.contains(word))
        };
        match reason.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(is_foreign) {
            true => "the reason is withheld, since it names another tenant's namespace".into(),
            false => reason,
        }
    }
}
