//! The single guarded writes of `GraphTx` and `Graph`.

use std::borrow::Borrow;

use serde::Serialize;

use super::{Graph, GraphTx};
use crate::error::{Error, Result};
use crate::telemetry::{Operation, count};
use crate::value::{EdgeKey, EdgeLabel, VertexKey};
use crate::write::{Keep, Target, Write, Written};

impl GraphTx<'_> {
    /// Creates the vertex, or merges `props` into it, once.
    ///
    /// With a plain key it applies once per key, for as long as that vertex exists. With
    /// `key.request(id)` it applies once per key and request id, for at least the retention
    /// time. A repeat gets the stored response with `replayed` set, and other props or options
    /// are [`KeyReused`](crate::ErrorKind::KeyReused).
    pub async fn upsert_vertex_once(
        &mut self,
        key: impl Into<Target<VertexKey>>,
        props: impl Serialize,
    ) -> Result<Written> {
        self.write_one("upsert_vertex_once", Write::upsert(key.into(), &props, Keep::Receipt)).await
    }

    /// Creates the vertex, or merges `props` into it, free of races. A top-level null removes that property.
    ///
    /// It keeps no receipt, so a repeat applies again.
    pub async fn upsert_vertex(&mut self, key: impl Into<Target<VertexKey>>, props: impl Serialize) -> Result<Written> {
        self.write_one("upsert_vertex", Write::upsert(key.into(), &props, Keep::Nothing)).await
    }

    /// Like [`upsert_edge`](Self::upsert_edge), once, as in [`upsert_vertex_once`](Self::upsert_vertex_once).
    pub async fn upsert_edge_once(
        &mut self,
        key: impl Into<Target<EdgeKey>>,
        props: impl Serialize,
    ) -> Result<Written> {
        self.write_one("upsert_edge_once", Write::upsert(key.into(), &props, Keep::Receipt)).await
    }

    /// Creates the edge, or merges `props` into it, free of races.
    ///
    /// Both endpoints must exist, unless the key has [`create_endpoints`](EdgeKey::create_endpoints).
    pub async fn upsert_edge(&mut self, key: impl Into<Target<EdgeKey>>, props: impl Serialize) -> Result<Written> {
        self.write_one("upsert_edge", Write::upsert(key.into(), &props, Keep::Nothing)).await
    }

    /// Deletes the vertex and all of its edges. If there is none, the outcome is `Absent`.
    pub async fn delete_vertex(&mut self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("delete_vertex", Write::delete(key.into(), Keep::Nothing)).await
    }

    /// Like [`delete_vertex`](Self::delete_vertex), once per key and request id. It needs `key.request(id)`.
    pub async fn delete_vertex_once(&mut self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("delete_vertex_once", Write::delete(key.into(), Keep::Receipt)).await
    }

    /// Deletes the edge. If there is none, the outcome is `Absent`.
    pub async fn delete_edge(&mut self, key: impl Into<Target<EdgeKey>>) -> Result<Written> {
        self.write_one("delete_edge", Write::delete(key.into(), Keep::Nothing)).await
    }

    /// Like [`delete_edge`](Self::delete_edge), once per key and request id. It needs `key.request(id)`.
    pub async fn delete_edge_once(&mut self, key: impl Into<Target<EdgeKey>>) -> Result<Written> {
        self.write_one("delete_edge_once", Write::delete(key.into(), Keep::Receipt)).await
    }

    /// Deletes the vertex and its edges, and removes their values from receipts, events, dead letters and repairs.
    ///
    /// It does the second also where the vertex was deleted before. A repeat of an earlier `_once` write then
    /// writes nothing, and has the outcome `Erased`.
    pub async fn erase_vertex(&mut self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("erase_vertex", Write::erase(key.into(), Keep::Nothing)).await
    }

    /// Like [`erase_vertex`](Self::erase_vertex), once per key and request id. It needs `key.request(id)`.
    pub async fn erase_vertex_once(&mut self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("erase_vertex_once", Write::erase(key.into(), Keep::Receipt)).await
    }

    /// Moves the edges and properties of `from` to `into`, and removes `from`. It answers with `into`.
    ///
    /// `into` wins where both have a property, and so does its edge where two become one. If `into` is absent,
    /// `from` takes its key and keeps its own id. If `from` is absent, the outcome is `Absent`.
    pub async fn merge_vertices(&mut self, from: impl Into<Target<VertexKey>>, into: &VertexKey) -> Result<Written> {
        self.write_one("merge_vertices", Write::merge(from.into(), into, Keep::Nothing)).await
    }

    /// Like [`merge_vertices`](Self::merge_vertices), once per key and request id. It needs `key.request(id)`.
    pub async fn merge_vertices_once(
        &mut self,
        from: impl Into<Target<VertexKey>>,
        into: &VertexKey,
    ) -> Result<Written> {
        self.write_one("merge_vertices_once", Write::merge(from.into(), into, Keep::Receipt)).await
    }

    /// Makes these the vertex's only outgoing edges of `label`, each given by its end and its props.
    ///
    /// Each is an upsert, whose props hold the label's key properties if it has any. The answer has the vertex's id
    /// and version, and is `Updated` if any edge changed.
    ///
    /// ```
    /// # use graph_once::*;
    /// # use serde_json::json;
    /// # async fn example(tx: &mut GraphTx<'_>, host: VertexKey, team: VertexKey, owned_by: EdgeLabel) -> Result<()> {
    /// tx.set_edges(&host, &owned_by, [(&team, json!({"since": 2024}))]).await?;
    /// tx.set_edges(&host, &owned_by, Vec::<(VertexKey, Properties)>::new()).await?;
    /// # Ok(()) }
    /// ```
    pub fn set_edges(
        &mut self,
        vertex: impl Into<Target<VertexKey>>,
        label: &EdgeLabel,
        edges: impl IntoIterator<Item = (impl Borrow<VertexKey>, impl Serialize)>,
    ) -> impl Future<Output = Result<Written>> {
        self.write_one("set_edges", Write::set_edges(vertex.into(), label, edges, Keep::Nothing))
    }

    /// Like [`set_edges`](Self::set_edges), once per key and request id. It needs `key.request(id)`.
    pub fn set_edges_once(
        &mut self,
        vertex: impl Into<Target<VertexKey>>,
        label: &EdgeLabel,
        edges: impl IntoIterator<Item = (impl Borrow<VertexKey>, impl Serialize)>,
    ) -> impl Future<Output = Result<Written>> {
        self.write_one("set_edges_once", Write::set_edges(vertex.into(), label, edges, Keep::Receipt))
    }

    async fn write_one(&mut self, name: &'static str, write: Result<Write>) -> Result<Written> {
        let operation = self.graph.operation(name);
        let send = async {
            let write = admit(write, &self.graph, &operation)?;
            let result = self.send_each(&[&write], self.graph.wait_for(&[&write])).await?.pop();
            result
                .ok_or_else(|| Error::decode("the server gave no answer"))?
                .inspect(|written| report(written, &operation))
        };
        operation.run(send).await
    }
}

