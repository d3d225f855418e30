//! A snapshot of one label, while another writer is at work.

use fastrand::Rng;
use serde_json::json;
use tokio_postgres::Client;

use super::operation::{Entity, Operation, any_props};
use super::reference::Model;
use super::{Labels, rust, sql};
use crate::support::World;

/// Upserts of some of the label's entities, which the model has taken.
fn some_upserts(rng: &mut Rng, model: &mut Model, entities: &[Entity]) -> Vec<Operation> {
    let mut upserts = Vec::new();
    for &entity in entities {
        let upsert = Operation::plain(entity, Some(any_props(rng)));
        if rng.u8(..3) == 0 && model.apply(&upsert).is_ok() {
            upserts.push(upsert);
        }
    }
    upserts
}

/// Gives how many it removed and spared.
pub async fn take_one(
    world: &World,
    client: Option<&Client>,
    labels: &Labels,
    model: &mut Model,
    rng: &mut Rng,
) -> (u64, u64) {
    let (graph, index) = (&world.graph, rng.usize(..5));
    let name = labels.vertices.get(index).map_or_else(|| labels.edges[index - 2].name(), |label| label.name());
    let matching = if rng.u8(..4) == 0 { json!({"a": 1}) } else { json!({}) };
    let own = || model.live().filter(|(entity, ..)| labels.name(*entity) == name);
    let is_listed = |props: &super::operation::Props| matching.get("a").is_none_or(|a| props.get("a") == Some(a));
    let mut left_out: Vec<_> = own().filter(|(_, props, _)| is_listed(props)).map(|(entity, ..)| entity).collect();
    let entities: Vec<_> = own().map(|(entity, ..)| entity).collect();
    let [others, mentions] = [(); 2].map(|()| some_upserts(rng, model, &entities));
    let write_others = async || graph.write(&rust::batch_of(labels, &others)).await.unwrap();

    let counts = match client {
        Some(client) => {
            let id =
                &sql::select(client, "id", &format!("begin_snapshot('social', '{name}', '{matching}') id")).await[0][0];
            let id = id.as_str().unwrap();
            write_others().await;
            sql::select(client, "id", &format!("write_snapshot('{id}', 1, '{}')", sql::batch_of(labels, &mentions)))
                .await;
            sql::select(client, "removed, spared", &format!("finish_snapshot('{id}', 1)")).await.remove(0)
        }
        None => {
            let snapshot = match labels.vertices.get(index) {
                Some(label) => graph.snapshot_matching(label, &matching).await.unwrap(),
                None => graph.snapshot_matching(&labels.edges[index - 2], &matching).await.unwrap(),
            };
            write_others().await;
            snapshot.write(&rust::batch_of(labels, &mentions)).await.unwrap();
            snapshot.finish().await.map(|pruned| json!([pruned.removed, pruned.spared])).unwrap()
        }
    };

    left_out.retain(|entity| mentions.iter().all(|mention| mention.entity != *entity));
    let (spared, removed): (Vec<_>, Vec<_>) =
        left_out.into_iter().partition(|it| others.iter().any(|other| other.entity == *it));
    assert_eq!(counts, json!([removed.len(), spared.len()]));
    for &entity in &removed {
        model.apply(&Operation::plain(entity, None)).unwrap();
    }
    (removed.len() as u64, spared.len() as u64)
}
