//! What a load leaves in the graph, however it ends.

use std::process::Stdio;

use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::shell::{LOAD_ROADS, LOAD_TOWNS, Ran, Shell};
use crate::support::eventually;

#[tokio::test]
async fn two_loads_at_once_give_one_graph_and_a_third_changes_nothing() {
    let shell = Shell::new().await;
    shell.save_map(4500);
    for (load, rows) in [(LOAD_TOWNS, 4500), (LOAD_ROADS, 13_500)] {
        let as_json = format!("{load} --json");
        let (a, b) = tokio::join!(shell.run(&as_json), shell.run(&as_json));
        let both = [a.expect(0, "").json(), b.expect(0, "").json()];
        let sum = |count: &str| both.iter().map(|ran| ran[count].as_u64().unwrap()).sum::<u64>();
        assert_eq!([sum("created"), sum("updated"), sum("unchanged")], [rows, 0, rows]);
        shell.run(load).await.expect(0, &format!("0 created, 0 updated, {rows} unchanged, 0 refused"));
    }
    assert_eq!(shell.rows_in("social.\"Town\"").await, 4500);
    assert_eq!(shell.cypher("MATCH ()-[e:ROAD]->() RETURN [count(e), sum(e.km)]").await, [json!([13_500, 45_000])]);
    let reached = shell.cypher("MATCH (:Town {code: 'T5'})-[:ROAD]->(b:Town) RETURN b.people ORDER BY b.people").await;
    assert_eq!(reached, [42, 49, 84]);
    shell.run("audit social").await.expect(0, "no faults");
}

#[tokio::test]
async fn a_killed_load_has_committed_a_first_part_and_is_finished_by_running_it_again() {
    let shell = Shell::new().await;
    shell.save_map(5000);
    shell.graph().await.vertex_label("Town", ["code"]).await.unwrap();
    let mut load = shell.command("load social vertices Town - --key code").stdin(Stdio::piped()).spawn().unwrap();
    load.stdin.as_mut().unwrap().write_all(shell.read("towns.csv").as_bytes()).await.unwrap();
    eventually("two batches", async || shell.rows_in("social.\"Town\"").await == 4000).await;
    load.kill().await.unwrap();
    shell.run(LOAD_TOWNS).await.expect(0, "1000 created, 0 updated, 4000 unchanged");
}

#[tokio::test]
async fn a_repeated_key_ends_as_its_last_row_says_even_if_an_earlier_batch_is_held_up() {
    let shell = Shell::new().await;
    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).await.unwrap();
    // The first batch waits for "held", which comes before "T1" in lock order. So the second gets "T1" first.
    shell.save("towns.csv", format!("code,row:int\n{}T1,1\nT1,2\n", "held,0\n".repeat(1999)));
    let mut holder = graph.begin().await.unwrap();
    holder.upsert_vertex(towns.key("held"), json!({})).await.unwrap();
    let load = shell.command(LOAD_TOWNS).env("PGAPPNAME", shell.database.name()).spawn().unwrap();
    let ended = "pg_stat_activity WHERE application_name = current_database() AND query ~ '^(COMMIT|ROLLBACK)'";
    eventually("the second batch to end its transaction", async || shell.rows_in(ended).await > 0).await;
    assert_eq!(shell.rows_in("social.\"Town\"").await, 0);
    holder.rollback().await.unwrap();
    Ran::from(load.wait_with_output().await.unwrap()).expect(0, "2 created, 1 updated");
    assert_eq!(shell.cypher("MATCH (n:Town {code: 'T1'}) RETURN n.row").await, [2]);
}

#[tokio::test]
async fn a_bad_row_stops_the_load_with_exactly_the_rows_before_it_committed() {
    let shell = Shell::new().await;
    shell.save_map(2500);
    let towns = shell.read("towns.csv");
    shell.save("towns.csv", towns.replace("T2200,Town 2200,15400", "T2200,Town 2200,many"));
    let ran = shell.run(LOAD_TOWNS).await.expect(3, "line 2202: the value of \"people\" is no int");
    assert_eq!(ran.out, "stopped: committed through line 2201: 2200 created, 0 updated, 0 unchanged, 0 refused\n");

    // Only the server knows of this one, and later batches are under way by then.
    shell.save("towns.csv", towns);
    shell.run(LOAD_TOWNS).await.expect(0, "300 created");
    shell.save("roads.csv", shell.read("roads.csv").replace("\nT700,T701,", "\nT700,Atlantis,"));
    let report = shell.run(&format!("{LOAD_ROADS} --json")).await.expect(3, "line 2102: the end of this ROAD").json();
    assert_eq!((&report["stopped_at_line"], &report["error"]["kind"]), (&json!(2102), &json!("missing_endpoint")));
    assert_eq!((shell.rows_in("social.\"ROAD\"").await, &report["created"]), (2100, &json!(2100)));
}

#[tokio::test]
async fn rejects_are_set_aside_as_they_came_and_load_once_mended() {
    let shell = Shell::new().await;
    shell.save_map(10);
    shell.run(LOAD_TOWNS).await.expect(0, "10 created");
    let bad = "T1;Atlantis;3\r\nT2;T3;\"far,\r\nfar\"\r\n";
    let input = format!("from;to;km:int\r\nT0;T1;1\r\n{bad}T4;T5;1\r\n");
    shell.save("roads.csv", &input);
    let ran = shell
        .run(&format!("{LOAD_ROADS} --rejects bad.csv"))
        .await
        .expect(1, "2 created, 0 updated, 0 unchanged, 2 refused");
    ran.expect(1, "line 3: the end of").expect(1, "line 4: the value of \"km\"");
    assert_eq!(shell.read("bad.csv"), format!("from;to;km:int\r\n{bad}"));

    for taken in ["bad.csv", "./roads.csv"] {
        shell.run(&format!("{LOAD_ROADS} --rejects {taken}")).await.expect(3, "exists and is not empty");
    }
    assert_eq!(shell.read("roads.csv"), input);
    shell.save("roads.csv", shell.read("bad.csv").replace("\"far,\r\nfar\"", "9"));
    shell.run(&format!("{LOAD_ROADS} --create-endpoints")).await.expect(0, "2 created");
    assert_eq!(
        shell.cypher("MATCH (:Town {code: 'T1'})-[]->(b) RETURN properties(b)").await,
        [json!({"code": "Atlantis"})]
    );
}

