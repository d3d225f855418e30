//! The same histories give the model's results, from Rust and from SQL, however they are sent and whatever the tables are like.

mod reference;
mod sql;

use std::collections::BTreeMap;

use fastrand::Rng;
use futures_util::future::join_all;
use graph_once::{Batch, EdgeKey, EdgeLabel, Error, ErrorKind, Graph, VertexKey, VertexLabel, Written};
use serde_json::json;
use tokio_postgres::Client;

use self::reference::{Entity, Model, Operation, Props, Response, Vertex, any_operation};
use crate::support::World;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Alone,
    InTx,
    Grouped,
    Each,
    EachInTx,
    Batch,
    BatchInTx,
    Sql,
    SqlBatch,
}

/// SQL comes twice, since it has fewer ways.
const WAYS: [Way; 11] = {
    use Way::*;
    [Alone, InTx, Grouped, Each, EachInTx, Batch, BatchInTx, Sql, SqlBatch, Sql, SqlBatch]
};

struct Labels {
    vertices: [VertexLabel; 2],
    edges: [EdgeLabel; 3],
}

/// Applies an operation's options to its key, and hands it to the method of `$to` that it names.
macro_rules! dispatch {
    ($labels:expr, $operation:expr, $to:expr $(, $await:tt)?) => {
        match $labels.key($operation.entity) {
            Ok(key) => dispatch!(@ key.into(), VertexKey, $operation, $to, upsert_vertex upsert_vertex_once delete_vertex delete_vertex_once $(, $await)?),
            Err(key) => {
                let target = if $operation.content.create_endpoints { key.create_endpoints() } else { key.into() };
                dispatch!(@ target, EdgeKey, $operation, $to, upsert_edge upsert_edge_once delete_edge delete_edge_once $(, $await)?)
            }
        }
    };
    (@ $target:expr, $key:ty, $operation:expr, $to:expr, $upsert:ident $upsert_once:ident $delete:ident $delete_once:ident $(, $await:tt)?) => {{
        let (mut target, Operation { content, is_once, request, .. }): (graph_once::Target<$key>, _) = ($target, $operation);
        target = request.iter().fold(target, |it, id| it.request(id.to_string()));
        target = content.on_create.iter().fold(target, |it, props| it.on_create(props));
        target = content.expected_version.into_iter().fold(target, |it, version| it.expect_version(version));
        target = content.position.into_iter().fold(target, |it, position| it.position(position));
        target = if content.replace && content.position.is_none() { target.replace() } else { target };
        target = if content.first_write_wins { target.first_write_wins() } else { target };
        match (&content.props, is_once) {
            (Some(props), false) => $to.$upsert(target, props)$(.$await)?,
            (Some(props), true) => $to.$upsert_once(target, props)$(.$await)?,
            (None, false) => $to.$delete(target)$(.$await)?,
            (None, true) => $to.$delete_once(target)$(.$await)?,
        }
    }};
}

impl Labels {
    fn key(&self, entity: Entity) -> Result<VertexKey, EdgeKey> {
        let vertex = |(label, key): Vertex| self.vertices[label].key(key);
        match entity {
            Entity::Vertex(it) => Ok(vertex(it)),
            Entity::Edge { label, from, to, .. } => {
                Err(self.edges[label].key_with(&vertex(from), &vertex(to), entity.key_props()))
            }
        }
    }
}

fn response(result: Result<Written, Error>) -> Result<Response, ErrorKind> {
    let written = result.map_err(|error| if error.sqlstate().is_some() { panic!("{error}") } else { error.kind() })?;
    assert_eq!(written.id.is_some(), written.version > 0);
    Ok((written.outcome, written.version, Props::clone(&written.properties), written.replayed))
}

async fn assert_same_graph(world: &World, client: &Client, labels: &Labels, model: &Model) {
    let vertex = |(label, key): Vertex| json!([labels.vertices[label].name(), key]);
    let mut expected = Vec::new();
    for (&entity, state) in &model.entities {
        let stored = match labels.key(entity) {
            Ok(key) => world.graph.vertex(&key).await,
            Err(key) => world.graph.edge(&key).await,
        };
        let stored = stored.unwrap().map(|it| (Props::clone(&it.properties), it.version));
        assert_eq!(stored, state.props.clone().map(|props| (props, state.version)), "{entity:?}");
        assert_eq!(sql::read(client, labels, entity).await, stored, "{entity:?}");
        expected.extend(state.props.as_ref().map(|props| match entity {
            Entity::Vertex(it) => json!([vertex(it), props]),
            Entity::Edge { label, from, to, .. } => {
                json!([vertex(from), labels.edges[label].name(), vertex(to), props])
            }
        }));
    }
    let mut found = world.cypher("MATCH (n) RETURN [[label(n), n.k], properties(n)]").await;
    found.extend(
        world.cypher("MATCH (a)-[e]->(b) RETURN [[label(a), a.k], label(e), [label(b), b.k], properties(e)]").await,
    );
    assert_eq!((found.len(), world.dangling_edges().await), (expected.len(), 0));
    assert!(expected.iter().all(|entity| found.contains(entity)), "{found:?} is not {expected:?}");
}

