//! Who made a call.

use std::fmt;
use std::net::IpAddr;

use berth_access::ANONYMOUS;
use berth_model::operation::Origin;

/// The longest name that a token can have.
const MAX_NAME: usize = 63;

/// A caller's name and address. It is `Copy`, since use cases move it into many closures.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{self}")]
pub struct Caller {
    name: [u8; MAX_NAME],
    length: u8,
    address: Option<IpAddr>,
}

impl Caller {
    pub fn new(name: &str, address: Option<IpAddr>) -> Self {
        let length = name.floor_char_boundary(MAX_NAME);
        let mut caller = Self { name: [0; MAX_NAME], length: length as u8, address };
        caller.name[..length].copy_from_slice(&name.as_bytes()[..length]);
        caller
    }

    /// The inverse of `Display`.
    pub fn parse(text: &str) -> Self {
        let (name, address) = text.split_once('@').unwrap_or((text, ""));
        Self::new(name, address.parse().ok())
    }

    pub fn name(&self) -> &str {
        str::from_utf8(&self.name[..self.length.into()]).unwrap_or_default()
    }

    /// For an operation that the present call starts.
    pub fn origin(&self) -> Origin {
        Origin {
            caller: self.to_string(),
            trace_context: berth_telemetry::trace_context(),
            ..Origin::default()
        }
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
