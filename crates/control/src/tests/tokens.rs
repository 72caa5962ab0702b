//! Retries of making and revoking a token.

use berth_model::{Reason, Timestamp};
use berth_store::TokenRecord;
use uuid::Uuid;

use super::rig::*;
use crate::tokens::{create, revoke};

fn token(number: u128, request: &str) -> TokenRecord {
    TokenRecord {
        id: Uuid::from_u128(number),
        name: "ci".into(),
        credential: format!("hash-{number}"),
        request: Some(request_key(request, 1)),
        revoke_time: None,
        body: Vec::new(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_gets_the_same_token_and_revokes_no_later_one() {
    let rig = Rig::start(&[]).await;
    let store = &rig.control.store;
    let make = async |number, request| {
        let made = create(store, token(number, request), "").await;
        made.map(|token| token.id.as_u128()).map_err(|error| error.reason)
    };
    let end =
        async || revoke(store, &name("ci"), Some(name("end")), Timestamp(1)).await.unwrap().id;
    assert_eq!([make(1, "make").await, make(2, "make").await], [Ok(1), Ok(1)]);
    assert_eq!(make(3, "other").await, Err(Reason::NameTaken));

    assert_eq!(end().await.as_u128(), 1);
    assert_eq!(
        [make(4, "make").await, make(5, "other").await],
        [Err(Reason::ForbiddenTransition), Ok(5)]
    );
    assert_eq!((end().await.as_u128(), store.live_tokens().await.unwrap().len()), (1, 1));
}
