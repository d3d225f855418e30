//! `label drop`, `graph drop` and `erase`.

use graph_once::audit::Access;
use graph_once::consumer::Start;
use graph_once::testing::drain;
use graph_once::{Batch, Database, Error, ErrorKind, Graph, Outcome};
use serde_json::json;

use super::shell::{Ran, Shell};
use crate::support::{bare_client, eventually, grant, race};

/// Two towns and a person, with a road between the towns and the person living in one.
async fn fill(shell: &Shell) -> Graph {
    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).unique(["name"]).change_events(true).await.unwrap();
    let people = graph.vertex_label("Person", ["id"]).await.unwrap();
    let links = graph.edge_label("LINK").change_events(true).await.unwrap();
    let (a, b, ada) = (towns.key("a"), towns.key("b"), people.key(7));
    let mut batch = Batch::new();
    for (from, to) in [(&towns.key("old"), &b), (&ada, &b), (&ada, &ada)] {
        batch.upsert_edge_once(links.key(from, to).create_endpoints(), json!({}));
    }
    batch.merge_vertices_once(towns.key("old").request("r"), &a);
    assert!(graph.write(&batch).await.unwrap().iter().all(|written| !written.replayed));
    drop(graph.snapshot(&towns).await.unwrap());
    graph
}

async fn as_superuser(shell: &Shell, line: &str) -> Ran {
    Ran::of(shell.command(line).env("DATABASE_URL", shell.database.admin_url())).await
}

