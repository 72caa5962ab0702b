//! Decides whether a caller's kubeconfig is safe for the server to use, and makes a client from it.
//!
//! kube's own loader runs programs, reads local files and follows `HTTPS_PROXY`, so its `Config` is
//! filled in here, one checked field at a time.

mod traced;
mod transport;

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_model::quote;
use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::client::DEADLINE;
use crate::kubeconfig::format::{Cluster, Exec, User};
use crate::{ClusterClient, ClusterError, Kubeconfig, KubeconfigError};

/// Variables that make an allowed command load other code than its own. `*` ends a prefix.
const LOADER_VARIABLES: [&str; 15] = [
    "PATH",
    "HOME",
    "ENV",
    "BASH*",
    "SHELLOPTS",
    "PS4",
    "LD_*",
    "DYLD_*",
    "GCONV_PATH",
    "PYTHON*",
    "CLOUDSDK_PYTHON*",
    "NODE_*",
    "PERL*",
    "RUBY*",
    "AWS_CONFIG_FILE",
];

/// What the server's operator allows kubeconfigs to do.
#[derive(Clone, Debug, Default)]
pub struct Dialer {
    /// Credential plugins that may be run, exactly as a kubeconfig spells them.
    pub allowed_commands: Vec<String>,
    /// Whether `HTTPS_PROXY` and `NO_PROXY` apply to clusters that have no `proxy-url`.
    pub use_ambient_proxy: bool,
}

/// A client for a configuration that has been checked.
pub(crate) async fn build(config: Config) -> Result<ClusterClient, ClusterError> {
    let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
    let build = tokio::task::spawn_blocking(|| transport::client(config));
    match tokio::time::timeout(DEADLINE * 2, build).await {
        Ok(Ok(Ok(client))) => Ok(ClusterClient::new(client, server)),
        Ok(Ok(Err(error))) => Err(error),
        Ok(Err(_)) | Err(_) => Err(ClusterError::Credentials(
            "the credential plugin gave no usable answer in time".into(),
        )),
    }
}

impl Dialer {
    /// Refuses, by its field, anything malformed or not allowed. It dials nothing.
    pub fn check(&self, kubeconfig: &Kubeconfig) -> Result<(), KubeconfigError> {
        self.config(kubeconfig).map(drop)
    }

    /// A client. This runs the credential plugin, if there is one, but calls no cluster yet.
    pub async fn connect(&self, kubeconfig: &Kubeconfig) -> Result<ClusterClient, ClusterError> {
        build(self.config(kubeconfig)?).await
    }

    pub(crate) fn config(
        &self,
        Kubeconfig { cluster, user, .. }: &Kubeconfig,
    ) -> Result<Config, KubeconfigError> {
        refuse_local_access(cluster, user)?;
        let mut config = Config::new(server_url(&cluster.server)?);
        let authority =
            decode("cluster.certificate-authority-data", &cluster.certificate_authority_data)?;
        config.root_cert = authority.as_deref().map(certificates).transpose()?;
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify;
        config.tls_server_name = given(&cluster.tls_server_name);
        config.proxy_url = self.proxy_url(cluster, &config.cluster_url)?;
        config.connect_timeout = Some(DEADLINE);
        // Its fifteen retries would outlast any deadline, and hide a failing server.
        config.default_retry = false;
        config.auth_info = credentials(user)?;
        if let Some(exec) = &user.exec {
            let mut exec = self.plugin(exec)?;
            exec.cluster = Some(ExecAuthCluster {
                server: Some(config.cluster_url.to_string()),
                certificate_authority_data: authority,
                ..ExecAuthCluster::default()
            });
            config.auth_info.exec = Some(exec);
        }
        Ok(config)
    }

    fn proxy_url(&self, cluster: &Cluster, server: &Uri) -> Result<Option<Uri>, KubeconfigError> {
        let refusal = |problem| KubeconfigError::field("cluster.proxy-url", problem);
        if let Some(url) = given(&cluster.proxy_url) {
            let is_proxy = |url: &Uri| {
                matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"))
            };
            let url = url.trim().parse().ok().filter(is_proxy);
            return url.map(Some).ok_or_else(|| refusal("is not an http, https or socks5 URL"));
        }
        if !self.use_ambient_proxy {
            return Ok(None);
        }
        // kube applies the variables while it loads a file, so it is given one with only the server.
        let bare = serde_json::json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.to_string()}}],
        });
        let bare = serde_json::from_value::<kube::config::Kubeconfig>(bare).ok();
        let loaded = bare.and_then(|bare| Config::try_from(bare).ok());
        loaded.map(|config| config.proxy_url).ok_or_else(|| {
            refusal("is unset, and the server's HTTPS_PROXY or NO_PROXY is malformed")
        })
    }

    fn plugin(&self, exec: &Exec) -> Result<ExecConfig, KubeconfigError> {
        if !self.allowed_commands.contains(&exec.command) {
            let problem = format!(
                "would make the server run {}; use a ServiceAccount's token, or have the server's \
                 operator add that command to BERTH_ALLOW_EXEC",
                quote(&exec.command),
            );
            return Err(KubeconfigError::field("user.exec", problem));
        }
        let is_loader = |name: &str| {
            let matches = |rule: &&str| {
                rule.strip_suffix('*').map_or(name == *rule, |start| name.starts_with(start))
            };
            name.contains('=') || LOADER_VARIABLES.iter().any(matches)
        };
        if let Some(variable) = exec.env.iter().find(|variable| is_loader(&variable.name)) {
            let name = variable.name.split('=').next().unwrap_or_default();
            let problem =
                format!("sets {}, which could make the command run other code", quote(name));
            return Err(KubeconfigError::field("user.exec.env", problem));
        }
        let pair = |name: &str, value: &str| {
            HashMap::from([("name".into(), name.into()), ("value".into(), value.into())])
        };
        let own_settings = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        Ok(ExecConfig {
            api_version: given(&exec.api_version),
            command: Some(exec.command.clone()),
            args: Some(exec.arguments()),
            env: Some(
                exec.env.iter().map(|variable| pair(&variable.name, &variable.value)).collect(),
            ),
            drop_env: Some(own_settings.filter(|name| name.starts_with("BERTH_")).collect()),
            interactive_mode: Some(ExecInteractiveMode::Never),
            provide_cluster_info: exec.provide_cluster_info,
            ..ExecConfig::default()
        })
    }
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

