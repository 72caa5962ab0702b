//! Why a manifest is refused, and where.

use std::fmt;

/// A manifest that cannot be read. Nothing in it comes from a Secret's content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ManifestError {
    /// Which document, from 1. `None` if the text as a whole is at fault.
    pub document: Option<usize>,
    /// Which line of the whole text, from 1.
    pub line: Option<usize>,
    /// The path from the document's root, such as `spec.template.spec.containers[0]`.
    pub field: Option<String>,
    pub problem: String,
}

impl ManifestError {
    pub(crate) fn whole(problem: impl fmt::Display) -> Self {
        Self { document: None, line: None, field: None, problem: problem.to_string() }
    }

    pub(crate) fn at(document: usize, line: usize, path: &str, problem: impl fmt::Display) -> Self {
        let field = (!path.is_empty()).then(|| path.into());
        Self { document: Some(document), line: Some(line), field, problem: problem.to_string() }
    }
}

impl fmt::Display for ManifestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let document = self.document.map(|number| format!("document {number}"));
        let line = self.line.map(|number| format!("line {number}"));
        let place: Vec<_> = [document, line, self.field.clone()].into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.problem)
    }
}
