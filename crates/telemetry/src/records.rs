//! Events as flat records, with their spans' fields and their trace: for JSON lines, and for OTLP.

use std::fmt::Debug;
use std::io::Write;
use std::time::SystemTime;

use opentelemetry::logs::{AnyValue, LogRecord, Logger, Severity};
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::logs::SdkLogger;
use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::filter::is_from_sdk;
use crate::trace::is_for_traces;

pub(super) struct Records {
    pub(super) writes_json: bool,
    pub(super) exporter: Option<SdkLogger>,
}

/// Each name comes once, with its innermost value.
#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn set(&mut self, name: &'static str, value: Value) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name, value)),
        }
    }

    fn note(&mut self, field: &Field, value: impl Into<Value>) {
        if !is_for_traces(field) {
            self.set(field.name(), value.into());
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.note(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.note(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.note(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.note(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.note(field, value);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Records {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields(vec![("message", "".into())]);
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            for (name, value) in span.extensions().get::<Fields>().iter().flat_map(|own| &own.0) {
                fields.set(name, value.clone());
            }
        }
        event.record(&mut fields);
        if self.writes_json
            && let Ok(line) = json_line(event, &fields)
        {
            // There is nowhere to say that the log cannot be written.
            std::io::stderr().write_all(&line).ok();
        }
        // Exporting the exporter's complaints would cause more of them.
        if let Some(exporter) = self.exporter.as_ref().filter(|_| !is_from_sdk(event)) {
            export(exporter, event, fields);
        }
    }
}

fn json_line(event: &Event<'_>, fields: &Fields) -> serde_json::Result<Vec<u8>> {
    let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    let mut writer = serde_json::Serializer::new(Vec::new());
    let mut line = writer.serialize_map(None)?;
    line.serialize_entry("time", &time)?;
    line.serialize_entry("level", event.metadata().level().as_str())?;
    for (name, value) in &fields.0 {
        line.serialize_entry(name, value)?;
    }
    line.serialize_entry("logger", event.metadata().target())?;
    let trace = opentelemetry::Context::map_current(|now| now.span().span_context().clone());
    if trace.is_valid() {
        line.serialize_entry("trace_id", &trace.trace_id().to_string())?;
        line.serialize_entry("span_id", &trace.span_id().to_string())?;
    }
    line.end()?;
    let mut line = writer.into_inner();
    line.push(b'\n');
    Ok(line)
}

/// The SDK adds the trace.
fn export(exporter: &SdkLogger, event: &Event<'_>, fields: Fields) {
    let (mut record, level) = (exporter.create_log_record(), *event.metadata().level());
    record.set_timestamp(SystemTime::now());
    record.set_target(event.metadata().target());
    record.set_severity_text(level.as_str());
    record.set_severity_number(match level {
        Level::ERROR => Severity::Error,
        Level::WARN => Severity::Warn,
        Level::INFO => Severity::Info,
        Level::DEBUG => Severity::Debug,
        Level::TRACE => Severity::Trace,
    });
    for (name, value) in fields.0 {
        let value = match value {
            Value::String(text) => AnyValue::from(text),
            Value::Bool(truth) => truth.into(),
            number => number.as_i64().map_or_else(|| number.to_string().into(), AnyValue::from),
        };
        match name {
            "message" => record.set_body(value),
            _ => record.add_attribute(name, value),
        }
    }
    exporter.emit(record);
}
