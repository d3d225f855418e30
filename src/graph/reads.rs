//! The reads of `GraphTx` and `Graph`.

use super::tx::Risk;
use super::{Graph, GraphTx};
use crate::db::{Rows, Step};
use crate::error::Result;
use crate::value::{EdgeKey, EdgeLabel, Key, VertexKey};
use crate::write::{Adjacent, Direction, Lookup, Stored, adjacent_call, read_adjacent};

macro_rules! reads {
    ($receiver:ty) => {
        /// The vertex with this key, if it exists.
        pub async fn vertex(self: $receiver, key: &VertexKey) -> Result<Option<Stored>> {
            let lookup = Lookup::new(&self.graph().id, [key]);
            Ok(self.look_up("vertex", lookup).await?.pop().flatten())
        }

        /// The edge with this key, if it exists.
        pub async fn edge(self: $receiver, key: &EdgeKey) -> Result<Option<Stored>> {
            let lookup = Lookup::new(&self.graph().id, [key]);
            Ok(self.look_up("edge", lookup).await?.pop().flatten())
        }

        /// The vertex of each key, in their order and in one round trip. On a `Graph`, all are of one moment.
        pub async fn vertices(self: $receiver, keys: &[VertexKey]) -> Result<Vec<Option<Stored>>> {
            let lookup = Lookup::new(&self.graph().id, keys);
            self.look_up("vertices", lookup).await
        }

        /// The edge of each key, in their order and in one round trip. On a `Graph`, all are of one moment.
        pub async fn edges(self: $receiver, keys: &[EdgeKey]) -> Result<Vec<Option<Stored>>> {
            let lookup = Lookup::new(&self.graph().id, keys);
            self.look_up("edges", lookup).await
        }

        /// The vertex's edges under `label`, oldest first, each with the vertex at its other end.
        pub async fn edges_of(
            self: $receiver,
            vertex: &VertexKey,
            label: &EdgeLabel,
            direction: Direction,
        ) -> Result<Vec<Adjacent>> {
            let operation = self.graph().operation("edges_of");
            operation.record("label", label.name());
            let read = async {
                let vertex = vertex.identity_in(&self.graph().id)?;
                label.0.check_graph(&self.graph().id)?;
                let call = adjacent_call(vertex, &label.0, direction);
                read_adjacent(vertex, &self.read(&[Step::Call(&call)], false).await?.pop().unwrap_or_default())
            };
            operation.run(read).await
        }

        async fn look_up(self: $receiver, name: &'static str, lookup: Result<Lookup>) -> Result<Vec<Option<Stored>>> {
            let operation = self.graph().operation(name);
            let read = async {
                let lookup = lookup?;
                operation.record("label", lookup.only_label());
                lookup.results(&self.read(&lookup.steps().collect::<Vec<_>>(), lookup.is_locking()).await?)
            };
            operation.run(read).await
        }
    };
}

impl GraphTx<'_> {
    reads!(&mut Self);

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

    async fn read(&mut self, steps: &[Step<'_>], is_locking: bool) -> Result<Vec<Rows>> {
        let wait = self.graph.engine().settings.wait;
        self.run(steps, if is_locking { Risk::Waiting(wait) } else { Risk::None }).await
    }
}

impl Graph {
    reads!(&Self);

    async fn read(&self, steps: &[Step<'_>], _: bool) -> Result<Vec<Rows>> {
        self.engine().read(steps).await
    }
}
