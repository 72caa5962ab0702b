//! Writes to the terminal, escaping control characters in text that came from elsewhere.

use std::env;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;

const USUAL_WIDTH: u16 = 80;

/// The reader of standard output has gone away, as `head` does. It ends a watch quietly.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct ReaderGone;

pub(crate) fn width() -> u16 {
    let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
    let given = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    given.or_else(measured).filter(|width| *width > 0).unwrap_or(USUAL_WIDTH)
}

/// Control characters, and those that break a line or reorder it.
pub(super) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With every control character, line breaks too, spelled out.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// With every control character but the line break spelled out.
pub(crate) fn printable(text: &str) -> String {
    text.split('\n').map(one_line).collect::<Vec<_>>().join("\n")
}

/// Folded to the terminal's width, between words only, so that a name can be copied whole.
pub(crate) fn sentence(text: impl AsRef<str>) -> String {
    let options = textwrap::Options::new(width().into())
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&one_line(text.as_ref()), options)
}

/// Prints lines on standard output.
pub(super) fn print_lines(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{}", printable(text)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderGone.into()),
        written => Ok(written?),
    }
}

/// Tells the person something that is no part of the result, on standard error.
pub(crate) fn note(text: &str) {
    writeln!(io::stderr(), "{}", sentence(text)).ok();
}

/// Like [`note`], for sentences and tables that are laid out already.
pub(crate) fn aside(mut parts: Vec<String>) {
    parts.retain(|part| !part.is_empty());
    writeln!(io::stderr(), "{}", printable(&parts.join("\n\n"))).ok();
}

pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        note(&format!("warning: {warning}"));
    }
}