/// Single writes that arrive together share a commit, which changes no result.
impl Graph {
    /// [`GraphTx::upsert_vertex_once`], committed by itself.
    pub async fn upsert_vertex_once(
        &self,
        key: impl Into<Target<VertexKey>>,
        props: impl Serialize,
    ) -> Result<Written> {
        self.write_one("upsert_vertex_once", Write::upsert(key.into(), &props, Keep::Receipt)).await
    }

    /// [`GraphTx::upsert_vertex`], committed by itself.
    pub async fn upsert_vertex(&self, key: impl Into<Target<VertexKey>>, props: impl Serialize) -> Result<Written> {
        self.write_one("upsert_vertex", Write::upsert(key.into(), &props, Keep::Nothing)).await
    }

    /// [`GraphTx::upsert_edge_once`], committed by itself.
    pub async fn upsert_edge_once(&self, key: impl Into<Target<EdgeKey>>, props: impl Serialize) -> Result<Written> {
        self.write_one("upsert_edge_once", Write::upsert(key.into(), &props, Keep::Receipt)).await
    }

    /// [`GraphTx::upsert_edge`], committed by itself.
    pub async fn upsert_edge(&self, key: impl Into<Target<EdgeKey>>, props: impl Serialize) -> Result<Written> {
        self.write_one("upsert_edge", Write::upsert(key.into(), &props, Keep::Nothing)).await
    }

