//! Digests a pod template, so that a redeploy can tell whether the pods will be replaced.
//!
//! Digests are stored with allocations: a change to this encoding makes every redeploy look like a
//! rollout once.

use berth_model::Quantity;
use sha2::{Digest, Sha256};

use crate::node::{Content, NULL, Node};

/// The same for every spelling of a template: key order, nulls and the form of a quantity aside.
pub(crate) fn of_template(template: &Node) -> u64 {
    let mut hash = Sha256::new();
    let metadata = &template["metadata"];
    for part in [&metadata["labels"], &metadata["annotations"], &template["spec"]] {
        write(&mut hash, if is_blank(part) { &NULL } else { part }, false);
    }
    hash.finalize().iter().take(8).fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

fn is_blank(value: &Node) -> bool {
    match &value.content {
        Content::Null => true,
        Content::List(items) => items.is_empty(),
        Content::Map(entries) => entries.iter().all(|(_, value)| is_blank(value)),
        _ => false,
    }
}

fn write(hash: &mut Sha256, value: &Node, is_amount: bool) {
    match &value.content {
        Content::List(items) => {
            hash.update("[");
            items.iter().for_each(|item| write(hash, item, false));
            hash.update("]");
        }
        Content::Map(entries) => {
            hash.update("{");
            for (key, value) in entries.iter().filter(|(_, value)| !is_blank(value)) {
                write_text(hash, key);
                let holds_amounts = matches!(&**key, "requests" | "limits" | "overhead");
                write(hash, value, is_amount || holds_amounts);
            }
            hash.update("}");
        }
        _ => {
            let text = value.scalar_text().unwrap_or_else(|| "null".into());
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
