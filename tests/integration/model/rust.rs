//! The model's operations, as a Rust program sends them.

use futures_util::future::join_all;
use graph_once::{Batch, EdgeKey, Error, ErrorKind, Graph, Target, VertexKey, Written};

use super::operation::{Action, Content, Entity, Operation, Props, Response};
use super::{Labels, Sent, Way};

/// Applies an operation's options to its `Target`.
macro_rules! with_options {
    ($target:expr, $operation:expr) => {{
        let (mut target, Operation { content, request, .. }) = ($target, $operation);
        target = request.iter().fold(target, |it, id| it.request(id.to_string()));
        target = content.on_create.iter().fold(target, |it, props| it.on_create(props));
        target = content.expected_version.into_iter().fold(target, |it, version| it.expect_version(version));
        target = content.position.into_iter().fold(target, |it, position| it.position(position));
        target = if content.replace && content.position.is_none() { target.replace() } else { target };
        target = if content.first_write_wins { target.first_write_wins() } else { target };
        content.adjustments.iter().fold(target, |it, (option, name, value)| match *option {
            "add" => it.add(name, value),
            "max" => it.max(name, value),
            "min" => it.min(name, value),
            "union" => it.union(name, value.as_array().unwrap()),
            _ => it.without(name, value.as_array().unwrap()),
        })
    }};
}

/// Hands an operation to the method of `$to` that it names.
macro_rules! dispatch {
    ($labels:expr, $operation:expr, $to:expr $(, $await:tt)?) => {{
        let Operation { entity, content: Content { props, action, create_endpoints, .. }, is_once, .. } = $operation;
        match $labels.key(*entity) {
            Ok(key) => {
                let key = with_options!(Target::<VertexKey>::from(key), $operation);
                match (props, action, is_once) {
                    (Some(props), _, false) => $to.upsert_vertex(key, props)$(.$await)?,
                    (Some(props), _, true) => $to.upsert_vertex_once(key, props)$(.$await)?,
                    (_, Action::Delete, false) => $to.delete_vertex(key)$(.$await)?,
                    (_, Action::Delete, true) => $to.delete_vertex_once(key)$(.$await)?,
                    (_, Action::Erase, false) => $to.erase_vertex(key)$(.$await)?,
                    (_, Action::Erase, true) => $to.erase_vertex_once(key)$(.$await)?,
                    (_, Action::MergeInto(into), false) => $to.merge_vertices(key, &$labels.vertex(*into))$(.$await)?,
                    (_, Action::MergeInto(into), true) => $to.merge_vertices_once(key, &$labels.vertex(*into))$(.$await)?,
                    (_, Action::SetEdges { label, edges }, false) => {
                        $to.set_edges(key, &$labels.edges[*label], ends_and_props($labels, edges))$(.$await)?
                    }
                    (_, Action::SetEdges { label, edges }, true) => {
                        $to.set_edges_once(key, &$labels.edges[*label], ends_and_props($labels, edges))$(.$await)?
                    }
                }
            }
            Err(key) => {
                let key = if *create_endpoints { key.create_endpoints() } else { Target::<EdgeKey>::from(key) };
                let key = with_options!(key, $operation);
                match (props, is_once) {
                    (Some(props), false) => $to.upsert_edge(key, props)$(.$await)?,
                    (Some(props), true) => $to.upsert_edge_once(key, props)$(.$await)?,
                    (None, false) => $to.delete_edge(key)$(.$await)?,
                    (None, true) => $to.delete_edge_once(key)$(.$await)?,
                }
            }
        }
    }};
}

fn ends_and_props(labels: &Labels, edges: &[(Entity, Props)]) -> Vec<(VertexKey, Props)> {
    edges.iter().map(|(edge, props)| (labels.key(edge.endpoints()[1]).unwrap(), edge.with_key(props))).collect()
}

fn response(result: Result<Written, Error>) -> Result<Response, ErrorKind> {
    let written = result.map_err(|error| if error.sqlstate().is_some() { panic!("{error}") } else { error.kind() })?;
    assert_eq!(written.id.is_some(), written.version > 0);
    Ok((written.outcome, written.version, Props::clone(&written.properties), written.replayed))
}

pub fn batch_of(labels: &Labels, operations: &[Operation]) -> Batch {
    let mut batch = Batch::new();
    for operation in operations {
        dispatch!(labels, operation, batch);
    }
    batch
}

pub async fn send(graph: &Graph, labels: &Labels, way: Way, operations: &[Operation]) -> Sent {
    let batch = batch_of(labels, operations);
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
