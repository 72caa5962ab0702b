//! A reply's JSON as it is printed, and the same as YAML.

use anyhow::Result;
use serde_json::Value;

use super::terminal::is_unprintable;

fn must_escape(c: char) -> bool {
    c != '\n' && is_unprintable(c)
}

/// JSON itself lets some control characters through. They can only be in strings.
pub(super) fn json(value: &Value) -> String {
    let mut text = String::new();
    for c in format!("{value:#}").chars() {
        if must_escape(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

pub(super) fn yaml(value: &Value) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // Only a quoted string can hold an escape, and JSON is YAML with every string quoted.
    let text = if text.contains(must_escape) { json(value) } else { text };
    Ok(text.strip_suffix('\n').unwrap_or(&text).into())
}
