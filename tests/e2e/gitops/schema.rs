//! The CRD, held against the protos.

use std::fs;

use anyhow::Result;
use prost_reflect::{DescriptorPool, Kind, MessageDescriptor};
use serde_json::{Value, json};

use crate::manual::{assert_current, root};

fn assert_has_fields(schema: &Value, message: &MessageDescriptor, own: &[&str]) {
    let mut expected = Vec::from_iter(own.iter().map(|it| it.to_string()));
    for field in message.fields() {
        expected.push(field.json_name().into());
        let property = &schema["properties"][field.json_name()];
        let property = if field.is_list() { &property["items"] } else { property };
        match field.kind() {
            Kind::Enum(kind) => {
                assert_eq!(
                    property["enum"],
                    json!(Vec::from_iter(kind.values().map(|it| it.name().to_owned())))
                );
            }
            Kind::Message(inner) if inner.package_name() == "berth.v1" && !field.is_map() => {
                assert_has_fields(property, &inner, &[]);
            }
            Kind::Message(_) if field.is_map() => assert_eq!(property["type"], "object"),
            Kind::Bool => assert_eq!(property["type"], "boolean"),
            Kind::Int32 => assert_eq!(property["format"], "int32"),
            _ => assert!(
                property["type"] == "string" || property["x-kubernetes-int-or-string"] == true,
                "{}",
                field.name()
            ),
        }
    }
    let mut present = Vec::from_iter(schema["properties"].as_object().unwrap().keys().cloned());
    [&mut expected, &mut present].into_iter().for_each(|names| names.sort());
    assert_eq!(present, expected);
}

#[test]
fn the_crd_has_every_field_of_a_spec_and_no_default() -> Result<()> {
    let text = fs::read_to_string(root().join("deploy/crds/placements.yaml"))?;
    // A chart can read only its own files.
    assert_current("deploy/helm/berth/files/placements.yaml", &text);
    let definition: Value = serde_saphyr::from_str(&text)?;
    let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let spec = DescriptorPool::decode(berth_proto::API_DESCRIPTORS)?
        .get_message_by_name("berth.v1.PlacementSpec");
    assert_has_fields(&schema["properties"]["spec"], &spec.unwrap(), &["tenant", "manifestsFrom"]);
    assert!(!schema.to_string().contains("\"default\""));
    assert_eq!(schema["properties"]["status"]["required"], json!(["clusters"]));
    Ok(())
}
