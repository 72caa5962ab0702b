//! Takes a step through as many attempts as its fits need, with a rehearsal or a wait between them.

use std::mem;
use std::sync::Arc;

use berth_model::{Error, Reason, Timestamp};
use berth_scheduler::{Deferral, Ledger, Preparation, Rehearsal, Wait};
use tokio::sync::oneshot;

use super::lanes::{Lane, Place, SHORT, discard, giving_way};
use super::{Leader, LeaderState};
use crate::Result;

/// After so many conflicts a call takes the cluster's turn.
const CONFLICTS: u32 = 2;
/// A call that has taken a turn conflicts again only if its winner keeps changing.
const MAX_CONFLICTS: u32 = 12;

type Rehearse = Box<dyn FnOnce(Option<u64>) -> Option<Rehearsal> + Send>;

enum Setback {
    Rehearse(Rehearse),
    Wait(oneshot::Receiver<()>),
}

/// How far a call has come. It goes into the loop with each attempt, and comes back.
#[derive(Default)]
pub(super) struct Attempts {
    preparation: Preparation,
    conflicts: u32,
    setback: Option<Setback>,
}

fn too_busy() -> Error {
    Error::new(Reason::Overloaded, "the clusters change faster than this request can be checked")
}

impl LeaderState {
    /// Makes a call of the ledger's that may have to fit something. If that is to be tried again it
    /// fails, and so undoes the step, which must have come by [`Leader::call_patiently`].
    pub(crate) fn attempt<T>(
        &mut self,
        call: impl Fn(&mut Ledger, Timestamp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (Attempts { preparation, conflicts, .. }, now) = (&mut self.attempts, self.now);
        let wait = match self.ledger.attempt(preparation.clone(), |ledger| call(ledger, now)) {
            Ok(result) => return result,
            Err(Deferral::TooMuchWork) => None,
            Err(Deferral::Wait(wait)) => Some(wait),
            Err(Deferral::Conflict(cluster)) => {
                (*conflicts, preparation.turn) = (*conflicts + 1, None);
                let turn = (*conflicts >= CONFLICTS).then(|| self.ledger.take_turn(&cluster));
                turn.transpose().map(|turn| preparation.turn = turn).err()
            }
        };
        self.attempts.setback = Some(match wait {
            Some(wait) => {
                preparation.has_waited_for_room |= matches!(wait, Wait::Room { .. });
                // Two calls that each kept a turn could wait for each other.
                preparation.turn = None;
                let (sender, receiver) = oneshot::channel();
                self.waiting.push((wait, sender));
                Setback::Wait(receiver)
            }
            None => {
                let snapshot = self.ledger.snapshot();
                Setback::Rehearse(Box::new(move |allowance| {
                    snapshot.rehearse(allowance, |it| call(it, now))
                }))
            }
        });
        Err(too_busy())
    }

    pub(super) fn wake_waiting_calls(&mut self) {
        let is_over = |(wait, sender): &mut (Wait, oneshot::Sender<()>)| {
            sender.is_closed() || self.ledger.is_over(wait)
        };
        self.waiting.extract_if(.., is_over).for_each(|(_, sender)| _ = sender.send(()));
    }
}

impl Leader {
    /// Like [`Self::call`], for a step that makes an [attempt](LeaderState::attempt).
    pub(crate) async fn call_patiently<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let (mut attempts, mut lane, mut place) = (Attempts::default(), Lane::ShortFits, None);
        loop {
            let step = step.clone();
            let attempt = move |state: &mut LeaderState| {
                state.attempts = attempts;
                let result = state.transact(step);
                let mut attempts = mem::take(&mut state.attempts);
                // Others need not wait for the commit.
                attempts.preparation.turn.take_if(|_| attempts.setback.is_none());
                (result, attempts)
            };
            let result;
            (result, attempts) = self.run(attempt).await?;
            attempts.preparation.rehearsal.take().into_iter().for_each(discard);
            match attempts.setback.take().filter(|_| attempts.conflicts < MAX_CONFLICTS) {
                None => return result,
                Some(setback) => {
                    Box::pin(self.prepare(setback, &mut attempts, &mut lane, &mut place)).await?
                }
            }
        }
    }

