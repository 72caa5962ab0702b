//! Which tenant an object is placed for.

use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use crate::failure::Failure;
use crate::object::Placement;

const TENANT_LABEL: &str = "berth.dev/tenant";

pub(crate) struct Tenancy {
    /// Where Berth has the placement, or is to have it.
    pub(crate) tenant: String,
    /// Whether Berth is to hold it to the limits of that tenant's own token.
    pub(crate) is_limited: bool,
    /// Why its spec may not be applied.
    objection: Option<(&'static str, String)>,
}

impl Tenancy {
    pub(crate) fn of(object: &Placement, namespace: Option<&Namespace>, is_trusted: bool) -> Self {
        let label = namespace.and_then(|it| it.metadata.labels.as_ref()?.get(TENANT_LABEL));
        let own = label.filter(|it| !it.is_empty()).map_or(object.namespace(), String::as_str);
        let named = object.spec.get("tenant").and_then(Value::as_str).filter(|it| !it.is_empty());
        let wanted = named.filter(|_| is_trusted).unwrap_or(own);
        let tenant = object.placed_tenant().unwrap_or(wanted);
        let objection = if named.is_some_and(|it| it != wanted) {
            let problem = format!(
                "spec.tenant: the namespace {} is the tenant {own}'s, and may name another only if it is in BERTH_TRUSTED_NAMESPACES",
                object.namespace(),
            );
            Some(("TenantNotAllowed", problem))
        } else if tenant != wanted {
            let problem = format!(
                "it is placed for the tenant {tenant}, and cannot become {wanted}'s: change that back, or make another Placement"
            );
            Some(("TenantChanged", problem))
        } else {
            None
        };
        Self { tenant: tenant.into(), is_limited: !is_trusted, objection }
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.objection
            .iter()
            .try_for_each(|(reason, problem)| Err(Failure::refused(reason, problem)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_trusted_namespace_names_another_tenant_and_none_changes_it() {
        for (label, named, placed, is_trusted, expected) in [
            (None, None, None, false, ("shop", None)),
            (Some(""), Some(""), None, false, ("shop", None)),
            (Some("acme"), None, None, false, ("acme", None)),
            (Some("acme"), Some("acme"), Some("acme"), false, ("acme", None)),
            (Some("acme"), Some("shop"), None, false, ("acme", Some("TenantNotAllowed"))),
            (None, Some("ml"), None, true, ("ml", None)),
            (None, Some("ml"), Some("ml"), false, ("ml", Some("TenantNotAllowed"))),
            (None, Some("ml"), Some("acme"), true, ("acme", Some("TenantChanged"))),
            (Some("acme"), None, Some("shop"), false, ("shop", Some("TenantChanged"))),
        ] {
            let object = json!({"metadata": {"namespace": "shop"}, "spec": {"tenant": named}, "status": {"tenant": placed}});
            let labels = label.map(|it| json!({TENANT_LABEL: it}));
            let namespace = from_value(json!({"metadata": {"labels": labels}})).unwrap();
            let found = Tenancy::of(&from_value(object).unwrap(), Some(&namespace), is_trusted);
            assert_eq!((&*found.tenant, found.objection.map(|it| it.0)), expected);
            assert_eq!(found.is_limited, !is_trusted);
        }
    }
}