fn refuse_local_access(cluster: &Cluster, user: &User) -> Result<(), KubeconfigError> {
    for (field, path) in [
        ("cluster.certificate-authority", &cluster.certificate_authority),
        ("user.client-certificate", &user.client_certificate),
        ("user.client-key", &user.client_key),
        ("user.tokenFile", &user.token_file),
    ] {
        if !path.is_empty() {
            let problem = "would make the server read one of its own files; embed the contents, as `berth cluster add` does";
            return Err(KubeconfigError::field(field, problem));
        }
    }
    let Some(provider) = &user.auth_provider else { return Ok(()) };
    let is_program = provider.config.contains_key("cmd-path");
    let field =
        if is_program { "user.auth-provider.config.cmd-path" } else { "user.auth-provider" };
    let problem = "would make the server run a program or call an identity provider; use a ServiceAccount's token";
    Err(KubeconfigError::field(field, problem))
}

fn server_url(server: &str) -> Result<Uri, KubeconfigError> {
    let refusal = |problem| KubeconfigError::field("cluster.server", problem);
    let url = match server.trim() {
        "" => return Err(refusal("is missing")),
        url if url.contains("://") => url.parse::<Uri>(),
        address => format!("https://{address}").parse(),
    };
    let url = url.ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let url = url.ok_or_else(|| refusal("is not an http or https URL"))?;
    // The URL is shown to anyone who lists the clusters.
    if url.query().is_some() || url.authority().is_none_or(|host| host.as_str().contains('@')) {
        return Err(refusal("must not hold a user, a password or a query"));
    }
    Ok(url)
}

/// Editors and mail programs wrap long lines, which kubectl forgives.
fn decode(field: &'static str, data: &str) -> Result<Option<Vec<u8>>, KubeconfigError> {
    let data = given(&data.split_whitespace().collect::<String>());
    data.map(|data| STANDARD.decode(data))
        .transpose()
        .map_err(|_| KubeconfigError::field(field, "is not base64"))
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, KubeconfigError> {
    let parsed = CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec()));
    (parsed.collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty())).ok_or_else(|| {
        KubeconfigError::field("cluster.certificate-authority-data", "holds no PEM certificate")
    })
}

fn credentials(user: &User) -> Result<AuthInfo, KubeconfigError> {
    // kube panics on a token that cannot be a header's value.
    let token = user.token.trim();
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(KubeconfigError::field(
            "user.token",
            "holds a space, a line break or a character outside ASCII",
        ));
    }
    // Where kube reads the two PEM texts it joins them, so each must end its last line.
    let pem = |field, data| {
        Ok(decode(field, data)?.map(|pem| STANDARD.encode([&pem[..], b"\n"].concat())))
    };
    let certificate = pem("user.client-certificate-data", &user.client_certificate_data)?;
    let key = pem("user.client-key-data", &user.client_key_data)?;
    match (&certificate, &key) {
        (Some(_), None) => Err(KubeconfigError::field("user.client-key-data", "is missing")),
        (None, Some(_)) => {
            Err(KubeconfigError::field("user.client-certificate-data", "is missing"))
        }
        _ => Ok(AuthInfo {
            token: given(token).map(Into::into),
            username: given(&user.username),
            password: given(&user.password).map(Into::into),
            client_certificate_data: certificate,
            client_key_data: key.map(Into::into),
            impersonate: given(&user.as_user),
            impersonate_uid: given(&user.as_uid),
            impersonate_groups: Some(user.as_groups.to_vec()),
            impersonate_user_extra: Some(
                user.as_user_extra
                    .iter()
                    .map(|(key, values)| (key.clone(), values.to_vec()))
                    .collect(),
            ),
            ..AuthInfo::default()
        }),
    }
}
