//! Reads a person's kubeconfig from disk, for the command line and the operator. The server never does this.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::format::{Document, User};
use super::{Kubeconfig, KubeconfigError};

impl Kubeconfig {
    /// Merges `paths` as kubectl does, chooses a context as [`Self::parse`] does, and embeds the
    /// certificates, key and token that it keeps in other files. The path `-` is standard input.
    pub fn load(paths: &[PathBuf], context: &str) -> Result<Self, KubeconfigError> {
        let mut merged = Document::default();
        for path in paths {
            let mut document =
                Document::parse(&text_of(path)?).map_err(|error| within(path, error))?;
            anchor(&mut document, path.parent().unwrap_or(Path::new("")));
            merged = merged.followed_by(document);
        }
        let mut kubeconfig = Self::choose(&merged, context)?;
        let (cluster, user) = (&mut kubeconfig.cluster, &mut kubeconfig.user);
        for (path, data) in [
            (&mut cluster.certificate_authority, &mut cluster.certificate_authority_data),
            (&mut user.client_certificate, &mut user.client_certificate_data),
            (&mut user.client_key, &mut user.client_key_data),
        ] {
            let path = std::mem::take(path);
            if data.is_empty() && !path.is_empty() {
                *data = STANDARD.encode(read(path.as_ref())?);
            }
        }
        let path = std::mem::take(&mut user.token_file);
        if !path.is_empty() {
            user.token = text_of(path.as_ref())?.trim().into();
        }
        Ok(kubeconfig)
    }
}

fn within(path: &Path, problem: KubeconfigError) -> KubeconfigError {
    KubeconfigError::InFile { path: path.into(), problem: problem.into() }
}

fn read(path: &Path) -> Result<Vec<u8>, KubeconfigError> {
    let mut piped = Vec::new();
    let bytes = if path == "-" {
        io::stdin().read_to_end(&mut piped).map(|_| piped)
    } else {
        fs::read(path)
    };
    bytes.map_err(|source| KubeconfigError::File { path: path.into(), source })
}

/// UTF-8 or, after its byte order mark, the UTF-16 that Windows PowerShell writes.
fn text_of(path: &Path) -> Result<String, KubeconfigError> {
    match encoding_rs::UTF_8.decode(&read(path)?) {
        (text, _, false) => Ok(text.into()),
        (_, _, true) => Err(within(path, KubeconfigError::Encoding)),
    }
}

/// A relative path counts from the folder of the file that gives it.
fn anchor(document: &mut Document, folder: &Path) {
    let of_clusters =
        document.clusters.iter_mut().map(|entry| &mut entry.cluster.certificate_authority);
    let of_users = document.users.iter_mut().flat_map(|entry| {
        let User { client_certificate, client_key, token_file, exec, .. } = &mut entry.user;
        // A bare command is looked for in PATH instead.
        let command = exec.as_mut().map(|exec| &mut exec.command);
        let command = command.filter(|command| command.contains(std::path::is_separator));
        [client_certificate, client_key, token_file].into_iter().chain(command)
    });
    for path in of_clusters.chain(of_users).filter(|path| !path.is_empty()) {
        *path = folder.join(&*path).to_string_lossy().into_owned();
    }
}
