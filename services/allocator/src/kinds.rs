//! Reads the operator's own descriptions of kinds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use berth_manifest::Kinds;

/// The shipped descriptions, and then those of the folder's YAML files in order of name.
pub(crate) fn load(folder: &Path) -> Result<Kinds> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| folder.display().to_string())?;
    // Editors, and a mounted ConfigMap, leave hidden files there.
    files.retain(|file| {
        file.extension().is_some_and(|end| end == "yaml" || end == "yml")
            && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    files.sort();
    let mut kinds = Kinds::default();
    for file in files {
        let bytes = fs::read(&file).with_context(|| file.display().to_string())?;
        // A byte order mark overrides the encoding.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        kinds.add(&text).map_err(|problem| anyhow!("{}: {problem}", file.display()))?;
    }
    Ok(kinds)
}
