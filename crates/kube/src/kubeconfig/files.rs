//! Reads a person's kubeconfig from disk, for the command line. The server never does this.

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::format::Document;
use super::{Kubeconfig, KubeconfigError};

impl Kubeconfig {
    /// Merges `paths` as kubectl does, chooses a context as [`Self::parse`] does, and embeds the
    /// certificates, key and token that it keeps in other files.
    pub fn load(paths: &[PathBuf], context: &str) -> Result<Self, KubeconfigError> {
        let mut merged = Document::default();
        for path in paths {
            let mut document = Document::parse(&decode(&read(path)?)?)?;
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
            user.token = decode(&read(path.as_ref())?)?.trim().into();
        }
        Ok(kubeconfig)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, KubeconfigError> {
    fs::read(path).map_err(|source| KubeconfigError::File { path: path.into(), source })
}

/// UTF-8, or the UTF-16 that Windows PowerShell writes when output is redirected.
fn decode(bytes: &[u8]) -> Result<String, KubeconfigError> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.ok_or(KubeconfigError::Unreadable(None))
}

/// A relative path counts from the folder of the file that gives it.
fn anchor(document: &mut Document, folder: &Path) {
    let of_clusters =
        document.clusters.iter_mut().map(|entry| &mut entry.cluster.certificate_authority);
    let of_users = document.users.iter_mut().flat_map(|entry| {
        [&mut entry.user.client_certificate, &mut entry.user.client_key, &mut entry.user.token_file]
    });
    for path in of_clusters.chain(of_users).filter(|path| !path.is_empty()) {
        *path = folder.join(&*path).to_string_lossy().into_owned();
    }
}
