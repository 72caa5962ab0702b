//! Request ids that the leader has left to the database.

use std::time::Duration;

use berth_model::Reason;
use berth_model::allocation::AllocationState;
use berth_model::records::IDLE_IN_MEMORY;
use tokio::time::advance;

use super::rig::*;
use crate::Reply;
use crate::leader::LeaderState;

impl Rig {
    /// Until the leader has forgotten all that it may.
    async fn forget(&self) {
        for _ in 0..12 {
            advance(Duration::from_secs(1)).await;
            self.control.store.incumbent().await.unwrap();
            self.control.fleet().await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_replayed_from_the_database_and_a_lookup_that_may_have_missed_it_is_refused() {
    let rig = Rig::start(&[4]).await;
    let id = rig.allocate(1).await.id;
    // Another tenant has the slot that all share, so this one's is found through its allocation.
    new(rig
        .control
        .update_tenant(name("zeta"), String::new(), Default::default(), key("id", 7))
        .await);
    let [prompt, late] = [(); 2].map(|()| rig.control.look_up(key::<()>("id", 1), Some(id)));
    let (prompt, late) = (prompt.await.unwrap(), late.await.unwrap());
    new(rig.control.release(id, key("id", 1)).await);

    let repeat = async |call: crate::idempotency::LookedUp<()>| {
        let call = call.of(Some(&name("acme")));
        rig.control.leader.call(|state| state.once(call, |_| Ok(()))).await
    };
    assert!(matches!(repeat(prompt).await, Ok(Reply::Replayed(_))));
    rig.forget().await;
    assert_eq!(repeat(late).await.unwrap_err().reason, Reason::Overloaded);
    assert!(matches!(rig.control.release(id, key("id", 1)).await, Ok(Reply::Replayed(_))));
    assert_eq!(
        rig.control.release(id, key("id", 2)).await.unwrap_err().reason,
        Reason::RequestIdReused
    );
}

#[tokio::test(start_paused = true)]
async fn an_allocate_is_replayed_after_its_allocation_has_left_memory() {
    let mut rig = Rig::start(&[4]).await;
    let allocate = async |rig: &Rig, digest| {
        let mut command = command(1);
        command.key = Some(request_key("first", digest));
        rig.control.allocate(command, caller()).await.map(|placed| placed.allocation)
    };
    let id = allocate(&rig, 1).await.unwrap().id;
    new(rig.control.release(id, no_key()).await);
    let (later, now) = (command(1).workload, rig.control.now() + Duration::from_secs(1));
    let churn = move |state: &mut LeaderState| {
        for _ in 0..IDLE_IN_MEMORY {
            let made = state.ledger.allocate(later.clone().into(), now)?.allocation.unwrap();
            state.ledger.release(made.id, now)?;
        }
        Ok(())
    };
    rig.control.leader.call(churn).await.unwrap();
    rig.forget().await;

    for is_restarted in [false, true] {
        if is_restarted {
            rig = rig.restart().await;
        }
        let is_in_memory = move |state: &mut LeaderState| Ok(state.ledger.allocation(id).is_ok());
        assert_eq!(rig.control.leader.call(is_in_memory).await, Ok(false));
        assert_eq!(allocate(&rig, 2).await.unwrap_err().reason, Reason::RequestIdReused);
        let again = allocate(&rig, 1).await.unwrap();
        assert_eq!((again.id, again.state), (id, AllocationState::Released));
    }
}
