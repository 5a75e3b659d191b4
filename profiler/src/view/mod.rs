//! `fp-profile view`: serves the viewer's page, and answers its questions about files or a store.

mod access;
pub mod browser;
#[cfg(test)]
mod generated;
mod routes;
mod source;

pub use self::access::Access;
pub use self::routes::serve;
pub use self::source::{NamedProfile, ViewSource};
