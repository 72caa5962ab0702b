//! Who may make which call, and what the audit log says of it. These are plain functions of a
//! grant and a request; the allocator fetches what they ask for.

mod credential;
mod fields;
mod grant;
mod rule;
mod summary;
mod table;
#[cfg(test)]
mod tests;

pub use self::credential::{ANONYMOUS, Credential, TokenName, new_secret};
pub use self::grant::{Grant, Role};
pub use self::rule::{Owner, Record, Rpc};
pub use self::summary::summarise;
pub use self::table::{rpc, rpcs};
