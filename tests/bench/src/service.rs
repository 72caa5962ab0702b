//! One of Berth's programs, and what Linux says that it uses.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use berth_testkit::{Port, Server, Signal};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Dropping it is `kill -9`.
pub(crate) struct Service {
    server: Server,
    pub(crate) pid: u32,
    pub(crate) http: Port,
}

impl Service {
    /// Starts `program`, and waits until it answers `check`, an HTTP path.
    pub(crate) async fn start(
        program: &Path,
        settings: &[(&str, String)],
        folder: &Path,
        check: &str,
    ) -> Result<Self> {
        let http = Port::free()?;
        let name = program.file_name().unwrap_or_default().display();
        let log = folder.join(format!("{name}-{}.log", http.number()));
        let pid_file = log.with_extension("pid");
        // The shell writes down its process id, which the program then takes over.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"echo $$ >"$1"; exec "$0""#]);
        command.arg(program).arg(&pid_file).current_dir(folder);
        command.env_clear().envs(settings.iter().cloned());
        let mut server = Server::start(command.env("BERTH_HTTP_LISTEN", http.to_string()), &log)?;
        server.until(async || get(&http, check).await).await?;
        Ok(Self { server, pid: fs::read_to_string(pid_file)?.trim().parse()?, http })
    }

    /// With SIGTERM, so that an allocator gives up its lease.
    pub(crate) async fn stop(&mut self) -> Result<()> {
        self.server.signal(Signal::TERM)?;
        self.server.ended().await.map(drop)
    }

    /// The most resident memory that it has had, in bytes.
    pub(crate) fn peak_memory(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(line.context("the program has ended")?.trim().parse::<u64>()? << 10)
    }

    /// Makes its peak what it has now, and returns that.
    pub(crate) fn reset_peak_memory(&self) -> Result<u64> {
        fs::write(format!("/proc/{}/clear_refs", self.pid), "5")?;
        self.peak_memory()
    }

    /// The end of its log.
    pub(crate) fn last_words(&self) -> String {
        let log = self.server.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

/// User and system time, of all the process's threads.
pub(crate) fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?.now()?.into())
}

async fn get(port: &Port, path: &str) -> Result<()> {
    let mut stream = tokio::net::TcpStream::connect(port.to_string()).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    ensure!(reply.starts_with("HTTP/1.0 200"), "{reply}");
    Ok(())
}
