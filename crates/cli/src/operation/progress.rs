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

/// The most steps to come that are drawn, so that the lines to redraw stay on the screen.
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
            for text in live.iter().take(AHEAD) {
                let cut: String = one_line(text).chars().take(usize::from(width()) - 1).collect();
                writeln!(io::stderr(), "{cut}").ok();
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
