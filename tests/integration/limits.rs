//! Each stated limit: just under, just over and far over. CI also runs these with the process's memory capped.

use graph_once::log::Draft;
use graph_once::{Error, GraphTx};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::support::World;

const LARGEST: usize = 16 << 20;

/// More than any machine could hold.
#[derive(Clone, Copy)]
enum Endless {
    Numbers,
    NumbersOfKnownCount,
    Texts,
    Depth,
}

impl Serialize for Endless {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Numbers => serializer.collect_seq(std::iter::repeat(1)),
            Self::NumbersOfKnownCount => serializer.collect_seq(0..1_usize << 40),
            Self::Texts => serializer.collect_map((0_u64..).map(|name| (name, "x".repeat(1000)))),
            Self::Depth => serializer.collect_seq([self]),
        }
    }
}

#[derive(Serialize)]
struct Props<T> {
    v: T,
}

fn nested(depth: usize) -> Value {
    json!({"v": (1..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]))})
}

async fn respond(tx: &mut GraphTx<'_>, request: &str, response: &Value) -> Result<Value, Error> {
    Ok(tx.once("scope", request, &(), async |_| Ok::<_, Error>(response.clone())).await?.value)
}

#[tokio::test]
async fn values_just_under_the_limits_are_stored() {
    for world in World::for_each_writer().await {
        let (ada, topic) = (world.people.key("ada"), world.graph.topic("topic").await.unwrap());
        let mut tx = world.graph.begin().await.unwrap();
        let largest = json!({"v": "x".repeat(LARGEST - r#"{"email":"ada","v":""}"#.len())});
        for (request, props) in [("deepest", nested(100)), ("largest", largest)] {
            tx.upsert_vertex_once(ada.request(request), &props).await.unwrap();
            assert!(tx.vertex(&ada).await.unwrap().unwrap().properties["v"] == props["v"]);
            tx.publish(&topic, "key", request, &props).await.unwrap();
            respond(&mut tx, request, &props).await.unwrap();
            assert!(respond(&mut tx, request, &Value::Null).await.unwrap() == props);
        }
    }
}

#[tokio::test]
async fn values_over_the_limits_are_refused() {
    let world = World::new().await;
    let (ada, topic) = (world.people.key("ada"), world.graph.topic("topic").await.unwrap());
    let mut tx = world.graph.begin().await.unwrap();
    for (props, limit) in [(nested(101), "100 deep"), (json!({"v": "x".repeat(LARGEST - 7)}), "16 MiB")] {
        assert_refused(tx.upsert_vertex(&ada, &props).await, limit);
        assert_refused(tx.upsert_vertex(ada.on_create(&props), json!({})).await, limit);
        assert_refused(tx.publish(&topic, "key", "id", &props).await, limit);
        assert_refused(respond(&mut tx, "r", &props).await.map(drop), limit);
    }
    assert_refused(tx.upsert_vertex(&ada, Props { v: Endless::Numbers }).await, "16 MiB");
    for (v, limit) in
        [(Endless::NumbersOfKnownCount, "16 MiB"), (Endless::Texts, "16 MiB"), (Endless::Depth, "100 deep")]
    {
        assert_refused(tx.upsert_vertex(&ada, Props { v }).await, limit);
        assert_refused(tx.vertex(&world.people.key(v)).await, limit);
        assert_refused(tx.publish_all(&[Draft::new(&topic, "key", "id", v)]).await, limit);
        assert_refused(tx.cypher("RETURN $v", Props { v }).await, limit);
        assert_refused(tx.once("scope", "r", &v, async |_| Ok::<_, Error>(())).await, limit);
    }
    tx.commit().await.unwrap();
    assert_eq!((world.count("()").await, world.rows_in("graph_once.messages").await), (0, 0));
}

#[tokio::test]
async fn keys_and_ids_are_taken_up_to_their_limits_and_no_further() {
    let (world, mut rng) = (World::new().await, fastrand::Rng::with_seed(1));
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let paid = graph.edge_label("PAID").keyed_by(["invoice"]).await.unwrap();
    let topic = graph.topic("topic").await.unwrap();
    // Random, so that no index can compress it.
    let mut text = |length| (0..length).map(|_| rng.alphanumeric()).collect::<String>();
    let check = |result: Result<(), Error>, is_within, limit| {
        if is_within { result.unwrap() } else { assert_refused(result, limit) }
    };

    // A key's quotes count.
    for (key, is_within) in [(text(1998), true), (text(1999), false), ("x".repeat(10 << 20), false)] {
        let vertex = world.people.key(&key);
        check(graph.upsert_vertex(&vertex, json!({})).await.map(drop), is_within, "2,000 bytes");
        let edge = paid.key_with(&ada, &ada, &key).create_endpoints();
        check(graph.upsert_edge(edge, json!({})).await.map(drop), is_within, "2,000 bytes");
    }
    for (id, is_within) in [(text(512), true), (text(513), false), ("x".repeat(100 << 20), false)] {
        let nothing = async |_: &mut GraphTx<'_>| Ok::<_, Error>(());
        for result in [
            graph.upsert_vertex_once(ada.request(&id), json!({})).await.map(drop),
            graph.once(&id, "r", &(), nothing).await.map(drop),
            graph.once("scope", &id, &(), nothing).await.map(drop),
            graph.topic(&id).await.map(drop),
            graph.publish(&topic, &id, "id", 1).await.map(drop),
            graph.publish(&topic, "key", &id, 1).await.map(drop),
        ] {
            check(result, is_within, "512 bytes");
        }
    }
}
