//! The bootstrapper.
