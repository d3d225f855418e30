//! Binding a query and running it.

use std::sync::Arc;

use postgres_types::Type;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Row;
use super::text::{Outline, dollar_quote, outline};
use crate::database::Risk;
use crate::db::{Call, Rows, Step};
use crate::error::{Error, Result};
use crate::graph::{Graph, GraphTx};
use crate::value::{Agtype, GraphId, encode_object, name, to_json};

struct Query<'a> {
    text: &'a str,
    /// How many characters of the statement come before the text.
    offset: usize,
    call: Call,
    columns: Arc<[String]>,
    may_write: bool,
}

impl<'a> Query<'a> {
    fn new(graph: &GraphId, text: &'a str, params: &impl Serialize) -> Result<Self> {
        name::check_no_nul("the query", text)?;
        let params = match to_json("the parameters", params)? {
            Value::Null => Map::new(),
            Value::Object(map) => map,
            _ => return Err(Error::invalid("the parameters must be an object, or () for none")),
        };
        let Outline { body, explain, columns, parameters, may_write } = outline(text)?;
        // AGE would take it for null, and so remove a property that is set to it.
        if let Some(missing) = parameters.iter().find(|&&name| !params.contains_key(name)) {
            let given: Vec<_> = params.keys().collect();
            return Err(Error::invalid(format!(
                "the query uses ${missing}, which is not among the parameters {given:?}"
            )));
        }

        // AGE wants a column even from a query that returns none.
        let list = |item: fn(usize) -> String| (0..columns.len().max(1)).map(item).collect::<Vec<_>>().join(", ");
        let quote = dollar_quote(&body);
        let head = format!(
            "{} SELECT ARRAY[{}] FROM cypher({}, {quote}",
            explain.as_deref().unwrap_or_default(),
            list(|place| format!("textin(agtype_out(c{place}))")),
            name::quote_literal(&graph.name),
        );
        // The line break keeps the query's last characters from joining the quote.
        let statement = format!("{head}{body}\n{quote}, $1) AS ({})", list(|place| format!("c{place} agtype")));
        let call = Call::new("SELECT graph_once.run_cypher($1, $2, $3)")
            .bind(Type::TEXT, statement)
            .bind(Type::TEXT, encode_object(&params)?)
            .bind(Type::BOOL, explain.is_some());
        let columns = if explain.is_some() { vec!["QUERY PLAN".into()] } else { columns };
        Ok(Self { text, offset: head.chars().count(), call, columns: columns.into(), may_write })
    }

    /// Adds where in the text the server found fault.
    fn locate(&self, error: Error) -> Error {
        let Some(before) = error.position().and_then(|position| (position as usize).checked_sub(self.offset + 1))
        else {
            return error;
        };
        let before: String = self.text.chars().take(before).collect();
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        error.with_remark(&format!("at line {line}, column {column} of the query"))
    }

    async fn run_in(&self, tx: &mut GraphTx<'_>) -> Result<Rows> {
        if self.may_write {
            tx.note_unguarded_write();
        }
        tx.note_traversal();
        tx.call_with(Risk::Crashing, &self.call).await
    }

    fn rows(&self, reply: Result<Rows>) -> Result<Vec<Row>> {
        let row = |row: &crate::db::Row| {
            let texts: Vec<Option<&str>> = row.try_get(0)?;
            let values = texts.into_iter().map(|text| text.map_or(Ok(Agtype::Null), str::parse));
            Ok(Row { columns: self.columns.clone(), values: values.collect::<Result<_>>()? })
        };
        reply.map_err(|error| self.locate(error))?.0.iter().map(row).collect()
    }
}

impl GraphTx<'_> {
    /// Runs your own Cypher, with `params` bound to its `$names`. It takes no claim and emits no event.
    ///
    /// `params` is an object, or `()` for none. A `$name` that it lacks is an error.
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
            query.rows(query.run_in(self).await)
        };
        operation.run(run).await
    }
}

impl Graph {
    /// [`GraphTx::cypher`] in a transaction of its own.
    pub async fn cypher(&self, query: &str, params: impl Serialize) -> Result<Vec<Row>> {
        let (engine, query) = (self.engine(), Query::new(&self.id, query, &params));
        let run = async {
            let query = &query?;
            if query.may_write {
                let write = |mut tx, _| async move { (query.run_in(&mut tx).await, tx) };
                return query.rows(self.commit_alone(engine.settings.wait, write).await);
            }
            let read = || async { engine.db.session().await?.run_risky(&[Step::Call(&query.call)]).await };
            query.rows(engine.retrying(read).await.map(|mut replies| replies.pop().unwrap_or_default()))
        };
        self.operation("cypher").run(run).await
    }
}
