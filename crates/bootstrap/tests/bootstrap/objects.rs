//! The API for objects of any kind.

use anyhow::Result;
use berth_kube::objects::{ObjectError, Write, text};
use berth_testkit::{ControlPlane, User};
use serde_json::{Value, json};

use crate::cluster::{connect, core};

fn object(kind: &str, name: &str, data: Value) -> Value {
    let metadata = json!({"namespace": "default", "name": name, "labels": {"set": "a.b"}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data})
}

#[tokio::test]
async fn a_list_has_every_page() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let objects = connect(&plane, User::Admin).await?.objects();
    for number in 0..501 {
        objects
            .apply(&object("ConfigMap", &format!("page-{number}"), json!({})), Write::Commit)
            .await?;
    }
    let found = objects.list("v1", "ConfigMap", None, "set in (a.b, c)").await?;
    let found: Vec<_> = found.iter().map(|object| json!(object)).collect();
    assert_eq!((found.len(), text(&found[500]["kind"])), (501, "ConfigMap"));
    assert!(objects.list("v1", "ConfigMap", Some("kube-system"), "set").await?.is_empty());
    assert!(objects.list("toys.example/v1", "Unknown", None, "").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_late_write_does_not_touch_a_successor_of_the_same_name() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let objects = connect(&plane, User::Admin).await?.objects();
    let (name, manifest) = (core("Secret", "default", "late"), object("Secret", "late", json!({})));
    let first = json!(objects.apply(&manifest, Write::Commit).await?);
    let uid = text(&first["metadata"]["uid"]);
    assert!(objects.delete(&name, uid).await?);
    assert!(!objects.delete(&name, uid).await?);

    let second = objects.apply(&manifest, Write::Commit).await?;
    assert!(!objects.delete(&name, uid).await?);
    let stale = json!({"metadata": {"resourceVersion": first["metadata"]["resourceVersion"]}});
    assert!(matches!(objects.merge_patch(&name, &stale).await, Err(ObjectError::Conflict(_))));
    let nameless = objects.delete(&core("Secret", "default", ""), uid).await;
    assert!(matches!(nameless, Err(ObjectError::Invalid { .. })));
    assert_eq!(objects.get(&name).await?, Some(second));
    Ok(())
}

#[tokio::test]
async fn a_refusal_gives_the_servers_reason_but_never_a_secrets_data() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let objects = connect(&plane, User::Admin).await?.objects();
    let mut docker = object("Secret", "bad", json!({".dockerconfigjson": "NzM1MTkzNyB4"}));
    docker["type"] = "kubernetes.io/dockerconfigjson".into();
    for (manifest, words) in [
        (object("ConfigMap", "Bad_Name", json!({})), "RFC 1123"),
        (object("ConfigMap", "bad", json!({"key": 5})), "expected string"),
        (object("Secret", "bad", json!({"key": 7351937})), "withheld"),
        (object("Secret", "bad", json!({"key": "7351937 is not base64"})), "withheld"),
        (docker, "data[.dockerconfigjson]: FieldValueInvalid"),
        (object("Unknown", "bad", json!({})), "no kind Unknown in v1"),
    ] {
        let error = objects.apply(&manifest, Write::DryRun).await.unwrap_err();
        assert!(error.to_string().contains(words) && !error.is_transient(), "{error}");
        assert!(!format!("{error:?}").contains("7351937"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn every_character_of_an_applied_text_arrives_unchanged() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let objects = connect(&plane, User::Admin).await?.objects();
    let all = ('\0'..='\u{10100}').chain(['\u{10ffff}']).flat_map(|c| [c, ' ']);
    let data = json!({"all": String::from_iter(all), "escape": "\\u0085\\\u{85}"});
    let manifest = object("ConfigMap", "text", data.clone());
    assert!(objects.apply(&manifest, Write::DryRun).await?.data["data"] == data);

    let kind = objects.kind("v1", "ConfigMap").await?.unwrap();
    let (namespace, json) = ("default".parse()?, manifest.to_string().into());
    let rehearsed = objects.rehearse(kind, Some(&namespace), Some("text"), json).await?;
    assert!(serde_json::from_str::<Value>(&rehearsed.json)?["data"] == data);
    Ok(())
}
