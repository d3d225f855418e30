//! Many writes, collected to be sent together.

use std::borrow::Borrow;

use serde::Serialize;

use super::{Keep, Target, Write};
use crate::error::Result;
use crate::value::{EdgeKey, EdgeLabel, VertexKey};

/// Writes of any kinds and labels, for `write` or `write_each`.
///
/// Each method is the call of the same name on [`GraphTx`](crate::GraphTx). The effect is that of
/// making those calls in order. A bad key or value is reported when the batch is written.
///
/// ```
/// # use graph_once::*;
/// # use serde_json::json;
/// # async fn example(graph: Graph, people: VertexLabel, knows: EdgeLabel) -> Result<()> {
/// let (ada, bob) = (people.key("ada"), people.key("bob"));
/// let mut batch = Batch::new();
/// batch.upsert_vertex(&ada, json!({})).upsert_vertex(&bob, json!({}));
/// batch.upsert_edge(knows.key(&ada, &bob), json!({"since": 1843}));
/// assert_eq!(graph.write(&batch).await?.len(), 3);
/// # Ok(()) }
/// ```
#[derive(Default)]
pub struct Batch {
    pub(crate) writes: Vec<Result<Write>>,
}

macro_rules! batch_methods {
    ($($key:ident: $upsert:ident $delete:ident $keep:ident;)*) => {$(
        #[doc = concat!("Adds an [`", stringify!($upsert), "`](crate::GraphTx::", stringify!($upsert), ").")]
        pub fn $upsert(&mut self, key: impl Into<Target<$key>>, props: impl Serialize) -> &mut Self {
            self.writes.push(Write::upsert(key.into(), &props, Keep::$keep));
            self
        }

        #[doc = concat!("Adds a [`", stringify!($delete), "`](crate::GraphTx::", stringify!($delete), ").")]
        pub fn $delete(&mut self, key: impl Into<Target<$key>>) -> &mut Self {
            self.writes.push(Write::delete(key.into(), Keep::$keep));
            self
        }
    )*};
}

macro_rules! vertex_methods {
    ($($erase:ident $merge:ident $set_edges:ident $keep:ident;)*) => {$(
        #[doc = concat!("Adds an [`", stringify!($erase), "`](crate::GraphTx::", stringify!($erase), ").")]
        pub fn $erase(&mut self, key: impl Into<Target<VertexKey>>) -> &mut Self {
            self.writes.push(Write::erase(key.into(), Keep::$keep));
            self
        }

        #[doc = concat!("Adds a [`", stringify!($merge), "`](crate::GraphTx::", stringify!($merge), ").")]
        pub fn $merge(&mut self, from: impl Into<Target<VertexKey>>, into: &VertexKey) -> &mut Self {
            self.writes.push(Write::merge(from.into(), into, Keep::$keep));
            self
        }

        #[doc = concat!("Adds a [`", stringify!($set_edges), "`](crate::GraphTx::", stringify!($set_edges), ").")]
        pub fn $set_edges(
            &mut self,
            vertex: impl Into<Target<VertexKey>>,
            label: &EdgeLabel,
            edges: impl IntoIterator<Item = (impl Borrow<VertexKey>, impl Serialize)>,
        ) -> &mut Self {
            self.writes.push(Write::set_edges(vertex.into(), label, edges, Keep::$keep));
            self
        }
    )*};
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many writes it holds.
    pub fn len(&self) -> usize {
        self.writes.len()
    }

    /// Whether it holds no write.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    batch_methods! {
        VertexKey: upsert_vertex delete_vertex Nothing;
        VertexKey: upsert_vertex_once delete_vertex_once Receipt;
        EdgeKey: upsert_edge delete_edge Nothing;
        EdgeKey: upsert_edge_once delete_edge_once Receipt;
    }

    vertex_methods! {
        erase_vertex merge_vertices set_edges Nothing;
        erase_vertex_once merge_vertices_once set_edges_once Receipt;
    }
}

impl std::fmt::Debug for Batch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish()
    }
}
