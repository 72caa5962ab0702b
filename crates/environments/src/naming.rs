//! The names of the namespaces that Berth makes.

use berth_kube::system_namespaces::is_reserved;
use berth_model::allocation::Allocation;
use berth_model::{EnvironmentName, Namespace, TenantName};
use sha2::{Digest, Sha256};

/// The same on every cluster, and for every life of the environment.
pub fn namespace_of(tenant: &TenantName, name: &EnvironmentName) -> Namespace {
    derive(&format!("{tenant}-{name}"), &format!("{tenant}/{name}"))
}

/// The one that an allocation names, or else one of its own.
pub fn namespace_for(allocation: &Allocation) -> Namespace {
    let workload = &allocation.workload;
    if let Some(scope) = &workload.pods {
        return scope.namespace.clone();
    }
    let tenant = workload.tenant.as_ref().map_or("", TenantName::as_str);
    let application = workload.application.as_ref().map_or("app", |name| name.as_str());
    derive(&format!("{tenant}-{application}"), &allocation.id.to_string())
}

/// The digest keeps `a-b` with `c` apart from `a` with `b-c`, and `Acme` from `acme`.
fn derive(words: &str, identity: &str) -> Namespace {
    let words = words.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let stem = format!("{}-", words.trim_matches('-'));
    let prefix = if stem == "-" || is_reserved(&stem) { "env-" } else { "" };
    let stem: String = prefix.chars().chain(stem.chars()).take(54).collect();
    let digest = hex::encode(&Sha256::digest(identity)[..4]);
    Namespace::trusted(format!("{}-{digest}", stem.trim_end_matches('-')))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_environment_has_a_valid_namespace_of_its_own() {
        let long = "a".repeat(63);
        let pairs = [
            ("a-b", "c"),
            ("a", "b-c"),
            ("A.b", "c"),
            ("kube", "system"),
            (&*long, "x"),
            (&*long, "y"),
        ];
        let names: BTreeSet<_> = (pairs.iter())
            .map(|(tenant, name)| namespace_of(&tenant.parse().unwrap(), &name.parse().unwrap()))
            .collect();
        assert_eq!(names.len(), pairs.len());
        for name in names {
            assert!(
                name.as_str().parse::<Namespace>().is_ok() && !is_reserved(name.as_str()),
                "{name}"
            );
        }
        assert!(derive("-日本", "x").as_str().parse::<Namespace>().is_ok());
    }
}
