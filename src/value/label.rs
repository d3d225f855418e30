//! Declared graphs and labels.

use std::fmt;
use std::sync::Arc;

use super::Digest;
use super::name::quote_identifier;
use crate::error::{Error, Result};

/// One life of a graph. A graph that is dropped and made again gets another id.
#[derive(Debug, PartialEq)]
pub(crate) struct GraphId {
    pub id: Digest,
    pub name: String,
}

impl GraphId {
    /// The SQL name of something in the graph's schema.
    pub fn qualify(&self, name: &str) -> String {
        format!("{}.{}", quote_identifier(&self.name), quote_identifier(name))
    }

    /// The SQL name of something of ours there. No label can take it, as it has a colon.
    pub fn object(&self, name: &str) -> String {
        self.qualify(&format!("graph_once:{name}"))
    }

    /// The sequence that is dropped with the graph, and so marks this life of it.
    pub fn marker(&self) -> String {
        self.object(&self.id.hex())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Vertex,
    Edge,
    UndirectedEdge,
}

impl Shape {
    pub fn is_edge(self) -> bool {
        self != Self::Vertex
    }

    /// As in `graph_once.labels.shape`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Vertex => "vertex",
            Self::Edge => "edge",
            Self::UndirectedEdge => "undirected edge",
        }
    }
}

/// One life of a label, as declared in the database.
#[derive(Debug)]
pub(crate) struct Label {
    pub graph: Arc<GraphId>,
    pub id: i32,
    pub name: Arc<str>,
    pub shape: Shape,
    pub key_names: Vec<String>,
}

impl Label {
    pub fn check_graph(&self, graph: &GraphId) -> Result<()> {
        if self.graph.id != graph.id {
            return Err(Error::invalid(format!(
                "this {} label was declared on another graph ({:?}): declare it on {:?} and make the key from that",
                self.name, self.graph.name, graph.name
            )));
        }
        Ok(())
    }

    pub fn table(&self) -> String {
        self.graph.qualify(&self.name)
    }

    /// The SQL name of one of the label's functions or indexes.
    pub fn object(&self, role: &str) -> String {
        self.graph.object(&format!("{}:{role}", self.id))
    }

    /// The sequence that is dropped with the label's table, and so marks this life of it.
    pub fn marker(&self) -> String {
        self.graph.object(&self.id.to_string())
    }
}

/// A declared vertex label, from [`Graph::vertex_label`](crate::Graph::vertex_label). Cheap to clone.
#[derive(Clone)]
pub struct VertexLabel(pub(crate) Arc<Label>);

/// A declared edge label, from [`Graph::edge_label`](crate::Graph::edge_label). Cheap to clone.
#[derive(Clone)]
pub struct EdgeLabel(pub(crate) Arc<Label>);

/// A [`VertexLabel`] or an [`EdgeLabel`].
#[expect(private_bounds, reason = "that seals it")]
pub trait AnyLabel: Handle {}

pub(crate) trait Handle: Sized + Send + Sync {
    const IS_EDGE: bool;

    fn new(label: Arc<Label>) -> Self;
    fn declared(&self) -> &Arc<Label>;
}

macro_rules! label_methods {
    ($($type:ident $is_edge:literal)*) => {$(
        impl AnyLabel for $type {}

        impl Handle for $type {
            const IS_EDGE: bool = $is_edge;

            fn new(label: Arc<Label>) -> Self {
                Self(label)
            }

            fn declared(&self) -> &Arc<Label> {
                &self.0
            }
        }

        impl $type {
            /// The label's name.
            pub fn name(&self) -> &str {
                &self.0.name
            }

            /// The names of its key properties, in the declared order.
            pub fn key_names(&self) -> &[String] {
                &self.0.key_names
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($type)).field(&self.0.name).field(&self.0.key_names).finish()
            }
        }
    )*};
}

label_methods!(VertexLabel false EdgeLabel true);

/// So a call that takes several labels takes one.
impl AsRef<[EdgeLabel]> for EdgeLabel {
    fn as_ref(&self) -> &[EdgeLabel] {
        std::slice::from_ref(self)
    }
}
