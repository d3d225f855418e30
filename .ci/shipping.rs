//! A new user's program, for .ci/shipping. Its argument is the installed command.

use graph_once::testing::TestDatabase;
use graph_once::{Error, Graph};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let database = TestDatabase::new().await?;
    let graph = Graph::connect(database.url(), "social").await?;
    let people = graph.vertex_label("Person", ["email"]).await?;
    let knows = graph.edge_label("KNOWS").await?;

    let mut racers = tokio::task::JoinSet::new();
    for _ in 0..8 {
        let (graph, ada, bob) = (graph.clone(), people.key("ada@example.org"), people.key("bob@example.org"));
        let edge = knows.key(&ada, &bob);
        racers.spawn(async move {
            let mut tx = graph.begin().await?;
            let written = tx.upsert_vertex_once(&ada, json!({"name": "Ada"})).await?;
            tx.upsert_vertex_once(bob.request("signup-7"), json!({"name": "Bob"})).await?;
            tx.upsert_edge_once(edge.request("signup-7"), json!({"since": 1843})).await?;
            tx.commit().await?;
            Ok::<_, Error>(written.replayed)
        });
    }
    let replays: Vec<bool> = racers.join_all().await.into_iter().collect::<Result<_, _>>()?;
    assert_eq!(replays.iter().filter(|&&replayed| replayed).count(), 7);
    assert_eq!(graph.cypher("MATCH (:Person)-[k:KNOWS]->(:Person) RETURN k", ()).await?.len(), 1);

    std::fs::write("people.csv", "email,name\nada@example.org,Ada\ncy@example.org,Cy\n")?;
    let load = std::process::Command::new(std::env::args().nth(1).ok_or("name the command")?)
        .args("load social vertices Person people.csv --key email".split(' '))
        .env("DATABASE_URL", database.url())
        .output()?;
    assert_eq!(load.stdout, b"1 created, 0 updated, 1 unchanged, 0 refused\n", "{load:?}");
    println!("8 racing transactions wrote once, and the installed command loaded a file");
    Ok(())
}
