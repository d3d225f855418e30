//! The user's own Cypher.

use std::sync::Arc;

use postgres_types::Type;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cypher_text::{Outline, dollar_quote, outline};
use super::{Graph, GraphTx};
use crate::db::{Call, Rows, Step};
use crate::error::{Error, Result};
use crate::value::{Agtype, GraphId, encode_object, from_json, name, to_json};

/// One row of a Cypher query.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    columns: Arc<[String]>,
    values: Vec<Agtype>,
}

/// A column's place from 0, or its name: the alias, or else the expression as the query has it.
pub trait Column: std::fmt::Display {
    /// Where it is among `columns`.
    fn place(&self, columns: &[String]) -> Option<usize>;
}

impl Column for usize {
    fn place(&self, _: &[String]) -> Option<usize> {
        Some(*self)
    }
}

impl Column for &str {
    fn place(&self, columns: &[String]) -> Option<usize> {
        columns.iter().position(|name| name == self)
    }
}

impl Row {
    /// Reads one column as your own type, or as a [`Vertex`](crate::Vertex) or an [`Edge`](crate::Edge).
    pub fn get<T: DeserializeOwned>(&self, column: impl Column) -> Result<T> {
        let value = column.place(&self.columns).and_then(|place| self.values.get(place));
        value.ok_or_else(|| Error::invalid(format!("there is no column {column} among {:?}", self.columns)))?.parse()
    }

    /// Reads the whole row as a struct whose fields are named like its columns.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let values = self.values.iter().map(|value| value.clone().into_json());
        from_json(self.columns.iter().cloned().zip(values).collect::<Value>())
    }

    /// The columns' names.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The values, exactly as AGE gave them.
    pub fn values(&self) -> &[Agtype] {
        &self.values
    }
}

struct Query {
    call: Call,
    outline: Outline,
}

impl Query {
    fn new(graph: &GraphId, query: &str, params: &impl Serialize) -> Result<Self> {
        name::check_no_nul("the query", query)?;
        let params = match to_json("the parameters", params)? {
            Value::Null => "{}".into(),
            Value::Object(map) => encode_object(&map)?,
            _ => return Err(Error::invalid("the parameters must be an object, or () for none")),
        };
        let outline = outline(query)?;
        // AGE wants a column even from a query that returns none.
        let list =
            |item: fn(usize) -> String| (0..outline.columns.len().max(1)).map(item).collect::<Vec<_>>().join(", ");
        let statement = format!(
            "SELECT ARRAY[{}] FROM cypher({}, {}, $1) AS ({})",
            list(|place| format!("textin(agtype_out(c{place}))")),
            name::quote_literal(&graph.name),
            dollar_quote(query),
            list(|place| format!("c{place} agtype")),
        );
        let call =
            Call::new("SELECT graph_once.run_cypher($1, $2)").bind(Type::TEXT, statement).bind(Type::TEXT, params);
        Ok(Self { call, outline })
    }

    fn rows(self, reply: &Rows) -> Result<Vec<Row>> {
        let columns: Arc<[String]> = self.outline.columns.into();
        let row = |row: &tokio_postgres::Row| {
            let texts: Vec<Option<&str>> = row.try_get(0)?;
            let values = texts.into_iter().map(|text| text.map_or(Ok(Agtype::Null), str::parse));
            Ok(Row { columns: columns.clone(), values: values.collect::<Result<_>>()? })
        };
        reply.0.iter().map(row).collect()
    }
}

impl GraphTx<'_> {
    /// Runs your own Cypher, with `params` bound to its `$names`. It takes no claim and emits no event.
    ///
    /// `params` is an object, or `()` for none.
    ///
    /// ```
    /// # use serde_json::json;
    /// # async fn example(tx: &mut graph_once::GraphTx<'_>) -> graph_once::Result<()> {
    /// for row in tx.cypher("MATCH (p:Person) WHERE p.born < $year RETURN p.name AS name", json!({"year": 1900})).await? {
    ///     println!("{}", row.get::<String>("name")?);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn cypher(&mut self, query: &str, params: impl Serialize) -> Result<Vec<Row>> {
        let (operation, query) = (self.graph.operation("cypher"), Query::new(&self.graph.id, query, &params));
        let run = async {
            let query = query?;
            if query.outline.may_write {
                self.note_unguarded_write();
            }
            self.note_traversal();
            let reply = self.call(&query.call).await?;
            query.rows(&reply)
        };
        operation.run(run).await
    }
}

impl Graph {
    /// [`GraphTx::cypher`] in a transaction of its own.
    pub async fn cypher(&self, query: &str, params: impl Serialize) -> Result<Vec<Row>> {
        let (engine, query) = (self.engine(), Query::new(&self.id, query, &params));
        let run = async {
            let query = query?;
            let (steps, written) = ([Step::Call(&query.call)], [&*self.id]);
            let mut replies = match query.outline.may_write {
                true => engine.retrying(|| engine.commit(&steps, &written, false)).await?,
                false => engine.read(&steps).await?,
            };
            query.rows(&replies.pop().unwrap_or_default())
        };
        self.operation("cypher").run(run).await
    }
}
