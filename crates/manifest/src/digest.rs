//! Digests a pod template, so that a redeploy can tell whether the pods will be replaced.
//!
//! Digests are stored with allocations: a change to this encoding makes every redeploy look like a
//! rollout once.

use berth_model::Quantity;
use sha2::{Digest, Sha256};

use crate::node::{Content, Entry, NULL, Node};

/// The same for every spelling of a template: key order, nulls and the form of a quantity aside.
pub(crate) fn of_template(template: &Node) -> u64 {
    let mut hash = Sha256::new();
    let metadata = &template["metadata"];
    for part in [&metadata["labels"], &metadata["annotations"], &template["spec"]] {
        write(&mut hash, if is_blank(part) { &NULL } else { part }, false);
    }
    hash.finalize().iter().take(8).fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

/// Like [`of_template`], and also the same with or without what an API server fills in. Where two
/// templates differ in this, their pods are sure to be replaced.
pub(crate) fn without_defaults(template: &Node) -> u64 {
    of_template(&template.with("spec", stripped(&template["spec"])))
}

fn stripped(value: &Node) -> Node {
    /// The first two depend on other fields.
    const DEFAULTS: &str = "imagePullPolicy serviceAccount apiVersion=v1 defaultMode=420 divisor=0 \
        dnsPolicy=ClusterFirst expirationSeconds=3600 failureThreshold=3 hostIPC=false \
        hostNetwork=false hostPID=false initialDelaySeconds=0 path=/ periodSeconds=10 protocol=TCP \
        readOnly=false restartPolicy=Always schedulerName=default-scheduler scheme=HTTP \
        successThreshold=1 terminationGracePeriodSeconds=30 terminationMessagePolicy=File \
        terminationMessagePath=/dev/termination-log timeoutSeconds=1 volumeMode=Filesystem";
    let is_default = |(key, value): &&Entry| {
        *value == ""
            || DEFAULTS.split(' ').any(|default| match default.split_once('=') {
                Some((name, text)) => {
                    name == &**key && value.scalar_text().is_some_and(|it| it == text)
                }
                None => default == &**key,
            })
    };
    match &value.content {
        Content::List(items) => Node::list(items.iter().map(stripped)),
        Content::Map(entries) => {
            let own = entries.iter().filter(|entry| !is_default(entry));
            Node::map(own.map(|(key, value)| (key.clone(), stripped(value))).collect())
        }
        _ => value.clone(),
    }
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
