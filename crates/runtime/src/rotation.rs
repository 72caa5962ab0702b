//! Moves every stored secret to a new key.

use anyhow::Result;
use berth_store::{Keyring, Store};
use secrecy::ExposeSecret;

use crate::StorageSettings;
use crate::data_dir::DataDir;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rotated {
    /// How many secrets were sealed again.
    pub secrets: u64,
    /// The key that now seals them all.
    pub key_id: String,
    /// Whether the keys are the operator's, who can now drop the others.
    pub are_keys_given: bool,
}

/// Seals every secret with the first of the given keys or, where an embedded deployment has its
/// own, with a new key that replaces it. It can be interrupted and run again.
pub async fn rotate_keys(settings: &StorageSettings) -> Result<Rotated> {
    if let Some(url) = settings.database_url()? {
        let keys = settings.required_keys()?;
        let key_id = keys.sealing_key_id().to_owned();
        let secrets = reseal(Store::connect_postgres(&url, keys).await?).await?;
        return Ok(Rotated { secrets, key_id, are_keys_given: true });
    }

    let folder = DataDir::lock(settings.used_data_dir()?)?;
    let (keys, new_key) = match settings.keys()? {
        Some(keys) => (keys, None),
        None => {
            // Both keys are on disk until no secret needs the old one.
            let new = Keyring::generate_key()?;
            let both = format!("{},{}", new.expose_secret(), folder.keys()?.expose_secret()).into();
            let keys = Keyring::parse(&both)?;
            folder.save_keys(&both)?;
            (keys, Some(new))
        }
    };
    let key_id = keys.sealing_key_id().to_owned();
    let secrets = reseal(folder.open_store(Some(keys)).await?).await?;
    new_key.iter().try_for_each(|key| folder.save_keys(key))?;
    Ok(Rotated { secrets, key_id, are_keys_given: new_key.is_none() })
}

async fn reseal(store: Store) -> Result<u64> {
    let secrets = store.reseal().await?;
    store.close().await?;
    Ok(secrets)
}
