//! Reads a request from protobuf's JSON.

use std::collections::HashSet;
use std::fmt;

use berth_model::{Error, quote};
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

/// A value in a `Struct` takes a kilobyte to convert, and is converted once for each level above it.
const MAX_VALUES: usize = 50_000;
const MAX_DEPTH: usize = 20;

/// What to write, for the errors of prost-reflect that do not say.
const ADVICE: [(&str, &str); 4] = [
    ("failed to parse duration", "write it in seconds, as \"300s\""),
    ("invalid field mask", "write one string of camelCase names, with commas between"),
    ("unrecognized enum value", "write the whole name, as \"STRATEGY_BIN_PACK\" for a strategy"),
    ("invalid digit", "write a whole number"),
];

/// Goes through a value without keeping it. It refuses one that is too large, or gives a field twice.
struct Survey<'a> {
    values: &'a mut usize,
    depth: usize,
}

impl Survey<'_> {
    fn inner(&mut self) -> Survey<'_> {
        Survey { values: self.values, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Survey<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        *self.values += 1;
        if *self.values > MAX_VALUES {
            return Err(de::Error::custom(format_args!("has over {MAX_VALUES} values")));
        }
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(format_args!("is nested over {MAX_DEPTH} deep")));
        }
        reader.deserialize_any(self)
    }
}

macro_rules! pass_over {
    ($($visit:ident($($scalar:ty)?))*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Survey<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    pass_over! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self.inner())?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            // Further in, two spellings may be two labels.
            let name =
                if self.depth == 0 { key.replace('_', "").to_lowercase() } else { key.clone() };
            if !seen.insert(name) {
                return Err(de::Error::custom(format_args!("gives {} twice", quote(&key))));
            }
            entries.next_value_seed(self.inner())?;
        }
        Ok(())
    }
}

/// serde quotes a string that is in the wrong place, and that may be a kubeconfig.
fn without_text(problem: String) -> String {
    match (problem.split_once("string \""), problem.rsplit_once("\", expected ")) {
        (Some((before, _)), Some((_, after))) => format!("{before}a string, expected {after}"),
        _ => problem,
    }
}

pub(super) fn read(input: MessageDescriptor, bytes: &[u8]) -> Result<DynamicMessage, Error> {
    // It follows a byte order mark, as in a file from PowerShell's `>`.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(Error::invalid("request", "is not UTF-8"));
    }
    // It may be what a failed template left, and must not pass for a request with every default.
    if text.trim().is_empty() {
        return Err(Error::invalid("request", "is empty: for no fields, send {}"));
    }
    let (mut reader, survey) =
        (serde_json::Deserializer::from_str(&text), Survey { values: &mut 0, depth: 0 });
    survey.deserialize(&mut reader).and_then(|()| reader.end()).map_err(|error| {
        Error::invalid(
            "request",
            format_args!("{}{error}", if error.is_data() { "" } else { "is not JSON: " }),
        )
    })?;

    let (mut reader, mut track) =
        (serde_json::Deserializer::from_str(&text), serde_path_to_error::Track::new());
    let reader = serde_path_to_error::Deserializer::new(&mut reader, &mut track);
    DynamicMessage::deserialize(input, reader).map_err(|error| {
        let (path, mut problem) = (track.path(), without_text(error.to_string()));
        if let Some((_, advice)) = ADVICE.iter().find(|(start, _)| problem.starts_with(start)) {
            problem = format!("{problem}: {advice}");
        }
        match path.iter().len() {
            0 => Error::invalid("request", problem),
            _ => Error::invalid(path, problem),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, String> {
        let input = berth_access::rpc("/berth.v1.AllocatorService/Allocate").unwrap().input();
        super::read(input, bytes)
            .map(|it| serde_json::to_string(&it).unwrap())
            .map_err(|it| it.to_string())
    }

    #[test]
    fn json_is_read_however_it_was_saved() {
        let text = "\u{feff}{\r\n\"dry_run\": true, \"requestId\": \"é\", \"pool\": null}\r\n";
        let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), &text.as_bytes()[3..], &wide] {
            let read: serde_json::Value = serde_json::from_str(&read(bytes).unwrap()).unwrap();
            assert_eq!(read, serde_json::json!({"dryRun": true, "requestId": "é"}));
        }
    }

    #[test]
    fn bad_json_is_refused_by_its_field_and_quotes_no_text() {
        for (json, start) in [
            (&b"{\"aplication\": \"a\"}"[..], "request: unrecognized field name 'aplication'"),
            (
                b"{\"components\": [{\"requests\": {\"cpu\": 1}}]}",
                "components[0].requests.cpu: invalid type: integer",
            ),
            (b"{\"components\": \"se\\\"cret\"}", "components: invalid type: a string, expected"),
            (b" \n", "request: is empty"),
            (b"{\"dry_run\": true, \"dryRun\": false}", "request: gives \"dryRun\" twice"),
            (
                b"{\"podOverhead\": {\"cpu\": \"1\", \"cpu\": \"2\"}}",
                "request: gives \"cpu\" twice",
            ),
            (b"{} {}", "request: is not JSON: trailing characters"),
            (b"{\"pool\": ", "request: is not JSON"),
            (b"{\"pool\": \"\xe9\"}", "request: is not UTF-8"),
        ] {
            let said = read(json).unwrap_err();
            assert!(said.starts_with(start) && !said.contains("cret"), "{said}");
        }
    }

    #[test]
    fn an_error_says_what_to_write() {
        let update = berth_access::rpc("/berth.v1.TenantService/UpdateTenant").unwrap().input();
        let said = [
            read(br#"{"holdTtl": "5m"}"#).unwrap_err(),
            super::read(update, br#"{"updateMask": "max_priority"}"#).unwrap_err().to_string(),
            read(br#"{"strategy": "spread"}"#).unwrap_err(),
            read(br#"{"priority": "x"}"#).unwrap_err(),
        ];
        for (said, (_, advice)) in said.iter().zip(ADVICE) {
            assert!(said.ends_with(advice), "{said}");
        }
    }

    #[test]
    fn json_is_taken_up_to_its_limits_and_no_further() {
        let input = berth_access::rpc("/berth.v1.NodeGroupService/PatchNodeGroup").unwrap().input();
        let patch = |depth: usize, zeros: usize| {
            let json = format!(
                "{{\"patch\":{}[{}0]{}}}",
                "{\"a\":".repeat(depth),
                "0,".repeat(zeros - 1),
                "}".repeat(depth)
            );
            super::read(input.clone(), json.as_bytes()).map(drop).map_err(|it| it.to_string())
        };
        assert_eq!((patch(MAX_DEPTH - 2, 1), patch(1, MAX_VALUES - 3)), (Ok(()), Ok(())));
        assert!(
            patch(MAX_DEPTH - 1, 1).unwrap_err().starts_with("request: is nested over 20 deep")
        );
        assert!(
            patch(1, MAX_VALUES - 2).unwrap_err().starts_with("request: has over 50000 values")
        );
    }
}
