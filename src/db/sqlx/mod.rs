//! The caller's sqlx connection, which sends the same bytes as tokio-postgres does and reads the same back.

mod codec;
mod error;
mod link;
mod savepoint;

pub(super) use codec::read_column;
pub(super) use link::SqlxLink;
pub(super) use savepoint::SqlxSavepoint;
