//! A copy that follows the change events ends as the model does, and never holds a dangling edge.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Labels;
use super::operation::{Entity, Props};
use super::reference::Model;
use crate::support::World;

/// The events since the last call, in the order in which they would get their positions.
async fn take_events(world: &World) -> Vec<Value> {
    let events = "WITH taken AS (DELETE FROM graph_once.arrivals RETURNING *) \
        SELECT jsonb_build_array(m.change, graph_once.decode(graph_once.to_text(m.before)), \
          graph_once.decode(graph_once.to_text(m.after)))::text \
        FROM taken, unnest(keys) WITH ORDINALITY listed (key, n) JOIN graph_once.messages m USING (key) ORDER BY serial, n";
    let rows = world.plain.query(events, &[]).await.unwrap();
    rows.iter().map(|row| serde_json::from_str(row.get(0)).unwrap()).collect()
}

fn entity(labels: &Labels, heading: &Value) -> Entity {
    let key = |named: &Value| named["key"][0].as_i64().unwrap_or(0);
    let vertex =
        |named: &Value| (labels.vertices.iter().position(|it| named["label"] == it.name()).unwrap(), key(named));
    match labels.edges.iter().position(|it| heading["entity"]["label"] == it.name()) {
        Some(label) => Entity::Edge {
            label,
            from: vertex(&heading["start"]),
            to: vertex(&heading["end"]),
            key: key(&heading["entity"]),
        },
        None => Entity::Vertex(vertex(&heading["entity"])),
    }
}

/// An erasure takes events back, so those around one lead nowhere.
pub async fn assert_events_lead(world: &World, labels: &Labels, from: &Model, to: &Model, has_erased: bool) {
    let events = take_events(world).await;
    if has_erased {
        return;
    }
    let states = |model: &Model| -> BTreeMap<Entity, (Option<Props>, i64)> {
        let written = model.entities.iter().filter(|(_, state)| state.version > 0);
        written.map(|(&entity, state)| (entity, (state.props.clone(), state.version))).collect()
    };
    let mut copy = states(from);
    for event in &events {
        let (before, after) = (event[1].as_object().cloned(), event[2].as_object().cloned());
        let version = event[0]["version"].as_i64().unwrap();
        let held = copy.insert(entity(labels, &event[0]), (after, version)).unwrap_or_default();
        assert_eq!(held, (before, version - 1), "{event} of {events:#?}");
        let is_live = |entity: &Entity| copy.get(entity).is_some_and(|state| state.0.is_some());
        assert!(copy.keys().filter(|it| is_live(it)).flat_map(|it| it.endpoints()).all(|end| is_live(&end)), "{event}");
    }
    assert_eq!(copy, states(to));
}
