//! Describes broken YAML without quoting it, as the parser's own messages would.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use crate::field::Step;

pub(crate) const TOO_DEEP: &str = "is nested more than 100 levels deep";

/// The part of a path that may be shown. In broken YAML a Secret's content can pass for a key, so
/// outside `spec` only Kubernetes' own field names are.
pub(crate) fn safe_steps<'a>(mut steps: impl Iterator<Item = Step<'a>>) -> Vec<Step<'a>> {
    const SHOWN: usize = 12;
    let mut safe = Vec::new();
    while let Some(step) = steps.next().filter(|_| safe.len() < SHOWN) {
        match step {
            Step::Index(_) | Step::Key("items") => safe.push(step),
            Step::Key("spec") => {
                safe.extend([step].into_iter().chain(steps).take(SHOWN));
                break;
            }
            Step::Key("metadata" | "data" | "stringData" | "status") => {
                safe.push(step);
                break;
            }
            Step::Key(_) => break,
        }
    }
    safe
}

pub(crate) fn problem(error: &ScanError, text: &str) -> &'static str {
    // Text that was pasted from a web page. The parser notices a line or two late.
    let line = error.marker().line();
    let mut nearby = text.lines().take(line).skip(line.saturating_sub(3));
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => TOO_DEEP,
        ErrorKind::UnknownAnchor => "has an alias with no anchor; quote a value that starts with *",
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar
        | ErrorKind::TabAtBlockScalarStart => "has a tab where YAML needs spaces",
        ErrorKind::UnclosedQuotedScalar | ErrorKind::DocumentIndicatorInQuotedScalar => {
            "has a quote that is not closed"
        }
        ErrorKind::UnclosedFlowCollection { .. }
        | ErrorKind::MismatchedFlowCollectionEnd { .. }
        | ErrorKind::MisplacedFlowCollectionEnd => "has a bracket with no partner",
        _ if nearby.clone().any(|line| line.starts_with("```")) => "has a Markdown fence",
        _ if nearby.any(|line| line.contains('\u{a0}')) => {
            "has a no-break space here or just above"
        }
        _ => "is not valid YAML or JSON: check the indentation and the quoting",
    }
}
