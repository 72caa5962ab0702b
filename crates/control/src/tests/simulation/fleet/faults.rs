//! Chooses where a leader's term ends, and stops the leader just short of that point.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use fastrand::Rng;

use crate::tests::simulation::application::pick;
use crate::tests::simulation::leader::{Fault, Leader};

pub const FAULTS: [Fault; 4] = [
    Fault::CommitRefused,
    Fault::CrashBeforeCommit,
    Fault::CrashAfterCommit,
    Fault::CrashAfterReply,
];

/// A point is a call, or a controller's round that has found work.
pub enum Faults {
    None,
    Random { rng: Rng, percent: u8 },
    After { points: usize, fault: Fault },
}

impl Faults {
    pub fn are_possible(&self) -> bool {
        !matches!(self, Self::None | Self::Random { percent: 0, .. })
    }

    /// Rounds that find work are far fewer than calls, so they have more chances.
    pub fn at_next_round(&mut self) -> Option<Fault> {
        let chances = if matches!(self, Self::Random { .. }) { 3 } else { 1 };
        (0..chances).find_map(|_| self.at_next_point())
    }

    pub fn at_next_point(&mut self) -> Option<Fault> {
        match self {
            Self::None => None,
            Self::Random { rng, percent } => (rng.u8(..100) < *percent).then(|| pick(rng, &FAULTS)),
            &mut Self::After { points: 0, fault } => {
                *self = Self::None;
                Some(fault)
            }
            Self::After { points, .. } => {
                *points -= 1;
                None
            }
        }
    }
}

/// Who sends the leader the steps of some work.
#[derive(Clone, Copy)]
pub enum Sender {
    Itself,
    /// A task that it wakes or spawns, whose steps look like those of any other controller.
    Task,
}

/// Serves until `work` is done, or the leader has yet to take its `nth` batch of steps. A round's
/// first only takes a snapshot, so a fault there would hit no commit.
pub async fn serve_until_batch<F: Future>(
    leader: &mut Leader,
    mut work: Pin<&mut F>,
    sender: Sender,
    mut nth: usize,
) -> Option<F::Output> {
    let control = Arc::clone(&leader.control);
    let at_first = control.leader.room_in_queue();
    let watched = poll_fn(|context| {
        let room = match sender {
            Sender::Itself => control.leader.room_in_queue(),
            Sender::Task => at_first,
        };
        if let Poll::Ready(output) = work.as_mut().poll(context) {
            return Poll::Ready(Some(output));
        }
        nth -= usize::from(control.leader.room_in_queue() < room);
        if nth == 0 { Poll::Ready(None) } else { Poll::Pending }
    });
    leader.serve(watched).await
}
