//! A Berth that serves TLS and asks for tokens, and ways to call it.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use berth_proto::Client;
use berth_testkit::{Authority, Issued, Port, output_of, tool};
use serde_json::{Value, json};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::deployment::{Berth, Mode};

/// The only name in the server's certificate, so nothing can know it by its address.
pub const NAME: &str = "berth.test";

pub struct Secured {
    /// Its client has the admin's token.
    pub berth: Berth,
    pub authority: Authority,
    pub server: Issued,
    pub admin: Visitor,
}

/// What a caller shows.
#[derive(Clone)]
pub struct Visitor {
    pub address: String,
    pub trusts: String,
    pub token: Option<String>,
    /// The files of a certificate and its key.
    pub certificate: Option<[String; 2]>,
}

pub fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}

impl Secured {
    /// `prepare` may change the settings and the storage, before TLS is turned on.
    pub async fn start(
        mode: Mode,
        prepare: impl AsyncFnOnce(&mut Berth, &Authority) -> Result<()>,
    ) -> Result<Self> {
        let (mut berth, authority) = (Berth::start(mode).await?, Authority::new("first")?);
        for server in &mut berth.servers {
            server.signal(berth_testkit::Signal::TERM)?;
            server.ended().await?;
        }
        let server = authority.issue("server", &format!("DNS:{NAME}"))?;
        berth.settings.extend([
            ("BERTH_TLS_CERT_FILE", text(&server.certificate)),
            ("BERTH_TLS_KEY_FILE", text(&server.key)),
            ("BERTH_CA_FILE", text(authority.certificate())),
            ("BERTH_TLS_SERVER_NAME", NAME.into()),
        ]);
        prepare(&mut berth, &authority).await?;
        berth.restart().await?;

        let token = output_of(berth.command("berth")?.args(["token", "init"]))?;
        let mut admin = Visitor {
            address: berth.address.to_string(),
            trusts: text(authority.certificate()),
            token: Some(token.trim().into()),
            certificate: None,
        };
        if berth.settings.contains_key("BERTH_TLS_REQUIRE_CLIENT_CERT") {
            admin = admin.showing(&authority.issue("laptop", "")?);
        }
        berth.client = admin.client()?;
        Ok(Self { berth, authority, server, admin })
    }

    pub async fn embedded() -> Result<Self> {
        Self::start(Mode::Embedded, async |_, _| Ok(())).await
    }

    /// A caller with a new token, which has these other `fields`.
    pub fn visitor(&self, name: &str, role: &str, mut fields: Value) -> Result<Visitor> {
        (fields["name"], fields["role"]) = (name.into(), format!("ROLE_{role}").into());
        let made = self.admin.call("Access/CreateToken", json!({"token": fields}))?;
        Ok(Visitor { token: made["secret"].as_str().map(Into::into), ..self.admin.clone() })
    }

    pub fn revoke(&self, name: &str) -> Result<Value> {
        self.admin.call("Access/RevokeToken", json!({"name": name}))
    }

    /// Each event's caller, method and code, oldest first.
    pub fn audited(&self, filter: Value) -> Result<Vec<String>> {
        let reply = self.admin.call("Access/ListAuditEvents", filter)?;
        let events = reply["events"].as_array().into_iter().flatten().rev();
        let line = |event: &Value| {
            ["caller", "method", "code"].map(|field| event[field].as_str().unwrap_or("")).join(" ")
        };
        Ok(events.map(|event| line(event).replace("@127.0.0.1", "")).collect())
    }
}

impl Visitor {
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { token: token.map(Into::into), ..self.clone() }
    }

    pub fn showing(&self, issued: &Issued) -> Self {
        Self { certificate: Some([text(&issued.certificate), text(&issued.key)]), ..self.clone() }
    }

    pub fn at(&self, address: &Port) -> Self {
        Self { address: address.to_string(), ..self.clone() }
    }

    pub fn client(&self) -> Result<Client> {
        let authority = Certificate::from_pem(fs::read(&self.trusts)?);
        let mut tls = ClientTlsConfig::new().ca_certificate(authority).domain_name(NAME);
        if let Some([certificate, key]) = &self.certificate {
            tls = tls.identity(Identity::from_pem(fs::read(certificate)?, fs::read(key)?));
        }
        let endpoint = Endpoint::from_shared(format!("https://{}", self.address))?;
        let client = Client::over(endpoint.tls_config(tls)?);
        Ok(match &self.token {
            Some(token) => client.with_header("authorization", format!("Bearer {token}").parse()?),
            None => client,
        })
    }

    /// With grpcurl. `method` is written as `Pool/GetPool`.
    pub fn call(&self, method: &str, body: Value) -> Result<Value> {
        let mut grpcurl = tool("grpcurl")?;
        grpcurl.args(["-cacert", &self.trusts, "-authority", NAME, "-d", &body.to_string()]);
        if let Some(token) = &self.token {
            grpcurl.args(["-H", &format!("authorization: Bearer {token}")]);
        }
        if let Some([certificate, key]) = &self.certificate {
            grpcurl.args(["-cert", certificate, "-key", key]);
        }
        let method = format!("berth.v1.{}", method.replace('/', "Service/"));
        let output = grpcurl.args([&self.address, &method]).output()?;
        match output.status.success() {
            true => Ok(serde_json::from_slice(&output.stdout)?),
            false => Err(anyhow!("{method}: {}", String::from_utf8_lossy(&output.stderr))),
        }
    }

    /// The call must fail, with an error that has `words` in it.
    #[track_caller]
    pub fn is_refused(&self, method: &str, body: Value, words: &str) {
        let said = self.call(method, body.clone()).map_err(|error| error.to_string());
        assert!(said.as_ref().is_err_and(|said| said.contains(words)), "{method} {body}: {said:?}");
    }

    #[track_caller]
    pub fn is_denied(&self, method: &str, body: Value) {
        self.is_refused(method, body, "Code: PermissionDenied");
    }
}
