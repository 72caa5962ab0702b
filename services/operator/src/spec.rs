//! An object's spec into Berth's, as Kubernetes' users write one: with a bare number for a quantity,
//! and `5m` for a duration.

use berth_client::{Manifests, descriptor};
use berth_proto::v1;
use k8s_openapi::api::core::v1::ConfigMap;
use prost::Message;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor};
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::failure::Failure;
use crate::object::{Applied, Placement};

const MANIFESTS_FROM: &str = "manifestsFrom";
/// Those that are not Berth's.
const OWN_FIELDS: [&str; 2] = ["tenant", MANIFESTS_FROM];

/// Where an object's manifests are, in its own namespace.
#[derive(Deserialize)]
pub(crate) struct ConfigMapRef {
    pub(crate) name: String,
    /// `None` is every key.
    key: Option<String>,
}

impl ConfigMapRef {
    pub(crate) fn of(object: &Placement) -> Option<Self> {
        Self::deserialize(object.spec.get(MANIFESTS_FROM)?.get("configMapRef")?).ok()
    }

    /// Having none is an error, since Berth would take that for an application of the default size.
    pub(crate) fn manifests(&self, found: Option<&ConfigMap>) -> Result<Manifests, Failure> {
        let refused = |problem: String| {
            Failure::refused("ManifestsUnusable", format!("spec.{MANIFESTS_FROM}: {problem}"))
        };
        let Self { name, key } = self;
        let found = found.ok_or_else(|| refused(format!("there is no ConfigMap {name}")))?;
        let texts = found.data.iter().flatten().map(|(key, text)| (key, text.as_bytes()));
        // kubectl puts a file that is not UTF-8 there.
        let others = found.binary_data.iter().flatten().map(|(key, bytes)| (key, &bytes.0[..]));
        let files = texts.chain(others).filter(|(own, _)| key.as_ref().is_none_or(|it| it == *own));
        let manifests =
            Manifests::of(files.map(|(key, bytes)| (format!("{key} of ConfigMap {name}"), bytes)));
        match manifests.map_err(|error| refused(error.to_string()))? {
            none if none.is_empty() => Err(refused(format!(
                "ConfigMap {name} has no key {}",
                key.as_deref().unwrap_or("at all")
            ))),
            manifests => Ok(manifests),
        }
    }
}

/// Writes a value of a field as protobuf's JSON has it.
fn convert(value: &mut Value, kind: &Kind, field: &str) -> Result<(), Failure> {
    match (&mut *value, kind) {
        (Value::Array(items), _) => items.iter_mut().try_for_each(|it| convert(it, kind, field))?,
        (Value::Number(number), Kind::String) => *value = number.to_string().into(),
        (Value::String(text), Kind::Message(message)) if message.name() == "Duration" => {
            // To humantime that is a month.
            let length = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
            let length = length.ok_or_else(|| {
                Failure::invalid(format!("spec.{field}: is no duration, such as 90s, 5m or 2h"))
            })?;
            *text = format!("{}.{:09}s", length.as_secs(), length.subsec_nanos());
        }
        (Value::Object(entries), Kind::Message(message)) if message.is_map_entry() => {
            let kind = message.map_entry_value_field().kind();
            entries.values_mut().try_for_each(|it| convert(it, &kind, field))?;
        }
        (Value::Object(fields), Kind::Message(message)) => convert_all(fields, message)?,
        _ => {}
    }
    Ok(())
}

fn convert_all(
    fields: &mut Map<String, Value>,
    message: &MessageDescriptor,
) -> Result<(), Failure> {
    fields.iter_mut().try_for_each(|(name, value)| {
        message.get_field_by_json_name(name).map_or(Ok(()), |it| convert(value, &it.kind(), name))
    })
}

/// `manifests` are those of its ConfigMap.
pub(crate) fn spec_of(
    object: &Placement,
    manifests: Option<&Manifests>,
) -> Result<v1::PlacementSpec, Failure> {
    let message = descriptor::<v1::PlacementSpec>()
        .map_err(|_| Failure::invalid("spec: this program has no schema for it"))?;
    let mut fields = object.spec.clone();
    fields.retain(|name, _| !OWN_FIELDS.contains(&name.as_str()));
    convert_all(&mut fields, &message)?;
    let mut track = serde_path_to_error::Track::new();
    let reader = serde_path_to_error::Deserializer::new(Value::Object(fields), &mut track);
    let spec = DynamicMessage::deserialize(message, reader).map_err(|error| {
        let path = track.path();
        Failure::invalid(format!(
            "spec{}: {error}",
            if path.iter().len() > 0 { format!(".{path}") } else { String::new() }
        ))
    })?;
    let mut spec: v1::PlacementSpec =
        spec.transcode_to().map_err(|error| Failure::invalid(format!("spec: {error}")))?;

    let sources =
        [!spec.components.is_empty(), !spec.manifests.trim().is_empty(), manifests.is_some()];
    // A template that has rendered nothing must not shrink it to the default size.
    if sources.into_iter().filter(|it| *it).count() != 1 {
        return Err(Failure::invalid(format!(
            "spec: give one of components, manifests and {MANIFESTS_FROM}"
        )));
    }
    manifests.into_iter().for_each(|it| spec.manifests = it.text());
    Ok(spec)
}