    async fn prepare(
        &self,
        setback: Setback,
        Attempts { preparation, conflicts, .. }: &mut Attempts,
        lane: &mut Lane,
        place: &mut Option<Place>,
    ) -> Result<()> {
        let rehearse = match setback {
            Setback::Rehearse(rehearse) => rehearse,
            Setback::Wait(over) => {
                *place = None;
                return over.await.map_err(|_| self.no_leader());
            }
        };
        let Some(entered) = place.take().or_else(|| self.lanes.try_enter(*lane)) else {
            // By then the snapshot would be out of date, and would have kept much memory alive.
            discard(rehearse);
            preparation.turn = None;
            *place = Some(self.lanes.enter(*lane).await);
            return Ok(());
        };
        let allowance = lane.allowance();
        match entered.run(move || rehearse(allowance)).await? {
            // It is not to queue for the lane while it has a turn.
            (Some(rehearsal), entered) => {
                (preparation.rehearsal, *place) =
                    (Some(Arc::new(rehearsal)), Some(entered).filter(|_| *conflicts > 0));
            }
            (None, _) => (*lane, preparation.turn) = (Lane::LongFits, None),
        }
        Ok(())
    }

    /// Reads a snapshot of the ledger on another thread.
    pub(crate) async fn view<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Ledger, Timestamp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.explore(|ledger, now| read(ledger, now)).await
    }

    /// Like [`Self::view`], for a `read` that tries calls within a limit of its own.
    pub(crate) async fn explore<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Ledger, Timestamp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (place, (mut ledger, now)) = self.snapshot_in(Lane::Views).await?;
        place.run(move || read(&mut ledger, now)).await?.0
    }

    /// Like [`Self::view`], for a `call` that has to fit something, and is not to be stored.
    pub(crate) async fn simulate<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Ledger, Timestamp) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        for lane in [Lane::ShortFits, Lane::LongDryRuns] {
            let ((place, (ledger, now)), call) = (self.snapshot_in(lane).await?, call.clone());
            if let (Some(result), _) =
                place.run(move || ledger.within(lane.allowance(), |it| call(it, now))).await?
            {
                return result;
            }
        }
        Err(too_busy())
    }

    /// Asks a question of a snapshot with a short allowance of work and, if the answer `is_partial`,
    /// again with the `long` one.
    pub(crate) async fn what_if<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Ledger, u64, Timestamp) -> Result<T> + Clone + Send + 'static,
        is_partial: impl Fn(&T) -> bool,
        long: u64,
    ) -> Result<T> {
        let ask_in = async |lane, allowance| {
            let ((place, (mut ledger, now)), ask) = (self.snapshot_in(lane).await?, ask.clone());
            let work = move || ask(&mut ledger, allowance, now);
            place
                .run(move || if lane == Lane::LongWhatIfs { giving_way(work) } else { work() })
                .await?
                .0
        };
        let answer = ask_in(Lane::ShortFits, SHORT).await?;
        if !is_partial(&answer) {
            return Ok(answer);
        }
        let _waiting = self.lanes.what_ifs.try_acquire().map_err(|_| {
            Error::new(Reason::Overloaded, "too many long estimates and simulations are waiting")
        })?;
        ask_in(Lane::LongWhatIfs, long).await
    }

    async fn snapshot_in(&self, lane: Lane) -> Result<(Place, (Box<Ledger>, Timestamp))> {
        let place = self.lanes.enter(lane).await;
        Ok((place, self.call(|state| Ok((Box::new(state.ledger.snapshot()), state.now))).await?))
    }
}