#[tokio::test]
async fn a_label_goes_with_its_edges_and_all_of_ours_and_only_a_superuser_may_apply_that() {
    let shell = Shell::new().await;
    let graph = fill(&shell).await;
    shell.cypher("MATCH (t:Town) WHERE t.code = 'a' CREATE (t)-[:LOOSE]->(:Thing)").await;
    let id = graph
        .transact(async |tx| tx.sql().query_one("SELECT id FROM graph_once.labels WHERE name = 'Town'", &[]).await);
    let id: i32 = id.await.unwrap().get(0);
    let events = shell.rows_in("graph_once.messages").await;

    shell.run("label drop social Town").await.expect(1, "vertices: 2, edges: 3").expect(1, "only a superuser");
    shell.run("label drop social Town --apply").await.expect(4, "only a superuser");
    shell.run("label drop social Twon --apply").await.expect(3, "no label \"Twon\"");
    shell.run("label drop social _ag_label_vertex --apply").await.expect(3, "no label");
    as_superuser(&shell, "label drop social Town").await.expect(0, "pass --apply");
    assert_eq!(shell.rows_in(r#"social."Town""#).await, 2);

    as_superuser(&shell, "label drop social Town --apply").await.expect(0, "dropped the label social.Town");
    assert_eq!(shell.cypher("MATCH (a)-[e]->() RETURN a.id").await, [7]);
    assert_eq!((shell.faults().await, shell.rows_in("graph_once.messages").await), (vec![], events + 4));
    for ours in ["claims", "receipts", "former_ids", "snapshots"] {
        assert_eq!(shell.rows_in(&format!("graph_once.{ours} WHERE label = {id}")).await, 0, "{ours}");
    }
    assert_eq!(shell.rows_in(&format!("pg_proc WHERE proname LIKE 'graph_once:{id}:%'")).await, 0);
    shell.run("label add social edges Town").await.expect(0, "guarded");
}

#[tokio::test]
async fn an_edge_that_is_being_written_holds_a_drop_up_and_does_not_dangle() {
    let shell = Shell::new().await;
    let graph = fill(&shell).await;
    let (towns, people) =
        (graph.vertex_label("Town", ["code"]).await.unwrap(), graph.vertex_label("Person", ["id"]).await.unwrap());
    let edge = graph.edge_label("LINK").await.unwrap().key(&towns.key("a"), &people.key(7));
    let mut writer = graph.begin().await.unwrap();
    writer.upsert_edge(&edge, json!({})).await.unwrap();
    let commit_once_met = async {
        let blocked = "pg_locks WHERE NOT granted AND relation = 'social.\"Town\"'::regclass \
                       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        eventually("the drop to wait", async || shell.rows_in(blocked).await == 1).await;
        writer.commit().await.unwrap();
    };
    tokio::join!(as_superuser(&shell, "label drop social Town --apply"), commit_once_met).0.expect(0, "edges: 3");
    assert_eq!(shell.faults().await, []);
    assert_eq!(graph.upsert_edge(&edge, json!({})).await.unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn a_graph_goes_with_all_of_ours_once_nothing_of_its_owners_would_go_along() {
    let shell = Shell::new().await;
    let graph = fill(&shell).await;
    graph.once("scope", "r", &(), async |tx| tx.advance_cursor("stream", 1).await.map(|_| ())).await.unwrap();
    drain(&graph.worker("audit", &graph.change_topic().await.unwrap(), Start::Beginning, async |_| Ok(())))
        .await
        .unwrap();
    shell.execute(r#"CREATE VIEW public.towns AS TABLE social."Town"; CREATE TABLE social.notes ()"#).await;
    let refused = shell.run("graph drop social --apply").await.expect(4, "nothing was dropped");
    refused.expect(4, "\"audit\"").expect(4, "public.towns").expect(4, "social.notes");

    shell.execute("DROP VIEW public.towns; DROP TABLE social.notes").await;
    shell.run("subscription remove audit").await.expect(0, "");
    shell.run("graph drop social").await.expect(0, "(labels: 3), with vertices: 3, edges: 3");
    assert_eq!(shell.run("graph drop social --apply --json").await.json()["plan"]["vertices"], 3);
    let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'graph_once' AND tablename NOT IN ('migrations', 'sweeps')";
    for table in shell.plain.query(tables, &[]).await.unwrap() {
        assert_eq!(shell.rows_in(&format!("graph_once.{}", table.get::<_, &str>(0))).await, 0, "{table:?}");
    }
    let graph = fill(&shell).await;
    assert!(!graph.once("scope", "r", &(), async |_| Ok::<_, Error>(())).await.unwrap().replayed);
}

#[tokio::test]
async fn erase_counts_first_tells_an_integer_from_a_string_and_makes_no_graph() {
    let shell = Shell::new().await;
    let graph = fill(&shell).await;
    shell
        .run("erase social Person 7")
        .await
        .expect(0, "would erase vertices: 1, edges: 2, and their values in receipts: 2, events: 2");
    shell.run(r#"erase social Person "7" --apply"#).await.expect(0, "nothing of this Person");
    shell.run("erase social Person 7 8").await.expect(3, "one value for each");
    shell.run("erase social LINK 7").await.expect(3, "no declared vertex label");
    shell.run("erase typo Person 7").await.expect(4, "no graph");
    assert_eq!(shell.rows_in(r#"social."Person""#).await, 1);

    shell.run("erase social Person 7 --apply").await.expect(0, "erased vertices: 1");
    shell.run("erase social Person 7").await.expect(0, "nothing of this Person");

    let role = format!("{}_writer", shell.database.name());
    bare_client(shell.database.admin_url()).await.batch_execute(&format!("CREATE ROLE {role}")).await.unwrap();
    grant(&shell.database, &role, &[Access::Write("social")]).await;
    for (line, code, says) in
        [("erase social Town a", 4, "only the owner"), ("erase social Town a --apply", 0, "vertices: 1")]
    {
        let mut command = shell.command(line);
        Ran::of(command.env("DATABASE_URL", shell.database.admin_url()).env("PGOPTIONS", format!("-c role={role}")))
            .await
            .expect(code, says);
    }
    let people = graph.vertex_label("Person", ["id"]).await.unwrap();
    assert_eq!(graph.delete_vertex(people.key(7)).await.unwrap().outcome, Outcome::Absent);
}

#[tokio::test]
async fn a_load_sets_aside_the_one_row_that_clashes() {
    let shell = Shell::new().await;
    shell.run("label add social vertices Town --key code --unique name").await.expect(0, "code (unique: name)");
    shell.save("towns.csv", "code,name\na,Ely\nb,Rye\nc,Ely\na,Wye\nd,Ely\n");
    shell.run("load social vertices Town towns.csv --key code --rejects bad.csv").await.expect(1, "line 4");
    assert_eq!(shell.cypher("MATCH (t:Town) RETURN t.code + t.name ORDER BY t.code").await, ["aWye", "bRye", "dEly"]);
}

#[tokio::test]
async fn the_events_that_a_policy_hid_stay_hidden_when_its_label_is_dropped() {
    let shell = Shell::new().await;
    fill(&shell).await;
    let (role, superuser) =
        (format!("{}_reader", shell.database.name()), bare_client(shell.database.admin_url()).await);
    superuser.batch_execute(&format!("CREATE ROLE {role}")).await.unwrap();
    grant(&shell.database, &role, &[Access::Consume]).await;
    shell.execute(r#"ALTER TABLE social."Town" ENABLE ROW LEVEL SECURITY"#).await;
    as_superuser(&shell, "label drop social Town --apply").await.expect(0, "dropped");
    superuser.batch_execute(&format!("SET ROLE {role}")).await.unwrap();
    // The person's self-loop shows no town.
    assert_eq!(superuser.query("SELECT FROM graph_once.messages", &[]).await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_is_dropped_under_running_edge_writers_with_no_deadlock() {
    let shell = Shell::new().await;
    fill(&shell).await;
    let ended = race(5, |racer, barrier| {
        let (url, admin_url) = (shell.database.url().to_owned(), shell.database.admin_url().to_owned());
        async move {
            if racer == 0 {
                let admin = Database::new(&admin_url).unwrap().admin();
                barrier.wait().await;
                return admin.drop_label("social", "Town").await.err().map(|error| error.to_string());
            }
            let client = bare_client(&url).await;
            let write = async |n: u32| {
                let ends = format!("'Town', '{}', 'Town', '{}'", n % 50, n % 7);
                let options = r#"options => '{"create_endpoints": true}'"#;
                client
                    .batch_execute(&format!("SELECT graph_once.upsert_edge('social', 'LINK', {ends}, {options})"))
                    .await
            };
            write(0).await.unwrap();
            barrier.wait().await;
            for n in 1..100_000 {
                let Err(error) = write(n).await else { continue };
                let code = error.code().unwrap().code();
                return (!["42P01", "42883", "GO105"].contains(&code)).then(|| format!("{error:?}"));
            }
            Some("the label was never dropped".into())
        }
    })
    .await;
    assert_eq!((ended, shell.faults().await), (vec![None; 5], vec![]));
}
