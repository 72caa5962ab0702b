//! The deep checks.
