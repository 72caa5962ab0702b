//! The Helm chart, as a real API server judges it.

use anyhow::{Result, ensure};
use berth_testkit::{ControlPlane, built, eventually, output_of, tool};
use http::Method;
use regex::Regex;
use serde_json::{Value, json};

use super::root;

pub fn render(values: &str) -> Result<String> {
    let mut helm = tool("helm")?;
    output_of(
        helm.args(["template", "berth", "--set", values]).arg(root().join("deploy/helm/berth")),
    )
}

#[tokio::test]
async fn the_charts_pods_are_admitted_under_the_restricted_level() -> Result<()> {
    let plane = ControlPlane::start([]).await?;
    let _controllers = plane.start_controllers()?;
    // The Prometheus operator's definition is not at hand, so a ServiceMonitor's fields go unchecked.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com", "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    plane
        .request(
            Method::POST,
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            definition,
        )
        .await?;

    let help = |command| output_of(built("berth")?.args([command, "--help"]));
    let (help, setting) = (help("serve")? + &help("operator")?, Regex::new(r"BERTH_\w+")?);
    let everything = "serviceMonitor.enabled=true,tls.requireClientCertificate=true,profilesConfigMap=own,addonsConfigMap=addons,kindsConfigMap=kinds,ipv6=true,env.BERTH_MAX_CALLS=9,operator.enabled=true,operator.trustedNamespaces={argocd,flux-system},operator.formerHub=1,operator.tlsServerName=berth,operator.aggregateRoles=true";
    assert!(render(everything)?.contains("{name: addons, mountPath: /etc/berth/profiles/addons,"));
    let no_ids =
        ["runAsUser", "runAsGroup", "fsGroup"].map(|id| format!("podSecurityContext.{id}=none"));
    for (namespace, values) in [
        ("usual", "image.tag=1,podSecurityContext.runAsUser=1234"),
        // As an upgrade from 0.1.0 with --reuse-values has it.
        ("plain", "tls.secret=,podSecurityContext=null,operator=null"),
        (
            "reused",
            "tls.secret=,operator.enabled=true,operator.replicas=null,operator.tokenSecret=null,operator.trustedNamespaces=null",
        ),
        ("everything", everything),
        ("openshift", &no_ids.join(",")),
    ] {
        if namespace == "openshift" {
            plane.imitate_openshift().await?;
        }
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"});
        plane
            .request(
                Method::POST,
                "/api/v1/namespaces",
                json!({"metadata": {"name": namespace, "labels": labels}}),
            )
            .await?;
        let manifests = render(values)?;
        assert_eq!(manifests.contains("fsGroup: 65532"), namespace != "openshift");
        let apply = format!("apply --warnings-as-errors -n {namespace} -f -");
        eventually(async || plane.kubectl(&apply, &manifests)).await?;
        let count = if values.contains("operator.enabled") { 8 } else { 6 };
        eventually(async || {
            let pods = plane
                .request(Method::GET, &format!("/api/v1/namespaces/{namespace}/pods"), Value::Null)
                .await?;
            ensure!(pods["items"].as_array().map(Vec::len) == Some(count), "{pods}");
            Ok(())
        })
        .await?;

        for name in setting.captures_iter(&manifests) {
            assert!(
                ["=", "]"].iter().any(|end| help.contains(&format!("{}{end}", &name[0]))),
                "{} is no setting",
                &name[0]
            );
        }
    }
    Ok(())
}
