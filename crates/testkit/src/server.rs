//! A child process that cannot outlive its owner.

use std::fs::{self, OpenOptions};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::eventually;

/// A running program, with its output in a file.
pub struct Server {
    child: Child,
    /// Ends the child when its own input closes, which covers an owner that is killed, or that
    /// exits without dropping this.
    reaper: Child,
    stop: Signal,
    log: PathBuf,
}

impl Server {
    /// Starts `command`, appending its output to `log`. It is ended with SIGKILL.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        Self::start_with(command, log, Signal::KILL)
    }

    /// Like [`Self::start`], for a program that must be ended with `stop` to clean up after itself.
    pub(crate) fn start_with(command: &mut Command, log: &Path, stop: Signal) -> Result<Self> {
        let output = OpenOptions::new().create(true).append(true).open(log)?;
        // In groups of their own, so that Ctrl-C reaches only the owner, which ends them in order.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
        let child = command
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let reaper = Command::new("sh")
            .args(["-c", r#"read -r _; kill -"$1" "$2""#, "reaper"])
            .args([stop.as_raw().to_string(), child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { child, reaper, stop, log: log.into() })
    }

    /// Waits for `is_ready` to succeed. It fails at once, with the log, if the program exits.
    pub async fn until<T>(&mut self, mut is_ready: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let outcome = eventually(async || match self.child.try_wait()? {
            Some(status) => Ok(Err(anyhow!("the program ended with {status}"))),
            None => is_ready().await.map(Ok),
        });
        outcome.await.flatten().with_context(|| self.log())
    }

    /// Sends a signal, unless the program has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// Waits for the program to end.
    pub async fn ended(&mut self) -> Result<ExitStatus> {
        eventually(async || self.child.try_wait()?.context("the program is running")).await
    }

    /// All that it has written.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.reaper.kill().and_then(|()| self.reaper.wait()).ok();
        self.signal(self.stop).ok();
        self.child.wait().ok();
    }
}
