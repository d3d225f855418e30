//! Declaring labels.

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Graph;
use crate::error::{Error, Result};
use crate::schema::{self, Declaration};
use crate::value::{AnyLabel, EdgeLabel, Label, Shape, VertexLabel};

/// A label's declaration. Await it to get the label.
///
/// The declaration lives in the database. Declaring a label in the same way again needs no DDL
/// right, and in another way is an error.
#[derive(Debug)]
#[must_use = "a label is declared when this is awaited"]
pub struct Declare<L> {
    pub(crate) graph: Graph,
    pub(crate) wanted: Declaration,
    label: PhantomData<L>,
}

fn names(key: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    key.into_iter().map(|name| name.as_ref().to_owned()).collect()
}

impl Graph {
    /// Declares a vertex label, whose `key` properties together name each vertex.
    ///
    /// ```
    /// # async fn example(graph: graph_once::Graph) -> graph_once::Result<()> {
    /// let people = graph.vertex_label("Person", ["email"]).await?;
    /// let seats = graph.vertex_label("Seat", ["flight", "number"]).match_index().await?;
    /// let (ada, seat) = (people.key("ada@example.org"), seats.key(("BA117", 14)));
    /// # Ok(()) }
    /// ```
    pub fn vertex_label(&self, name: &str, key: impl IntoIterator<Item = impl AsRef<str>>) -> Declare<VertexLabel> {
        self.declare(name, Shape::Vertex, names(key))
    }

    /// Declares an edge label. Unless it is given a key, it has one edge from any vertex to another.
    ///
    /// ```
    /// # async fn example(graph: graph_once::Graph) -> graph_once::Result<()> {
    /// let knows = graph.edge_label("KNOWS").undirected().await?;
    /// let paid = graph.edge_label("PAID").keyed_by(["invoice"]).await?;
    /// # Ok(()) }
    /// ```
    pub fn edge_label(&self, name: &str) -> Declare<EdgeLabel> {
        self.declare(name, Shape::Edge, Vec::new())
    }

    /// The label that is declared under this name, whatever its key. It is an error if there is none.
    ///
    /// ```
    /// # async fn example(graph: graph_once::Graph) -> graph_once::Result<()> {
    /// let people: graph_once::VertexLabel = graph.label("Person").await?;
    /// # Ok(()) }
    /// ```
    pub async fn label<L: AnyLabel>(&self, name: &str) -> Result<L> {
        let (operation, engine) = (self.operation("label"), self.engine());
        operation.record("label", name);
        let find = async {
            let label = schema::open_label(&engine.db, engine.server, &self.id, name).await?;
            if label.shape.is_edge() != L::IS_EDGE {
                let shape = label.shape.as_str();
                return Err(Error::setup(format!("{name} is declared as {shape}: ask for that kind of label")));
            }
            Ok(L::new(label))
        };
        operation.run(find).await
    }

    fn declare<L>(&self, name: &str, shape: Shape, key_names: Vec<String>) -> Declare<L> {
        let wanted = Declaration {
            name: name.into(),
            shape,
            key_names,
            unique_keys: Vec::new(),
            has_match_index: false,
            change_events: None,
        };
        Declare { graph: self.clone(), wanted, label: PhantomData }
    }
}

impl<L> Declare<L> {
    /// Turns the label's change events on or off, for every writer. Without this call they stay as they are.
    pub fn change_events(mut self, is_on: bool) -> Self {
        self.wanted.change_events = Some(is_on);
        self
    }

    /// Also builds the GIN index that your own `MATCH (n {name: $value})` needs. It slows writes.
    pub fn match_index(mut self) -> Self {
        self.wanted.has_match_index = true;
        self
    }

    async fn run(self, operation: &'static str) -> Result<Arc<Label>> {
        let Self { graph, wanted, .. } = self;
        let (operation, engine) = (graph.operation(operation), graph.engine());
        operation.record("label", &*wanted.name);
        operation.run(schema::declare(&engine.db, engine.server, &graph.id, &wanted)).await
    }
}

impl Declare<VertexLabel> {
    /// Adds a further key, which no two vertices may share. One that lacks any of these properties is free of it.
    ///
    /// A write that clashes is [`NotUnique`](crate::ErrorKind::NotUnique), and [`Graph::vertex_by`] reads by it.
    /// Without this call the label's unique keys stay as they are.
    ///
    /// ```
    /// # async fn example(graph: graph_once::Graph) -> graph_once::Result<()> {
    /// let people = graph.vertex_label("Person", ["id"]).unique(["email"]).await?;
    /// let ada = graph.vertex_by(&people, serde_json::json!({"email": "ada@example.org"})).await?;
    /// # Ok(()) }
    /// ```
    pub fn unique(mut self, properties: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut names = names(properties);
        names.sort();
        self.wanted.unique_keys.push(names);
        self
    }
}

impl Declare<EdgeLabel> {
    /// Makes these properties part of each edge's key, so two vertices can have several such edges.
    pub fn keyed_by(mut self, key: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.wanted.key_names = names(key);
        self
    }

    /// Makes `key(a, b)` and `key(b, a)` the same edge. It is stored from the lower key.
    pub fn undirected(mut self) -> Self {
        self.wanted.shape = Shape::UndirectedEdge;
        self
    }
}

impl IntoFuture for Declare<VertexLabel> {
    type Output = Result<VertexLabel>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.run("vertex_label").await.map(VertexLabel) })
    }
}

impl IntoFuture for Declare<EdgeLabel> {
    type Output = Result<EdgeLabel>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.run("edge_label").await.map(EdgeLabel) })
    }
}
