//! The operations. Each follows from its id alone, so another process can repeat it.

use graph_once::log::Topic;
use graph_once::{EdgeLabel, Error, ErrorKind, Graph, Outcome, VertexLabel};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const KEYS: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// In one block: adds one to a counter, adds a ledger row and publishes a message.
    Count(u64),
    /// Writes its id to a vertex that is never deleted, so each version belongs to one operation.
    Register(u64),
    Create(u64),
    Delete(u64),
    Link(u64, u64),
    /// Expects a version that nothing has.
    Doomed,
}

impl Operation {
    pub fn of(id: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(id);
        let (a, b) = (rng.u64(..KEYS), rng.u64(..KEYS));
        match rng.u8(..16) {
            0..4 => Self::Count(a),
            4..8 => Self::Register(a),
            8..10 => Self::Create(a),
            10 => Self::Delete(a),
            11..15 => Self::Link(a, b),
            _ => Self::Doomed,
        }
    }
}

/// What a client was told in the end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Told {
    Counted(i64),
    Version(i64),
    Vertex(i64),
    Deleted(Option<i64>),
    /// The ids of its endpoints.
    Linked(i64, i64),
    Refused,
}

#[derive(Clone)]
pub struct Model {
    pub graph: Graph,
    pub counters: VertexLabel,
    pub tallies: VertexLabel,
    registers: VertexLabel,
    nodes: VertexLabel,
    links: EdgeLabel,
    pub topic: Topic,
}

impl Model {
    pub async fn declare(graph: Graph) -> Result<Self, Error> {
        Ok(Self {
            counters: graph.vertex_label("Counter", ["k"]).await?,
            tallies: graph.vertex_label("Tally", ["k"]).await?,
            registers: graph.vertex_label("Register", ["k"]).await?,
            nodes: graph.vertex_label("Node", ["k"]).await?,
            links: graph.edge_label("LINK").keyed_by(["op"]).await?,
            topic: graph.topic("counted").partitions(4).await?,
            graph,
        })
    }

    pub async fn guarded(&self, id: u64) -> Result<Told, Error> {
        let (graph, request, node) = (&self.graph, format!("op{id}"), |k: u64| self.nodes.key(k));
        let told = match Operation::of(id) {
            Operation::Count(k) => {
                let counted = graph.once("count", &request, &k, async |tx| {
                    let counter = self.counters.key(k);
                    let n =
                        tx.lock([&counter]).await?.remove(0).and_then(|it| it.properties["n"].as_i64()).unwrap_or(0)
                            + 1;
                    tx.upsert_vertex(&counter, json!({"n": n})).await?;
                    tx.sql().execute("INSERT INTO ledger VALUES ($1)", &[&request]).await?;
                    tx.publish(&self.topic, &k.to_string(), &request, (k, n)).await?;
                    Ok::<_, Error>(n)
                });
                counted.await.map(|once| Told::Counted(once.value))
            }
            Operation::Register(k) => graph
                .upsert_vertex_once(self.registers.key(k).request(&request), json!({"op": request}))
                .await
                .map(|it| Told::Version(it.version)),
            Operation::Create(k) => {
                let create = graph.transact(async |tx| {
                    tx.upsert_vertex_once(node(k).request(&request), json!({"op": request})).await
                });
                create.await.map(|written| Told::Vertex(written.id.unwrap()))
            }
            Operation::Delete(k) => graph
                .delete_vertex_once(node(k).request(request))
                .await
                .map(|it| Told::Deleted(it.id.filter(|_| it.outcome == Outcome::Deleted))),
            Operation::Link(a, b) => {
                let link = self.links.key_with(&node(a), &node(b), &request).request(&request);
                graph
                    .upsert_edge_once(link, json!({}))
                    .await
                    .map(|it| it.endpoints.map(|(start, end)| Told::Linked(start, end)).unwrap())
            }
            Operation::Doomed => {
                let doomed = self.registers.key(&request).request(&request).expect_version(7);
                graph.upsert_vertex_once(doomed, json!({})).await.map(|it| Told::Version(it.version))
            }
        };
        told.or_else(|error| match error.kind() {
            ErrorKind::MissingEndpoint | ErrorKind::VersionConflict => Ok(Told::Refused),
            _ => Err(error),
        })
    }

    /// The same graph writes in plain Cypher, to show that the checker can fail.
    pub async fn plain(&self, id: u64) -> Result<Told, Error> {
        let run = async |query: &str, a: u64, b: u64| -> Result<Vec<i64>, Error> {
            let rows = self.graph.cypher(query, json!({"a": a, "b": b, "op": format!("op{id}")})).await?;
            rows.first().map_or(Ok(Vec::new()), |row| row.get(0))
        };
        Ok(match Operation::of(id) {
            Operation::Register(k) => {
                let query = "MERGE (n:Register {k: $a}) SET n.op = $op, n.v = coalesce(n.v, 0) + 1 RETURN [n.v]";
                Told::Version(run(query, k, 0).await?[0])
            }
            Operation::Create(k) => {
                Told::Vertex(run("MERGE (n:Node {k: $a}) SET n.op = $op RETURN [id(n)]", k, 0).await?[0])
            }
            Operation::Delete(k) => Told::Deleted(
                run("MATCH (n:Node {k: $a}) WITH n, id(n) AS id DETACH DELETE n RETURN [id]", k, 0).await?.pop(),
            ),
            Operation::Link(a, b) => {
                let query =
                    "MATCH (a:Node {k: $a}), (b:Node {k: $b}) MERGE (a)-[:LINK {op: $op}]->(b) RETURN [id(a), id(b)]";
                run(query, a, b).await?.first_chunk().map_or(Told::Refused, |&[start, end]| Told::Linked(start, end))
            }
            Operation::Count(_) | Operation::Doomed => self.guarded(id).await?,
        })
    }
}
