//! JSON merge patches (RFC 7386): reading a caller's, applying one, and finding one.

use berth_model::Error;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Fields whose keys are the caller's own, and not the names of more fields.
const FREE_FORM: [&str; 3] = ["labels", "settings", "operatingSystemSettings"];
/// Protobuf's JSON form lets a whole number be given as text.
const NUMBERS: [&str; 4] = ["replicas", "minReplicas", "maxReplicas", "diskSizeGb"];

/// A merge patch over one of the API's messages. It may hold credentials, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Patch(pub(crate) Map<String, Value>);

impl Patch {
    /// Takes field names in either of protobuf's spellings.
    pub fn new(given: Map<String, Value>) -> Result<Self, Error> {
        respelled(given).map(Self)
    }

    /// The patch that sets whatever `value` has.
    pub fn setting(value: &impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(Value::Object(fields)) => Self(fields),
            _ => Self::default(),
        }
    }

    /// `old`, patched. An error names the field.
    pub(crate) fn applied_to<T: Serialize + DeserializeOwned>(&self, old: &T) -> Result<T, Error> {
        let mut merged = Value::Object(Self::setting(old).0);
        json_patch::merge(&mut merged, &Value::Object(self.0.clone()));
        serde_path_to_error::deserialize(merged)
            .map_err(|error| Error::invalid(error.path(), error.inner()))
    }
}

fn lower_camel(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut name, word| {
        let mut letters = word.chars();
        name.extend(letters.next().map(|letter| letter.to_ascii_uppercase()));
        name + letters.as_str()
    })
}

fn respelled(given: Map<String, Value>) -> Result<Map<String, Value>, Error> {
    let mut fields = Map::new();
    for (name, value) in given {
        let name = lower_camel(&name);
        let value = match value {
            Value::Object(inner) if !FREE_FORM.contains(&&*name) => respelled(inner)?.into(),
            Value::String(text) if NUMBERS.contains(&&*name) => {
                text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
            }
            other => other,
        };
        if fields.insert(name.clone(), value).is_some() {
            return Err(Error::invalid(name, "is given twice, in two spellings"));
        }
    }
    Ok(fields)
}

/// The smallest merge patch that turns `old` into `new`, unless they are the same. Null is absence.
pub(crate) fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let changed = |key: &String| Some((key.clone(), difference(&old[key], &new[key])?));
    let patch: Map<_, _> = before.keys().chain(after.keys()).filter_map(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(patch: Value) -> Result<Value, Error> {
        Patch::new(patch.as_object().unwrap().clone()).map(|patch| patch.0.into())
    }

    #[test]
    fn field_names_are_respelled_and_the_callers_own_keys_are_not() {
        let given = json!({
            "min_replicas": "2", "labels": {"a_b": "1"},
            "cloud": {"disk_size_gb": 5, "settings": {"private_networking": true, "replicas": "3"}},
        });
        let meant = json!({
            "minReplicas": 2, "labels": {"a_b": "1"},
            "cloud": {"diskSizeGb": 5, "settings": {"private_networking": true, "replicas": "3"}},
        });
        assert_eq!(read(given), Ok(meant));
        let twice = read(json!({"min_replicas": 1, "minReplicas": 2})).unwrap_err();
        assert_eq!(twice.message, "minReplicas: is given twice, in two spellings");
    }

    #[test]
    fn a_difference_names_only_what_changed() {
        let old = json!({"same": {"a": 1}, "gone": 1, "list": [1], "deep": {"a": 1, "b": 2}});
        let new = json!({"same": {"a": 1}, "none": null, "list": [2], "deep": {"a": 1, "c": 3}});
        let patch = json!({"gone": null, "list": [2], "deep": {"b": null, "c": 3}});
        assert_eq!(difference(&old, &new), Some(patch));
        assert_eq!(difference(&old, &old), None);
    }
}
