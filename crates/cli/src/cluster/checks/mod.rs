//! `berth cluster`: checks.

use anyhow::Result;

use crate::exit::Exit;
use crate::output::Output;
use crate::session::Session;

#[derive(clap::Subcommand, Debug)]
pub enum Command {}

impl Command {
    pub(crate) async fn run(self, _: &Session, _: Output) -> Result<Exit> {
        match self {}
    }
}
