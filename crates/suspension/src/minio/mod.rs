//! The two calls of MinIO's admin API that a suspension needs.

mod keys;

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use berth_kube::objects::text;
use berth_model::tenant::StorageEndpoint;
use berth_model::{StorageUser, quote};
use berth_operations::{Failure, FailureReason};
use http::{Method, Request};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use secrecy::ExposeSecret;
use serde_json::Value;

pub(super) use self::keys::Keys;

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

type AnyError = Box<dyn Error + Send + Sync>;

/// It dials directly, and follows no redirect.
pub(super) struct Minio {
    endpoint: StorageEndpoint,
    keys: Keys,
    client: Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
}

/// It reads the system's certificates from disk.
fn tls(authority: Option<&str>) -> Result<ClientConfig, AnyError> {
    let mut roots = RootCertStore::empty();
    let (trusted, _) = roots.add_parsable_certificates(match authority {
        Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    if authority.is_some() && trusted == 0 {
        return Err("ca.crt in MinIO's admin Secret holds no PEM certificate".into());
    }
    #[expect(deprecated, reason = "ring is the one provider that Berth is built with")]
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

impl Minio {
    pub(super) async fn new(endpoint: StorageEndpoint, keys: Keys) -> Result<Self, Failure> {
        let authority = keys.authority.clone();
        let tls = tokio::task::spawn_blocking(move || tls(authority.as_deref())).await;
        let tls = tls.unwrap_or_else(|error| Err(error.into()));
        let tls = tls
            .map_err(|error| Failure::new(FailureReason::PrerequisiteMissing, error.to_string()))?;
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        Ok(Self {
            endpoint,
            keys,
            client: Client::builder(TokioExecutor::new()).build(connector.build()),
        })
    }

    pub(super) fn signs_as(&self, user: &StorageUser) -> bool {
        self.keys.access == user.as_str()
    }

    /// False too if there is no such user.
    pub(super) async fn is_enabled(&self, user: &StorageUser) -> Result<bool, Failure> {
        let Some(info) = self.call(Method::GET, "user-info", user, "").await? else {
            return Ok(false);
        };
        match text(&info["status"]) {
            "enabled" => Ok(true),
            "disabled" => Ok(false),
            _ => {
                let (endpoint, user) = (&self.endpoint, quote(user.as_str()));
                let problem =
                    format!("{endpoint} gave no status for {user}: is it MinIO's API port?");
                Err(Failure::new(FailureReason::ObjectStorageRefused, problem))
            }
        }
    }

    /// It succeeds too if there is no such user.
    pub(super) async fn set_enabled(
        &self,
        user: &StorageUser,
        is_enabled: bool,
    ) -> Result<(), Failure> {
        let status = if is_enabled { "&status=enabled" } else { "&status=disabled" };
        self.call(Method::PUT, "set-user-status", user, status).await.map(drop)
    }

    async fn call(
        &self,
        method: Method,
        action: &str,
        user: &StorageUser,
        more: &str,
    ) -> Result<Option<Value>, Failure> {
        let (endpoint, name) =
            (&self.endpoint, utf8_percent_encode(user.as_str(), NON_ALPHANUMERIC));
        let url = format!("{endpoint}/minio/admin/v3/{action}?accessKey={name}{more}");
        let reply = tokio::time::timeout(DEADLINE, self.send(method, &url)).await;
        let reply =
            reply.unwrap_or_else(|_| Err(format!("no answer in {} s", DEADLINE.as_secs()).into()));
        let (status, body) = reply.map_err(|error| {
            let causes =
                std::iter::successors(Some(&*error as &dyn Error), |&error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            Failure::transient(
                FailureReason::ObjectStorageUnavailable,
                format!("MinIO at {endpoint}: {cause}"),
            )
        })?;
        // Only the code is passed on, since a message may quote the request.
        let code = text(&body["Code"]);
        let problem = format!(
            "MinIO at {endpoint} answered {action} for {} with status {status} and code {}",
            quote(user.as_str()),
            quote(code),
        );
        match status {
            200 => Ok(Some(body)),
            404 if code == "XMinioAdminNoSuchUser" => Ok(None),
            408 | 429 | 500.. => {
                Err(Failure::transient(FailureReason::ObjectStorageUnavailable, problem))
            }
            _ => Err(Failure::new(FailureReason::ObjectStorageRefused, problem)),
        }
    }

    async fn send(&self, method: Method, url: &str) -> Result<(u16, Value), AnyError> {
        let response = self.client.request(self.signed(method, url)?).await?;
        let status = response.status().as_u16();
        let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await?.to_bytes();
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn signed(&self, method: Method, url: &str) -> Result<Request<Empty<Bytes>>, AnyError> {
        let Keys { access, secret, .. } = &self.keys;
        let identity =
            Credentials::new(access, secret.expose_secret(), None, None, "Secret").into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        // The admin API takes any region.
        let params = SigningParams::builder().identity(&identity).region("us-east-1").name("s3");
        let params = params.time(SystemTime::now()).settings(settings).build()?.into();
        let unsigned =
            SignableRequest::new(method.as_str(), url, std::iter::empty(), SignableBody::empty())?;
        let (instructions, _) = sign(unsigned, &params)?.into_parts();
        let mut request = Request::builder().method(method).uri(url).body(Empty::new())?;
        instructions.apply_to_request_http1x(&mut request);
        Ok(request)
    }
}
