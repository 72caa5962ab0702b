//! Reads the output of `kubeadm certs check-expiration`, as JSON or as text.

use std::collections::BTreeSet;

use berth_kube::timestamp;
use berth_model::checks::{Certificate, CertificateImport};
use berth_model::{Invalid, Timestamp, check_count, quote};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::Offset;
use serde::Deserialize;

const MAX_BYTES: usize = 256 * 1024;
const MAX_ENTRIES: usize = 64;
const MINUTE: i64 = 60_000;

/// A row of either form.
struct Entry {
    name: String,
    /// None if the certificate is missing.
    end: Option<Timestamp>,
    authority: String,
    is_authority: bool,
}

/// Reads either form, with whatever kubeadm or a shell printed before it, as an import made `now`.
/// Times are cut to the minute, which is all that the text has.
pub fn import(output: &str, now: Timestamp) -> Result<CertificateImport, Invalid> {
    if output.len() > MAX_BYTES {
        return Err(Invalid(format!("is {} bytes long; the limit is {MAX_BYTES}", output.len())));
    }
    let text = output.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let entries = match text.lines().position(|line| line.trim_start().starts_with('{')) {
        Some(start) => from_json(&text, start)?,
        None => from_text(&text)?,
    };
    check_count(entries.len(), MAX_ENTRIES)?;

    let (mut certificates, mut missing, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
    for Entry { name, end, authority, is_authority } in entries {
        if let Some(bad) = [&name, &authority].into_iter().find(|name| !is_name(name)) {
            return Err(Invalid(format!("{} is not a certificate's name", quote(bad))));
        }
        if name.is_empty() {
            return Err(Invalid("has a certificate with no name".into()));
        }
        if !names.insert(name.clone()) {
            return Err(Invalid(format!("lists {name} twice; import one node's output at a time")));
        }
        match end {
            Some(Timestamp(end)) => {
                let expire_time = Timestamp(end - end.rem_euclid(MINUTE));
                certificates.push(Certificate { expire_time, name, authority, is_authority });
            }
            None => missing.push(name),
        }
    }
    if certificates.is_empty() {
        return Err(Invalid("lists no certificate; run kubeadm on a control plane node".into()));
    }
    certificates.sort();
    missing.sort();
    Ok(CertificateImport { time: now, certificates, missing })
}

fn is_name(text: &str) -> bool {
    text.len() <= 128 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    certificates: Vec<Item>,
    certificate_authorities: Option<Vec<Item>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    name: String,
    expiration_date: Option<Time>,
    ca_name: Option<String>,
    missing: Option<bool>,
}

fn from_json(text: &str, start: usize) -> Result<Vec<Entry>, Invalid> {
    // Blank lines stand in for the preamble, so that an error's line is the file's.
    let lines = text.lines().enumerate().map(|(index, line)| if index < start { "" } else { line });
    let json = lines.collect::<Vec<_>>().join("\n");
    let mut documents = serde_json::Deserializer::from_str(&json).into_iter::<Document>();
    let first = documents.next().transpose();
    let first = first.map_err(|error| Invalid(format!("is not kubeadm's JSON: {error}")))?;
    // A prompt may follow. So may another node's output, which is refused for its repeated names.
    let mut entries = Vec::new();
    for document in first.into_iter().chain(documents.map_while(Result::ok)) {
        let authorities = document.certificate_authorities.unwrap_or_default();
        for (items, is_authority) in [(document.certificates, false), (authorities, true)] {
            for Item { name, expiration_date, ca_name, missing } in items {
                let end = match (missing, expiration_date) {
                    (Some(true), _) => None,
                    (_, Some(date)) => Some(timestamp(&date)),
                    (_, None) => {
                        return Err(Invalid(format!("{} has no expirationDate", quote(&name))));
                    }
                };
                let authority = ca_name.unwrap_or_default();
                entries.push(Entry { name, end, authority, is_authority });
            }
        }
    }
    Ok(entries)
}

#[derive(Clone, Copy, PartialEq)]
enum Table {
    Certificates,
    Authorities,
}

/// Goes by words, not columns, since pasting does not keep alignment.
fn from_text(text: &str) -> Result<Vec<Entry>, Invalid> {
    let (mut entries, mut table) = (Vec::new(), None);
    for (index, line) in text.lines().enumerate() {
        match (&line.split_whitespace().collect::<Vec<_>>()[..], table) {
            (["CERTIFICATE", "EXPIRES", ..], _) => table = Some(Table::Certificates),
            (["CERTIFICATE", "AUTHORITY", "EXPIRES", ..], Some(_)) => {
                table = Some(Table::Authorities);
            }
            ([], _) | (_, None) => {}
            (words, Some(table)) => match row(words, table) {
                Some(entry) => entries.push(entry),
                // A prompt, or ssh's farewell, may follow the last table.
                None if table == Table::Authorities && !resembles_row(words) => {}
                None => {
                    return Err(Invalid(format!(
                        "line {}: {} is not a whole row, with a date like Mar 05, 2027 08:30 UTC",
                        index + 1,
                        quote(&words.join(" "))
                    )));
                }
            },
        }
    }
    match entries.last() {
        Some(last) if last.is_authority => Ok(entries),
        _ if table.is_some() => Err(Invalid("is cut short: it lists no authorities".into())),
        _ => Err(Invalid(
            "is not the output of `kubeadm certs check-expiration`, as text or with -o json".into(),
        )),
    }
}

fn resembles_row(words: &[&str]) -> bool {
    let is_authority = |name: &&str| *name == "ca" || name.ends_with("-ca");
    words.first().is_some_and(is_authority) || matches!(words.last(), Some(&"yes" | &"no"))
}

fn row(words: &[&str], table: Table) -> Option<Entry> {
    let (name, end, authority) = match words {
        ["!MISSING!", name] => (name, None, ""),
        [name, month, day, year, time, "UTC", _residual, authority @ .., "yes" | "no"]
            if authority.len() <= 1 && year.len() == 4 =>
        {
            let date =
                DateTime::strptime("%b %d, %Y %H:%M", format!("{month} {day} {year} {time}"));
            let end = Offset::UTC.to_timestamp(date.ok()?).ok()?.as_millisecond();
            (name, Some(Timestamp(end)), authority.first().copied().unwrap_or_default())
        }
        _ => return None,
    };
    let is_authority = table == Table::Authorities;
    Some(Entry { name: (*name).into(), end, authority: authority.into(), is_authority })
}
