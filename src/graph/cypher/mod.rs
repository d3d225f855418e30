//! The user's own Cypher.

mod query;
mod row;
mod text;

pub use row::{Column, Row};
