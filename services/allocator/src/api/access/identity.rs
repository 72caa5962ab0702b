//! By what right a call is made.

use std::sync::Arc;

use berth_access::Grant;

use super::token_cache::ActiveToken;

#[derive(Clone)]
pub(crate) enum Identity {
    /// None is needed: authentication is off, or the call is a health check.
    Anybody,
    Token(Arc<ActiveToken>),
    /// One of Berth's own processes. What it does was allowed when its operation was started.
    Worker,
}

impl Identity {
    pub(crate) fn grant(&self) -> &Grant {
        static EVERYTHING: Grant = Grant::EVERYTHING;
        match self {
            Self::Token(token) => &token.grant,
            Self::Anybody | Self::Worker => &EVERYTHING,
        }
    }

    pub(crate) fn token_id(&self) -> Option<String> {
        match self {
            Self::Token(token) => Some(token.id.to_string()),
            Self::Anybody | Self::Worker => None,
        }
    }
}
