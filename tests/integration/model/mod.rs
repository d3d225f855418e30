//! The same histories give the model's results, from Rust and from SQL, however they are sent and whatever the tables are like.

mod events;
mod operation;
mod reads;
mod reference;
mod rust;
mod snapshots;
mod sql;

use std::collections::BTreeMap;

use fastrand::Rng;
use graph_once::{EdgeKey, EdgeLabel, ErrorKind, Graph, VertexKey, VertexLabel};

use self::operation::{Action, Entity, Operation, Response, Vertex, any_operation};
use self::reference::Model;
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

impl Labels {
    fn vertex(&self, (label, key): Vertex) -> VertexKey {
        self.vertices[label].key(key)
    }

    fn key(&self, entity: Entity) -> Result<VertexKey, EdgeKey> {
        match entity {
            Entity::Vertex(it) => Ok(self.vertex(it)),
            Entity::Edge { label, from, to, .. } => {
                Err(self.edges[label].key_with(&self.vertex(from), &self.vertex(to), entity.key_props()))
            }
        }
    }

    fn name(&self, entity: Entity) -> &str {
        match entity {
            Entity::Vertex((label, _)) => self.vertices[label].name(),
            Entity::Edge { label, .. } => self.edges[label].name(),
        }
    }
}

/// What the labels are like.
#[derive(Clone, Copy, Default)]
struct Setting<'a> {
    /// Run for each `LABEL`.
    shape: &'a str,
    /// On the property `c` of vertices.
    unique: Option<Unique>,
    has_events: bool,
}

impl<'a> Setting<'a> {
    fn shaped(shape: &'a str) -> Self {
        Self { shape, ..Self::default() }
    }

