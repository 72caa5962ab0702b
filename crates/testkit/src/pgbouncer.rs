//! A real PgBouncer, from the PATH, since conda-forge has none.

use std::fs;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::postgres::{self, is_root};
use crate::{Port, Postgres, Server, output_of, tool};

/// It has its default settings, but for the pool's mode.
pub struct PgBouncer {
    _server: Server,
    port: Port,
    _folder: TempDir,
}

impl PgBouncer {
    pub async fn start(postgres: &Postgres, pool_mode: &str) -> Result<Self> {
        let (folder, port) = (TempDir::with_prefix("pgbouncer-")?, Port::free()?);
        let (server, own) = (postgres.port.number(), port.number());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={server} user=berth\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {own}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = {pool_mode}\n"
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings)?;
        let mut command = Command::new("pgbouncer");
        command
            .args(is_root().then_some("--user=nobody"))
            .arg("pgbouncer.ini")
            .current_dir(&folder);
        let mut server = Server::start(&mut command, &folder.path().join("log"))?;
        let url = postgres::url(&port);
        server.until(async || output_of(tool("pg_isready")?.args(["-d", &url]))).await?;
        Ok(Self { _server: server, port, _folder: folder })
    }

    pub fn url(&self) -> String {
        postgres::url(&self.port)
    }
}
