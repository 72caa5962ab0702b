//! The manual and the examples, held against the product.

pub mod backups;
pub mod chart;
mod commands;
mod examples;
mod reference;

use std::path::PathBuf;

pub fn root() -> PathBuf {
    // Read when the test runs, since a built test may be moved.
    PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).parent().unwrap().into()
}

/// Compares a generated file with the one that is kept, or with `BERTH_REGENERATE` set rewrites it.
#[track_caller]
pub fn assert_current(path: &str, generated: &str) {
    if std::env::var_os("BERTH_REGENERATE").is_some() {
        std::fs::write(root().join(path), generated).unwrap();
    }
    let kept = std::fs::read_to_string(root().join(path)).unwrap_or_default();
    assert!(
        kept == generated,
        "{path} is out of date: BERTH_REGENERATE=1 ./dev test --test e2e -- manual schema"
    );
}
