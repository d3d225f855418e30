//! Reads the edges of some vertices.

use std::sync::Arc;

use postgres_types::Type;

use super::answer;
use super::keys::bind_list;
use crate::db::{Call, Row, Rows};
use crate::error::Result;
use crate::value::{Edge, EdgeLabel, GraphId, Identity, Properties, Vertex, VertexKey};

/// Which of a vertex's edges to read. An undirected label always gives both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Those that start at the vertex.
    Outgoing,
    /// Those that end at it.
    Incoming,
    /// All of them, a self-loop once.
    Both,
}

/// A direction with options for `edges_of`. Start from any of the same methods on a [`Direction`].
///
/// ```
/// let reach = graph_once::Direction::Both.limit(50).neighbor_keys_only();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "options do nothing until they are passed to `edges_of`"]
pub struct Reach {
    direction: Direction,
    limit: Option<u32>,
    has_keys_only: bool,
}

impl From<Direction> for Reach {
    fn from(direction: Direction) -> Self {
        Self { direction, limit: None, has_keys_only: false }
    }
}

impl Direction {
    /// See [`Reach::limit`].
    pub fn limit(self, edges: u32) -> Reach {
        Reach::from(self).limit(edges)
    }

    /// See [`Reach::neighbor_keys_only`].
    pub fn neighbor_keys_only(self) -> Reach {
        Reach::from(self).neighbor_keys_only()
    }
}

impl Reach {
    /// Gives at most this many edges of each vertex. It takes those that it finds first, so a hub costs no more.
    pub fn limit(self, edges: u32) -> Self {
        Self { limit: Some(edges), ..self }
    }

    /// Leaves out each neighbor's properties, but for those of its key.
    pub fn neighbor_keys_only(self) -> Self {
        Self { has_keys_only: true, ..self }
    }
}

/// An edge of some vertex, with the vertex at its other end.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Adjacent {
    /// Whose edge it is: the vertex's place among those that were asked for, counted from 0.
    pub place: usize,
    /// The edge.
    pub edge: Edge,
    /// The other end. `None` if another client led the edge to a label that is not declared.
    pub neighbor: Option<Vertex>,
}

/// The vertices whose edges a call reads.
pub(crate) struct Neighbors {
    /// As they are sent, each with its place among the caller's.
    vertices: Vec<(usize, Arc<Identity>)>,
}

impl Neighbors {
    pub fn plan(graph: &GraphId, keys: &[VertexKey], labels: &[EdgeLabel], reach: Reach) -> Result<(Call, Self)> {
        labels.iter().try_for_each(|label| label.0.check_graph(graph))?;
        let identities = keys.iter().map(|key| key.identity_in(graph).cloned()).collect::<Result<Vec<_>>>()?;
        let mut vertices = Vec::from_iter(identities.into_iter().enumerate());
        vertices.sort_by_key(|(_, vertex)| vertex.label.id);

        let sides: &[&str] = match reach.direction {
            Direction::Outgoing => &["start_id"],
            Direction::Incoming => &["end_id"],
            Direction::Both => &["start_id", "end_id"],
        };
        let call = Call::new(
            "SELECT * FROM graph_once.read_neighbors($1, graph_once.to_keys($2, $3, $4), $5, \
             $6::graph_once.id_column[], $7, $8) WHERE $2 IS NOT NULL",
        );
        let sent = Vec::from_iter(vertices.iter().map(|(_, vertex)| &**vertex));
        let call = bind_list(call.bind(Type::TEXT, &graph.name), &sent)
            .bind_all(Type::INT4_ARRAY, labels.iter().map(|label| label.0.id))
            .bind(Type::TEXT_ARRAY, sides)
            .bind(Type::INT8, reach.limit.map(i64::from))
            .bind(Type::BOOL, reach.has_keys_only);
        Ok((call, Self { vertices }))
    }

    pub fn results(&self, reply: &Rows) -> Result<Vec<Adjacent>> {
        let mut all = reply.0.iter().map(|row| self.read_adjacent(row)).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|adjacent| adjacent.place);
        Ok(all)
    }

    fn read_adjacent(&self, row: &Row) -> Result<Adjacent> {
        let sent_at = usize::try_from(row.try_get::<_, i32>("place")? - 1).ok();
        let (place, vertex) = sent_at.and_then(|index| self.vertices.get(index)).ok_or_else(answer::malformed)?;
        if row.try_get("is_duplicated")? {
            return Err(answer::duplicate_key(vertex));
        }
        let edge = Edge {
            id: row.try_get("id")?,
            label: row.try_get("label")?,
            start_id: row.try_get("start_id")?,
            end_id: row.try_get("end_id")?,
            properties: Properties::from_text(row.try_get("properties")?)?,
        };
        let neighbor = |id| -> Result<Vertex> {
            let properties = Properties::from_text(row.try_get("neighbor_properties")?)?;
            Ok(Vertex { id, label: row.try_get("neighbor_label")?, properties })
        };
        let neighbor_id: Option<i64> = row.try_get("neighbor_id")?;
        Ok(Adjacent { place: *place, edge, neighbor: neighbor_id.map(neighbor).transpose()? })
    }
}
