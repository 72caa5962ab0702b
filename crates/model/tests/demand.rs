//! Components' defaults, corrections and limits.
#![cfg(test)]

use std::collections::BTreeMap;

use berth_model::demand::{ComponentKind, ComponentSpec, Demand};

fn map(entries: &[(&str, &str)]) -> BTreeMap<String, String> {
    entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn spec(requests: &[(&str, &str)], limits: &[(&str, &str)]) -> ComponentSpec {
    ComponentSpec { requests: map(requests), limits: map(limits), ..ComponentSpec::default() }
}

fn resolve(specs: Vec<ComponentSpec>) -> (Demand, Vec<String>) {
    let mut warnings = Vec::new();
    (
        Demand::resolve(specs, &mut warnings).unwrap(),
        warnings.iter().map(ToString::to_string).collect(),
    )
}

#[test]
fn each_kind_has_its_defaults_and_gives_its_name() {
    use ComponentKind::{App, Database, Rabbitmq, Redis};
    let (demand, _) = resolve(
        [App, Database, Redis, Rabbitmq, App]
            .map(|kind| ComponentSpec { kind, ..Default::default() })
            .into(),
    );
    let shown: Vec<_> = (demand.components().iter())
        .map(|c| {
            format!(
                "{} {}x {} {} {}",
                c.name, c.replicas, c.requests.cpu, c.requests.memory, c.storage
            )
        })
        .collect();
    let expected = [
        "app 1x 100m 128Mi 2Gi",
        "database 1x 100m 256Mi 1Gi",
        "redis 1x 100m 128Mi 1Gi",
        "rabbitmq 1x 100m 128Mi 1Gi",
        "app-2 1x 100m 128Mi 2Gi",
    ];
    assert_eq!(shown, expected);
    assert_eq!(resolve(Vec::new()).0.components(), &demand.components()[..1]);
}

#[test]
fn a_missing_request_falls_back_to_its_limit_and_an_explicit_zero_stays() {
    let (demand, warnings) =
        resolve(vec![spec(&[("memory", "0")], &[("cpu", "50m"), ("nvidia.com/gpu", "2")])]);
    assert_eq!(
        demand.components()[0].requests.quantities(),
        map(&[("cpu", "50m"), ("nvidia.com/gpu", "2")])
    );
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_limit_below_its_request_is_raised_with_a_warning() {
    let (demand, warnings) = resolve(vec![spec(&[("cpu", "2")], &[("cpu", "500m")])]);
    assert_eq!(demand.components()[0].limits.as_ref().unwrap().cpu.0, 2000);
    assert_eq!(
        warnings,
        ["component app: the cpu limit of 500m is below the request, and was raised to 2"]
    );
}

#[test]
fn memory_in_thousandths_of_a_byte_gets_a_warning() {
    let (_, warnings) = resolve(vec![spec(&[("memory", "512m")], &[])]);
    assert_eq!(
        warnings,
        ["components[0].requests[memory]: 512m counts thousandths of a byte; is Mi meant?"]
    );
}

#[test]
fn storage_is_for_the_whole_component_and_sums_never_wrap() {
    let big = ComponentSpec {
        replicas: Some(5000),
        storage: "5Gi".into(),
        ..spec(&[("memory", "7Ei")], &[])
    };
    let (demand, _) = resolve(vec![big.clone(), big]);
    assert_eq!(
        (demand.storage().0, demand.total().memory.0, demand.total().pods),
        (10 << 30, i64::MAX, 10_000)
    );
}

#[test]
fn a_bad_component_is_refused_by_its_field() {
    let named = |name: &str| ComponentSpec { name: name.into(), ..Default::default() };
    let replicas = |count| ComponentSpec { replicas: Some(count), ..Default::default() };
    let cases = [
        (vec![named("a"), named("a")], "components[1].name"),
        (vec![named("a b")], "components[0].name"),
        (vec![replicas(-1)], "components[0].replicas"),
        (vec![replicas(i32::MAX)], "components[0].replicas"),
        (vec![replicas(10_000), replicas(1)], "components"),
        (vec![replicas(1); 201], "components"),
        (vec![spec(&[("gpu", "1")], &[])], "components[0].requests"),
        (vec![spec(&[], &[("nvidia.com/gpu", "0.5")])], "components[0].limits[nvidia.com/gpu]"),
        (
            vec![ComponentSpec { storage: "1GB".into(), ..Default::default() }],
            "components[0].storage",
        ),
    ];
    for (specs, field) in cases {
        assert_eq!(
            Demand::resolve(specs, &mut Vec::new()).unwrap_err().field.as_deref(),
            Some(field)
        );
    }
}
