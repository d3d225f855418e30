//! Applies another graph's change events.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::{Delivery, Receiver, Verifier};
use crate::consumer::Failure;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::{Graph, GraphTx};
use crate::log::{Change, Entity};
use crate::value::{EdgeLabel, Label, VertexKey, VertexLabel};

/// The part of a delivery's body that a mirror needs.
#[derive(Deserialize)]
struct IncomingEvent {
    r#type: String,
    position: i64,
    data: Change,
}

/// Keeps labels equal to those of the same names in one other graph, from its change events.
///
/// Each event replaces or deletes its entity at its position in the log, so one that comes late
/// or twice changes nothing. It writes only to the labels that it was given.
///
/// ```
/// # use graph_once::{Graph, webhook::{Mirror, Verifier}};
/// # async fn example(copy: Graph, verifier: Verifier) -> graph_once::Result<()> {
/// let mirror = Mirror::new().vertices(&copy.vertex_label("Person", ["email"]).await?).edges(&copy.edge_label("KNOWS").await?);
/// let receiver = mirror.into_receiver(&copy, "social", verifier);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Mirror {
    vertices: HashMap<String, VertexLabel>,
    edges: HashMap<String, EdgeLabel>,
}

impl Mirror {
    /// One with no labels yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also mirrors this vertex label.
    pub fn vertices(mut self, label: &VertexLabel) -> Self {
        self.vertices.insert(label.name().into(), label.clone());
        self
    }

    /// Also mirrors this edge label. Its endpoints' labels must be mirrored too.
    pub fn edges(mut self, label: &EdgeLabel) -> Self {
        self.edges.insert(label.name().into(), label.clone());
        self
    }

    /// A receiver whose handler is [`apply`](Self::apply). The arguments are those of [`Receiver::new`].
    pub fn into_receiver(self, graph: &Graph, source: &str, verifier: Verifier) -> Receiver {
        let mirror = Arc::new(self);
        Receiver::new(graph, source, verifier, async move |tx, delivery| mirror.apply(tx, delivery).await)
    }

    /// Applies one change event. It gives up on anything else, and on a label that it was not given.
    pub async fn apply(&self, tx: &mut GraphTx<'_>, delivery: &Delivery) -> Result<(), Failure> {
        let event = delivery.json::<IncomingEvent>().ok().filter(|event| event.r#type != "message.published");
        let event = event.ok_or_else(|| Failure::give_up("a mirror takes only change events"))?;
        self.write(tx, event).await.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::MissingEndpoint | ErrorKind::DuplicateKey | ErrorKind::NotUnique => {
                Failure::give_up(error)
            }
            _ => error.into(),
        })
    }

    async fn write(
        &self,
        tx: &mut GraphTx<'_>,
        IncomingEvent { position, data: change, .. }: IncomingEvent,
    ) -> Result<()> {
        let Change { entity, endpoints, after, .. } = change;
        if entity.is_erased {
            // An erased edge goes with its vertex, whose event follows.
            if endpoints.is_none()
                && let Some(copy) = tx.find_erased(self.vertex_label(&entity)?, &entity).await?
            {
                tx.erase_vertex(copy.position(position)).await?;
            }
            return Ok(());
        }
        let written = if let Some((start, end)) = endpoints {
            let label = self.edges.get(&entity.label).filter(|label| has_key_of(&label.0, &entity));
            let label = label.ok_or_else(|| not_mirrored(&entity))?;
            let edge = label.key_with(&self.vertex(&start)?, &self.vertex(&end)?, &entity.key).position(position);
            match after {
                // A vertex may be older than the subscription, or its label may emit no events.
                Some(properties) => tx.upsert_edge(edge.create_endpoints(), properties).await,
                None => tx.delete_edge(edge).await,
            }
        } else {
            let vertex = self.vertex(&entity)?.position(position);
            match after {
                Some(properties) => tx.upsert_vertex(vertex, properties).await,
                None => tx.delete_vertex(vertex).await,
            }
        };
        written.map(drop)
    }

    fn vertex(&self, entity: &Entity) -> Result<VertexKey> {
        Ok(self.vertex_label(entity)?.key(&entity.key))
    }

    fn vertex_label(&self, entity: &Entity) -> Result<&VertexLabel> {
        let label = self.vertices.get(&entity.label).filter(|label| has_key_of(&label.0, entity));
        label.ok_or_else(|| not_mirrored(entity))
    }
}

/// With fewer key properties than the source, a mirror would merge its entities.
fn has_key_of(label: &Label, entity: &Entity) -> bool {
    label.key_names.len() == entity.key.len() && label.key_names.iter().all(|name| entity.key.contains_key(name))
}

fn not_mirrored(entity: &Entity) -> Error {
    let key_names: Vec<_> = entity.key.keys().collect();
    Error::invalid(format!(
        "the mirror has no label {:?} keyed by {key_names:?}: add it, or filter it out",
        entity.label
    ))
}
