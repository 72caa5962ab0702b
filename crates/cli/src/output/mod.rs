//! All that the commands print, in the form that `-o` asks for.

mod data;
mod spreadsheet;
mod table;
mod terminal;
mod values;

use anyhow::{Context, Result};
use berth_client::canonical;
use prost::Message;
use serde_json::Value;

pub(crate) use self::spreadsheet::csv;
pub(crate) use self::table::{Details, Table, WatchTable};
use self::terminal::print_lines;
pub(crate) use self::terminal::{
    ReaderGone, aside, note, one_line, printable, sentence, warn, width,
};
pub(crate) use self::values::{
    ApiEnum, age, allocation_label, bar, bytes, cores, counted, pairs, qualified, time,
};
use crate::exit::Exit;
use crate::session::Page;

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Output {
    #[default]
    Text,
    Wide,
    Json,
    Yaml,
    Name,
    // A command that takes it gives `show` the cluster for a name.
    #[value(hide = true)]
    Cluster,
    // A command that takes it gives `show` the whole of it for text.
    #[value(hide = true)]
    Csv,
}

impl Output {
    pub(crate) fn is_for_people(self) -> bool {
        matches!(self, Self::Text | Self::Wide)
    }

    /// Prints the API's `reply`, the `names` of what it holds, or `text`, which is made of
    /// sentences and tables.
    pub(crate) fn show<N: AsRef<str>>(
        self,
        reply: &impl Message,
        names: impl IntoIterator<Item = N>,
        text: impl FnOnce() -> Vec<String>,
    ) -> Result<Exit> {
        self.show_value(|| canonical(reply), names, text)
    }

    /// Like [`Self::show`], for a list whose text is one table.
    pub(crate) fn show_list<'a, P: Page, N: AsRef<str>>(
        self,
        reply: &'a P,
        if_empty: &str,
        name: impl Fn(&'a P::Item) -> N,
        columns: impl FnOnce(Table<'a, P::Item>) -> Table<'a, P::Item>,
    ) -> Result<Exit> {
        let items = reply.items();
        self.show(reply, items.iter().map(name), || {
            vec![columns(Table::of(items, self)).render()]
        })?;
        self.remark_on_list(items.len(), reply.next_page_token(), if_empty);
        Ok(Exit::Done)
    }

    pub(crate) fn show_kubeconfig(self, json: &str) -> Result<Exit> {
        self.show_for_kubectl(json, Self::Json)
    }

    /// Prints JSON or YAML if that was asked for, and else the `usual` of the two.
    pub(crate) fn show_for_kubectl(self, json: &str, usual: Self) -> Result<Exit> {
        let form = if matches!(self, Self::Json | Self::Yaml) { self } else { usual };
        let value = || serde_json::from_str(json).context("the server's reply is not JSON");
        form.show_value(value, None::<&str>, Vec::new)
    }

    /// Like [`Self::show`], for the results of several calls.
    pub(crate) fn show_value<N: AsRef<str>>(
        self,
        value: impl FnOnce() -> Result<Value>,
        names: impl IntoIterator<Item = N>,
        text: impl FnOnce() -> Vec<String>,
    ) -> Result<Exit> {
        match self.print(value, names, text) {
            // The exit code must still tell how the command came out.
            Err(error) if error.is::<ReaderGone>() => Ok(Exit::Done),
            printed => printed.map(|()| Exit::Done),
        }
    }

    /// Prints one message of a stream, as a document of its own or as a `line`.
    pub(crate) fn show_event(
        self,
        message: &impl Message,
        name: &str,
        line: impl FnOnce() -> String,
    ) -> Result<()> {
        if self == Self::Yaml {
            print_lines("---")?;
        }
        self.print(|| canonical(message), [name], || vec![line()])
    }

    fn print<N: AsRef<str>>(
        self,
        value: impl FnOnce() -> Result<Value>,
        names: impl IntoIterator<Item = N>,
        text: impl FnOnce() -> Vec<String>,
    ) -> Result<()> {
        let (mut parts, between) = match self {
            Self::Text | Self::Wide | Self::Csv => (text(), "\n\n"),
            Self::Json => (vec![data::json(&value()?)], ""),
            Self::Yaml => (vec![data::yaml(&value()?)?], ""),
            Self::Name | Self::Cluster => {
                (names.into_iter().map(|name| name.as_ref().into()).collect(), "\n")
            }
        };
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() { Ok(()) } else { print_lines(&parts.join(between)) }
    }

    /// Tells a person that a list is empty, or goes on past its limit.
    pub(crate) fn remark_on_list(self, count: usize, next_page_token: &str, if_empty: &str) {
        if !next_page_token.is_empty() {
            note(&format!("These are the newest {count}. Raise --limit for more."));
        } else if count == 0 && self.is_for_people() {
            note(if_empty);
        }
    }
}
