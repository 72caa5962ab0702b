//! Generates the code for `proto/` with protox, so that building needs no protoc.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs, io};

const ROOT: &str = "../../proto";

fn files_in(folder: &str) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(format!("{ROOT}/{folder}"))?;
    let mut files: Vec<PathBuf> =
        entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "proto"));
    files.sort();
    Ok(files)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let mut compiler = protox::Compiler::new([ROOT])?;
    compiler.include_source_info(true).include_imports(true).open_files(files_in("berth/v1")?)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("api.binpb"), compiler.encode_file_descriptor_set())?;

    compiler.open_files(files_in("berth/bus/v1")?)?.open_files(files_in("berth/internal/v1")?)?;
    // Ordered maps make equal requests encode alike, which a request id's digest depends on.
    let builder = tonic_prost_build::configure().btree_map(".");
    builder.codec_path("crate::codec::Codec").compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
