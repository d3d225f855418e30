//! The reads that are one statement, whether `Graph` or `GraphTx` sends it.

use std::sync::Arc;

use postgres_types::Type;
use serde::Serialize;
use serde_json::Value;

use super::{Graph, GraphTx};
use crate::db::{Call, Rows, Step};
use crate::error::{Error, Result};
use crate::log::Entity;
use crate::value::{EdgeLabel, GraphId, Label, VertexKey, VertexLabel, encode_object, from_json, to_object};
use crate::write::{Adjacent, Neighbors, Reach, Stored, read_stored};

const MAX_PAGE: usize = 10_000;

type ReadReply<T> = Box<dyn FnOnce(Rows) -> Result<T> + Send>;

pub(super) struct Query<T> {
    /// If it reads just one.
    label: Option<Arc<Label>>,
    call: Call,
    read_reply: ReadReply<T>,
}

impl<T> Query<T> {
    /// `sql` takes the graph's name and the label's id, and then what `bind` adds.
    fn of_label(
        graph: &GraphId,
        label: &Arc<Label>,
        sql: &'static str,
        bind: impl FnOnce(Call) -> Call,
        read_reply: impl FnOnce(Arc<Label>, Rows) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        label.check_graph(graph)?;
        let call = bind(Call::new(sql).bind(Type::TEXT, &graph.name).bind(Type::INT4, label.id));
        let own = label.clone();
        Ok(Self { label: Some(label.clone()), call, read_reply: Box::new(|reply| read_reply(own, reply)) })
    }
}

pub(super) fn edges_of(
    graph: &GraphId,
    vertices: &[VertexKey],
    labels: &[EdgeLabel],
    reach: Reach,
) -> Result<Query<Vec<Adjacent>>> {
    let (call, neighbors) = Neighbors::plan(graph, vertices, labels, reach)?;
    let label = if let [only] = labels { Some(only.0.clone()) } else { None };
    Ok(Query { label, call, read_reply: Box::new(move |reply| neighbors.results(&reply)) })
}

pub(super) fn scan(graph: &GraphId, label: &Arc<Label>, after: Option<i64>, size: usize) -> Result<Query<Vec<Stored>>> {
    if !(1..=MAX_PAGE).contains(&size) {
        return Err(Error::invalid("a page holds 1 to 10,000 entities"));
    }
    let bind = |call: Call| call.bind(Type::INT8, after).bind(Type::INT4, size as i32);
    Query::of_label(graph, label, "SELECT * FROM graph_once.read_page($1, $2, $3, $4)", bind, |label, reply| {
        reply.0.iter().map(|row| read_stored(row, &label)).collect()
    })
}

pub(super) fn count(graph: &GraphId, label: &Arc<Label>) -> Result<Query<u64>> {
    let read_reply = |_, reply: Rows| reply.value().map(i64::unsigned_abs);
    Query::of_label(graph, label, "SELECT graph_once.count_rows($1, $2)", |call| call, read_reply)
}

pub(super) fn vertex_by(graph: &GraphId, label: &VertexLabel, props: &impl Serialize) -> Result<Query<Option<Stored>>> {
    let props = to_object("a unique key", props)?;
    let (names, wanted) = (Vec::from_iter(props.keys().cloned()), encode_object(&props)?);
    let sent_names = names.clone();
    let bind = |call: Call| call.bind(Type::TEXT_ARRAY, sent_names).bind(Type::TEXT, wanted);
    let sql = "SELECT * FROM graph_once.read_by_unique_key($1, $2, to_jsonb($3), $4)";
    Query::of_label(graph, &label.0, sql, bind, move |label, reply| {
        let Some(row) = reply.0.first() else { return Ok(None) };
        if row.try_get::<_, Option<i64>>("id")?.is_none() {
            return Err(Error::invalid(format!(
                "{} has no unique key {names:?}: declare it with `unique`",
                label.name
            )));
        }
        read_stored(row, &label).map(Some)
    })
}

pub(super) fn find_erased(graph: &GraphId, label: &VertexLabel, erased: &Entity) -> Result<Query<Option<VertexKey>>> {
    let stand_in = erased.key.values().find_map(Value::as_str).filter(|_| erased.is_erased);
    let stand_in = stand_in.ok_or_else(|| Error::invalid("this entity was not erased: its key is in the event"))?;
    let bind = |call: Call| call.bind(Type::TEXT, stand_in);
    Query::of_label(graph, &label.0, "SELECT graph_once.find_erased($1, $2, $3)::text", bind, |label, reply| {
        let Some(values) = reply.value()? else { return Ok(None) };
        let values: Value = from_json(&mut serde_json::Deserializer::from_str(values))?;
        Ok(Some(VertexLabel(label).key(values)))
    })
}

impl GraphTx<'_> {
    pub(super) async fn ask<T>(&mut self, name: &'static str, query: Result<Query<T>>) -> Result<T> {
        let graph = self.graph.clone();
        graph.run_query(name, query, async |call| self.call(&call).await).await
    }
}

impl Graph {
    pub(super) async fn ask<T>(&self, name: &'static str, query: Result<Query<T>>) -> Result<T> {
        let send = async |call| Ok(self.engine().read(&[Step::Call(&call)]).await?.pop().unwrap_or_default());
        self.run_query(name, query, send).await
    }

    async fn run_query<T>(
        &self,
        name: &'static str,
        query: Result<Query<T>>,
        send: impl AsyncFnOnce(Call) -> Result<Rows>,
    ) -> Result<T> {
        let operation = self.operation(name);
        let read = async {
            let Query { label, call, read_reply } = query?;
            operation.record("label", label.as_ref().map(|label| &*label.name));
            read_reply(send(call).await?)
        };
        operation.run(read).await
    }
}
