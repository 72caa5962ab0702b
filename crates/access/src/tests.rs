//! The table against the API's descriptor, and the rules on sample requests.

use berth_model::Reason;
use berth_model::operation::OperationKind;
use berth_proto::v1;
use prost_reflect::{DynamicMessage, Value};
use serde_json::json;

use crate::fields::{set_text, text, value};
use crate::rule::Locate;
use crate::table::{API, TABLE};
use crate::*;

fn grant(role: v1::Role, tenants: &str, clusters: &str) -> Result<Grant, berth_model::Error> {
    let names = |text: &str| text.split_whitespace().map(Into::into).collect();
    let (tenants, clusters) = (names(tenants), names(clusters));
    Grant::of(&v1::Token { role: role.into(), tenants, clusters, ..Default::default() })
}

fn for_tenants(names: &str) -> Grant {
    grant(v1::Role::Allocator, names, "").unwrap()
}

fn for_clusters(names: &str) -> Grant {
    grant(v1::Role::Admin, "", names).unwrap()
}

fn call(name: &str, body: serde_json::Value) -> (&'static Rpc, DynamicMessage) {
    let rpc = rpcs().find(|rpc| rpc.name() == name).unwrap();
    (rpc, DynamicMessage::deserialize(rpc.input(), body).unwrap())
}

fn owner(tenant: &str, cluster: &str, kind: Option<OperationKind>) -> Owner {
    Owner { tenant: tenant.parse().ok(), cluster: cluster.parse().ok(), kind }
}

#[track_caller]
fn allows(grant: &Grant, name: &str, body: serde_json::Value, stored: Option<&Owner>) -> bool {
    let (rpc, mut request) = call(name, body);
    let verdict = rpc.admit(grant).and_then(|()| match rpc.depends_on_request(grant) {
        true => rpc.check(grant, &mut request, stored),
        false => Ok(()),
    });
    verdict.inspect_err(|error| assert_eq!(error.reason, Reason::PermissionDenied)).is_ok()
}

#[test]
fn every_rpc_in_the_descriptor_has_one_rule_and_every_rule_an_rpc() {
    let mut count = 0;
    for service in API.services() {
        for method in service.methods() {
            let path = format!("/{}/{}", service.full_name(), method.name());
            assert!(rpc(&path).is_some(), "{path} has no line in table.rs, so it is denied");
            assert!(!method.is_client_streaming(), "only the first message to {path} is checked");
            count += 1;
        }
    }
    let listed: usize = TABLE.iter().map(|(_, names, _)| names.split(' ').count()).sum();
    assert_eq!(listed, count, "the table names an RPC twice, or one that does not exist");
}

#[test]
fn a_rule_names_only_text_fields_that_its_request_has() {
    for rpc in rpcs() {
        let (rule, empty) = (rpc.rule, DynamicMessage::new(rpc.input()));
        let mut fields = Vec::from_iter(rule.record.map(|(_, field)| field));
        for find in [rule.tenant, rule.cluster] {
            match find {
                Locate::Named(field) => fields.push(field),
                Locate::Implied(field) => {
                    let mut request = empty.clone();
                    set_text(&mut request, field, "acme");
                    assert_eq!(text(&request, field), "acme", "{field} cannot be filled in");
                    fields.push(field);
                }
                Locate::Stored => assert!(rule.record.is_some(), "{}", rpc.name()),
                Locate::Never | Locate::Always => {}
            }
        }
        for field in fields {
            let found = value(&empty, field);
            assert!(matches!(found, Some(Value::String(_))), "{} has no {field}", rpc.name());
        }
    }
}

#[test]
fn a_viewer_only_reads_and_all_else_that_an_admin_alone_may_do_is_audited() {
    for rpc in rpcs() {
        let name = rpc.name();
        let verbs = ["Get", "List", "Watch", "Check", "Estimate", "Simulate"];
        let is_read = verbs.iter().any(|verb| name.starts_with(verb));
        assert!(is_read || rpc.role() > Role::Viewer, "{name}");
        assert!(is_read || rpc.role() < Role::Admin || rpc.is_audited(), "{name}");
        let output = rpc.method.output();
        let exports =
            ["kubeconfig", "secret"].iter().any(|f| output.get_field_by_name(f).is_some());
        assert!(!exports || rpc.is_audited(), "{name}");
    }
}

#[test]
fn a_role_is_limited_only_in_its_own_way() {
    use v1::Role::{Admin, Allocator, Unspecified, Viewer};
    for (role, tenants, clusters, field) in [
        (Unspecified, "", "", "token.role"),
        (Admin, "acme", "", "token.tenants"),
        (Allocator, "", "eu", "token.clusters"),
        (Viewer, "acme", "eu", "token.clusters"),
        (Admin, "", "eu EU", "token.clusters[1]"),
    ] {
        assert_eq!(grant(role, tenants, clusters).unwrap_err().field.unwrap(), field);
    }
    assert_eq!(grant(Admin, "", "").unwrap(), Grant::EVERYTHING);
}

#[test]
fn an_unlimited_allocator_is_judged_without_reading_its_request() {
    let (rpc, _) = call("Allocate", json!({}));
    assert!(!rpc.depends_on_request(&for_tenants("")) && !rpc.is_audited());
}

