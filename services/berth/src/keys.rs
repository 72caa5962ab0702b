//! `berth keys`. It works on the storage itself, so that no key crosses the network.

use anyhow::Result;
use berth_runtime::{Rotated, StorageSettings, rotate_keys};
use berth_store::Keyring;
use secrecy::ExposeSecret;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new key for BERTH_KEYS
    #[command(after_help = "Examples:\n  (umask 077; berth keys generate > berth.keys)")]
    Generate,
    /// Seal every stored secret with a new key
    #[command(after_help = "\
With BERTH_KEYS: give every service a new key, last in its list and then first.
Run this with the same settings, and then drop the old key.

With the embedded database and its own key: stop `berth serve` and run this. It
makes the new key and drops the old one.

Examples:
  berth keys rotate
  berth keys rotate --database-url-file db.url --keys-file berth.keys")]
    Rotate(Box<StorageSettings>),
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Generate => println!("{}", Keyring::generate_key()?.expose_secret()),
            Self::Rotate(settings) => {
                let Rotated { secrets, key_id, are_keys_given } = rotate_keys(&settings).await?;
                println!("Resealed {secrets} secret(s). All are now sealed with key {key_id}.");
                if are_keys_given {
                    println!("Only the first key in BERTH_KEYS is needed now.");
                }
            }
        }
        Ok(())
    }
}
