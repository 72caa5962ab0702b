//! Durable operations.
