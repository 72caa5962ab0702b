//! Estimates and simulations beside the decision loop.

use std::sync::{Arc, mpsc};

use berth_model::Reason;
use berth_scheduler::Ledger;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::rig::*;

#[tokio::test(start_paused = true)]
async fn long_questions_wait_a_few_at_a_time_and_hold_up_neither_short_ones_nor_allocate() {
    const LONG: u64 = u64::MAX;
    let rig = Rig::start(&[4]).await;
    let (end, ended) = mpsc::channel::<()>();
    let ended = Arc::new(std::sync::Mutex::new(ended));
    let ask = move |_: &mut Ledger, allowance, _| {
        if allowance == LONG {
            ended.lock().unwrap().recv().ok();
        }
        Ok(allowance)
    };
    let questions = (0..9).map(|_| rig.control.leader.what_if(ask.clone(), |it| *it < LONG, LONG));
    let mut questions = FuturesUnordered::from_iter(questions);
    assert_eq!(questions.next().await.unwrap().unwrap_err().reason, Reason::Overloaded);

    rig.allocate(1).await;
    assert_eq!(rig.control.estimate(command(1), false).await.unwrap().copies, 3);
    assert_eq!((rig.free_cores("a").await, rig.rows().await), (3, [1, 1, 0]));
    drop(end);
    assert_eq!(questions.collect::<Vec<_>>().await, vec![Ok(LONG); 8]);
}
