//! `berth token`, of which only `init` works on the storage itself.

use std::process::ExitCode;

use anyhow::Result;
use berth_runtime::StorageSettings;
use secrecy::ExposeSecret;

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth token init > admin.token
  berth token create ci --role allocator --token-file admin.token
  berth token revoke ci";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make an admin's token without having one
    #[command(after_help = "\
It writes to the storage itself, so give it the server's storage settings. The
server may be running. The secret is printed once, alone on standard output.

Examples:
  (umask 077; berth token init > admin.token)
  berth token init rescue --database-url-file db.url --keys-file berth.keys")]
    Init(Box<Init>),
    #[command(flatten)]
    Client(Box<berth_cli::TokenCommand>),
}

#[derive(clap::Args)]
pub(crate) struct Init {
    /// What decisions and the audit log will call it
    #[arg(default_value = "admin")]
    name: String,
    #[command(flatten)]
    storage: StorageSettings,
}

impl Command {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Client(command) => command.run().await,
            Self::Init(init) => {
                let store = init.storage.visit().await?;
                let secret = berth_allocator::create_first_token(&store, &init.name).await;
                store.close().await.ok();
                println!("{}", secret?.expose_secret());
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
