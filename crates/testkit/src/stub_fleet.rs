//! A stand-in for a thousand clusters' API servers.
