//! The embedded deployment's folder: a lock, a SQLite database and a key.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use berth_store::{Keyring, Store};
use secrecy::{ExposeSecret, SecretString};

use crate::StorageSettings;

const STICKY: u32 = 0o1000;
const DATABASE_FILE: &str = "berth.db";
const KEYS_FILE: &str = "keys";

/// The folder, which no other process can open while this lives.
pub(crate) struct DataDir {
    pub(crate) path: PathBuf,
    _lock: File,
}

fn create_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

async fn open_sqlite(folder: &Path, keys: Keyring) -> Result<Store> {
    let file = folder.join(DATABASE_FILE);
    let store = Store::open_sqlite(&file, keys).await;
    store.with_context(|| format!("cannot open {}", file.display()))
}

impl StorageSettings {
    /// The data folder, which must have a database already.
    pub(crate) fn used_data_dir(&self) -> Result<PathBuf> {
        let path = self.data_dir()?;
        ensure!(
            path.join(DATABASE_FILE).exists(),
            "there is no database in {}: set BERTH_DATA_DIR or BERTH_DATABASE_URL",
            path.display(),
        );
        Ok(path)
    }

    /// Opens the database beside a server that may be running, and leaves its lock and leases alone.
    pub async fn visit(&self) -> Result<Store> {
        if let Some(url) = self.database_url()? {
            return self.connect_postgres(&url).await;
        }
        let path = self.used_data_dir().context("`berth serve` has not run with these settings")?;
        let keys = match self.keys()? {
            Some(keys) => keys,
            None => {
                let file = path.join(KEYS_FILE);
                let keys = fs::read_to_string(&file)
                    .with_context(|| format!("cannot read {}", file.display()))?;
                Keyring::parse(&keys.into())?
            }
        };
        open_sqlite(&path, keys).await
    }
}

impl DataDir {
    pub(crate) fn lock(path: PathBuf) -> Result<Self> {
        let prepare = || {
            fs::create_dir_all(&path)?;
            // Making a folder such as /tmp private would lock everybody else out of it.
            if fs::metadata(&path)?.permissions().mode() & STICKY != 0 {
                return Err(std::io::Error::other(
                    "it is shared with other users: name a folder inside it",
                ));
            }
            fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            create_private(&path.join("berth.lock"))
        };
        let lock =
            prepare().with_context(|| format!("cannot use the data folder {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => bail!(
                "another berth process is using {}: stop it first, or set BERTH_DATA_DIR",
                path.display()
            ),
            Err(TryLockError::Error(error)) => {
                Err(error).context(format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Opens the database with the keys `given`, or else with the folder's own.
    pub(crate) async fn open_store(&self, given: Option<Keyring>) -> Result<Store> {
        let keys = match given {
            Some(keys) => keys,
            None => Keyring::parse(&self.keys()?)
                .with_context(|| self.keys_file().display().to_string())?,
        };
        let store = open_sqlite(&self.path, keys).await?;
        // The lock shows that the leases' holder is gone, so there is no need to wait for them to expire.
        store.break_leases().await?;
        Ok(store)
    }

    fn keys_file(&self) -> PathBuf {
        self.path.join(KEYS_FILE)
    }

    /// The folder's keys. The first is made along with the database, and never in place of a lost one.
    pub(crate) fn keys(&self) -> Result<SecretString> {
        let file = self.keys_file();
        match fs::read_to_string(&file) {
            Ok(keys) => Ok(keys.into()),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).context(format!("cannot read {}", file.display()))
            }
            Err(_) if self.path.join(DATABASE_FILE).exists() => bail!(
                "the database's key is missing: restore {}, or set BERTH_KEYS",
                file.display()
            ),
            Err(_) => {
                let key = Keyring::generate_key()?;
                self.save_keys(&key)?;
                Ok(key)
            }
        }
    }

    /// Replaces the keys, so that a crash at any point leaves either the old ones or the new.
    pub(crate) fn save_keys(&self, keys: &SecretString) -> Result<()> {
        let (draft, file) = (self.path.join("keys.new"), self.keys_file());
        let save = || {
            let mut output = create_private(&draft)?;
            writeln!(output, "{}", keys.expose_secret().trim())?;
            output.sync_all()?;
            fs::rename(&draft, &file)?;
            File::open(&self.path)?.sync_all()
        };
        save().with_context(|| format!("cannot write {}", file.display()))
    }
}
