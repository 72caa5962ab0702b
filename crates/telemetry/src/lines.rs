//! Events as lines for people to read, on standard error.

use std::fmt::{self, Debug};
use std::io::IsTerminal;

use tracing::Subscriber;
use tracing::field::Field;
use tracing::span::Record;
use tracing_subscriber::Layer;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

use crate::trace::is_for_traces;

pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    tracing_subscriber::fmt::layer()
        .fmt_fields(OwnFields)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
}

/// Leaves out what [`crate::name_span`] adds, so that lines read the same with traces on.
struct OwnFields;

impl<'a> FormatFields<'a> for OwnFields {
    fn format_fields<R: RecordFields>(&self, writer: Writer<'a>, fields: R) -> fmt::Result {
        DefaultFields::new().format_fields(writer, fields)
    }

    fn add_fields(&self, known: &'a mut FormattedFields<Self>, added: &Record<'_>) -> fmt::Result {
        let mut is_hidden = false;
        added.record(&mut |field: &Field, _: &dyn Debug| is_hidden |= is_for_traces(field));
        if is_hidden {
            return Ok(());
        }
        known.fields.push(' ');
        self.format_fields(known.as_writer(), added)
    }
}
