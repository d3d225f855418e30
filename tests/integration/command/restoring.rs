//! A dump from AGE 1.5, restored into 1.8.

use std::process::Stdio;

use graph_once::Graph;
use graph_once::consumer::Start;
use graph_once::testing::{Image, TestDatabase, TestServer, drain};
use serde_json::json;
use tokio::process::Command;

use super::shell::{Ran, Shell};
use crate::log::Seen;
use crate::support::{bare_client, plain_client, plain_cypher};

const COUNT_ROW_WRITES: &str = r#"
    CREATE TABLE row_writes ();
    CREATE FUNCTION note_row_write() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO public.row_writes DEFAULT VALUES; RETURN NULL; END';
    CREATE TRIGGER noted AFTER INSERT OR UPDATE ON social."Town" FOR EACH ROW EXECUTE FUNCTION note_row_write()"#;

pub async fn start(version: &str) -> (TestServer, Shell) {
    let server = TestServer::start(Image::Age(version.into()), &["fsync=off"]).await.unwrap();
    let shell = Shell::on(TestDatabase::on(&server.url()).await.unwrap()).await;
    (server, shell)
}

/// One of Postgres's own programs, in the server's container.
fn program(server: &TestServer, name: &str, database: &TestDatabase) -> Command {
    let mut command = Command::new("docker");
    command.args(["exec", "--interactive", server.container(), name, "--username=postgres", database.name()]);
    command.stdin(Stdio::null());
    command
}

/// Dumps the first database and restores it into the second.
pub async fn restore((old_server, old): (&TestServer, &Shell), (new_server, new): (&TestServer, &mut Shell)) {
    let dump = Ran::of(&mut program(old_server, "pg_dump", &old.database)).await.expect(0, "graph_once").out;
    new.save("dump.sql", dump.replace(old.database.name(), new.database.name()));
    // The dump brings AGE's schema with it.
    let superuser = bare_client(new.database.admin_url()).await;
    superuser.batch_execute("DROP SCHEMA ag_catalog CASCADE").await.unwrap();
    let dump = std::fs::File::open(new.folder.path().join("dump.sql")).unwrap();
    Ran::of(program(new_server, "psql", &new.database).arg("--set=ON_ERROR_STOP=1").stdin(dump)).await.expect(0, "");
    new.plain = plain_client(new.database.url()).await;
}

/// Publishes `ids`, and gives what the subscription `mail` then has to handle.
async fn publish_and_read(graph: &Graph, ids: &[&str]) -> Vec<String> {
    let (news, (notes, seen)) = (graph.topic("news").await.unwrap(), Seen::pair());
    for id in ids {
        graph.publish(&news, "key", id, ()).await.unwrap();
    }
    let mail = graph.worker("mail", &news, Start::Beginning, async move |message| {
        notes.push(message.id().to_owned());
        Ok(())
    });
    drain(&mail).await.unwrap();
    seen.all()
}

#[tokio::test]
async fn after_a_restore_into_a_newer_age_and_a_repair_everything_carries_on() {
    let ((old_server, old), (new_server, mut new)) = tokio::join!(start("1.5"), start("1.8"));
    let graph = old.graph().await;
    let (towns, roads) = (graph.vertex_label("Town", ["code"]).await.unwrap(), graph.edge_label("ROAD").await.unwrap());
    old.execute(COUNT_ROW_WRITES).await;
    let (a, b) = (towns.key("a"), towns.key("b"));
    let by_key = graph.upsert_vertex_once(&a, json!({"lat": 0.1 + 0.2})).await.unwrap();
    let by_request = graph.upsert_vertex_once(b.request("7"), json!({})).await.unwrap();
    let edge = graph.upsert_edge_once(roads.key(&a, &b), json!({"km": 1})).await.unwrap();
    assert_eq!(old.rows_in("row_writes").await, 2);
    assert_eq!(publish_and_read(&graph, &["1", "2"]).await, ["1", "2"]);
    graph.publish(&graph.topic("news").await.unwrap(), "key", "3", ()).await.unwrap();

    restore((&old_server, &old), (&new_server, &mut new)).await;

    let paths = "MATCH (:Town {code: 'a'})-[*]->(n) RETURN count(n)";
    assert_eq!(plain_cypher(&new.plain, paths).await.unwrap_err().code().unwrap().code(), "42704");
    new.run("doctor").await.expect(1, "OID from before a restore").expect(1, "lacks AGE's cache trigger");
    new.run("repair social --apply").await.expect(4, "only a superuser");
    new.run_as_superuser("repair social --apply").await.expect(0, "no faults");
    new.run("doctor").await.expect(0, "no faults");
    assert_eq!(new.cypher(paths).await, [1]);

    let graph = new.graph().await;
    let (towns, roads) = (graph.vertex_label("Town", ["code"]).await.unwrap(), graph.edge_label("ROAD").await.unwrap());
    let [a, b, c] = ["a", "b", "c"].map(|code| towns.key(code));
    let replays = [
        graph.upsert_vertex_once(&a, json!({"lat": 0.1 + 0.2})).await.unwrap(),
        graph.upsert_vertex_once(b.request("7"), json!({})).await.unwrap(),
        graph.upsert_edge_once(roads.key(&a, &b), json!({"km": 1})).await.unwrap(),
    ];
    for (replay, mut first) in replays.into_iter().zip([by_key, by_request, edge]) {
        first.replayed = true;
        assert_eq!(replay, first);
    }
    assert_eq!(publish_and_read(&graph, &["2", "4"]).await, ["3", "4"]);

    // The owner's trigger came along, and still fires.
    assert_eq!(graph.upsert_vertex(&a, json!({"lat": 1.5})).await.unwrap().version, 2);
    graph.upsert_vertex(&c, json!({})).await.unwrap();
    graph.upsert_edge(roads.key(&b, &c), json!({})).await.unwrap();
    assert_eq!((new.rows_in("row_writes").await, new.cypher(paths).await), (4, vec![json!(2)]));
    new.execute("UPDATE social.\"Town\" SET properties = properties").await;
    assert_eq!(new.rows_in("row_writes").await, 7);

    // With its trigger back, another client's SQL reaches the cached paths.
    let reader = plain_client(new.database.url()).await;
    assert_eq!(plain_cypher(&reader, paths).await.unwrap(), [2]);
    bare_client(new.database.url()).await.batch_execute("DELETE FROM social.\"ROAD\"").await.unwrap();
    assert_eq!(plain_cypher(&reader, paths).await.unwrap(), [0]);
}