impl Applied {
    /// With no generation yet.
    pub(crate) fn of(spec: &v1::PlacementSpec) -> Self {
        let digest =
            |spec: &v1::PlacementSpec| hex::encode(&Sha256::digest(spec.encode_to_vec())[..16]);
        let v1::PlacementSpec {
            components,
            manifests,
            namespace,
            pod_selector,
            pod_overhead,
            count_max_replicas,
            ..
        } = spec.clone();
        let demand = v1::PlacementSpec {
            components,
            manifests,
            namespace,
            pod_selector,
            pod_overhead,
            count_max_replicas,
            ..Default::default()
        };
        Self { digest: digest(spec), demand: digest(&demand), generation: 0 }
    }
}

/// One of Berth's messages, with the spec's fields named as an object has them.
pub(crate) fn in_camel_case(text: &str) -> String {
    let spec = descriptor::<v1::PlacementSpec>();
    let fields =
        spec.iter().flat_map(MessageDescriptor::fields).filter(|it| it.name() != it.json_name());
    fields.fold(text.into(), |text, field| text.replace(field.name(), field.json_name()))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn read(spec: Value, config_map: Option<Value>) -> Result<v1::PlacementSpec, String> {
        let (object, found) = (
            from_value(json!({"spec": spec})).unwrap(),
            config_map.map(|it| from_value(it).unwrap()),
        );
        let manifests =
            ConfigMapRef::of(&object).map(|it| it.manifests(found.as_ref())).transpose();
        manifests.and_then(|it| spec_of(&object, it.as_ref())).map_err(|it| it.to_string())
    }

    #[test]
    fn a_spec_as_people_write_it_is_the_same_as_protobufs_json() {
        let written = json!({
            "tenant": "acme", "failoverAfter": "1m 30s", "waitTimeout": "1.5s", "podOverhead": {"cpu": 0.1},
            "components": [{"replicas": 0, "requests": {"cpu": 2, "memory": "1Gi"}, "storage": 0}],
        });
        let strict = json!({
            "failoverAfter": "90s", "waitTimeout": "1.500s", "podOverhead": {"cpu": "0.1"},
            "components": [{"replicas": 0, "requests": {"cpu": "2", "memory": "1Gi"}, "storage": "0"}],
        });
        let spec = read(written, None).unwrap();
        assert_eq!(spec, read(strict, None).unwrap());
        assert_eq!(
            (spec.failover_after.unwrap().seconds, spec.wait_timeout.unwrap().nanos),
            (90, 500_000_000)
        );
        assert_eq!(
            (spec.components[0].replicas, &*spec.components[0].requests["cpu"]),
            (Some(0), "2")
        );
    }

    #[test]
    fn a_config_map_gives_one_key_or_all_however_they_were_saved() {
        let wide = Vec::from_iter("\u{feff}c: 3\r\n".encode_utf16().flat_map(u16::to_le_bytes));
        let files = json!({"data": {"b": "\u{feff}b: 2", "a": "a: 1\r\n"}, "binaryData": {"c": k8s_openapi::ByteString(wide)}});
        for (key, text) in [(None, "a: 1\n---\nb: 2\n---\nc: 3\n"), (Some("b"), "b: 2\n")] {
            let spec = json!({"manifestsFrom": {"configMapRef": {"name": "app", "key": key}}});
            assert_eq!(read(spec, Some(files.clone())).unwrap().manifests, text);
        }
    }

    #[test]
    fn a_spec_that_would_pass_for_a_smaller_one_is_refused_by_its_field() {
        let from = |key: Option<&str>| json!({"manifestsFrom": {"configMapRef": {"name": "app", "key": key}}});
        for (spec, config_map, words) in [
            (json!({}), None, "spec: give one of"),
            (json!({"manifests": " \n"}), None, "spec: give one of"),
            (json!({"manifests": "a", "components": [{}]}), None, "spec: give one of"),
            (from(None), None, "there is no ConfigMap app"),
            (from(None), Some(json!({})), "ConfigMap app has no key at all"),
            (from(Some("b")), Some(json!({"data": {"a": "a"}})), "ConfigMap app has no key b"),
            (from(None), Some(json!({"data": {"a": "a", "b": ""}})), "b of ConfigMap app is empty"),
            (json!({"waitTimeout": "5M"}), None, "spec.waitTimeout: is no duration"),
            (json!({"failoverAfter": "5"}), None, "spec.failoverAfter: is no duration"),
            (
                json!({"components": [{"requests": {"cpu": true}}]}),
                None,
                "spec.components[0].requests.cpu: ",
            ),
            (json!({"minCluster": 2}), None, "spec: unrecognized field name 'minCluster'"),
        ] {
            let said = read(spec, config_map).unwrap_err();
            assert!(said.contains(words), "{said}");
        }
    }
}
