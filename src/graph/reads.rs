//! The reads of `GraphTx` and `Graph`.

use serde::Serialize;

use super::{Graph, GraphTx, query};
use crate::database::Risk;
use crate::error::Result;
use crate::log::Entity;
use crate::value::{AnyLabel, EdgeKey, EdgeLabel, Key, VertexKey, VertexLabel};
use crate::write::{Adjacent, Lookup, Reach, Stored};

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

    /// The vertex that has these props, which are those of a [unique key](crate::Declare::unique).
    pub async fn vertex_by(&mut self, label: &VertexLabel, props: impl Serialize) -> Result<Option<Stored>> {
        self.ask("vertex_by", query::vertex_by(&self.graph.id, label, &props)).await
    }

    /// The edges of one vertex or of several, each with the vertex at its other end.
    ///
    /// `labels` is one or several, or none for every declared one. The edges come in the order of the vertices,
    /// and under one label oldest first.
    ///
    /// ```
    /// # use graph_once::*;
    /// # async fn example(tx: &mut GraphTx<'_>, ada: VertexKey, bob: VertexKey, knows: EdgeLabel) -> Result<()> {
    /// let friends = tx.edges_of(&ada, &knows, Direction::Outgoing).await?;
    /// let around = tx.edges_of(&[ada, bob], &[], Direction::Both.limit(50).neighbor_keys_only()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn edges_of(
        &mut self,
        vertices: &(impl AsRef<[VertexKey]> + ?Sized),
        labels: &(impl AsRef<[EdgeLabel]> + ?Sized),
        reach: impl Into<Reach>,
    ) -> Result<Vec<Adjacent>> {
        self.ask("edges_of", query::edges_of(&self.graph.id, vertices.as_ref(), labels.as_ref(), reach.into())).await
    }

    /// A page of the label's entities, in the order of their ids. Only the page after the last is empty.
    ///
    /// ```
    /// # use graph_once::*;
    /// # async fn example(tx: &mut GraphTx<'_>, people: VertexLabel) -> Result<()> {
    /// let mut page = tx.scan(&people, None, 1000).await?;
    /// while let Some(last) = page.last() {
    ///     page = tx.scan(&people, Some(last.id), 1000).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn scan(&mut self, label: &impl AnyLabel, after: Option<i64>, page_size: usize) -> Result<Vec<Stored>> {
        self.ask("scan", query::scan(&self.graph.id, label.declared(), after, page_size)).await
    }

    /// How many entities the label has. It reads them all.
    pub async fn count(&mut self, label: &impl AnyLabel) -> Result<u64> {
        self.ask("count", query::count(&self.graph.id, label.declared())).await
    }

    /// The key of this graph's copy of a vertex that a change event calls [erased](Entity::is_erased).
    ///
    /// The event has only a digest of the key, so this reads the whole label, and then this graph's events.
    pub async fn find_erased(&mut self, label: &VertexLabel, erased: &Entity) -> Result<Option<VertexKey>> {
        self.ask("find_erased", query::find_erased(&self.graph.id, label, erased)).await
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

    /// [`GraphTx::vertex_by`], outside any transaction.
    pub async fn vertex_by(&self, label: &VertexLabel, props: impl Serialize) -> Result<Option<Stored>> {
        self.ask("vertex_by", query::vertex_by(&self.id, label, &props)).await
    }

    /// [`GraphTx::edges_of`], outside any transaction.
    pub async fn edges_of(
        &self,
        vertices: &(impl AsRef<[VertexKey]> + ?Sized),
        labels: &(impl AsRef<[EdgeLabel]> + ?Sized),
        reach: impl Into<Reach>,
    ) -> Result<Vec<Adjacent>> {
        self.ask("edges_of", query::edges_of(&self.id, vertices.as_ref(), labels.as_ref(), reach.into())).await
    }

    /// [`GraphTx::scan`], outside any transaction.
    pub async fn scan(&self, label: &impl AnyLabel, after: Option<i64>, page_size: usize) -> Result<Vec<Stored>> {
        self.ask("scan", query::scan(&self.id, label.declared(), after, page_size)).await
    }

    /// [`GraphTx::count`], outside any transaction.
    pub async fn count(&self, label: &impl AnyLabel) -> Result<u64> {
        self.ask("count", query::count(&self.id, label.declared())).await
    }

    /// [`GraphTx::find_erased`], outside any transaction.
    pub async fn find_erased(&self, label: &VertexLabel, erased: &Entity) -> Result<Option<VertexKey>> {
        self.ask("find_erased", query::find_erased(&self.id, label, erased)).await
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
