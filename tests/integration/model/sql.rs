//! The model's operations, as an SQL client sends them.

use graph_once::{ErrorKind, Outcome};
use serde_json::{Value, json};
use tokio_postgres::{Client, Row};

use super::operation::{Action, Entity, Operation, Props, Response};
use super::{Labels, Sent};
use crate::support::{World, bare_client};

const WRITTEN: &str = "SELECT id, outcome, version, replayed, properties::text";

/// With no search path of its own, and nothing loaded.
pub async fn connect(world: &World) -> Client {
    let client = bare_client(world.database.url()).await;
    // Whatever the role's default, since `delete_vertex` needs it.
    client.batch_execute("SET default_transaction_isolation = 'read committed'").await.unwrap();
    client
}

/// The arguments that name an entity, but for its key properties.
fn naming(labels: &Labels, entity: Entity) -> Value {
    match entity {
        Entity::Vertex((label, _)) => json!({"label": labels.vertices[label].name()}),
        Entity::Edge { label, from, to, .. } => json!({
            "label": labels.edges[label].name(),
            "start_label": labels.vertices[from.0].name(),
            "start_key": {"k": from.1},
            "end_label": labels.vertices[to.0].name(),
            "end_key": to.1,
        }),
    }
}

/// The name of the operation's function, and its arguments by name.
fn call(labels: &Labels, Operation { entity, content, is_once, request }: &Operation) -> (String, Value) {
    let mut arguments = naming(labels, *entity);
    let mut options = json!({"expect_version": content.expected_version, "position": content.position});
    let noun = if matches!(entity, Entity::Vertex(_)) { "vertex" } else { "edge" };
    let function = match (&content.props, &content.action) {
        (Some(props), _) => {
            arguments["props"] = entity.with_key(props).into();
            options["replace"] = (content.replace && content.position.is_none()).into();
            options["first_write_wins"] = content.first_write_wins.into();
            options["on_create"] = json!(content.on_create);
            for (option, name, value) in &content.adjustments {
                options[option][name] = value.clone();
            }
            format!("upsert_{noun}")
        }
        (_, Action::Delete | Action::Erase) => {
            arguments["key"] = entity.key_props().into();
            format!("{}_{noun}", if content.action == Action::Erase { "erase" } else { "delete" })
        }
        (_, Action::MergeInto((_, into))) => {
            (arguments["from_key"], arguments["into_key"]) = (entity.key_props().into(), json!([into]));
            "merge_vertices".into()
        }
        (_, Action::SetEdges { label, edges }) => {
            let listed = edges.iter().map(|(edge, props)| {
                let end = edge.endpoints()[1];
                json!({"end_label": labels.name(end), "end_key": end.key_props(), "props": edge.with_key(props)})
            });
            arguments = json!({
                "label": labels.edges[*label].name(),
                "start_label": labels.name(*entity),
                "start_key": entity.key_props(),
                "edges": listed.collect::<Value>(),
            });
            options["replace"] = content.replace.into();
            "set_edges".into()
        }
    };
    if content.create_endpoints {
        options["create_endpoints"] = true.into();
    }
    arguments["options"] = options;
    if *is_once {
        arguments["request"] = json!(request.map(|id| id.to_string()));
    }
    (function + if *is_once { "_once" } else { "" }, arguments)
}

pub fn batch_of(labels: &Labels, operations: &[Operation]) -> Value {
    let write = |operation| {
        let (function, mut arguments) = call(labels, operation);
        arguments["op"] = function.into();
        arguments
    };
    operations.iter().map(write).collect()
}

/// Each row of one of our functions, as a list of its `columns`.
pub async fn select(client: &Client, columns: &str, call: &str) -> Vec<Value> {
    let rows = client.query(&format!("SELECT jsonb_build_array({columns})::text FROM graph_once.{call}"), &[]).await;
    rows.unwrap().iter().map(|row| serde_json::from_str(row.get(0)).unwrap()).collect()
}

/// Calls `function` with each member of `arguments` as the argument of that name.
async fn query(
    client: &Client,
    select: &str,
    function: &str,
    arguments: &Value,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let argument = |name: &String| {
        let is_text = name.ends_with("label") || name == "request";
        format!(", {name} => $1::text::jsonb {} '{name}'", if is_text { "->>" } else { "->" })
    };
    let listed: String = arguments.as_object().unwrap().keys().map(argument).collect();
    client.query(&format!("{select} FROM graph_once.{function}('social'{listed})"), &[&arguments.to_string()]).await
}

fn properties(row: &Row) -> Props {
    serde_json::from_str(row.get("properties")).unwrap()
}

fn response(row: &Row) -> Response {
    use Outcome::*;
    let outcomes = [Created, Updated, Unchanged, Stale, Deleted, Absent, Merged, Erased];
    let outcome = outcomes.into_iter().find(|it| it.as_str() == row.get::<_, &str>("outcome")).unwrap();
    let version = row.get("version");
    assert_eq!(row.get::<_, Option<i64>>("id").is_some(), version > 0);
    (outcome, version, properties(row), row.get("replayed"))
}

fn refusal(error: &tokio_postgres::Error) -> ErrorKind {
    match error.code().unwrap().code() {
        "GO100" => ErrorKind::InvalidInput,
        "GO106" => ErrorKind::NotUnique,
        "GO101" => ErrorKind::KeyReused,
        "GO102" => ErrorKind::MissingEndpoint,
        "GO103" => ErrorKind::VersionConflict,
        _ => panic!("{error:?}"),
    }
}

pub async fn call_each(client: &Client, labels: &Labels, operations: &[Operation]) -> Vec<Result<Response, ErrorKind>> {
    let mut results = Vec::new();
    for operation in operations {
        let (function, arguments) = call(labels, operation);
        let rows = query(client, WRITTEN, &function, &arguments).await;
        results.push(rows.map(|rows| response(&rows[0])).map_err(|error| refusal(&error)));
    }
    results
}

pub async fn write(client: &Client, labels: &Labels, operations: &[Operation]) -> Sent {
    match query(client, WRITTEN, "write", &json!({"writes": batch_of(labels, operations)})).await {
        Ok(rows) => (rows.iter().map(|row| Ok(response(row))).collect(), None),
        Err(error) => {
            let place = error.as_db_error().unwrap().message().split(' ').nth(1).unwrap().parse().ok();
            (vec![Err(refusal(&error))], place)
        }
    }
}

/// The entity's properties and version.
pub async fn read(client: &Client, labels: &Labels, entity: Entity) -> Option<(Props, i64)> {
    let mut arguments = naming(labels, entity);
    arguments["key"] = entity.key_props().into();
    let function = if matches!(entity, Entity::Vertex(_)) { "vertex" } else { "edge" };
    let rows = query(client, "SELECT version, properties::text", function, &arguments).await.unwrap();
    rows.first().map(|row| (properties(row), row.get("version")))
}
