//! The commands that look, and what every command prints.

use graph_once::Graph;
use graph_once::audit::Admin;
use graph_once::testing::TestDatabase;
use serde_json::json;

use super::shell::{LOAD_ROADS, LOAD_TOWNS, Ran, Shell};
use crate::support::{World, bare_client};

#[tokio::test]
async fn looking_installs_nothing() {
    let shell = Shell::with_plain_graph().await;
    shell.run("audit social").await.expect(0, "not checked for duplicates: Town, ROAD");
    shell.run("repair social").await.expect(0, "nothing to repair");
    shell.run("doctor").await.expect(1, "graph-once migrate");
    shell.run("status").await.expect(0, "undeclared");
    shell.run("sweep").await.expect(4, "not installed");
    for line in ["audit other", "repair other", "repair other --apply"] {
        shell.run(line).await.expect(4, "no graph \"other\"");
    }
    assert_eq!(shell.rows_in("pg_namespace WHERE nspname IN ('graph_once', 'other')").await, 0);
}

#[tokio::test]
async fn the_printed_migrations_install_what_migrate_does() {
    let (printed, migrated) = (Shell::new().await, Shell::new().await);
    let script = Ran::of(printed.command("migrate --print").env_clear()).await.expect(0, "BEGIN").out;
    bare_client(printed.database.url()).await.batch_execute(&script).await.unwrap();
    assert_eq!(printed.run("migrate --json").await.json(), json!({"applied": []}));
    migrated.run("migrate").await.expect(0, "applied 0001_claims");
    for shell in [&printed, &migrated] {
        shell.run("doctor").await.expect(0, "no faults");
    }
    printed.execute("INSERT INTO graph_once.migrations VALUES (999)").await;
    printed.run("doctor").await.expect(1, "to mend: upgrade graph-once");
}

#[tokio::test]
async fn the_grants_that_doctor_prints_are_enough_to_write() {
    let other = TestDatabase::new().await.unwrap();
    let shell = Shell::new().await;
    shell.save_map(10);
    shell.run(LOAD_TOWNS).await.expect(0, "10 created");
    shell.graph().await.edge_label("ROAD").await.unwrap();
    let url = other.url().replacen(other.name(), shell.database.name(), 1);
    shell.run(&format!("{LOAD_ROADS} --url {url}")).await.expect(4, "permission denied");

    let own =
        shell.run(&format!("doctor --json --url {url}")).await.expect(1, "GRANT USAGE ON SCHEMA ag_catalog").json();
    assert_eq!(shell.run(&format!("doctor --json --role {}", other.name())).await.json()["findings"], own["findings"]);
    let superuser = bare_client(shell.database.admin_url()).await;
    superuser.batch_execute(own["findings"][0]["remedy"].as_str().unwrap()).await.unwrap();
    shell.run(&format!("doctor --url {url}")).await.expect(0, "no faults");
    shell.graph().await.edge_label("ROAD").change_events(true).await.unwrap();
    let for_events = shell.run(&format!("doctor --json --url {url}")).await.expect(1, "graph_once.messages").json();
    superuser.batch_execute(for_events["findings"][0]["remedy"].as_str().unwrap()).await.unwrap();
    let reads = "unnest(ARRAY['messages', 'endpoint_secrets']) t WHERE has_table_privilege";
    assert_eq!(shell.rows_in(&format!("{reads}('{}', 'graph_once.' || t, 'SELECT')", other.name())).await, 0);
    shell.run(&format!("{LOAD_ROADS} --url {url}")).await.expect(0, "30 created");
    let graph = Graph::connect(&url, "social").await.unwrap();
    let towns = graph.vertex_label("Town", ["code"]).await.unwrap();
    graph.upsert_vertex_once(towns.key("new"), json!({})).await.unwrap();
    graph.delete_vertex(towns.key("T1")).await.unwrap();
    graph.sweep().await.unwrap();
}

#[tokio::test]
async fn doctor_names_an_index_that_makes_comparisons_wrong() {
    let shell = Shell::with_plain_graph().await;
    shell.run("migrate").await.expect(0, "up to date");
    shell.cypher("UNWIND [9, 10, 11] AS n CREATE (:Town {n: n})").await;
    let index = "CREATE INDEX \"by n\" ON social.\"Town\" (agtype_access_operator(VARIADIC ARRAY[properties, '\"n\"'::agtype]))";
    shell.execute(&format!("{index}; SET enable_seqscan = off")).await;
    let at_least_ten = "MATCH (t:Town) WHERE t.n >= 10 RETURN t.n";
    assert_eq!(shell.cypher(at_least_ten).await, [11]);

    let finding = &shell.run("doctor --json").await.expect(1, "agtype_index").json()["findings"][0];
    shell.execute(finding["remedy"].as_str().unwrap()).await;
    assert_eq!(shell.cypher(at_least_ten).await, [10, 11]);
    shell.run("doctor").await.expect(0, "no faults");
}

#[tokio::test]
async fn status_counts_receipts_and_sweep_removes_the_expired() {
    let shell = Shell::new().await;
    let graph = Graph::builder().retention(Default::default()).connect(shell.database.url(), "social").await.unwrap();
    let town = graph.vertex_label("Town", ["code"]).await.unwrap().key("a");
    graph.upsert_vertex_once(&town, json!({})).await.unwrap();
    graph.upsert_vertex_once(town.request("1"), json!({})).await.unwrap();
    let ran = shell.run("status").await.expect(0, "receipts: 2, of which 1 have expired\nlast sweep: never");
    ran.expect(0, "social  Town   vertices  code  guarded  off");
    shell.run("sweep").await.expect(0, "removed 1 receipts");
    let status = shell.run("status --json").await.json();
    assert!(status["receipts"] == 1 && status["last_sweep"].is_string(), "{status}");
}

#[tokio::test]
async fn stored_text_cannot_steer_the_terminal_and_a_closed_pipe_is_no_crash() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("UNWIND [1, 2] AS n CREATE (:Town {code: '\u{1b}[2J\u{9b}\u{202e}'})").await;
    let ran = shell.run("adopt social vertices Town --key code").await.expect(1, r"\u001b[2J\u009b\u202e");
    assert!(ran.out.is_ascii());

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = shell.command("migrate --print").stdout(writer).spawn().unwrap().wait_with_output().await.unwrap();
    assert_eq!((ran.status.code(), ran.stderr), (Some(0), vec![]));
}

#[tokio::test(flavor = "multi_thread")]
async fn functions_that_are_remade_during_a_check_are_not_called_outdated() {
    let world = World::new().await;
    let (graph, admin) = (world.graph.clone(), Admin::from(&world.graph));
    let remaking = tokio::spawn(async move {
        for is_on in [true, false].repeat(40) {
            graph.vertex_label("Person", ["email"]).change_events(is_on).await.unwrap();
        }
    });
    let check = async |_| {
        while !remaking.is_finished() {
            assert_eq!(admin.doctor(None).await.unwrap().findings, []);
        }
    };
    futures_util::future::join_all((0..4).map(check)).await;
    remaking.await.unwrap();
}
