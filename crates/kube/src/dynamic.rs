//! Reads, applies and deletes objects of any kind.
