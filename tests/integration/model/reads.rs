//! Every way to read gives what the model holds.

use graph_once::{Direction, Stored};
use serde_json::{Value, json};
use tokio_postgres::Client;

use super::operation::{Entity, Props, UNDIRECTED, Vertex};
use super::reference::Model;
use super::{Labels, sql};
use crate::support::World;

const VERTICES: [Vertex; 4] = [(0, 0), (1, 0), (0, 1), (1, 1)];

fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let text = |mut value: Value| {
        value.sort_all_objects();
        value.to_string()
    };
    let mut texts: Vec<_> = values.into_iter().map(text).collect();
    texts.sort();
    texts
}

pub async fn assert_same_graph(world: &World, client: &Client, labels: &Labels, model: &Model) {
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
    assert_same_pages(world, client, labels, model).await;
    assert_same_neighbors(world, client, labels, model).await;
}

async fn assert_same_pages(world: &World, client: &Client, labels: &Labels, model: &Model) {
    let graph = &world.graph;
    for index in 0..5 {
        let (mut pages, mut after) = (Vec::<Stored>::new(), None);
        let (name, count) = match labels.vertices.get(index) {
            Some(label) => (label.name(), graph.count(label).await),
            None => (labels.edges[index - 2].name(), graph.count(&labels.edges[index - 2]).await),
        };
        loop {
            let page = match labels.vertices.get(index) {
                Some(label) => graph.scan(label, after, 3).await.unwrap(),
                None => graph.scan(&labels.edges[index - 2], after, 3).await.unwrap(),
            };
            let Some(last) = page.last() else { break };
            after = Some(last.id);
            pages.extend(page);
        }
        let own = model.live().filter(|(entity, ..)| labels.name(*entity) == name);
        let expected = sorted(own.map(|(_, props, version)| json!([props, version])));
        assert_eq!(sorted(pages.iter().map(|it| json!([it.properties, it.version]))), expected);
        assert_eq!(
            sorted(sql::select(client, "properties, version", &format!("scan('social', '{name}')")).await),
            expected
        );
        assert_eq!(count.unwrap(), expected.len() as u64);
        assert_eq!(sql::select(client, "n", &format!("count('social', '{name}') n")).await, [json!([expected.len()])]);
    }
}

async fn assert_same_neighbors(world: &World, client: &Client, labels: &Labels, model: &Model) {
    let keys = VERTICES.map(|vertex| labels.vertex(vertex));
    let directions = [("outgoing", Direction::Outgoing), ("incoming", Direction::Incoming), ("both", Direction::Both)];
    for (word, direction) in directions {
        let of = |vertex: Vertex| {
            let adjacent = model.live().filter_map(|(edge, props, _)| {
                let Entity::Edge { label, from, to, .. } = edge else { return None };
                let follows = |wanted| label == UNDIRECTED || [wanted, Direction::Both].contains(&direction);
                let other = (from == vertex && follows(Direction::Outgoing)).then_some(to);
                let other = Entity::Vertex(other.or((to == vertex && follows(Direction::Incoming)).then_some(from))?);
                Some(json!([labels.name(edge), props, labels.name(other), model.entities[&other].props]))
            });
            sorted(adjacent)
        };
        let all = world.graph.edges_of(&keys, &[], direction).await.unwrap();
        let few = world.graph.edges_of(&keys, &labels.edges, direction.limit(2).neighbor_keys_only()).await.unwrap();
        assert!(all.is_sorted_by_key(|it| (it.place, it.edge.id)));
        for (place, vertex) in VERTICES.into_iter().enumerate() {
            let own = || all.iter().filter(|it| it.place == place);
            let found = own().map(|it| (&it.edge, it.neighbor.as_ref().unwrap()));
            let found = found.map(|(edge, other)| json!([edge.label, edge.properties, other.label, other.properties]));
            assert_eq!(sorted(found), of(vertex), "{word} of {vertex:?}");

            let (label, key) = (labels.vertices[vertex.0].name(), vertex.1);
            let call = format!("edges_of_many('social', '[]', '{label}', '[7, {key}]', '{word}') WHERE place = 1");
            let columns = "label, properties, neighbor_label, neighbor_properties";
            assert_eq!(sorted(sql::select(client, columns, &call).await), of(vertex), "{word} of {vertex:?}");

            let limited: Vec<_> = few.iter().filter(|it| it.place == place).collect();
            assert_eq!(limited.len(), own().count().min(2));
            for adjacent in limited {
                let whole = own().find(|it| it.edge == adjacent.edge).unwrap().neighbor.as_ref().unwrap();
                assert_eq!(adjacent.neighbor.as_ref().unwrap().properties, json!({"k": whole.properties["k"]}));
            }
        }
    }
}

pub async fn assert_found_by_unique_key(world: &World, client: &Client, labels: &Labels, model: &Model) {
    for label in &labels.vertices {
        for value in [json!(1), json!(1.0), json!("x")] {
            let mut holders = model.live().filter(|(it, ..)| labels.name(*it) == label.name());
            let expected = holders.find(|(_, props, _)| props.get("c") == Some(&value));
            let expected = Vec::from_iter(expected.map(|(_, props, version)| json!([props, version])));
            let wanted = json!({"c": value});
            let found = world.graph.vertex_by(label, &wanted).await.unwrap();
            assert_eq!(Vec::from_iter(found.map(|it| json!([it.properties, it.version]))), expected);
            let call = format!("vertex_by('social', '{}', '{wanted}')", label.name());
            assert_eq!(sql::select(client, "properties, version", &call).await, expected);
        }
    }
}
