//! Tables and words for a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use berth_proto::v1;
use comfy_table::{ContentArrangement, Table, presets};

const WIDTH: u16 = 80;

/// Prints a line. A reader that has gone away, as `head` does, is no error.
pub(crate) fn say(line: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Aligned columns under a header. With `wraps`, long cells are folded to fit the terminal.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    wraps: bool,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    if wraps {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// An enum value's name without its type's prefix, in lower case.
pub(crate) fn word(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_lowercase().replace('_', "-")
}

pub(crate) fn health(status: v1::HealthStatus) -> String {
    word(status.as_str_name(), "HEALTH_STATUS_")
}

/// The shares of cpu and of memory that are taken.
pub(crate) fn shares(utilisation: Option<v1::Utilisation>) -> [String; 2] {
    let percent = |share: f32| format!("{:.0}%", share * 100.0);
    utilisation
        .map_or_else(|| ["-".into(), "-".into()], |used| [percent(used.cpu), percent(used.memory)])
}

pub(crate) fn or_dash(text: &str) -> String {
    if text.is_empty() { "-" } else { text }.into()
}
