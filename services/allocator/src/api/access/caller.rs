//! Who made a call, and by what right.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use berth_access::{ANONYMOUS, Grant};
use berth_model::operation::Origin;

use super::directory::Known;

/// That of a token's name.
const MAX_NAME: usize = 63;

/// A caller's name and address. It is `Copy`, since handlers move it into many closures.
#[derive(Clone, Copy)]
pub(in crate::api) struct Caller {
    name: [u8; MAX_NAME],
    length: u8,
    address: Option<IpAddr>,
}

impl Caller {
    pub(super) fn new(name: &str, address: Option<IpAddr>) -> Self {
        let length = name.floor_char_boundary(MAX_NAME);
        let mut caller = Self { name: [0; MAX_NAME], length: length as u8, address };
        caller.name[..length].copy_from_slice(&name.as_bytes()[..length]);
        caller
    }

    /// From the way that one is displayed.
    pub(super) fn read(text: &str) -> Self {
        let (name, address) = text.split_once('@').unwrap_or((text, ""));
        Self::new(name, address.parse().ok())
    }

    pub(super) fn name(&self) -> &str {
        str::from_utf8(&self.name[..self.length.into()]).unwrap_or_default()
    }

    /// For an operation that the present call starts.
    pub(in crate::api) fn origin(&self) -> Origin {
        Origin {
            caller: self.to_string(),
            trace_context: berth_telemetry::trace_context(),
            ..Origin::default()
        }
    }

    /// Takes a request apart.
    pub(in crate::api) fn of<T>(request: tonic::Request<T>) -> (Self, T) {
        (request.extensions().get().copied().unwrap_or_default(), request.into_inner())
    }
}

impl Default for Caller {
    fn default() -> Self {
        Self::new(ANONYMOUS, None)
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.address.map_or(Ok(()), |address| write!(f, "@{address}"))
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// By what right a call is made.
#[derive(Clone)]
pub(in crate::api) enum Identity {
    /// None is needed: authentication is off, or the call is a health check.
    Anybody,
    Token(Arc<Known>),
    /// One of Berth's own processes. What it does was allowed when its operation was started.
    Worker,
}

impl Identity {
    pub(in crate::api) fn grant(&self) -> &Grant {
        static EVERYTHING: Grant = Grant::EVERYTHING;
        match self {
            Self::Token(token) => &token.grant,
            Self::Anybody | Self::Worker => &EVERYTHING,
        }
    }

    pub(in crate::api) fn token_id(&self) -> Option<String> {
        match self {
            Self::Token(token) => Some(token.id.to_string()),
            Self::Anybody | Self::Worker => None,
        }
    }

    /// For a handler that lists clusters: whether the caller may see the one of a given name.
    pub(in crate::api) fn sees_cluster<T>(
        request: &tonic::Request<T>,
    ) -> impl Fn(&str) -> bool + Send + Sync + use<T> {
        let identity = request.extensions().get::<Self>().cloned();
        move |name| identity.as_ref().is_some_and(|known| known.grant().covers_cluster(name))
    }
}
