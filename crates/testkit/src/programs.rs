//! Finds the programs that tests run.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Nothing from the user's environment reaches a program: no kubeconfig, proxy or Berth setting.
fn isolated(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// One of the pinned programs that `./dev` installs.
pub fn tool(name: &str) -> Result<Command> {
    let folder =
        env::var_os("BERTH_TOOLS").context("BERTH_TOOLS is not set: run this through ./dev")?;
    let program = PathBuf::from(folder).join("bin").join(name);
    ensure!(program.exists(), "{} is missing: run this through ./dev", program.display());
    Ok(isolated(program))
}

/// A part of a control plane. Many share the machine, so each takes one thread and collects its
/// garbage less often, which saves a third of the processor time of a start.
pub(crate) fn component(name: &str) -> Result<Command> {
    let mut command = tool(name)?;
    command.envs([("GOMAXPROCS", "1"), ("GOGC", "200")]);
    Ok(command)
}

/// One of the workspace's own binaries, from the same build as the running program.
pub fn built(name: &str) -> Result<Command> {
    let running = env::current_exe()?;
    let program = running
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    Ok(isolated(
        program.with_context(|| format!("{name} has not been built: run this through ./dev"))?,
    ))
}

/// Runs a command that must succeed, and returns its standard output.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
