//! Loopback ports that stay free for a server to start, and restart, on.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

use anyhow::{Result, bail};

/// Below the range that the system gives to outgoing connections, which could take one meanwhile.
const FIRST: u32 = 20_000;
const COUNT: u32 = 12_000;

/// A TCP port. It displays as `127.0.0.1:port`.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number, which tells other tests, in any process, that it is taken.
    _claim: UdpSocket,
}

impl Port {
    pub fn free() -> Result<Self> {
        for _ in 0..1000 {
            let address = SocketAddr::from((
                Ipv4Addr::LOCALHOST,
                u16::try_from(FIRST + getrandom::u32()? % COUNT)?,
            ));
            if let Ok(claim) = UdpSocket::bind(address)
                && TcpListener::bind(address).is_ok()
            {
                return Ok(Self { address, _claim: claim });
            }
        }
        bail!("found no free port")
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
