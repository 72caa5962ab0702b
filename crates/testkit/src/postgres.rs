//! A real PostgreSQL server.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{Authority, Issued, Port, Server, Signal, output_of, tool};

/// PostgreSQL refuses to run as root, so root runs it as this user: nobody.
const UNPRIVILEGED: u32 = 65_534;

/// A server with one empty database.
pub struct Postgres {
    server: Option<Server>,
    pub port: Port,
    folder: TempDir,
}

impl Postgres {
    /// The password in [`Self::url`], for tests that look for it where it must not be.
    pub const PASSWORD: &str = "database-password-1f6c";

    fn without_data() -> Result<Self> {
        let (folder, port) = (TempDir::with_prefix("postgres-")?, Port::free()?);
        if is_root() {
            std::os::unix::fs::chown(&folder, Some(UNPRIVILEGED), Some(UNPRIVILEGED))?;
        }
        Ok(Self { server: None, port, folder })
    }

    pub async fn start() -> Result<Self> {
        let mut postgres = Self::without_data()?;
        output_of(postgres.program("initdb")?.args([
            "--username=berth",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-sync",
        ]))?;
        postgres.restart().await?;
        Ok(postgres)
    }

    /// A second server that follows this one, until it is told to `SELECT pg_promote()`.
    pub async fn standby(&self) -> Result<Self> {
        let mut standby = Self::without_data()?;
        let quickly = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
        output_of(standby.program("pg_basebackup")?.args(quickly).args(["-d", &self.url()]))?;
        standby.restart().await?;
        Ok(standby)
    }

    fn program(&self, name: &str) -> Result<Command> {
        let mut command = tool(name)?;
        command.current_dir(&self.folder).args(["-D", "data"]);
        if is_root() {
            command.uid(UNPRIVILEGED).gid(UNPRIVILEGED);
        }
        Ok(command)
    }

    /// Ends the server as a crash does, with no checkpoint.
    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Starts the server again, with the same port and data.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop();
        let mut command = self.program("postgres")?;
        command.args(["-h", "127.0.0.1", "-k", "", "-p", &self.port.number().to_string()]);
        let mut server =
            Server::start_with(&mut command, &self.folder.path().join("log"), Signal::QUIT)?;
        server.until(async || output_of(tool("pg_isready")?.args(["-d", &self.url()]))).await?;
        self.server = Some(server);
        Ok(())
    }

    /// Restarts it to take nothing but TLS, with the password and a certificate from `authority`.
    /// [`Self::query`] has no such certificate.
    pub async fn require_tls(&mut self, authority: &Authority, own: &Issued) -> Result<()> {
        self.query(&format!("ALTER ROLE berth PASSWORD '{}'", Self::PASSWORD))?;
        self.query("ALTER SYSTEM SET ssl = on")?;
        self.query("ALTER SYSTEM SET ssl_ca_file = 'root.crt'")?;
        let data = self.folder.path().join("data");
        for (from, name) in [
            (&authority.certificate(), "root.crt"),
            (&own.certificate, "server.crt"),
            (&own.key, "server.key"),
        ] {
            fs::copy(from, data.join(name))?;
            if is_root() {
                std::os::unix::fs::chown(data.join(name), Some(UNPRIVILEGED), Some(UNPRIVILEGED))?;
            }
        }
        let rule = "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-full\n";
        fs::write(data.join("pg_hba.conf"), rule)?;
        self.restart().await
    }

    /// All that it has logged, unless it is stopped.
    pub fn log(&self) -> String {
        self.server.iter().map(Server::log).collect()
    }

    pub fn url(&self) -> String {
        url(&self.port)
    }

    /// Runs SQL, and returns its rows as lines.
    pub fn query(&self, sql: &str) -> Result<String> {
        output_of(tool("psql")?.args([
            "--no-psqlrc",
            "--no-align",
            "--tuples-only",
            "-d",
            &self.url(),
            "-c",
            sql,
        ]))
    }

    /// The whole database, as SQL.
    pub fn dump(&self) -> Result<String> {
        output_of(tool("pg_dump")?.args(["-d", &self.url()]))
    }
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn url(port: &Port) -> String {
    format!("postgres://berth:{}@{port}/postgres", Postgres::PASSWORD)
}