    /// A policy hides the receipts of entities that are gone, which the model does not know.
    fn keeps_receipts(self) -> bool {
        !self.shape.contains("POLICY")
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unique {
    Declared,
    OwnIndex,
}

async fn declare(world: &World, setting: Setting<'_>) -> Labels {
    let (graph, mut vertices, mut edges) = (&world.graph, Vec::new(), Vec::new());
    for name in ["A", "B"] {
        let label = graph.vertex_label(name, ["k"]).change_events(setting.has_events);
        vertices
            .push(if setting.unique == Some(Unique::Declared) { label.unique(["c"]) } else { label }.await.unwrap());
        if setting.unique == Some(Unique::OwnIndex) {
            let value = "textin(agtype_out(agtype_object_field(properties, 'c')))";
            world.execute(&format!(r#"CREATE UNIQUE INDEX ON social."{name}" ({value})"#)).await;
        }
    }
    for label in
        [graph.edge_label("PLAIN"), graph.edge_label("BOTH").undirected(), graph.edge_label("KEYED").keyed_by(["k"])]
    {
        edges.push(label.change_events(setting.has_events).await.unwrap());
    }
    for label in ["A", "B", "PLAIN", "BOTH", "KEYED"] {
        world.execute(&setting.shape.replace("LABEL", &format!(r#"social."{label}""#))).await;
    }
    Labels { vertices: vertices.try_into().unwrap(), edges: edges.try_into().unwrap() }
}

/// Keeps those whose results do not depend on the order in which a group takes different entities.
fn keep_commuting(operations: &mut Vec<Operation>, setting: Setting<'_>) {
    let is_vertex = |it: &Operation| matches!(it.entity, Entity::Vertex(_));
    let reaches_others =
        |it: &Operation| it.content.action != Action::Delete || (is_vertex(it) && setting.unique.is_some());
    let kind = |it: &Operation| (is_vertex(it), it.content.create_endpoints);
    let first = operations[0].clone();
    if reaches_others(&first) {
        operations.retain(|it| it.entity == first.entity);
    } else {
        operations.retain(|it| kind(it) == kind(&first) && !reaches_others(it));
    }
}

/// One result for each operation. A batch that is refused has only that error, and the place of its write.
type Sent = (Vec<Result<Response, ErrorKind>>, Option<usize>);

/// How often each interface met each result.
type Seen = BTreeMap<(&'static str, &'static str), u64>;

fn any_round(rng: &mut Rng, history: &mut Vec<Operation>, most: u8) -> Vec<Operation> {
    let mut operations = Vec::new();
    for _ in 0..rng.u8(1..most) {
        let repeat = history.iter().rev().nth(rng.usize(..12)).filter(|_| rng.u8(..4) == 0).cloned();
        // An erasure is often followed by a late retry.
        let erased = history.last().filter(|it| it.content.action == Action::Erase).map(|it| it.entity);
        let was_erased = |it: &&Operation| it.is_once && it.content.props.is_some() && Some(it.entity) == erased;
        let repeat = repeat.or_else(|| history.iter().rfind(was_erased).cloned());
        history.push(repeat.unwrap_or_else(|| any_operation(rng, history.len() as i64)));
        operations.extend(history.last().cloned());
    }
    operations
}

/// Gives the number of changes to rows that were committed.
async fn run(world: &World, labels: &Labels, seed: u64, setting: Setting<'_>, seen: &mut Seen) -> i64 {
    let (graph, client) = (&world.graph, sql::connect(world).await);
    let ours = "graph_once.claims, graph_once.receipts, graph_once.former_ids, graph_once.messages";
    world.execute(&format!("TRUNCATE social._ag_label_vertex, social._ag_label_edge, {ours}")).await;
    let (mut rng, mut model, mut history) = (Rng::with_seed(seed), Model::default(), Vec::new());
    model.has_unique_key = setting.unique.is_some();

    for round in 0..25 {
        let way = rng.choice(WAYS).unwrap();
        let interface = if matches!(way, Way::Sql | Way::SqlBatch) { "SQL" } else { "Rust" };
        let is_atomic = matches!(way, Way::Batch | Way::BatchInTx | Way::SqlBatch);
        let mut operations = any_round(&mut rng, &mut history, if is_atomic { 5 } else { 20 });
        if !setting.keeps_receipts() {
            operations.iter_mut().for_each(|operation| (operation.is_once, operation.request) = (false, None));
        }
        if setting.unique.is_some() {
            operations.iter_mut().for_each(Operation::compete_for_unique_value);
        }
        if way == Way::Grouped {
            keep_commuting(&mut operations, setting);
        }
        let (operations, before) = (&operations, model.clone());
        let mut expected: Vec<_> = operations.iter().map(|operation| model.apply(operation)).collect();
        let refused = expected.iter().position(Result::is_err).filter(|_| is_atomic);
        if let Some(index) = refused {
            (model, expected) = (before.clone(), vec![expected[index].clone()]);
        }

        let (results, refused_at) = match way {
            Way::Sql => (sql::call_each(&client, labels, operations).await, None),
            Way::SqlBatch => sql::write(&client, labels, operations).await,
            _ => rust::send(graph, labels, way, operations).await,
        };
        assert_eq!((results.len(), refused_at), (expected.len(), refused), "seed {seed}, round {round}, {way:?}");
        for (index, (result, expected)) in results.into_iter().zip(expected).enumerate() {
            assert_eq!(result, expected, "seed {seed}, round {round}, {way:?}, write {index}: {:?}", operations[index]);
            let is_plain_replay = |it: &Response| it.3 && it.0 != graph_once::Outcome::Erased;
            let name = expected
                .map_or_else(ErrorKind::as_str, |it| if is_plain_replay(&it) { "replayed" } else { it.0.as_str() });
            *seen.entry((interface, name)).or_default() += 1;
        }
        if round % 4 == 2 {
            let client = (interface == "SQL").then_some(&client);
            let (removed, spared) = snapshots::take_one(world, client, labels, &mut model, &mut rng).await;
            for (name, count) in [("removed", removed), ("spared", spared)].into_iter().filter(|it| it.1 > 0) {
                *seen.entry((interface, name)).or_default() += count;
            }
        }
        if setting.has_events {
            let has_erased = operations.iter().any(|operation| operation.content.action == Action::Erase);
            events::assert_events_lead(world, labels, &before, &model, has_erased).await;
        }
        if round % 12 == 0 {
            reads::assert_same_graph(world, &client, labels, &model).await;
        }
        if setting.unique == Some(Unique::Declared) {
            reads::assert_found_by_unique_key(world, &client, labels, &model).await;
        }
    }
    model.row_changes
}

/// Runs the same histories in any world.
async fn assert_agrees(world: &World, setting: Setting<'_>) -> i64 {
    let (labels, mut seen, mut changes) = (declare(world, setting).await, Seen::new(), 0);
    for seed in 0..10 {
        changes += run(world, &labels, seed, setting, &mut seen).await;
    }
    let mut due = "created updated unchanged stale deleted absent merged removed spared \
                   missing_endpoint version_conflict invalid_input"
        .to_owned();
    due.extend(setting.keeps_receipts().then_some(" replayed erased key_reused"));
    due.extend(setting.unique.map(|_| " not_unique"));
    for name in due.split(' ') {
        assert!(
            ["Rust", "SQL"].iter().all(|&interface| seen.contains_key(&(interface, name))),
            "no {name} in {seen:?}"
        );
    }
    changes
}

#[tokio::test]
async fn every_writer_agrees_with_the_model() {
    for world in World::for_each_writer().await {
        assert_agrees(&world, Setting::default()).await;
    }
}

#[tokio::test]
async fn so_do_labels_with_a_unique_key_and_with_events_which_lead_to_the_same_graph() {
    assert_agrees(&World::new().await, Setting { shape: "", unique: Some(Unique::Declared), has_events: true }).await;
}

#[tokio::test]
async fn so_do_tables_with_a_unique_index_of_their_owner() {
    assert_agrees(&World::new().await, Setting { unique: Some(Unique::OwnIndex), ..Setting::default() }).await;
}

#[tokio::test]
async fn so_do_tables_with_a_check_and_with_columns_named_like_our_variables() {
    let names = "n key keys claims stored wanted other version part ids starts ends fits vertex outgoing t e label home \
         writer size sent row_id side kept";
    let columns: String = names.split(' ').map(|name| format!(", ADD {name} integer NOT NULL DEFAULT 7")).collect();
    let shape = format!("ALTER TABLE LABEL ADD CHECK (agtype_object_field(properties, 'z') IS NULL){columns}");
    assert_agrees(&World::new().await, Setting::shaped(&shape)).await;
}

#[tokio::test]
async fn so_do_tables_with_triggers_which_see_every_change() {
    let world = World::new().await;
    world.execute("CREATE TABLE fired ()").await;
    let count = "BEGIN INSERT INTO fired DEFAULT VALUES; RETURN NULL; END";
    world.execute(&format!("CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS '{count}'")).await;
    let shape = "CREATE TRIGGER own AFTER INSERT OR UPDATE OR DELETE ON LABEL FOR EACH ROW EXECUTE FUNCTION fire()";
    assert_eq!(assert_agrees(&world, Setting::shaped(shape)).await, world.rows_in("fired").await);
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
    assert_agrees(&world, Setting::default()).await;
    assert_eq!(world.graph.cypher(r"RETURN 'a\\b'", ()).await.unwrap()[0].get::<String>(0).unwrap(), r"a\b");
    world.graph.sweep().await.unwrap();
}

#[tokio::test]
async fn so_do_tables_under_a_row_policy_that_hides_nothing() {
    let shape = "ALTER TABLE LABEL ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; \
                 CREATE POLICY own ON LABEL USING (agtype_object_field(properties, 'z') IS NULL)";
    assert_agrees(&World::new().await, Setting::shaped(shape)).await;
}
