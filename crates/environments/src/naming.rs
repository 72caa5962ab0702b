//! The names of the namespaces that Berth makes.

use berth_kube::system_namespaces::is_reserved;
use berth_model::allocation::Allocation;
use berth_model::environment::EnvironmentKey;
use berth_model::{Namespace, TenantName};
use sha2::{Digest, Sha256};

const DIGEST_BYTES: usize = 4;
/// Keeps a name from being a reserved one.
const PREFIX: &str = "env-";

/// The same on every cluster, and for every life of the environment.
pub(super) fn namespace_of(key: &EnvironmentKey) -> Namespace {
    derive(&format!("{}-{}", key.tenant, key.name), &key.to_string())
}

/// That one, and then others without end, for when it is taken.
pub fn default_namespaces(key: &EnvironmentKey) -> impl Iterator<Item = Namespace> {
    let words = format!("{}-{}", key.tenant, key.name);
    let others = (1_u64..).map(move |number| derive(&words, &format!("{key}/{number}")));
    [namespace_of(key)].into_iter().chain(others)
}

/// The environment that would be given this namespace, as far as the name shows whose it is.
pub fn destined_for(namespace: &Namespace) -> Option<EnvironmentKey> {
    let (stem, _) =
        namespace.as_str().rsplit_once('-').filter(|it| it.1.len() == DIGEST_BYTES * 2)?;
    let stems = [stem].into_iter().chain(stem.strip_prefix(PREFIX));
    let splits = stems
        .flat_map(|stem| stem.match_indices('-').map(|(at, _)| (&stem[..at], &stem[at + 1..])));
    let key = |(tenant, name): (&str, &str)| {
        Some(EnvironmentKey { tenant: tenant.parse().ok()?, name: name.parse().ok()? })
    };
    splits.filter_map(key).find(|key| namespace_of(key) == *namespace)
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
    let prefix = if stem == "-" || is_reserved(&stem) { PREFIX } else { "" };
    let stem: String = prefix.chars().chain(stem.chars()).take(54).collect();
    let digest = hex::encode(&Sha256::digest(identity)[..DIGEST_BYTES]);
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
            .map(|(tenant, name)| namespace_of(&format!("{tenant}/{name}").parse().unwrap()))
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

    #[test]
    fn a_default_namespace_tells_whose_it_will_be() {
        for key in ["acme/shop", "a-b/c-d", "kube/system", "env/kube-x"] {
            let key = key.parse().unwrap();
            assert_eq!(destined_for(&namespace_of(&key)), Some(key));
        }
        assert_eq!(namespace_of(&"acme/shop".parse().unwrap()).as_str(), "acme-shop-d21b2cdf");
        for other in ["acme-shop", "acme-shop-d21b2cde", "d21b2cdf"] {
            assert_eq!(destined_for(&other.parse().unwrap()), None);
        }
    }
}