#[tokio::test]
async fn a_key_column_takes_the_type_of_the_keys_that_are_there() {
    let shell = Shell::new().await;
    let load = async |label: &str, content: &str| {
        shell.save("input", content);
        shell.run(&format!("load social vertices {label} input --key code")).await
    };
    load("Number", "code:int\n1\n").await.expect(0, "1 created");
    load("Number", "code,name\n1,one\n2,two\n").await.expect(0, "1 created, 1 updated");
    load("Number", "{\"code\": \"2\"}\n").await.expect(0, "1 unchanged");
    load("Number", "code\n002\n").await.expect(3, "line 2: the key column \"code\" holds no plain integer");
    load("Number", "code:string\n1\n").await.expect(3, "which are integers");
    assert_eq!(shell.vertices("Number").await, json!([{"code": 1, "name": "one"}, {"code": 2, "name": "two"}]));

    load("Text", "code\n007\n7\n").await.expect(0, "2 created");
    load("Text", "{\"code\": 7}\n").await.expect(0, "1 unchanged");
    load("Fresh", "{\"code\": 1}\n{\"code\": \"1\"}\n").await.expect(0, "1 created, 0 updated, 1 unchanged");
    shell.cypher("CREATE (:Text {code: 8})").await;
    load("Text", "code\n8\n").await.expect(3, "both integers and strings");

    load("Stub", "code\n").await.expect(0, "0 created");
    shell.save("input", "a,b:int\n1,2\n2,1\n");
    shell.run("load social edges SAW input --from Stub:a --to Stub:b --create-endpoints").await.expect(0, "2 created");
    assert_eq!(shell.vertices("Stub").await, json!([{"code": 1}, {"code": 2}]));

    shell.save("input", "a,b,year\n1,1,1999\n2,1,1999\n1,2,1999\n1,2,2000\n");
    let edges = "load social edges MET input --from Number:a --to Number:b --key year";
    shell.run(&format!("{edges} --undirected --type year:int")).await.expect(0, "3 created, 0 updated, 1 unchanged");
    shell.run(edges).await.expect(0, "4 unchanged");
}

#[tokio::test]
async fn an_empty_cell_sets_nothing_and_a_json_null_removes() {
    let shell = Shell::new().await;
    for content in ["code,a,b\nx,1,2\n", "code,a,b\nx,,\"\"\n", "{\"code\": \"x\", \"b\": null}\n"] {
        shell.save("towns.csv", content);
        shell.run(LOAD_TOWNS).await.expect(0, "0 refused");
    }
    assert_eq!(shell.vertices("Town").await, json!([{"code": "x", "a": "1"}]));
}

#[tokio::test]
async fn a_misspelt_column_or_endpoint_declares_nothing() {
    let shell = Shell::new().await;
    shell.save_map(10);
    shell.save("towns.jsonl", "{\"code\": \"T0\"}\n");
    shell.run("load social vertices Town towns.csv --key cod").await.expect(3, "has the columns [\"cod\"]");
    shell.run("load social vertices Town towns.jsonl --key cod").await.expect(3, "have the fields [\"cod\"]");
    shell.run(&format!("{LOAD_TOWNS} --type peple:int")).await.expect(3, "no column \"peple\"");
    shell.run(LOAD_ROADS).await.expect(3, "\"Town\" is no declared vertex label");
    assert_eq!(shell.rows_in("graph_once.labels").await, 0);
}

#[tokio::test]
async fn keys_keep_their_type_where_backslashes_in_strings_are_escapes() {
    let shell = Shell::new().await;
    shell.execute("ALTER ROLE CURRENT_USER SET standard_conforming_strings = off").await;
    shell.save("towns.csv", "code:int\n1\n");
    shell.run(LOAD_TOWNS).await.expect(0, "1 created");
    shell.save("towns.csv", "code,name\n1,One\n");
    shell.run(LOAD_TOWNS).await.expect(0, "1 updated");
    assert_eq!(shell.vertices("Town").await, json!([{"code": 1, "name": "One"}]));
    shell.run("audit social").await.expect(0, "no faults");
}

#[tokio::test]
async fn the_command_names_the_flag_that_may_mend_an_error() {
    let shell = Shell::new().await;
    let cases: [(&[u8], &str); 6] = [
        (b"code\nZo\xeb\n", "(--encoding windows-1252)"),
        (b"c\0o\0d\0e\0\n\0", "(--encoding utf-16le)"),
        (b"code,a;code\n", "(--delimiter)"),
        (b"id,word\n1,code\n2,x\n", "(--header-line 2)"),
        (b"code,n:itn\n", "(--type \"n:itn:string\")"),
        (b"code;n:double\na;1,234\n", "(--decimal-comma)"),
    ];
    for (file, flag) in cases {
        shell.save("towns.csv", file);
        shell.run(LOAD_TOWNS).await.expect(3, flag);
    }
    shell.run(&format!("{LOAD_TOWNS} --rejects bad.csv")).await.expect(1, "(--decimal-comma)");
}
