//! The settings that all services share. Each is a flag and a `BERTH_` variable.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use berth_bus::Bus;
use berth_kube::Dialer;
use berth_process::TelemetrySettings;
use berth_store::{Keyring, Store};
use clap::Args;
use clap::builder::BoolishValueParser;
use secrecy::{ExposeSecret, SecretString};

/// Where Berth's data is, and the keys to its secrets.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Storage")]
pub struct StorageSettings {
    /// Folder for the embedded database and key [default: berth, in your data folder]
    #[arg(long, env = "BERTH_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// PostgreSQL, instead of the embedded database
    #[arg(long, env = "BERTH_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<SecretString>,
    /// File that holds the database URL
    #[arg(long, env = "BERTH_DATABASE_URL_FILE", value_name = "FILE")]
    database_url_file: Option<PathBuf>,
    /// Keys of 64 hex digits, comma-separated; the first seals [embedded default: generated]
    #[arg(long, env = "BERTH_KEYS", hide_env_values = true)]
    keys: Option<SecretString>,
    /// File that holds the keys
    #[arg(long, env = "BERTH_KEYS_FILE", value_name = "FILE")]
    keys_file: Option<PathBuf>,
}

/// What every service needs.
#[derive(Args, Clone, Debug)]
pub struct Settings {
    /// The database and its keys.
    #[command(flatten)]
    pub storage: StorageSettings,
    /// Redis, for the streams between services; it goes with the database URL
    #[arg(long, env = "BERTH_REDIS_URL", hide_env_values = true, value_name = "URL")]
    redis_url: Option<SecretString>,
    /// File that holds the Redis URL
    #[arg(long, env = "BERTH_REDIS_URL_FILE", value_name = "FILE")]
    redis_url_file: Option<PathBuf>,

    /// Credential plugins that a kubeconfig may have the server run, comma-separated
    #[arg(
        long,
        env = "BERTH_ALLOW_EXEC",
        value_delimiter = ',',
        value_name = "COMMAND",
        help_heading = "Clusters"
    )]
    allow_exec: Vec<String>,
    /// Reach clusters through HTTPS_PROXY, where their kubeconfig has no proxy-url
    #[arg(long, env = "BERTH_AMBIENT_PROXY", value_parser = BoolishValueParser::new(), help_heading = "Clusters")]
    ambient_proxy: bool,

    #[command(flatten)]
    pub(crate) telemetry: TelemetrySettings,
}

/// Parses a setting that is a duration from 100 ms to `most`.
pub fn interval_up_to(most: Duration) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        given if (Duration::from_millis(100)..=most).contains(&given) => Ok(given),
        _ => Err(format!("must be from 100ms to {}", humantime::format_duration(most))),
    }
}

/// A secret setting, from its value or its file. An empty value counts as unset.
fn secret(
    name: &str,
    value: Option<&SecretString>,
    file: Option<&PathBuf>,
) -> Result<Option<SecretString>> {
    let clean = |text: &str| SecretString::from(text.trim_start_matches('\u{feff}').trim());
    match (value.filter(|value| !value.expose_secret().is_empty()), file) {
        (Some(_), Some(_)) => bail!("set {name} or {name}_FILE, not both"),
        (value, None) => Ok(value.map(|value| clean(value.expose_secret()))),
        (None, Some(file)) => std::fs::read_to_string(file)
            .map(|text| Some(clean(&text)))
            .with_context(|| format!("{name}_FILE: cannot read {}", file.display())),
    }
}

impl StorageSettings {
    pub(crate) fn database_url(&self) -> Result<Option<SecretString>> {
        secret("BERTH_DATABASE_URL", self.database_url.as_ref(), self.database_url_file.as_ref())
    }

    pub(crate) fn keys(&self) -> Result<Option<Keyring>> {
        let keys = secret("BERTH_KEYS", self.keys.as_ref(), self.keys_file.as_ref())?;
        keys.as_ref().map(Keyring::parse).transpose().context("BERTH_KEYS")
    }

    /// A shared database gets no generated key: every process would make a different one.
    pub(crate) fn required_keys(&self) -> Result<Keyring> {
        self.keys()?.context(
            "BERTH_KEYS is required with a database URL: make a key with `berth keys generate`",
        )
    }

    pub(crate) async fn connect_postgres(&self, url: &SecretString) -> Result<Store> {
        let store = Store::connect_postgres(url, self.required_keys()?).await;
        store.context("cannot open the database at BERTH_DATABASE_URL")
    }

    pub(crate) fn data_dir(&self) -> Result<PathBuf> {
        let default = || dirs::data_dir().map(|folder| folder.join("berth"));
        self.data_dir
            .clone()
            .or_else(default)
            .context("this user has no data folder: set BERTH_DATA_DIR")
    }
}

impl Settings {
    fn redis_url(&self) -> Result<Option<SecretString>> {
        secret("BERTH_REDIS_URL", self.redis_url.as_ref(), self.redis_url_file.as_ref())
    }

    /// Checks that Redis takes a write. Returns `false` for an embedded deployment, which has none.
    pub async fn check_redis(&self) -> Result<bool> {
        let Some((_, url)) = self.urls()? else { return Ok(false) };
        Bus::redis(&url).context("BERTH_REDIS_URL")?.check().await.context("it takes no write")?;
        Ok(true)
    }

    /// The database's URL and Redis's. Both are set, or neither.
    pub(crate) fn urls(&self) -> Result<Option<(SecretString, SecretString)>> {
        match (self.storage.database_url()?, self.redis_url()?) {
            (Some(_), None) => bail!("BERTH_DATABASE_URL is set, so BERTH_REDIS_URL is needed too"),
            (None, Some(_)) => bail!("BERTH_REDIS_URL is set, so BERTH_DATABASE_URL is needed too"),
            (database, redis) => Ok(database.zip(redis)),
        }
    }

    pub fn dialer(&self) -> Dialer {
        let commands =
            self.allow_exec.iter().map(|command| command.trim()).filter(|c| !c.is_empty());
        Dialer {
            allowed_commands: commands.map(Into::into).collect(),
            use_ambient_proxy: self.ambient_proxy,
        }
    }
}
