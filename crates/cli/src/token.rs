//! `berth token`.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::flags::api_enum;
use crate::output::{ApiEnum, Output, age, note, sentence, time, warn};
use crate::session::{Session, new_request_id, rpc};
use crate::{Single, finish};

/// The commands of `berth token` that call a running server.
#[derive(clap::Subcommand, Debug)]
pub enum TokenCommand {
    /// Make a token, or give a role to a client certificate
    #[command(after_help = "\
The secret is printed once, alone on standard output. Berth keeps only its hash.

Examples:
  berth token create ci --role allocator > ci.token
  berth token create acme-portal --role allocator --tenant acme --ttl 90d
  berth token create eu-team --role admin --cluster eu-1,eu-2
  berth token create dashboard --role viewer --certificate grafana.example.com")]
    Create(Single<Create>),
    /// List tokens, newest first
    #[command(visible_alias = "ls", after_help = "Examples:\n  berth token list --all -o wide")]
    List(Single<List>),
    /// End a token, and the watches that it has open
    #[command(after_help = "Examples:\n  berth token revoke ci")]
    Revoke(Single<Revoke>),
}

impl TokenCommand {
    /// Runs the command, printing its results on standard output.
    pub async fn run(self) -> Result<std::process::ExitCode> {
        let dispatch = async {
            match self {
                Self::Create(given) => run!(given.run),
                Self::List(given) => run!(given.run),
                Self::Revoke(given) => run!(given.run),
            }
        };
        finish(dispatch.await)
    }
}

#[derive(clap::Args, Debug)]
pub struct Create {
    /// What decisions and the audit log will call it
    name: String,
    /// What it may do
    #[arg(long, value_parser = api_enum::<v1::Role>())]
    role: v1::Role,
    /// Limit a viewer or an allocator to this tenant; may be repeated
    #[arg(long = "tenant", value_delimiter = ',', value_name = "TENANT")]
    tenants: Vec<String>,
    /// Limit a viewer or an admin to this cluster; may be repeated
    #[arg(long = "cluster", value_delimiter = ',', value_name = "CLUSTER")]
    clusters: Vec<String>,
    /// How long it works [default: until it is revoked]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    ttl: Option<Duration>,
    /// Make no secret, and take client certificates with this URI, DNS name or common name
    #[arg(long, value_name = "NAME")]
    certificate: Option<String>,
}

#[derive(clap::Args, Debug)]
pub struct List {
    /// Also those that were revoked
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args, Debug)]
pub struct Revoke {
    /// The token's name
    name: String,
}

fn scope(token: &v1::Token) -> String {
    match (&token.tenants[..], &token.clusters[..]) {
        ([], []) => "all".into(),
        (tenants, []) => format!("tenant {}", tenants.join(", ")),
        (_, clusters) => format!("cluster {}", clusters.join(", ")),
    }
}

fn state(token: &v1::Token) -> &'static str {
    let end = token.expire_time.and_then(|end| SystemTime::try_from(end).ok());
    match (token.revoke_time, end) {
        (Some(_), _) => "revoked",
        (None, Some(end)) if end <= SystemTime::now() => "expired",
        (None, _) => "active",
    }
}

impl Create {
    async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let token = v1::Token {
            name: self.name,
            role: self.role.into(),
            tenants: self.tenants,
            clusters: self.clusters,
            certificate: self.certificate.unwrap_or_default(),
            ..Default::default()
        };
        let request = v1::CreateTokenRequest {
            token: Some(token.clone()),
            ttl: self.ttl.map(berth_proto::duration),
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(access.create_token)).await?;
        warn(&reply.warnings);
        let made = format!("Made {} ({}: {})", token.name, self.role.text(), scope(&token));
        // With `-o name` too it is the secret, which could not be had later.
        let word = if reply.secret.is_empty() { &token.name } else { &reply.secret };
        out.show(&reply, [word], || {
            if reply.secret.is_empty() {
                return vec![sentence(format!(
                    "{made} for the certificate {}.",
                    token.certificate
                ))];
            }
            note(&format!("{made}. Its secret is shown only now."));
            vec![reply.secret.clone()]
        })
    }
}

impl List {
    async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::ListTokensRequest { show_revoked: self.all, ..Default::default() };
        let reply = berth.list(request, None, rpc!(access.list_tokens)).await?;
        out.show_list(
            &reply,
            "There are no tokens.",
            |token| &token.name,
            |table| {
                table
                    .column("NAME", |token| &token.name)
                    .column("ROLE", |token| token.role().text())
                    .folded("FOR", scope)
                    .column("STATE", state)
                    .spare("EXPIRES", |token| time(token.expire_time))
                    .spare("CERTIFICATE", |token| &token.certificate)
                    .wide("CREATOR", |token| &token.creator)
                    .wide("ID", |token| &token.id)
                    .spare("AGE", |token| age(token.create_time))
            },
        )
    }
}

impl Revoke {
    async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request =
            v1::RevokeTokenRequest { name: self.name.clone(), request_id: new_request_id()? };
        let reply = berth.call(request, rpc!(access.revoke_token)).await?;
        out.show(&reply, [&self.name], || vec![sentence(format!("Revoked {}.", self.name))])
    }
}
