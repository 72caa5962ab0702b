//! Berth's protocol buffers: the gRPC API with a client for it, and the streams' entries.

mod client;
mod convert;

pub use client::Client;
pub use convert::{duration, timestamp};
pub use generated::v1;

/// The entries of the streams between Berth's services.
pub mod bus {
    pub use crate::generated::bus::v1::*;
}

/// The API's files as an encoded `FileDescriptorSet`, comments included, for reflection.
pub const API_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/api.binpb"));

#[allow(missing_docs, clippy::all, reason = "generated code")]
mod generated {
    /// The gRPC API.
    pub mod v1 {
        tonic::include_proto!("berth.v1");
    }

    pub mod bus {
        pub mod v1 {
            tonic::include_proto!("berth.bus.v1");
        }
    }
}