async fn declare(graph: &Graph) -> Labels {
    let edges =
        [graph.edge_label("PLAIN"), graph.edge_label("BOTH").undirected(), graph.edge_label("KEYED").keyed_by(["k"])];
    Labels {
        vertices: [graph.vertex_label("A", ["k"]).await.unwrap(), graph.vertex_label("B", ["k"]).await.unwrap()],
        edges: futures_util::future::try_join_all(edges.map(IntoFuture::into_future))
            .await
            .unwrap()
            .try_into()
            .unwrap(),
    }
}

/// Keeps those whose results do not depend on the order in which a group takes different entities.
fn keep_commuting(operations: &mut Vec<Operation>) {
    let kind = |it: &Operation| (matches!(it.entity, Entity::Vertex(_)), it.content.create_endpoints);
    let first = kind(&operations[0]);
    operations.retain(|operation| kind(operation) == first);
}

/// One result for each operation. A batch that is refused has only that error, and the place of its write.
type Sent = (Vec<Result<Response, ErrorKind>>, Option<usize>);

async fn send_from_rust(graph: &Graph, labels: &Labels, way: Way, operations: &[Operation]) -> Sent {
    let mut batch = Batch::new();
    for operation in operations {
        dispatch!(labels, operation, batch);
    }
    let mut tx = graph.begin().await.unwrap();
    tx.sql().batch_execute("SELECT").await.unwrap();
    let mut results = Vec::new();
    match way {
        Way::Alone => {
            for operation in operations {
                results.push(dispatch!(labels, operation, graph, await));
            }
        }
        Way::InTx => {
            for operation in operations {
                results.push(dispatch!(labels, operation, tx, await));
            }
        }
        // On one thread, all are queued before any is sent.
        Way::Grouped => results = join_all(operations.iter().map(async |it| dispatch!(labels, it, graph, await))).await,
        Way::Each => results = graph.write_each(&batch).await.unwrap(),
        Way::EachInTx => results = tx.write_each(&batch).await.unwrap(),
        _ => {
            let all = if way == Way::Batch { graph.write(&batch).await } else { tx.write(&batch).await };
            results = all.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect());
        }
    }
    tx.commit().await.unwrap();
    let refused_at = results[0].as_ref().err().and_then(Error::write_index);
    (results.into_iter().map(response).collect(), refused_at)
}

/// Gives the number of changes that were committed.
async fn run(world: &World, labels: &Labels, seed: u64, keeps_receipts: bool, seen: &mut BTreeMap<String, u32>) -> i64 {
    let (graph, client) = (&world.graph, sql::connect(world).await);
    world
        .execute("TRUNCATE social._ag_label_vertex, social._ag_label_edge, graph_once.claims, graph_once.receipts")
        .await;
    let (mut rng, mut model, mut history) = (Rng::with_seed(seed), Model::default(), Vec::<Operation>::new());

    for round in 0..25 {
        let way = rng.choice(WAYS).unwrap();
        let is_atomic = matches!(way, Way::Batch | Way::BatchInTx | Way::SqlBatch);
        let mut operations = Vec::new();
        for _ in 0..rng.u8(1..if is_atomic { 5 } else { 20 }) {
            let repeat = history.iter().rev().nth(rng.usize(..6)).filter(|_| rng.u8(..4) == 0).cloned();
            history.push(repeat.unwrap_or_else(|| any_operation(&mut rng, history.len() as i64)));
            operations.extend(history.last().cloned());
        }
        if !keeps_receipts {
            operations.iter_mut().for_each(|operation| (operation.is_once, operation.request) = (false, None));
        }
        if way == Way::Grouped {
            keep_commuting(&mut operations);
        }
        let (operations, before) = (&operations, model.clone());
        let mut expected: Vec<_> = operations.iter().map(|operation| model.apply(operation)).collect();
        let refused = expected.iter().position(Result::is_err).filter(|_| is_atomic);
        if let Some(index) = refused {
            (model, expected) = (before, vec![expected[index].clone()]);
        }

        let (results, refused_at) = match way {
            Way::Sql => (sql::call_each(&client, labels, operations).await, None),
            Way::SqlBatch => sql::write(&client, labels, operations).await,
            _ => send_from_rust(graph, labels, way, operations).await,
        };
        assert_eq!((results.len(), refused_at), (expected.len(), refused), "seed {seed}, round {round}, {way:?}");
        for (index, (result, expected)) in results.into_iter().zip(expected).enumerate() {
            assert_eq!(result, expected, "seed {seed}, round {round}, {way:?}, write {index} of {operations:#?}");
            let name = expected.map_or_else(|kind| kind.as_str(), |it| if it.3 { "replayed" } else { it.0.as_str() });
            let interface = if matches!(way, Way::Sql | Way::SqlBatch) { "SQL" } else { "Rust" };
            *seen.entry(format!("{name} from {interface}")).or_default() += 1;
        }
        if round % 8 == 0 {
            assert_same_graph(world, &client, labels, &model).await;
        }
    }
    model.entities.values().map(|state| state.version).sum()
}

