//! Makes docs/api.md from the protos, and docs/settings.md from the programs' help.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use berth_testkit::{built, output_of};
use prost::Message;
use prost_types::field_descriptor_proto::Label;
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet};
use regex::Regex;

use super::assert_current;

const API: &str = "# API

Generated from [proto/berth/v1](../proto/berth/v1). The server has reflection, so
`grpcurl -plaintext 127.0.0.1:50051 describe` says the same. [Allocations](allocations.md) explains
request ids, errors and limits, [Security](security.md) who may call what, and [JSON over HTTP](http.md) how to use curl.

";

const SETTINGS: &str = "# Settings

Generated from the programs' help. Each is also a flag: `BERTH_LISTEN` is `--listen`. `berth serve` takes
all but the operator's, and each separate service those that concern it. The CLI's are in [its page](cli.md), and the
`OTEL_` variables in [Telemetry](telemetry.md). The operator takes its own, those of telemetry, and the CLI's for its connection.
";

/// As one line of a table's cell.
fn cell(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace('|', "\\|")
        .replace('<', "&lt;")
        .replace('*', "\\*")
}

/// `path` is made of field numbers and indexes in the file's descriptor.
fn comment(file: &FileDescriptorProto, path: &[usize]) -> String {
    let mut locations = file.source_code_info.iter().flat_map(|info| &info.location);
    let found = locations
        .find(|location| location.path.iter().map(|part| *part as usize).eq(path.iter().copied()));
    cell(found.map_or("", |location| location.leading_comments()))
}

fn link(type_name: &str) -> String {
    match type_name.strip_prefix(".berth.v1.") {
        Some(name) => format!("[{name}](#{})", name.to_lowercase()),
        None => type_name.rsplit('.').next().unwrap().into(),
    }
}

fn type_of(message: &DescriptorProto, field: &FieldDescriptorProto) -> String {
    let is_entry = |nested: &&DescriptorProto| {
        field.type_name().ends_with(&format!(".{}.{}", message.name(), nested.name()))
    };
    if let Some(entry) = message.nested_type.iter().find(is_entry) {
        return format!(
            "map of {} to {}",
            type_of(entry, &entry.field[0]),
            type_of(entry, &entry.field[1])
        );
    }
    let name = match field.type_name() {
        "" => field.r#type().as_str_name().trim_start_matches("TYPE_").to_lowercase(),
        named => link(named),
    };
    match (field.label(), field.proto3_optional()) {
        (Label::Repeated, _) => format!("repeated {name}"),
        (_, true) => format!("optional {name}"),
        _ => name,
    }
}

#[test]
fn the_api_page_is_what_the_protos_say() -> Result<()> {
    let (mut services, mut types) = (BTreeMap::new(), BTreeMap::new());
    let files = FileDescriptorSet::decode(berth_proto::API_DESCRIPTORS)?.file;
    for file in files.iter().filter(|file| file.package() == "berth.v1") {
        for (index, service) in file.service.iter().enumerate() {
            let mut text =
                format!("{}\n\n| Call | Does |\n|---|---|\n", comment(file, &[6, index]));
            for (place, method) in service.method.iter().enumerate() {
                let anchor = |name: &str| name.rsplit('.').next().unwrap().to_lowercase();
                let (request, reply) = (anchor(method.input_type()), anchor(method.output_type()));
                let kind = if method.server_streaming() { "stream" } else { "reply" };
                let does = comment(file, &[6, index, 2, place]);
                writeln!(text, "| [{}](#{request}), [{kind}](#{reply}) | {does} |", method.name())?;
            }
            services.insert(service.name(), text);
        }
        for (index, message) in file.message_type.iter().enumerate() {
            let mut text = comment(file, &[4, index]) + "\n";
            if !message.field.is_empty() {
                text += "\n| Field | Type | Meaning |\n|---|---|---|\n";
            }
            for (place, field) in message.field.iter().enumerate() {
                let meaning = comment(file, &[4, index, 2, place]);
                writeln!(text, "| `{}` | {} | {meaning} |", field.name(), type_of(message, field))?;
            }
            types.insert(message.name(), text);
        }
        for (index, kind) in file.enum_type.iter().enumerate() {
            let mut text =
                format!("{}\n\n| Value | Meaning |\n|---|---|\n", comment(file, &[5, index]));
            for (place, value) in kind.value.iter().enumerate() {
                writeln!(
                    text,
                    "| `{}` | {} |",
                    value.name(),
                    comment(file, &[5, index, 2, place])
                )?;
            }
            types.insert(kind.name(), text);
        }
    }
    let contents: Vec<_> = services.keys().map(|name| link(&format!(".berth.v1.{name}"))).collect();
    let mut page = format!("{API}{}\n", contents.join(", "));
    page.extend(services.iter().map(|(name, text)| format!("\n## {name}\n\n{text}")));
    page += "\n## Messages and enums\n";
    page.extend(types.iter().map(|(name, text)| format!("\n### {name}\n\n{text}")));
    assert_current("docs/api.md", &page);
    Ok(())
}

/// A table for each section of a command's help.
fn tables(help: &str) -> Result<String> {
    let (heading, flag) =
        (Regex::new(r"(?m)^(\S.*):$")?, Regex::new(r"(?m)^ +(-\w, )?--\S+( <\S+>)?")?);
    let (variable, default) =
        (Regex::new(r" \[env: (\w+)=?\]")?, Regex::new(r" \[default: ([^]]*)\]")?);
    let mut page = String::new();
    for (title, section) in heading.captures_iter(help).zip(heading.split(help).skip(1)) {
        let mut rows = String::new();
        for text in flag.split(section).map(cell) {
            let Some(name) = variable.captures(&text) else { continue };
            let value = default.captures(&text).map_or(String::new(), |found| found[1].to_owned());
            let meaning = default.replace(&variable.replace(&text, ""), "").into_owned();
            writeln!(rows, "| `{}` | {value} | {meaning} |", &name[1])?;
        }
        if !rows.is_empty() {
            write!(
                page,
                "\n## {}\n\n| Variable | Default | Meaning |\n|---|---|---|\n{rows}",
                &title[1]
            )?;
        }
    }
    assert_eq!(page.matches("| `BERTH_").count(), help.matches("[env:").count());
    Ok(page)
}

#[test]
fn the_settings_page_is_what_the_help_says() -> Result<()> {
    let help = |command| output_of(built("berth")?.args([command, "-h"]));
    // Its other sections are the CLI's and the server's.
    let operators = help("operator")?;
    let own = operators.split_once("\nConnection:").unwrap().0;
    assert_current(
        "docs/settings.md",
        &[SETTINGS, &tables(&help("serve")?)?, &tables(own)?].concat(),
    );
    Ok(())
}
