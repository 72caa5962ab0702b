//! Finds the credentials among a provider's fields, to hide them or to move them into a Secret.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::spec::{Fields, Spec};

/// Any of these in a field's name, whatever its case and punctuation, marks a credential.
const MARKS: [&str; 11] = [
    "accesskey",
    "activationkey",
    "apikey",
    "credential",
    "kubeconfig",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "token",
];
/// The halves of credentials whose names have no mark.
const NAMES: [&str; 3] = ["clientid", "serviceaccount", "username"];
/// Maps of plain text with keys of the user's choice, where a provider takes no reference.
const PLAIN_MAPS: [&str; 4] = ["annotations", "labels", "metadata", "tags"];
/// machine-controller takes one of these wherever it takes text.
const REFERENCES: [&str; 2] = ["secretKeyRef", "configMapKeyRef"];

fn names_credential(field: &str) -> bool {
    let name = field.to_lowercase().replace(['_', '-'], "");
    let names_a_secret = name.ends_with("name") || name.ends_with("ref");
    NAMES.contains(&&*name) || (!names_a_secret && MARKS.iter().any(|mark| name.contains(mark)))
}

fn is_url_with_password(text: &str) -> bool {
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    authority.and_then(|all| all.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'))
}

/// The credential that `value` spells out, bare or as `{value: ...}`.
fn literal(value: &Value, is_marked: bool) -> Option<String> {
    match value.get("value").unwrap_or(value) {
        Value::String(text) if is_url_with_password(text) => Some(text.clone()),
        Value::String(text) if is_marked && !text.is_empty() => Some(text.clone()),
        // YAML reads a password of digits as a number.
        Value::Number(number) if is_marked => Some(number.to_string()),
        _ => None,
    }
}

/// Gives `found` each credential's path and text, and puts what it returns in its place. Null
/// removes the field.
fn replace(
    value: &mut Value,
    path: &str,
    is_marked: bool,
    found: &mut impl FnMut(&str, String, &Value) -> Value,
) {
    if let Some(text) = literal(value, is_marked) {
        *value = found(path, text, value);
        return;
    }
    match value {
        Value::Object(fields) => replace_in(fields, &format!("{path}."), is_marked, found),
        Value::Array(entries) => {
            for (index, entry) in entries.iter_mut().enumerate() {
                replace(entry, &format!("{path}.{index}"), is_marked, found);
            }
        }
        _ => {}
    }
}

fn replace_in(
    fields: &mut Fields,
    prefix: &str,
    is_marked: bool,
    found: &mut impl FnMut(&str, String, &Value) -> Value,
) {
    fields.retain(|name, value| {
        if value.is_null() || PLAIN_MAPS.contains(&&**name) || REFERENCES.contains(&&**name) {
            return true;
        }
        replace(value, &format!("{prefix}{name}"), is_marked || names_credential(name), found);
        !value.is_null()
    });
}

/// Leaves only references to credentials, and returns the path of each one that it took out.
pub(crate) fn remove(fields: &mut Fields) -> Vec<String> {
    let mut paths = Vec::new();
    replace_in(fields, "", false, &mut |path, _, value| {
        paths.push(path.into());
        value.get("secretKeyRef").map_or(Value::Null, |found| json!({"secretKeyRef": found}))
    });
    paths
}

/// Credentials in the clear, by their keys in a Secret.
#[derive(Clone, Default)]
pub(crate) struct Literals(pub(crate) BTreeMap<String, String>);

impl Literals {
    /// Takes them out of a merge patch, which then refers to the Secret `namespace/name` instead.
    pub(crate) fn extract(patch: &mut Fields, namespace: &str, name: &str) -> Self {
        let mut literals = BTreeMap::new();
        replace_in(patch, "", false, &mut |path, text, _| {
            let key = path.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
            let reference = json!({"namespace": namespace, "name": name, "key": key});
            literals.insert(key, text);
            json!({"secretKeyRef": reference, "configMapKeyRef": null, "value": null})
        });
        Self(literals)
    }

    /// Those that somebody else has written into a group.
    pub(crate) fn within(spec: &Spec) -> Self {
        let mut both = spec.cloud.settings.clone();
        both.insert("operatingSystem".into(), spec.operating_system_settings.clone().into());
        Self::extract(&mut both, "", "")
    }

    /// Controllers and webhooks quote what a cloud has refused.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let mut literals: Vec<_> = self.0.values().map(|literal| literal.trim()).collect();
        // One so short is no secret, and would blot out parts of ordinary words.
        literals.retain(|literal| literal.len() >= 4);
        literals.sort_by_key(|literal| std::cmp::Reverse(literal.len()));
        literals.into_iter().fold(text.into(), |text, literal| text.replace(literal, "[hidden]"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields() -> Fields {
        let reference = json!({"namespace": "ns", "name": "mine", "key": "k"});
        let fields = json!({
            "secretAccessKey": "s3cret-1", "api_token": 123_456, "region": "eu",
            "auth": {"kubeconfig": {"value": "s3cret-2"}},
            "credentials": {"user": "s3cret-3"},
            "disks": [{"passphrase": "s3cret-4", "image": "https://me:s3cret-5@images/a"}],
            "password": {"secretKeyRef": reference, "value": "s3cret-6"},
            "token": {"secretKeyRef": reference},
            "disableMachineServiceAccount": true, "secretName": "pull", "tags": {"token": "blue"},
        });
        fields.as_object().unwrap().clone()
    }

    #[test]
    fn a_credential_in_any_form_is_removed_and_its_neighbours_are_kept() {
        let mut fields = fields();
        assert_eq!(remove(&mut fields).len(), 7);
        let reference = json!({"secretKeyRef": {"namespace": "ns", "name": "mine", "key": "k"}});
        let kept = json!({
            "region": "eu", "auth": {}, "credentials": {}, "disks": [{}],
            "password": reference, "token": reference,
            "disableMachineServiceAccount": true, "secretName": "pull", "tags": {"token": "blue"},
        });
        assert_eq!(Value::from(fields), kept);
    }

    #[test]
    fn an_extracted_credential_leaves_a_reference_to_its_key() {
        let mut fields = fields();
        let literals = Literals::extract(&mut fields, "kube-system", "cloud");
        assert_eq!(fields["auth"]["kubeconfig"]["secretKeyRef"]["key"], "auth.kubeconfig");
        assert_eq!(literals.0["auth.kubeconfig"], "s3cret-2");
        assert_eq!(literals.0["api_token"], "123456");
        assert!(!Value::from(fields).to_string().contains("s3cret"));
        assert_eq!(literals.scrub("key s3cret-1 is wrong"), "key [hidden] is wrong");
    }
}
