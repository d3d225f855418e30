//! What a repair reports.

use serde::Serialize;

use super::Finding;

/// What a repair did. The table `graph_once.repairs` holds each entity as it was before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// Vertices that were merged into an older one, and removed.
    pub merged_vertices: u64,
    /// Edges that were merged into an older one, and removed.
    pub merged_edges: u64,
    /// How often an edge was moved from a removed vertex to the kept one.
    pub moved_edges: u64,
    /// Dangling edges that were removed.
    pub removed_edges: u64,
    /// Vertices and edges that had another's id, and were given a new one.
    pub renumbered: u64,
    /// What an audit found beforehand.
    pub found: Vec<Finding>,
    /// What an audit finds now.
    pub remaining: Vec<Finding>,
}
