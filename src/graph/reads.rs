//! The reads of `GraphTx` and `Graph`.

use super::{Graph, GraphTx};
use crate::database::Risk;
use crate::db::{Call, Step};
use crate::error::Result;
use crate::value::{EdgeKey, EdgeLabel, GraphId, Identity, Key, VertexKey};
use crate::write::{Adjacent, Direction, Lookup, Stored, adjacent_call, read_adjacent};

impl GraphTx<'_> {
    /// The vertex with this key, if it exists.
    pub async fn vertex(&mut self, key: &VertexKey) -> Result<Option<Stored>> {
        Ok(self.look_up("vertex", Lookup::new(&self.graph.id, [key])).await?.pop().flatten())
    }

    /// The edge with this key, if it exists.
    pub async fn edge(&mut self, key: &EdgeKey) -> Result<Option<Stored>> {
        Ok(self.look_up("edge", Lookup::new(&self.graph.id, [key])).await?.pop().flatten())
    }

    /// The vertex of each key, in their order and in one round trip.
    pub async fn vertices(&mut self, keys: &[VertexKey]) -> Result<Vec<Option<Stored>>> {
        self.look_up("vertices", Lookup::new(&self.graph.id, keys)).await
    }

    /// The edge of each key, in their order and in one round trip.
    pub async fn edges(&mut self, keys: &[EdgeKey]) -> Result<Vec<Option<Stored>>> {
        self.look_up("edges", Lookup::new(&self.graph.id, keys)).await
    }

    /// The vertex's edges under `label`, oldest first, each with the vertex at its other end.
    pub async fn edges_of(
        &mut self,
        vertex: &VertexKey,
        label: &EdgeLabel,
        direction: Direction,
    ) -> Result<Vec<Adjacent>> {
        let operation = self.graph.operation("edges_of");
        operation.record("label", label.name());
        let read = async {
            let (vertex, call) = plan_edges_of(&self.graph.id, vertex, label, direction)?;
            read_adjacent(vertex, &label.0, &self.call(&call).await?)
        };
        operation.run(read).await
    }

    /// Holds the keys until the transaction ends, and returns what each holds now.
    ///
    /// No client can change their entities meanwhile, and no guarded writer a vertex's edges. Use it
    /// to read, modify and write with no lost update. The claims are taken in lock order, so
    /// take all that you need in one call. To mix vertex and edge keys, convert them to [`Key`].
    ///
    /// ```
    /// # use graph_once::*;
    /// # use serde_json::json;
    /// # async fn example(tx: &mut GraphTx<'_>, page: VertexKey) -> Result<()> {
    /// let stored = tx.lock([&page]).await?.remove(0);
    /// let visits = stored.and_then(|page| page.properties["visits"].as_i64()).unwrap_or(0);
    /// tx.upsert_vertex(&page, json!({"visits": visits + 1})).await?;
    /// # Ok(()) }
    /// ```
    pub fn lock(
        &mut self,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> impl Future<Output = Result<Vec<Option<Stored>>>> {
        let lookup = Lookup::new(&self.graph.id, keys).map(|lookup| lookup.locking(&self.graph.engine().settings));
        self.look_up("lock", lookup)
    }

    async fn look_up(&mut self, name: &'static str, lookup: Result<Lookup>) -> Result<Vec<Option<Stored>>> {
        let operation = self.graph.operation(name);
        let read = async {
            let lookup = lookup?;
            operation.record("label", lookup.only_label());
            let steps: Vec<_> = lookup.steps().collect();
            let wait = self.graph.engine().settings.wait;
            let risk = if lookup.is_locking() { Risk::Waiting(wait) } else { Risk::None };
            lookup.results(&self.run(&steps, risk).await?)
        };
        operation.run(read).await
    }
}

impl Graph {
    /// The vertex with this key, if it exists.
    pub async fn vertex(&self, key: &VertexKey) -> Result<Option<Stored>> {
        Ok(self.look_up("vertex", Lookup::new(&self.id, [key])).await?.pop().flatten())
    }

    /// The edge with this key, if it exists.
    pub async fn edge(&self, key: &EdgeKey) -> Result<Option<Stored>> {
        Ok(self.look_up("edge", Lookup::new(&self.id, [key])).await?.pop().flatten())
    }

    /// The vertex of each key, in their order, in one round trip and all of one moment.
    pub async fn vertices(&self, keys: &[VertexKey]) -> Result<Vec<Option<Stored>>> {
        self.look_up("vertices", Lookup::new(&self.id, keys)).await
    }

    /// The edge of each key, in their order, in one round trip and all of one moment.
    pub async fn edges(&self, keys: &[EdgeKey]) -> Result<Vec<Option<Stored>>> {
        self.look_up("edges", Lookup::new(&self.id, keys)).await
    }

    /// The vertex's edges under `label`, oldest first, each with the vertex at its other end.
    pub async fn edges_of(&self, vertex: &VertexKey, label: &EdgeLabel, direction: Direction) -> Result<Vec<Adjacent>> {
        let operation = self.operation("edges_of");
        operation.record("label", label.name());
        let read = async {
            let (vertex, call) = plan_edges_of(&self.id, vertex, label, direction)?;
            read_adjacent(vertex, &label.0, &self.engine().read(&[Step::Call(&call)]).await?.pop().unwrap_or_default())
        };
        operation.run(read).await
    }

    async fn look_up(&self, name: &'static str, lookup: Result<Lookup>) -> Result<Vec<Option<Stored>>> {
        let operation = self.operation(name);
        let read = async {
            let lookup = lookup?;
            operation.record("label", lookup.only_label());
            let steps: Vec<_> = lookup.steps().collect();
            lookup.results(&self.engine().read(&steps).await?)
        };
        operation.run(read).await
    }
}

fn plan_edges_of<'k>(
    graph: &GraphId,
    vertex: &'k VertexKey,
    label: &EdgeLabel,
    direction: Direction,
) -> Result<(&'k Identity, Call)> {
    let vertex = vertex.identity_in(graph)?;
    label.0.check_graph(graph)?;
    Ok((vertex, adjacent_call(vertex, &label.0, direction)))
}
