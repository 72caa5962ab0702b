//! A real MinIO server.

use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{Port, Server, output_of, tool};

/// A server with one drive, and the bucket `files`.
pub struct Minio {
    _server: Server,
    port: Port,
    folder: TempDir,
}

fn client(folder: &TempDir, port: &Port, user: &str) -> Result<Command> {
    let mut command = tool("mc")?;
    command.env("HOME", folder.path()).env("MC_UPDATE", "off");
    command.env("MC_HOST_it", format!("http://{user}:{}@{port}", Minio::PASSWORD));
    Ok(command)
}

impl Minio {
    pub const ADMIN: &str = "minio-admin";
    /// The administrator's password, and every user's.
    pub const PASSWORD: &str = "minio-password-5d1c";

    pub async fn start() -> Result<Self> {
        let (folder, port, console) =
            (TempDir::with_prefix("minio-")?, Port::free()?, Port::free()?);
        let mut command = tool("minio")?;
        command.current_dir(&folder).args(["server", "data", "--quiet"]);
        command.args(["--address", &port.to_string(), "--console-address", &console.to_string()]);
        command.env("HOME", folder.path()).envs([
            ("MINIO_ROOT_USER", Self::ADMIN),
            ("MINIO_ROOT_PASSWORD", Self::PASSWORD),
            ("MINIO_BROWSER", "off"),
            // It would ask its makers for a newer release.
            ("MINIO_UPDATE", "off"),
            // Or it refuses a drive that is part of the root file system.
            ("MINIO_CI_CD", "on"),
        ]);
        let mut server = Server::start(&mut command, &folder.path().join("log"))?;
        let answers = async || {
            tokio::net::TcpStream::connect(port.to_string()).await?;
            output_of(client(&folder, &port, Self::ADMIN)?.args(["mb", "-p", "it/files"]))
        };
        server.until(answers).await?;
        Ok(Self { _server: server, port, folder })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port)
    }

    /// Runs `mc` as `user`. The server's alias is `it`.
    pub fn mc(&self, user: &str, arguments: &[&str]) -> Result<String> {
        output_of(client(&self.folder, &self.port, user)?.args(arguments))
    }

    /// Adds a user who may read and write.
    pub fn add_user(&self, name: &str) -> Result<()> {
        self.mc(Self::ADMIN, &["admin", "user", "add", "it", name, Self::PASSWORD])?;
        self.mc(Self::ADMIN, &["admin", "policy", "attach", "it", "readwrite", "--user", name])
            .map(drop)
    }

    /// Whether the server answers an S3 request from `user`.
    pub fn serves(&self, user: &str) -> bool {
        self.mc(user, &["ls", "it/files"]).is_ok()
    }
}
