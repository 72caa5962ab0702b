//! Berth's protocol buffers: the gRPC API with a client for it, and the streams' entries.

mod client;
mod codec;
mod convert;
mod structs;
mod targets;

use std::collections::BTreeSet;
use std::sync::LazyLock;

pub use client::{Channel, Client, Headers, read_pem};
pub use convert::checks::{certificates, health};
pub use convert::{duration, timestamp};
pub use generated::v1;
use prost::Message;
use prost_types::FileDescriptorSet;
pub use structs::{json_to_struct, struct_to_json};
pub use targets::deploy_targets;

/// The entries of the streams between Berth's services.
pub mod bus {
    pub use crate::generated::bus::v1::*;
}

/// What Berth's own processes ask of the leader.
pub mod internal {
    pub use crate::generated::internal::v1::*;
}

/// The API's files as an encoded `FileDescriptorSet`, comments included, for reflection.
pub const API_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/api.binpb"));

static METHODS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let mut methods = BTreeSet::new();
    for file in FileDescriptorSet::decode(API_DESCRIPTORS).unwrap_or_default().file {
        for service in &file.service {
            let name = format!("{}.{}", file.package(), service.name());
            methods.extend(service.method.iter().map(|method| format!("{name}/{}", method.name())));
        }
    }
    methods
});

/// Whether the API has this method, written as `berth.v1.Service/Method`.
pub fn is_method(path: &str) -> bool {
    METHODS.contains(path)
}

/// The full names of the API's services.
pub fn services() -> BTreeSet<String> {
    METHODS.iter().filter_map(|method| Some(method.split_once('/')?.0.into())).collect()
}

#[allow(clippy::all, reason = "generated code")]
mod generated {
    pub mod v1 {
        tonic::include_proto!("berth.v1");
    }

    pub mod internal {
        pub mod v1 {
            tonic::include_proto!("berth.internal.v1");
        }
    }

    pub mod bus {
        pub mod v1 {
            tonic::include_proto!("berth.bus.v1");
        }
    }
}
