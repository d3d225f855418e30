#![doc = include_str!("../README.md")]

pub mod audit;
pub mod consumer;
mod database;
mod db;
mod error;
mod graph;
#[cfg(doctest)]
mod guides;
#[cfg(feature = "load")]
pub mod load;
pub mod log;
mod schema;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
mod value;
#[cfg(feature = "webhook")]
pub mod webhook;
mod write;

pub use database::{Database, DatabaseBuilder, DeclareTopic, Isolation, Swept};
pub use deadpool_postgres;
pub use error::{Error, ErrorKind, Result};
pub use graph::{Column, Declare, Graph, GraphBuilder, GraphTx, Joinable, Once, Pruned, Row, Scope, Snapshot, Sql};
pub use schema::{Migration, migrations};
pub use tokio_postgres;
pub use value::{Agtype, AnyLabel, Edge, EdgeKey, EdgeLabel, Key, Numeric, Properties, Vertex, VertexKey, VertexLabel};
pub use write::{Adjacent, Batch, Direction, Outcome, Reach, Stored, Target, Writer, Written};
