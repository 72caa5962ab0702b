//! What must happen often enough in the schedules for their passing to mean something.

use strum::EnumIter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Event {
    PlacedAtOnce,
    PlacedFromQueue,
    PassedAWaiter,
    GrewFromQueue,
    Shrank,
    GaveUp,
    LostToReleaseOrFailure,
    Allocated,
    RefusedForSavedRoom,
    PlacedBesideSavedRoom,
    PlacedAboveNominee,
    Nominated,
    NomineePlaced,
    NominationDropped,
    Preempted,
    PreemptedSeveral,
    PreemptedForGrowth,
    PreemptedWithRoomComing,
    VictimPlacedAgain,
    WaitedForQuota,
    WaitedForResumption,
    OrderedByShare,
    OrderSurvived,
    SavedRoomSurvived,
    CallLost,
    ReplyLost,
    RoundInterrupted,
}
