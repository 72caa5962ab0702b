//! The kubeconfig file's shape, as leniently as kubectl reads it.
//!
//! Entries hold secrets, so none of them implements `Debug`.

use std::collections::{BTreeMap, HashMap};

use derive_more::{Deref, DerefMut};
use serde::{Deserialize, Serialize};
use serde_saphyr::DuplicateKeyPolicy;

use super::KubeconfigError;
use crate::slim::or_default;

const MAX_BYTES: usize = 1 << 20;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A list in which a null item, such as a dash with nothing after it, stands for none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, Deref, DerefMut)]
#[serde(from = "Option<Vec<Option<T>>>")]
pub(crate) struct List<T>(pub(super) Vec<T>);

impl<T> From<Option<Vec<Option<T>>>> for List<T> {
    fn from(items: Option<Vec<Option<T>>>) -> Self {
        Self(items.into_iter().flatten().flatten().collect())
    }
}

/// Declares entries in which every field may be missing or null, and is left out when empty.
macro_rules! entries {
    ($($name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "kebab-case")]
        pub(crate) struct $name {
            $(
                $(#[$meta])*
                #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
                pub(crate) $field: $type,
            )*
        }
    )*};
}

entries! {
    Document {
        #[serde(rename = "apiVersion")]
        api_version: String,
        kind: String,
        current_context: String,
        contexts: List<NamedContext>,
        clusters: List<NamedCluster>,
        users: List<NamedUser>,
    }
    NamedContext { name: String, context: Context, }
    NamedCluster { name: String, cluster: Cluster, }
    NamedUser { name: String, user: User, }
    Context { cluster: String, user: String, namespace: String, }
    Cluster {
        server: String,
        certificate_authority: String,
        certificate_authority_data: String,
        insecure_skip_tls_verify: bool,
        tls_server_name: String,
        proxy_url: String,
    }
    User {
        token: String,
        #[serde(rename = "tokenFile")]
        token_file: String,
        username: String,
        password: String,
        client_certificate: String,
        client_certificate_data: String,
        client_key: String,
        client_key_data: String,
        #[serde(rename = "as")]
        as_user: String,
        as_uid: String,
        as_groups: List<String>,
        as_user_extra: HashMap<String, List<String>>,
        auth_provider: Option<AuthProvider>,
        exec: Option<Exec>,
    }
    AuthProvider { name: String, config: BTreeMap<String, Option<String>>, }
    Exec {
        #[serde(rename = "apiVersion")]
        api_version: String,
        command: String,
        args: Vec<Option<String>>,
        env: List<Variable>,
        #[serde(rename = "provideClusterInfo")]
        provide_cluster_info: bool,
        /// The server ignores it, but kubectl requires it of an exported file.
        #[serde(rename = "interactiveMode")]
        interactive_mode: String,
        #[serde(rename = "installHint")]
        install_hint: String,
    }
    Variable { name: String, value: String, }
}

impl Exec {
    /// To kubectl, a null one is empty.
    pub(crate) fn arguments(&self) -> Vec<String> {
        self.args.iter().map(|argument| argument.clone().unwrap_or_default()).collect()
    }
}

/// What an editor or a web page may have done to a text that cannot be read.
fn likely_cause(text: &str) -> Option<&'static str> {
    let is_json = text.trim_start().starts_with('{');
    text.lines().find_map(|line| match line.trim_start_matches(' ') {
        line if line.starts_with("```") => Some("a Markdown fence"),
        line if line.starts_with("//") => Some("a // comment"),
        line if line.starts_with('\t') && !is_json => Some("a tab where YAML needs spaces"),
        line => line.contains('\u{a0}').then_some("a no-break space"),
    })
}

impl Document {
    /// Reads JSON, or any number of YAML documents.
    pub(super) fn parse(text: &str) -> Result<Self, KubeconfigError> {
        if text.len() > MAX_BYTES {
            return Err(KubeconfigError::TooLarge(text.len()));
        }
        let text = text.trim_start_matches('\u{feff}');
        // JSON may be indented with tabs, which YAML forbids.
        if let Ok(document) = serde_json::from_str(text) {
            return Ok(document);
        }
        // The parser's default budget bounds depth and alias expansion. Its messages quote the text.
        let as_kubectl = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let documents: Vec<Self> = serde_saphyr::from_multiple_with_options(text, as_kubectl)
            .map_err(|error| KubeconfigError::Unreadable {
                place: error.location().map(|place| (place.line(), place.column())),
                cause: likely_cause(text),
            })?;
        Ok(documents.into_iter().fold(Self::default(), Self::followed_by))
    }

    /// Merges as kubectl does: the first entry of a name, and the first current context, win.
    pub(super) fn followed_by(mut self, other: Self) -> Self {
        if self.current_context.is_empty() {
            self.current_context = other.current_context;
        }
        self.contexts.extend(other.contexts.0);
        self.clusters.extend(other.clusters.0);
        self.users.extend(other.users.0);
        self
    }
}
