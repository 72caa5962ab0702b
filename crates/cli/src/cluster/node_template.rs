//! A node template on one line, as `--node-template` takes it and `describe` shows it.

use berth_proto::v1;

use crate::flags::pair;

/// Splits at commas, but for those in a selector's `in (a,b)`.
fn fields(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_brackets = false;
    let is_separator = move |c| {
        is_in_brackets = c == '(' || (is_in_brackets && c != ')');
        c == ',' && !is_in_brackets
    };
    text.split(is_separator).map(str::trim)
}

/// `other` takes the keys that are no part of every template, and returns whether it knew one.
pub(crate) fn parse_with(
    text: &str,
    mut other: impl FnMut(&str, &str) -> bool,
) -> Result<v1::NodeTemplate, String> {
    let (mut template, mut selector) = (v1::NodeTemplate::default(), Vec::new());
    for field in fields(text) {
        let (key, value) = pair(field).map_err(|_| format!("{field:?} is not key=value"))?;
        match key.as_str() {
            "name" => template.name = value,
            "label" => template.labels.extend([pair(&value).map_err(|_| "write label=key=value")?]),
            "taint" => template.taints.push(value),
            "selector" => selector.push(value),
            _ if other(&key, &value) => {}
            _ => template.allocatable.extend([(key, value)]),
        }
    }
    Ok(v1::NodeTemplate { selector: selector.join(","), ..template })
}

pub(super) fn parse(text: &str) -> Result<v1::NodeTemplate, String> {
    let mut max = None;
    let template =
        parse_with(text, |key, value| (key == "max").then(|| max = value.parse().ok()).is_some())?;
    if template.name.is_empty() {
        return Err("it needs name=".into());
    }
    let max_nodes = max.ok_or("it needs max=, the most nodes that there can be")?;
    Ok(v1::NodeTemplate { max_nodes, ..template })
}

pub(super) fn formatted(template: &v1::NodeTemplate) -> String {
    let mut all = vec![format!("name={}", template.name), format!("max={}", template.max_nodes)];
    all.extend(template.allocatable.iter().map(|(name, amount)| format!("{name}={amount}")));
    all.extend(template.labels.iter().map(|(key, value)| format!("label={key}={value}")));
    all.extend(template.taints.iter().map(|taint| format!("taint={taint}")));
    let terms = fields(&template.selector).filter(|term| !term.is_empty());
    all.extend(terms.map(|term| format!("selector={term}")));
    all.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_reads_back_as_it_is_shown() {
        let text = "name=gpu, max=4, cpu=8, nvidia.com/gpu=2, label=pool=gpu, \
            taint=gpu=yes:NoSchedule, selector=zone in (a,b), selector=!spot";
        let template = parse(text).unwrap();
        assert_eq!(template.selector, "zone in (a,b),!spot");
        assert_eq!(template.taints, ["gpu=yes:NoSchedule"]);
        assert_eq!(formatted(&template), text);
    }

    #[test]
    fn a_template_without_its_name_or_its_maximum_is_refused() {
        for text in ["max=1,cpu=1", "name=a,cpu=1", "name=a,max=-1", "name=a,max=1,label=b", ""] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