#[test]
fn only_a_sole_tenant_is_filled_in_and_never_the_target_of_a_change() {
    let (rpc, mut request) = call("Allocate", json!({}));
    rpc.check(&for_tenants("acme"), &mut request, None).unwrap();
    assert_eq!(text(&request, "tenant"), "acme");
    assert!(!allows(&for_tenants("acme zeta"), "ListAllocations", json!({}), None));
    assert!(allows(&for_tenants("acme zeta"), "ListAllocations", json!({"tenant": "zeta"}), None));
    assert!(!allows(&for_tenants("acme"), "ListAllocations", json!({"tenant": "Acme"}), None));
    assert!(!allows(&for_clusters("eu"), "DeleteCluster", json!({}), None));
}

#[test]
fn a_replacement_needs_both_the_old_allocation_and_the_new_tenant() {
    let (two, own) = (for_tenants("acme zeta"), owner("acme", "eu", None));
    assert!(allows(&two, "Allocate", json!({"replaces": "1"}), Some(&own)));
    assert!(!allows(&two, "Allocate", json!({"replaces": "1", "tenant": "rival"}), Some(&own)));
    for other in [Some(owner("rival", "eu", None)), Some(owner("", "eu", None)), None] {
        assert!(!allows(
            &two,
            "Allocate",
            json!({"replaces": "1", "tenant": "acme"}),
            other.as_ref()
        ));
    }
}

#[test]
fn an_operation_is_steered_only_by_a_caller_that_could_start_it() {
    use OperationKind::{Bootstrap, DeployEnvironment, SuspendNamespaces};
    let callers = [for_tenants("acme"), for_tenants(""), for_clusters("eu"), Grant::EVERYTHING];
    for (tenant, cluster, kind, expected) in [
        ("acme", "eu", DeployEnvironment, [true, true, false, true]),
        ("rival", "eu", DeployEnvironment, [false, true, false, true]),
        ("acme", "eu", SuspendNamespaces, [false, false, false, true]),
        ("", "eu", Bootstrap, [false, false, true, true]),
        ("", "us", Bootstrap, [false, false, false, true]),
    ] {
        let stored = owner(tenant, cluster, Some(kind));
        for name in ["CancelOperation", "RetryOperation"] {
            let may = |grant| allows(grant, name, json!({"id": "1"}), Some(&stored));
            assert_eq!(callers.each_ref().map(may), expected, "{name} of {stored:?}");
        }
    }
}

#[test]
fn an_admin_of_one_cluster_cannot_reach_others_through_its_settings() {
    let may = |name, body| allows(&for_clusters("eu"), name, body, None);
    let default = json!({"name": "eu", "isDefault": true});
    assert!(!may("RegisterCluster", json!({"cluster": default})));
    assert!(!may("UpdateCluster", json!({"cluster": default, "updateMask": "weight,isDefault"})));
    assert!(may("UpdateCluster", json!({"cluster": default, "updateMask": "weight"})));
    for (key, expected) in [("clusterApi", false), ("cluster_api", false), ("defaults", true)] {
        let body = json!({"cluster": "eu", "patch": {key: {}}});
        assert_eq!(may("PatchMachineSettings", body), expected, "{key}");
    }
}

#[test]
fn a_summary_keeps_names_and_numbers_and_no_other_text() {
    let summary = |name, body| json!(summarise(&call(name, body).1));
    let cluster = json!({"name": "eu", "weight": 0, "state": 2, "labels": {"b": "2", "a": "1"}});
    let body = json!({"cluster": cluster, "kubeconfig": "k", "registryPassword": "p"});
    assert_eq!(
        summary("RegisterCluster", body),
        json!({
            "cluster.name": "eu",
            "cluster.weight": "0",
            "cluster.state": "CLUSTER_STATE_MAINTENANCE",
            "cluster.labels": "a=1, b=2",
            "kubeconfig": "(not recorded)",
            "registry_password": "(not recorded)",
        })
    );
    let patch = json!({"patch": {"cloud": {"settings": {"name": "s3cret"}}}});
    assert_eq!(summary("PatchNodeGroup", patch), json!({"patch": "cloud=(not recorded)"}));
    let pasted = json!({"name": format!(" berth_{}", "0f".repeat(32))});
    assert_eq!(summary("RevokeToken", pasted), json!({"name": "(not recorded)"}));
    let long = summary("RevokeToken", json!({"name": "é".repeat(9000)}));
    assert_eq!(long["name"], format!("{}...", "é".repeat(256)));
}

#[test]
fn a_header_is_read_as_a_bearer_token_and_cannot_pose_as_a_certificate() {
    let secret = format!("berth_{}", "0f".repeat(32));
    let stored = Credential::of_secret(&secret).unwrap();
    assert!(!stored.as_str().contains("0f0f0f"));
    assert_eq!(Credential::of_header(&format!("bearer  {secret}")), Some(stored));
    for header in [&secret, &format!("Basic {secret}"), "Bearer certificate:ci", "Bearer "] {
        assert_eq!(Credential::of_header(header), None, "{header}");
    }
    for name in ["anonymous", "a@b", "", &secret] {
        assert!(!name.parse::<TokenName>().unwrap_err().0.contains("0f0f"), "{name}");
    }
}

#[test]
fn a_standby_serves_only_the_calls_that_need_no_ledger() {
    let mut served: Vec<_> =
        rpcs().filter(|rpc| !rpc.needs_leader()).map(|rpc| rpc.name()).collect();
    served.sort_unstable();
    assert_eq!(
        served.join(" "),
        "CreateToken GetAllocation GetDecision GetEnvironment GetOperation GetRevision GetUsage \
         ListAllocations ListAuditEvents ListDecisions ListEnvironments ListOperations ListRevisions \
         ListTokens RevokeToken TestConnection WatchAllocations WatchOperation WatchPlacements"
    );
}
