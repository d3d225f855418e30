//! What people send today, each in its best honest form.

use std::collections::HashMap;

use bytes::BytesMut;
use postgres_types::{IsNull, ToSql, Type, to_sql_checked};
use serde_json::{Value, json};
use tokio_postgres::{Client, Statement};

use crate::data::{Item, Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Baseline {
    Recipe,
    TunedRecipe,
    LockedMerge,
    BareMerge,
    OnConflict,
    PlainTable,
}

/// JSON text, bound as agtype or jsonb. Both are the byte 1 and then the text.
#[derive(Debug)]
struct Text(String);

impl ToSql for Text {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        out.extend_from_slice(&[1]);
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

fn key_index(shape: Shape, of: &str) -> String {
    let part = |name| format!("(textin(agtype_out(agtype_object_field({of}, '{name}')))) COLLATE \"C\"");
    shape.key_names().iter().map(part).collect::<Vec<_>>().join(", ")
}

impl Baseline {
    pub fn name(self) -> &'static str {
        match self {
            Self::Recipe => "recipe",
            Self::TunedRecipe => "tuned recipe",
            Self::LockedMerge => "locked merge",
            Self::BareMerge => "bare merge",
            Self::OnConflict => "on conflict",
            Self::PlainTable => "plain table",
        }
    }

    /// Makes the graph `graph`, with the labels `V` and `E`, `count` vertices and the right indexes.
    pub async fn install(self, client: &Client, graph: &str, shape: Shape, count: u64, is_old_age: bool) {
        let tables = match self {
            Self::PlainTable => format!(
                r#"CREATE SCHEMA {graph}; CREATE TABLE {graph}."V" (id bigserial PRIMARY KEY, properties jsonb)"#
            ),
            _ => format!(
                "SELECT create_graph('{graph}'); SELECT create_vlabel('{graph}', 'V'); SELECT create_elabel('{graph}', 'E')"
            ),
        };
        client.batch_execute(&tables).await.unwrap();
        let insert = format!(r#"INSERT INTO {graph}."V" (properties) SELECT unnest($1::{}[])"#, self.value_type());
        for start in (0..count).step_by(2000) {
            let rows: Vec<_> =
                (start..count.min(start + 2000)).map(|number| Text(shape.vertex(number, 0).to_string())).collect();
            client.execute(&insert, &[&rows]).await.unwrap();
        }
        let mut indexes = vec![match self {
            Self::PlainTable => format!(r#"UNIQUE INDEX ON {graph}."V" ({})"#, self.conflict_target(shape)),
            Self::OnConflict => format!(
                r#"UNIQUE INDEX ON {graph}."V" ({}); CREATE UNIQUE INDEX ON {graph}."E" (start_id, end_id)"#,
                self.conflict_target(shape)
            ),
            _ => format!(
                r#"INDEX ON {graph}."V" USING gin (properties) WITH (fastupdate = off); CREATE INDEX ON {graph}."E" (id); CREATE INDEX ON {graph}."E" (start_id, end_id)"#
            ),
        }];
        if is_old_age && self != Self::PlainTable {
            indexes.extend(
                [("V", "id"), ("E", "start_id"), ("E", "end_id")]
                    .map(|(table, column)| format!(r#"INDEX ON {graph}."{table}" ({column})"#)),
            );
        }
        let indexes: String = indexes.iter().map(|index| format!("CREATE {index};")).collect();
        let requests = format!(
            "CREATE TABLE {graph}.requests (id text PRIMARY KEY, state text DEFAULT 'running', response text, done_at timestamptz);
             CREATE TABLE {graph}.payloads (id text PRIMARY KEY, day date, response text)"
        );
        client.batch_execute(&format!("SET maintenance_work_mem = '1GB'; {indexes} {requests}")).await.unwrap();
    }

    fn value_type(self) -> &'static str {
        if self == Self::PlainTable { "jsonb" } else { "agtype" }
    }

    fn conflict_target(self, shape: Shape) -> String {
        match self {
            Self::PlainTable => {
                shape.key_names().iter().map(|name| format!("(properties ->> '{name}')")).collect::<Vec<_>>().join(", ")
            }
            _ => key_index(shape, "properties"),
        }
    }
}

/// One connection of a baseline.
pub struct Connection {
    baseline: Baseline,
    graph: String,
    shape: Shape,
    is_old_age: bool,
    client: Client,
    agtype: Type,
    prepared: HashMap<(&'static str, bool), Statement>,
}

impl Connection {
    pub async fn new(baseline: Baseline, url: &str, graph: &str, shape: Shape, is_old_age: bool) -> Self {
        let client = crate::harness::client(url).await;
        // A plan made while a table was small would stay a scan.
        let scans_off = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off";
        client.batch_execute(scans_off).await.unwrap();
        let agtype = client.prepare("SELECT $1::agtype").await.unwrap().params()[0].clone();
        Self { baseline, graph: graph.into(), shape, is_old_age, client, agtype, prepared: HashMap::new() }
    }

    /// Runs the prepared statement `name`, and gives its first value if that is text.
    async fn run(&mut self, name: &'static str, is_batch: bool, values: &[&(dyn ToSql + Sync)]) -> Option<String> {
        if !self.prepared.contains_key(&(name, is_batch)) {
            let statement = self.client.prepare(&self.sql(name, is_batch)).await.unwrap();
            self.prepared.insert((name, is_batch), statement);
        }
        let rows = self.client.query(&self.prepared[&(name, is_batch)], values).await.unwrap();
        rows.first().and_then(|row| row.try_get(0).ok())
    }

    fn sql(&self, name: &str, is_batch: bool) -> String {
        let Self { graph, shape, baseline, .. } = self;
        let (rows, row) = if is_batch { ("UNWIND $rows AS r", "r.") } else { ("", "$") };
        let pattern = |of: &str| {
            let parts: Vec<_> = shape.key_names().iter().map(|name| format!("{name}: {row}{of}{name}")).collect();
            format!(":V {{{}}}", parts.join(", "))
        };
        // Before 1.6, SET takes no map.
        let set = match self.is_old_age {
            true => format!(
                "SET {}",
                ["name", "score", "active", "stamp"].map(|name| format!("n.{name} = {row}p.{name}")).join(", ")
            ),
            false => format!("WITH n, {row}p AS p SET n += p"),
        };
        let cypher = |query: String| {
            format!("SELECT textin(agtype_out(n)) FROM cypher('{graph}', $$ {rows} {query} $$, $1) AS (n agtype)")
        };
        let returned = if is_batch { "id(n)" } else { "n" };
        let id_of =
            |side| format!(r#"(SELECT id FROM {graph}."V" WHERE {} = {side})"#, key_index(*shape, "properties"));
        match name {
            "begin" => "BEGIN".into(),
            "commit" => "COMMIT".into(),
            "lock" => "SELECT pg_advisory_xact_lock(hashtext($1))".into(),
            "claim" => format!("INSERT INTO {graph}.requests (id) VALUES ($1) ON CONFLICT DO NOTHING RETURNING id"),
            "complete" => {
                format!("UPDATE {graph}.requests SET state = 'done', response = $2, done_at = now() WHERE id = $1")
            }
            "payload" => format!("INSERT INTO {graph}.payloads VALUES ($1, current_date, $2)"),
            "count" => cypher(format!("MATCH (n{}) RETURN count(n)", pattern(""))),
            "create" => cypher(format!("CREATE (n{}) {set} RETURN n", pattern(""))),
            "update" => cypher(format!("MATCH (n{}) {set} RETURN n", pattern(""))),
            "merge" => cypher(format!("MERGE (n{}) {set} RETURN {returned}", pattern(""))),
            "merge edge" => cypher(format!(
                "MATCH (a{}) MATCH (b{}) MERGE (a)-[n:E]->(b) SET n.weight = 1 RETURN {returned}",
                pattern("a."),
                pattern("b.")
            )),
            "insert" => format!(
                r#"INSERT INTO {graph}."V" AS v (properties) {} ON CONFLICT ({}) DO UPDATE SET properties = v.properties || excluded.properties RETURNING id"#,
                if is_batch { format!("SELECT unnest($1::{}[])", baseline.value_type()) } else { "VALUES ($1)".into() },
                baseline.conflict_target(*shape)
            ),
            "insert edge" => format!(
                r#"INSERT INTO {graph}."E" AS e (start_id, end_id, properties) SELECT {}, {}, p FROM unnest($1::text[], $2::text[], $3::agtype[]) r (a, b, p)
                   ON CONFLICT (start_id, end_id) DO UPDATE SET properties = e.properties || excluded.properties RETURNING id"#,
                id_of("a"),
                id_of("b")
            ),
            _ => unreachable!("no statement {name}"),
        }
    }

    fn row(&self, item: Item) -> Value {
        match item {
            Item::Edge { from, to } => json!({"a": self.shape.key(from), "b": self.shape.key(to)}),
            Item::Vertex { number, stamp } => {
                let mut row = self.shape.key(number);
                row["p"] = self.shape.vertex(number, stamp);
                row
            }
        }
    }

    /// Writes vertices or edges, not both.
    pub async fn write(&mut self, items: &[Item], request: &str) {
        if matches!(self.baseline, Baseline::OnConflict | Baseline::PlainTable) {
            return self.insert(items).await;
        }
        let is_batch = items.len() > 1;
        let rows = || items.iter().map(|&item| self.row(item)).collect::<Vec<_>>();
        let values = Text(if is_batch { json!({"rows": rows()}) } else { self.row(items[0]) }.to_string());
        let (merge, entity) = match items[0] {
            Item::Vertex { number, .. } => ("merge", number.to_string()),
            Item::Edge { from, to } => ("merge edge", format!("{from} {to}")),
        };
        match self.baseline {
            Baseline::Recipe => self.recipe(values, request).await,
            Baseline::BareMerge => drop(self.run(merge, is_batch, &[&values]).await),
            baseline => {
                let is_locked = baseline == Baseline::LockedMerge;
                self.run("begin", false, &[]).await;
                self.run(
                    if is_locked { "lock" } else { "claim" },
                    false,
                    &[&if is_locked { &entity } else { request }],
                )
                .await;
                let response = self.run(merge, false, &[&values]).await;
                if !is_locked {
                    self.run("complete", false, &[&request, &response]).await;
                }
                self.run("commit", false, &[]).await;
            }
        }
    }

    async fn insert(&mut self, items: &[Item]) {
        let (mut starts, mut ends, mut props) = (Vec::new(), Vec::new(), Vec::new());
        for &item in items {
            props.push(Text(match item {
                Item::Vertex { number, stamp } => self.shape.vertex(number, stamp).to_string(),
                Item::Edge { from, to } => {
                    starts.push(self.shape.key(from)["k"].to_string());
                    ends.push(self.shape.key(to)["k"].to_string());
                    json!({"weight": 1}).to_string()
                }
            }));
        }
        match (&props[..], starts.is_empty()) {
            ([one], true) => self.run("insert", false, &[one]).await,
            (_, true) => self.run("insert", true, &[&props]).await,
            (_, false) => self.run("insert edge", true, &[&starts, &ends, &props]).await,
        };
    }

    /// Ten statements, none of them prepared.
    async fn recipe(&self, values: Text, request: &str) {
        let run = async |sql: &str, values: &[(&(dyn ToSql + Sync), Type)]| -> Option<String> {
            self.client.query_typed(sql, values).await.unwrap().first().and_then(|row| row.try_get(0).ok())
        };
        let (cypher, id) = ([(&values as _, self.agtype.clone())], (&request as _, Type::TEXT));
        run("BEGIN", &[]).await;
        run("SHOW transaction_isolation", &[]).await;
        run(&self.sql("claim", false), std::slice::from_ref(&id)).await;
        let is_new = run(&self.sql("count", false), &cypher).await.as_deref() == Some("0");
        let response = run(&self.sql(if is_new { "create" } else { "update" }, false), &cypher).await;
        run("SHOW transaction_isolation", &[]).await;
        run("SELECT current_date::text", &[]).await;
        run(&self.sql("payload", false), &[id.clone(), (&response, Type::TEXT)]).await;
        run(&self.sql("complete", false), &[id, (&"", Type::TEXT)]).await;
        run("COMMIT", &[]).await;
    }
}
