//! One context of a kubeconfig: all that Berth keeps of the file.
//!
//! kube's own reader will not do: its parse errors quote the file, tokens included, it rejects
//! wrapped base64 and a missing `current-context`, and it makes an unknown user anonymous.

mod files;
pub(crate) mod format;
mod login;
pub(crate) mod token;

use std::path::PathBuf;

use berth_model::{listed, quote};
use secrecy::{ExposeSecret, SecretString};

use self::format::{Cluster, Context, Document, List, NamedCluster, NamedContext, NamedUser, User};

/// Why a kubeconfig cannot be used. Of its text, only names and commands are ever quoted.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("is {0} bytes long; the limit is 1 MiB")]
    TooLarge(usize),
    /// It is not a kubeconfig.
    #[error(
        "is not a kubeconfig in YAML or JSON{}{}",
        place.map(|(line, column)| format!(": see line {line}, column {column}")).unwrap_or_default(),
        cause.map(|cause| format!("; it has {cause}")).unwrap_or_default()
    )]
    Unreadable {
        /// The line and column from which it cannot be read.
        place: Option<(u64, u64)>,
        /// What is probably at fault.
        cause: Option<&'static str>,
    },
    #[error("is neither UTF-8 nor UTF-16 with a byte order mark")]
    Encoding,
    #[error("has no contexts")]
    NoContexts,
    /// No context was chosen, or the chosen one is not there.
    #[error("{problem}; its contexts are {known}")]
    Context { problem: String, known: String },
    /// A field of the chosen context is missing, malformed or not allowed.
    #[error("{field} {problem}")]
    Field {
        /// Its path, from the context's `cluster` or `user`.
        field: &'static str,
        problem: String,
    },
    /// One of the files that were to be merged is at fault.
    #[error("{} {problem}", path.display())]
    InFile { path: PathBuf, problem: Box<Self> },
    #[error("there is no home folder: set KUBECONFIG")]
    NoHome,
    #[error("none of the files in KUBECONFIG exists: {0}")]
    NoneExists(String),
    #[error("cannot read {}", path.display())]
    File { path: PathBuf, source: std::io::Error },
}

impl KubeconfigError {
    pub(crate) fn field(field: &'static str, problem: impl Into<String>) -> Self {
        Self::Field { field, problem: problem.into() }
    }
}

/// A context, with its cluster and its user.
#[derive(Clone, PartialEq, derive_more::Debug)]
#[debug("Kubeconfig {{ context: {name:?}, .. }}")]
pub struct Kubeconfig {
    name: String,
    context: Context,
    pub(crate) cluster: Cluster,
    pub(crate) user: User,
}

impl Kubeconfig {
    /// Takes the context called `context` or, if that is empty, the current or only one.
    pub fn parse(text: &SecretString, context: &str) -> Result<Self, KubeconfigError> {
        Self::choose(&Document::parse(text.expose_secret())?, context)
    }

    fn choose(document: &Document, wanted: &str) -> Result<Self, KubeconfigError> {
        let NamedContext { name, context } = find_context(document, wanted)?.clone();
        let missing = |field, name: &str| {
            KubeconfigError::field(
                field,
                format!("names {}, which is not in the file", quote(name)),
            )
        };
        let cluster = document.clusters.iter().find(|entry| entry.name == context.cluster);
        let cluster =
            cluster.ok_or_else(|| missing("context.cluster", &context.cluster))?.cluster.clone();
        // kube would go on as an anonymous user.
        let user = match document.users.iter().find(|entry| entry.name == context.user) {
            Some(entry) => entry.user.clone(),
            None if context.user.is_empty() => User::default(),
            None => return Err(missing("context.user", &context.user)),
        };
        Ok(Self { name, context, cluster, user })
    }

    /// The same cluster, entered with a bearer token and nothing of the old user's.
    #[must_use]
    pub fn with_token(&self, user: &str, token: &SecretString) -> Self {
        Self {
            context: Context { user: user.into(), ..self.context.clone() },
            user: User { token: token.expose_secret().into(), ..User::default() },
            ..self.clone()
        }
    }

    /// The same cluster, for someone else to enter with a token and work in `namespace`. The way
    /// there is theirs to find, since a proxy's URL may hold a password.
    #[must_use]
    pub fn for_guest(&self, cluster: &str, namespace: &str, token: &SecretString) -> Self {
        let name = format!("{namespace}@{cluster}");
        Self {
            context: Context {
                cluster: cluster.into(),
                user: name.clone(),
                namespace: namespace.into(),
            },
            cluster: Cluster { proxy_url: String::new(), ..self.cluster.clone() },
            user: User { token: token.expose_secret().into(), ..User::default() },
            name,
        }
    }

    /// Whether the user signs in through a credential plugin or an identity provider.
    pub fn needs_login(&self) -> bool {
        self.user.exec.is_some() || self.user.auth_provider.is_some()
    }

    /// A kubeconfig with this context alone, as JSON, which kubectl reads too.
    pub fn to_text(&self) -> SecretString {
        let Self { name, context, cluster, user } = self.clone();
        let document = Document {
            api_version: "v1".into(),
            kind: "Config".into(),
            current_context: name.clone(),
            clusters: List(vec![NamedCluster { name: context.cluster.clone(), cluster }]),
            users: List(vec![NamedUser { name: context.user.clone(), user }]),
            contexts: List(vec![NamedContext { name, context }]),
        };
        // Strings, lists and maps with string keys always serialise.
        serde_json::to_string_pretty(&document).unwrap_or_default().into()
    }
}

fn find_context<'a>(
    document: &'a Document,
    wanted: &str,
) -> Result<&'a NamedContext, KubeconfigError> {
    let name = if wanted.is_empty() { &document.current_context } else { wanted };
    let named = document.contexts.iter().find(|context| context.name == name);
    let problem = match (named, &document.contexts[..]) {
        (Some(context), _) => return Ok(context),
        (None, []) => return Err(KubeconfigError::NoContexts),
        (None, [only]) if wanted.is_empty() => return Ok(only),
        (None, _) if name.is_empty() => "has no current context, and none was chosen".into(),
        (None, _) => format!("has no context {}", quote(name)),
    };
    Err(KubeconfigError::Context {
        problem,
        known: listed(document.contexts.iter().map(|context| quote(&context.name))),
    })
}
