//! Counting what an erasure would remove.

use postgres_types::Type;
use serde::Serialize;

use super::Admin;
use crate::db::Call;
use crate::error::Result;
use crate::telemetry::Operation;
use crate::value::VertexKey;

/// Where the database holds the values of one vertex and of its edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traces {
    /// Whether the vertex is in the graph.
    pub is_stored: bool,
    /// Its edges.
    pub edges: u64,
    /// Receipts of writes to it or to its edges.
    pub receipts: u64,
    /// Change events.
    pub events: u64,
    /// Dead letters of change events.
    pub dead_letters: u64,
    /// Rows that a repair saved.
    pub repairs: u64,
}

impl Admin {
    /// Counts what [`erase_vertex`](crate::Graph::erase_vertex) would remove. It takes the owner of the schema `graph_once`.
    pub async fn traces(&self, vertex: &VertexKey) -> Result<Traces> {
        let count = async {
            let vertex = vertex.identity()?;
            let call = Call::new("SELECT * FROM graph_once.count_traces($1, graph_once.to_key($2, $3, $4))")
                .bind(Type::TEXT, &vertex.label.graph.name)
                .bind(Type::INT4, vertex.label.id)
                .bind(Type::UUID, vertex.claim)
                .bind(Type::TEXT, &vertex.text);
            let rows = self.db().call(&call).await?;
            let count = |name| rows.first()?.try_get(name).map(i64::unsigned_abs);
            Ok(Traces {
                is_stored: rows.first()?.try_get("is_stored")?,
                edges: count("edges")?,
                receipts: count("receipts")?,
                events: count("events")?,
                dead_letters: count("dead_letters")?,
                repairs: count("repairs")?,
            })
        };
        Operation::start("traces", "").run(count).await
    }
}
