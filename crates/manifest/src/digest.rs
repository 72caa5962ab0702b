//! Digests a pod template, so that a redeploy can tell whether the pods will be replaced.
//!
//! Digests are stored with allocations: a change to this encoding makes every redeploy look like a
//! rollout once.

use berth_model::Quantity;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The same for every spelling of a template: key order, nulls and the form of a quantity aside.
pub(crate) fn of_template(template: &Value) -> u64 {
    let mut hash = Sha256::new();
    let metadata = &template["metadata"];
    for part in [&metadata["labels"], &metadata["annotations"], &template["spec"]] {
        write(&mut hash, if is_blank(part) { &Value::Null } else { part }, false);
    }
    hash.finalize().iter().take(8).fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.values().all(is_blank),
        _ => false,
    }
}

fn write(hash: &mut Sha256, value: &Value, is_amount: bool) {
    match value {
        Value::Array(items) => {
            hash.update("[");
            items.iter().for_each(|item| write(hash, item, false));
            hash.update("]");
        }
        Value::Object(entries) => {
            let mut entries: Vec<_> = entries.iter().filter(|(_, v)| !is_blank(v)).collect();
            entries.sort_by_key(|(key, _)| *key);
            hash.update("{");
            for (key, value) in entries {
                write_text(hash, key);
                let holds_amounts = matches!(key.as_str(), "requests" | "limits" | "overhead");
                write(hash, value, is_amount || holds_amounts);
            }
            hash.update("}");
        }
        scalar => {
            let text = scalar.as_str().map_or_else(|| scalar.to_string(), Into::into);
            match is_amount.then(|| text.parse::<Quantity>()) {
                Some(Ok(amount)) => write_text(hash, &amount.millicores().0.to_string()),
                _ => write_text(hash, &text),
            }
        }
    }
}

fn write_text(hash: &mut Sha256, text: &str) {
    hash.update(format!("{}:", text.len()));
    hash.update(text);
}
