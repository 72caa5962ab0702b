//! A real Redis server.

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{Authority, Issued, Port, Server, output_of, tool};

/// A server that keeps nothing on disk.
pub struct Redis {
    server: Option<Server>,
    pub port: Port,
    tls_port: Option<Port>,
    folder: TempDir,
}

impl Redis {
    /// The password in [`Self::url`].
    pub const PASSWORD: &str = "redis-password-83ab";

    pub async fn start() -> Result<Self> {
        let mut redis = Self {
            server: None,
            port: Port::free()?,
            tls_port: None,
            folder: TempDir::with_prefix("redis-")?,
        };
        redis.restart().await?;
        Ok(redis)
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Starts an empty server on the same port.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop();
        let mut command = tool("redis-server")?;
        command.current_dir(&self.folder).args(["--bind", "127.0.0.1", "--save", ""]);
        command.args(["--port", &self.port.number().to_string(), "--requirepass", Self::PASSWORD]);
        let mut server = Server::start(&mut command, &self.folder.path().join("log"))?;
        let answers = async || {
            ensure!(self.command(&["PING"])?.trim() == "PONG");
            Ok(())
        };
        server.until(answers).await?;
        self.server = Some(server);
        Ok(())
    }

    /// Opens a second port until the next restart, for TLS with a certificate from `authority`,
    /// and returns its URL.
    pub fn serve_tls(&mut self, authority: &Authority, own: &Issued) -> Result<String> {
        let port = Port::free()?;
        let [authority, certificate, key] =
            [&authority.certificate(), &own.certificate, &own.key].map(|f| f.display().to_string());
        let reply = self.command(&[
            "CONFIG",
            "SET",
            "tls-ca-cert-file",
            &authority,
            "tls-cert-file",
            &certificate,
            "tls-key-file",
            &key,
            "tls-port",
            &port.number().to_string(),
        ])?;
        ensure!(reply.trim() == "OK", "{reply}");
        Ok(format!("rediss://default:{}@{}", Self::PASSWORD, self.tls_port.insert(port)))
    }

    pub fn url(&self) -> String {
        url(&self.port)
    }

    /// Runs a command, and returns its reply as text.
    pub fn command(&self, words: &[&str]) -> Result<String> {
        output_of(tool("redis-cli")?.args(["--raw", "-u", &self.url()]).args(words))
    }
}

pub(crate) fn url(port: &Port) -> String {
    format!("redis://default:{}@{port}", Redis::PASSWORD)
}
