//! Cloud credentials, under machine-controller.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_proto::v1::*;
use berth_testkit::eventually;
use berth_testkit::machines::Fate;
use serde_json::{Value, json};

use super::calls::{assert_refused, fields, group};
use super::rig::Rig;

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";

async fn cloud_of(rig: &Rig, name: &str) -> Result<Value> {
    Ok(rig.object(name).await?["spec"]["template"]["spec"]["providerSpec"]["value"]["cloudProviderSpec"].take())
}

/// A field's value, as machine-controller would look it up.
async fn resolved(rig: &Rig, name: &str, field: &str) -> Result<String> {
    let reference = cloud_of(rig, name).await?[field]["secretKeyRef"].take();
    let secret = rig.read(&format!("{SECRETS}/{}", reference["name"].as_str().unwrap())).await?;
    let encoded = secret["data"][reference["key"].as_str().unwrap()].as_str().unwrap();
    Ok(String::from_utf8(STANDARD.decode(encoded)?)?)
}

pub async fn are_written_as_references_and_never_returned(rig: &Rig) -> Result<()> {
    let setting = |field: &str, value: &str| json!({"cloud": {"settings": {field: value}}});
    let mut replies = format!(
        "{:?}",
        rig.patch_settings(json!({"defaults": setting("accessKeyId", "s3cret-1")})).await?
    );
    let settings = fields(json!({"secretAccessKey": "s3cret-2"}));
    let own = NodeGroup {
        cloud: Some(CloudSettings { settings, ..Default::default() }),
        ..group("own", 0)
    };
    replies += &format!("{:?}", rig.create(own.clone()).await?);
    assert_eq!(resolved(rig, "own", "accessKeyId").await?, "s3cret-1");
    assert_eq!(resolved(rig, "own", "secretAccessKey").await?, "s3cret-2");
    let before = rig.object("own").await?;
    assert!(!before.to_string().contains("s3cret"));

    // A new value goes into the same Secret, so that no machine is replaced.
    replies += &format!("{:?}", rig.patch("own", setting("secretAccessKey", "s3cret-3")).await?);
    assert_eq!(resolved(rig, "own", "secretAccessKey").await?, "s3cret-3");
    assert_eq!(rig.object("own").await?["spec"], before["spec"]);

    // As machine-controller's webhook refuses a key that the cloud does not know.
    let stored = async || anyhow::Ok(rig.read(SECRETS).await?["items"].as_array().unwrap().len());
    let (count, path) = (stored().await?, rig.path("machinedeployments"));
    rig.front.answer(&path, 400, json!({"message": "the key s3cret-2 is unknown"}));
    let refused = rig.create(NodeGroup { name: "refused".into(), ..own }).await;
    assert_refused(refused, "CLUSTER_REFUSED", "the key [hidden] is unknown");
    rig.front.pass(&path);
    assert_eq!(stored().await?, count);
    let of_system =
        json!({"operatingSystemSettings": {"rhelSubscriptionManagerPassword": "s3cret-4"}});
    assert_refused(rig.patch("own", of_system).await, "INVALID_FIELD", "is a credential");

    // One that somebody else wrote in the clear stays there, and is hidden wherever it is quoted.
    let literal =
        json!({"providerSpec": {"value": {"cloudProviderSpec": {"sessionToken": "s3cret-5"}}}});
    rig.edit("own", json!({"spec": {"template": {"spec": literal}}})).await?;
    rig.controller().set_fate("own", Fate::Fail("the token s3cret-5 has expired".into()));
    let patch = json!({"replicas": 1, "cloud": {"settings": {"region": "eu-3"}}});
    replies += &format!("{:?}", rig.patch("own", patch).await?);
    assert_eq!(cloud_of(rig, "own").await?["sessionToken"], "s3cret-5");
    eventually(async || {
        let machines = format!("{:?}", rig.machines("own").await?);
        ensure!(machines.contains("the token [hidden] has expired"), "{machines}");
        Ok(())
    })
    .await?;

    replies += &format!("{:?} {:?}", rig.list().await?, rig.settings().await?);
    assert!(!replies.contains("s3cret") && !rig.berth.logs().contains("s3cret"), "{replies}");
    for file in ["berth.db", "berth.db-wal"] {
        let bytes = std::fs::read(rig.berth.data_folder().join(file))?;
        assert!(!String::from_utf8_lossy(&bytes).contains("s3cret"), "{file}");
    }
    assert!(rig.delete("own", "").await?[0].contains("the Secret kube-system/berth-own-"));
    Ok(())
}
