//! A running Berth, in either of its two shapes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use berth_proto::Client;
use berth_testkit::{Port, Postgres, Redis, Server, built};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `berth serve`, on SQLite.
    Embedded,
    /// `berth-allocator`, `berth-prober` and `berth-bootstrapper`, in that order, on PostgreSQL and Redis.
    Separate,
}

pub const KEY: &str = "8f3a1c5e7b9d2f4061a3c5e7092b4d6f8e1a3c5d7f9b0e2c4a6d8f1b3e5c7a90";

pub struct Berth {
    /// The one with the API comes first.
    pub servers: Vec<Server>,
    pub backing: Option<(Postgres, Redis)>,
    /// For every program that is started from now on.
    pub settings: BTreeMap<&'static str, String>,
    pub client: Client,
    pub address: Port,
    pub http: [Port; 3],
    pub folder: TempDir,
}

impl Berth {
    pub async fn start(mode: Mode) -> Result<Self> {
        Self::start_with(mode, &[]).await
    }

    pub async fn start_with(mode: Mode, extra: &[(&'static str, &str)]) -> Result<Self> {
        let (folder, address) = (TempDir::with_prefix("berth-")?, Port::free()?);
        let mut settings = BTreeMap::from([
            // The data folder is the default one, under this home.
            ("HOME", folder.path().display().to_string()),
            ("BERTH_LISTEN", address.to_string()),
            ("BERTH_ADDR", address.to_string()),
            ("BERTH_PROBE_INTERVAL", "500ms".into()),
        ]);
        let mut backing = None;
        if mode == Mode::Separate {
            let (postgres, redis) = tokio::try_join!(Postgres::start(), Redis::start())?;
            settings.extend([
                ("BERTH_DATABASE_URL", postgres.url()),
                ("BERTH_REDIS_URL", redis.url()),
                ("BERTH_KEYS", KEY.into()),
            ]);
            backing = Some((postgres, redis));
        }
        settings.extend(extra.iter().map(|(name, value)| (*name, value.to_string())));
        let (client, http) =
            (Client::new(&address.to_string())?, [Port::free()?, Port::free()?, Port::free()?]);
        let mut berth =
            Self { servers: Vec::new(), backing, settings, client, address, http, folder };
        berth.restart().await?;
        Ok(berth)
    }

    pub fn command(&self, program: &str) -> Result<Command> {
        let mut command = built(program)?;
        command.envs(&self.settings).current_dir(&self.folder);
        Ok(command)
    }

    /// Starts the programs, without waiting for them.
    pub fn launch(&mut self) -> Result<()> {
        let programs: &[(&str, &[&str])] = match self.backing {
            None => &[("berth", &["serve"])],
            Some(_) => {
                &[("berth-allocator", &[]), ("berth-prober", &[]), ("berth-bootstrapper", &[])]
            }
        };
        self.kill();
        for ((program, arguments), http) in programs.iter().zip(&self.http) {
            let mut command = self.command(program)?;
            command.args(*arguments).env("BERTH_HTTP_LISTEN", http.to_string());
            self.servers.push(Server::start(
                &mut command,
                &self.folder.path().join(format!("{program}.log")),
            )?);
        }
        Ok(())
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.servers.clear();
    }

    /// Kills the programs, starts them again, and waits until they are ready.
    pub async fn restart(&mut self) -> Result<()> {
        self.launch()?;
        for (server, http) in self.servers.iter_mut().zip(&self.http) {
            server.until(async || get(http, "/readyz").await).await?;
        }
        self.client = Client::new(&self.address.to_string())?;
        Ok(())
    }

    /// From every start so far.
    pub fn logs(&self) -> String {
        self.servers.iter().map(Server::log).collect()
    }

    pub fn data_folder(&self) -> PathBuf {
        let parent =
            if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
        self.folder.path().join(parent).join("berth")
    }
}

/// The reply to an HTTP request that must succeed.
pub async fn get(port: &Port, path: &str) -> Result<String> {
    let mut stream = tokio::net::TcpStream::connect(port.to_string()).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    ensure!(reply.starts_with("HTTP/1.0 200"), "{reply}");
    Ok(reply)
}