/// Runs the same histories in any world, after `shape` for each `LABEL`.
async fn assert_agrees(world: &World, shape: &str) -> i64 {
    // A policy hides the receipts of entities that are gone, which the model does not know.
    let keeps_receipts = !shape.contains("POLICY");
    let (labels, mut seen, mut changes) = (declare(&world.graph).await, BTreeMap::new(), 0);
    for label in ["A", "B", "PLAIN", "BOTH", "KEYED"] {
        world.execute(&shape.replace("LABEL", &format!(r#"social."{label}""#))).await;
    }
    for seed in 0..10 {
        changes += run(world, &labels, seed, keeps_receipts, &mut seen).await;
    }
    assert_eq!(
        seen.len(),
        if keeps_receipts { 20 } else { 16 },
        "each interface must meet six outcomes, three refusals and replays: {seen:?}"
    );
    changes
}

#[tokio::test]
async fn every_writer_agrees_with_the_model() {
    for world in World::for_each_writer().await {
        assert_agrees(&world, "").await;
    }
}

#[tokio::test]
async fn so_do_tables_with_a_check_and_with_columns_named_like_our_variables() {
    let names =
        "n key keys claims stored wanted other version part ids starts ends fits vertex outgoing t e label home";
    let columns: String = names.split(' ').map(|name| format!(", ADD {name} integer NOT NULL DEFAULT 7")).collect();
    let shape = format!("ALTER TABLE LABEL ADD CHECK (agtype_object_field(properties, 'z') IS NULL){columns}");
    assert_agrees(&World::new().await, &shape).await;
}

#[tokio::test]
async fn so_do_tables_with_triggers_which_see_every_change() {
    let world = World::new().await;
    world.execute("CREATE TABLE fired ()").await;
    let count = "BEGIN INSERT INTO fired DEFAULT VALUES; RETURN NULL; END";
    world.execute(&format!("CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS '{count}'")).await;
    let shape = "CREATE TRIGGER own AFTER INSERT OR UPDATE OR DELETE ON LABEL FOR EACH ROW EXECUTE FUNCTION fire()";
    assert_eq!(assert_agrees(&world, shape).await, world.rows_in("fired").await);
}

#[tokio::test]
async fn so_does_a_role_with_unusual_settings() {
    let mut world = World::new().await;
    for setting in [
        "standard_conforming_strings = off",
        "backslash_quote = off",
        "array_nulls = off",
        "transform_null_equals = on",
        "quote_all_identifiers = on",
        "extra_float_digits = -5",
        "search_path = ''",
        "bytea_output = escape",
        "datestyle = 'SQL, DMY'",
        "intervalstyle = sql_standard",
        "statement_timeout = '1h'",
        "plan_cache_mode = force_custom_plan",
        "default_transaction_isolation = serializable",
    ] {
        world.execute(&format!("ALTER ROLE CURRENT_USER SET {setting}")).await;
    }
    world.graph = Graph::connect(world.database.url(), "social").await.unwrap();
    assert_agrees(&world, "").await;
    assert_eq!(world.graph.cypher(r"RETURN 'a\\b'", ()).await.unwrap()[0].get::<String>(0).unwrap(), r"a\b");
    world.graph.sweep().await.unwrap();
}

#[tokio::test]
async fn so_do_tables_under_a_row_policy_that_hides_nothing() {
    let shape = "ALTER TABLE LABEL ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; \
                 CREATE POLICY own ON LABEL USING (agtype_object_field(properties, 'z') IS NULL)";
    assert_agrees(&World::new().await, shape).await;
}
