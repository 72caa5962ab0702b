//! An operation's steps on standard error: redrawn in place on a terminal, and else line by line.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use berth_proto::v1::{Operation, OperationState, OperationStep, StepState};

use crate::output::{note, one_line, width};

pub(super) struct Display {
    is_terminal: bool,
    /// What was last printed for good about each step.
    said: HashMap<String, String>,
    /// How many lines at the bottom are to be redrawn.
    live: usize,
}

/// The most steps to come that are drawn.
const AHEAD: usize = 8;

fn line(step: &OperationStep) -> String {
    let mark = match step.state() {
        StepState::Succeeded => '✓',
        StepState::Failed => '✗',
        StepState::Running => '›',
        StepState::Pending | StepState::Skipped | StepState::Unspecified => '·',
    };
    // A failure's message follows in full.
    match &*step.message {
        message if message.is_empty() || step.end_time.is_some() => format!("{mark} {}", step.name),
        message => format!("{mark} {}: {message}", step.name),
    }
}

/// Rows that the terminal neither folds nor scrolls away, or they could not be erased again. A
/// message ends with its cause, so one that is too long even so loses its middle.
fn laid_out(lines: &[String], columns: usize, rows: usize) -> Vec<String> {
    let options = textwrap::Options::new(columns.saturating_sub(1).max(4))
        .subsequent_indent("  ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let (most, mut laid) = (rows.saturating_sub(1).max(3), Vec::new());
    for line in lines.iter().take(AHEAD) {
        let line = one_line(line);
        let mut folded = textwrap::wrap(&line, &options);
        if folded.len() > most {
            folded.splice(1..folded.len() + 2 - most, ["  …".into()]);
        }
        laid.extend(folded.into_iter().map(String::from));
    }
    laid.truncate(most);
    laid
}

impl Display {
    pub(super) fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_none_or(|term| term == "dumb");
        Self { is_terminal: io::stderr().is_terminal() && !is_dumb, said: HashMap::new(), live: 0 }
    }

    pub(super) fn show(&mut self, operation: &Operation) {
        self.erase();
        let mut live = Vec::new();
        if operation.state() == OperationState::Pending {
            live.push("· waiting for its turn".to_owned());
        }
        for step in &operation.steps {
            let text = line(step);
            let is_worth_a_line =
                !self.is_terminal && step.state() == StepState::Running && !step.message.is_empty();
            if step.end_time.is_some() || is_worth_a_line {
                if self.said.insert(step.name.clone(), text.clone()).as_ref() != Some(&text) {
                    note(&text);
                }
            } else if step.state() != StepState::Skipped {
                live.push(text);
            }
        }
        if self.is_terminal {
            let size = terminal_size::terminal_size_of(io::stderr());
            let (columns, rows) = size.map_or((width(), 24), |(width, height)| (width.0, height.0));
            for row in laid_out(&live, columns.into(), rows.into()) {
                writeln!(io::stderr(), "{row}").ok();
                self.live += 1;
            }
        }
    }

    pub(super) fn interrupt(&mut self, remark: &str) {
        self.erase();
        note(remark);
    }

    fn erase(&mut self) {
        if self.live > 0 {
            write!(io::stderr(), "\x1b[{}A\x1b[J", std::mem::take(&mut self.live)).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use textwrap::core::display_width;

    use super::*;

    #[test]
    fn a_long_line_keeps_its_step_and_its_cause_on_a_screen_of_any_size() {
        let waiting = "waiting for Deployment berth-build/registry 幅広; ".repeat(6);
        let lines = [format!("› registry: {waiting}ImagePullBackOff"), "· prune".into()];
        for (columns, rows) in [(80, 24), (20, 50), (40, 5)] {
            let laid = laid_out(&lines, columns, rows);
            assert!(laid.len() < rows && laid.iter().all(|row| display_width(row) < columns));
            assert!(laid[0].starts_with("› registry:"), "{laid:#?}");
            assert!(laid.iter().any(|row| row.ends_with("ImagePullBackOff")), "{laid:#?}");
        }
    }
}
