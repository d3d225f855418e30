//! The README's SQL, and the guides to SQL clients and triggers, run as they are written.

use serde_json::{Value, json};
use tokio_postgres::Client;

use super::python::python;
use crate::command::guides::{blocks, follow};
use crate::command::shell::{Ran, Shell};
use crate::support::{bare_client, eventually};

const SQL_GUIDE: &str = include_str!("../../../guides/sql.md");
const TRIGGERS_GUIDE: &str = include_str!("../../../guides/triggers.md");

/// Follows a guide on a client that has loaded nothing and set no search path.
async fn after(guide: &str) -> (Shell, Client) {
    let shell = Shell::new().await;
    let client = bare_client(shell.database.url()).await;
    follow(&shell, &client, guide).await;
    (shell, client)
}

#[tokio::test]
async fn the_readmes_sql_writes_one_vertex_however_often_it_runs() {
    let readme = include_str!("../../../README.md");
    let (shell, client) = after(readme).await;
    follow(&shell, &client, readme).await;
    let people = shell.cypher("MATCH (p:Person) RETURN properties(p)").await;
    assert_eq!(people, [json!({"email": "ada@example.org", "name": "Ada"})]);
}

#[tokio::test]
async fn the_python_of_the_sql_guide_runs() {
    let (shell, _) = after(SQL_GUIDE).await;
    let program: String = blocks(SQL_GUIDE).filter_map(|block| block.strip_prefix("python\n")).collect();
    Ran::of(&mut python(&program, &shell.database)).await.expect(0, "");
    assert_eq!(shell.cypher("MATCH (p:Person) WHERE p.visits > 0 RETURN p.visits").await, [1]);
}

#[tokio::test]
async fn the_sql_guide_gives_each_function_the_arguments_that_it_has() {
    let shell = Shell::new().await;
    shell.run("migrate").await.expect(0, "up to date");
    let rows = SQL_GUIDE.lines().filter_map(|line| line.strip_prefix("| `")?.split_once(")` |")?.0.split_once('('));
    let signatures: Vec<_> = rows.collect();
    assert_eq!(signatures.len(), 28);
    let actual = "SELECT string_agg(name || CASE WHEN n > pronargs - pronargdefaults THEN '?' ELSE '' END, ', ' ORDER BY n) \
        FROM pg_proc, unnest(proargnames[:pronargs]) WITH ORDINALITY arguments (name, n) \
        WHERE pronamespace = 'graph_once'::regnamespace AND proname = $1";
    for (name, arguments) in signatures {
        assert_eq!(shell.plain.query_one(actual, &[&name]).await.unwrap().get::<_, &str>(0), arguments, "{name}");
    }
}

/// Asserts that the graph holds what the tables do, and no more.
async fn assert_in_step(shell: &Shell) {
    let pairs = [
        ("(n:Company) RETURN properties(n) ORDER BY n.code", "to_jsonb(t) FROM companies t ORDER BY code"),
        ("(n:Employee) RETURN properties(n) ORDER BY n.id", "to_jsonb(t) FROM employees t ORDER BY id"),
        (
            "(e)-[:WORKS_AT]->(c) RETURN [e.id, c.code] ORDER BY e.id",
            "jsonb_build_array(id, company) FROM employees WHERE company IS NOT NULL ORDER BY id",
        ),
    ];
    for (in_graph, in_tables) in pairs {
        let rows = format!("SELECT jsonb_strip_nulls(to_jsonb(ARRAY(SELECT {in_tables})))::text");
        let rows: Vec<Value> = serde_json::from_str(shell.plain.query_one(&rows, &[]).await.unwrap().get(0)).unwrap();
        assert_eq!(shell.cypher(&format!("MATCH {in_graph}")).await, rows);
    }
    assert_eq!(shell.faults().await, []);
}

#[tokio::test]
async fn the_triggers_keep_the_graph_in_step_through_every_kind_of_change() {
    let (shell, client) = after(TRIGGERS_GUIDE).await;
    assert_in_step(&shell).await;
    assert_eq!(shell.cypher("MATCH (e)-[:WORKS_AT]->(c) RETURN [e.name, c.code]").await, [json!(["Ada", "apex"])]);
    for change in [
        "INSERT INTO companies SELECT 'c' || n, 'Company' FROM generate_series(1, 3) n",
        "INSERT INTO employees SELECT n, 'Someone', 'c' || n % 3 + 1 FROM generate_series(10, 19) n",
        "UPDATE companies SET code = 'c' || right(code, 1)::integer - 1 WHERE code LIKE 'c%'",
        "UPDATE employees SET id = id - 1 WHERE id >= 10",
        "UPDATE employees SET company = 'c0', name = NULL WHERE id % 2 = 0",
        "UPDATE employees SET id = 100, company = NULL WHERE id = 10",
        "BEGIN; DELETE FROM employees; ROLLBACK",
        "DELETE FROM companies WHERE code = 'c0'",
        "DELETE FROM employees WHERE id > 12",
    ] {
        client.batch_execute(change).await.unwrap();
        assert_in_step(&shell).await;
    }
}

#[tokio::test]
async fn the_backfill_is_right_when_rows_change_under_it() {
    let (before, backfill) = TRIGGERS_GUIDE.split_once("## Backfill").unwrap();
    let backfill = backfill.split_once("\n## ").unwrap().0;
    for change in [
        "UPDATE companies SET name = 'Renamed'",
        "UPDATE companies SET code = 'new ' || code",
        "DELETE FROM companies WHERE code = 'acme'",
        "UPDATE employees SET name = 'Moved', company = 'bolt'",
        "UPDATE employees SET id = -id WHERE id = 2",
        "DELETE FROM employees WHERE id = 1; INSERT INTO employees VALUES (0, 'New', 'bolt')",
    ] {
        let (shell, backfiller) = after(before).await;
        let writer = bare_client(shell.database.url()).await;
        writer.batch_execute(&format!("BEGIN; {change}")).await.unwrap();
        let commit_once_met = async {
            let blocked = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
            eventually("the backfill to wait", async || shell.rows_in(blocked).await == 1).await;
            writer.batch_execute("COMMIT").await.unwrap();
        };
        tokio::join!(follow(&shell, &backfiller, backfill), commit_once_met);
        assert_in_step(&shell).await;
    }
}
