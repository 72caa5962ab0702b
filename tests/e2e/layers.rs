//! The dependency graph keeps the layers apart.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;
use berth_testkit::output_of;

const SERVICES: [&str; 4] =
    ["berth-allocator", "berth-bootstrapper", "berth-operator", "berth-prober"];

/// Those of `crates` that `package` links, directly or not. What only its tests use is left out.
fn linked<'a>(package: &str, crates: &[&'a str]) -> Result<Vec<&'a str>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["tree", "--frozen", "--edges=normal", "--prefix=none", "--package", package]);
    let tree = output_of(&mut cargo)?;
    let names: BTreeSet<_> =
        tree.lines().skip(1).filter_map(|line| line.split(' ').next()).collect();
    Ok(crates.iter().copied().filter(|name| names.contains(name)).collect())
}

#[test]
fn the_prober_links_nothing_that_changes_clusters() -> Result<()> {
    let crates = [
        "berth-kube",
        "berth-bootstrap",
        "berth-environments",
        "berth-machines",
        "berth-operations",
        "berth-suspension",
    ];
    assert_eq!(linked("berth-prober", &crates)?, ["berth-kube"]);
    Ok(())
}

#[test]
fn the_operator_is_a_client_like_any_other() -> Result<()> {
    let crates = ["berth-client", "berth-bus", "berth-control", "berth-peer", "berth-store"];
    assert_eq!(linked("berth-operator", &crates)?, ["berth-client"]);
    Ok(())
}

#[test]
fn only_berth_itself_links_other_services() -> Result<()> {
    assert_eq!(linked("berth", &SERVICES)?, SERVICES);
    for service in SERVICES {
        assert_eq!(linked(service, &SERVICES)?, [""; 0], "{service}");
    }
    Ok(())
}

#[test]
fn the_model_and_the_scheduler_link_no_async_runtime() -> Result<()> {
    for package in ["berth-model", "berth-scheduler"] {
        assert_eq!(linked(package, &["serde", "tokio"])?, ["serde"], "{package}");
    }
    Ok(())
}
