//! `Graph`, `GraphTx` and what users call on them.

mod batches;
mod cursors;
mod cypher;
mod handle;
mod join;
mod labels;
mod once;
mod publish;
mod query;
mod reads;
mod snapshot;
mod sql;
mod transact;
mod tx;
mod writes;

pub use cypher::{Column, Row};
pub use handle::{Graph, GraphBuilder};
pub use join::Joinable;
pub use labels::Declare;
pub use once::{Once, Scope};
pub use snapshot::{Pruned, Snapshot};
pub use sql::Sql;
pub use tx::GraphTx;