    /// [`GraphTx::delete_vertex`], committed by itself.
    pub async fn delete_vertex(&self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("delete_vertex", Write::delete(key.into(), Keep::Nothing)).await
    }

    /// [`GraphTx::delete_vertex_once`], committed by itself.
    pub async fn delete_vertex_once(&self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("delete_vertex_once", Write::delete(key.into(), Keep::Receipt)).await
    }

    /// [`GraphTx::delete_edge`], committed by itself.
    pub async fn delete_edge(&self, key: impl Into<Target<EdgeKey>>) -> Result<Written> {
        self.write_one("delete_edge", Write::delete(key.into(), Keep::Nothing)).await
    }

    /// [`GraphTx::delete_edge_once`], committed by itself.
    pub async fn delete_edge_once(&self, key: impl Into<Target<EdgeKey>>) -> Result<Written> {
        self.write_one("delete_edge_once", Write::delete(key.into(), Keep::Receipt)).await
    }

    /// [`GraphTx::erase_vertex`], committed by itself.
    pub async fn erase_vertex(&self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("erase_vertex", Write::erase(key.into(), Keep::Nothing)).await
    }

    /// [`GraphTx::erase_vertex_once`], committed by itself.
    pub async fn erase_vertex_once(&self, key: impl Into<Target<VertexKey>>) -> Result<Written> {
        self.write_one("erase_vertex_once", Write::erase(key.into(), Keep::Receipt)).await
    }

    /// [`GraphTx::merge_vertices`], committed by itself.
    pub async fn merge_vertices(&self, from: impl Into<Target<VertexKey>>, into: &VertexKey) -> Result<Written> {
        self.write_one("merge_vertices", Write::merge(from.into(), into, Keep::Nothing)).await
    }

    /// [`GraphTx::merge_vertices_once`], committed by itself.
    pub async fn merge_vertices_once(&self, from: impl Into<Target<VertexKey>>, into: &VertexKey) -> Result<Written> {
        self.write_one("merge_vertices_once", Write::merge(from.into(), into, Keep::Receipt)).await
    }

    /// [`GraphTx::set_edges`], committed by itself.
    pub fn set_edges(
        &self,
        vertex: impl Into<Target<VertexKey>>,
        label: &EdgeLabel,
        edges: impl IntoIterator<Item = (impl Borrow<VertexKey>, impl Serialize)>,
    ) -> impl Future<Output = Result<Written>> {
        self.write_one("set_edges", Write::set_edges(vertex.into(), label, edges, Keep::Nothing))
    }

    /// [`GraphTx::set_edges_once`], committed by itself.
    pub fn set_edges_once(
        &self,
        vertex: impl Into<Target<VertexKey>>,
        label: &EdgeLabel,
        edges: impl IntoIterator<Item = (impl Borrow<VertexKey>, impl Serialize)>,
    ) -> impl Future<Output = Result<Written>> {
        self.write_one("set_edges_once", Write::set_edges(vertex.into(), label, edges, Keep::Receipt))
    }

    async fn write_one(&self, name: &'static str, write: Result<Write>) -> Result<Written> {
        let operation = self.operation(name);
        let send = async {
            let write = admit(write, self, &operation)?;
            self.services.tasks().committer.submit(write).await.inspect(|written| report(written, &operation))
        };
        operation.run(send).await
    }
}

/// The write, if it is valid and for this graph.
fn admit(write: Result<Write>, graph: &Graph, operation: &Operation) -> Result<Write> {
    let write = write?;
    operation.record("label", &*write.key.label.name);
    write.key.label.check_graph(&graph.id)?;
    Ok(write)
}

fn report(written: &Written, operation: &Operation) {
    operation.record("outcome", written.outcome.as_str());
    operation.record("replayed", written.replayed);
    count_write(written);
}

pub(super) fn count_write(written: &Written) {
    let outcome = if written.replayed { "replayed" } else { written.outcome.as_str() };
    count!("graph_once_writes_total", 1, "label" => written.label.clone(), "outcome" => outcome);
}
