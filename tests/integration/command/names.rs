//! Names in any script that AGE takes.

use graph_once::{ErrorKind, Graph, Outcome};
use serde_json::json;

use super::shell::Shell;

#[tokio::test]
async fn names_with_combining_marks_work_from_declaring_to_repairing() {
    let shell = Shell::new().await;
    shell.save("rows.csv", "code,to\na,a\nb,a\n");
    for name in ["เรือใหญ่", "हिन्दी", "Cafe\u{301}"] {
        let (graph, edge_name) = (Graph::connect(shell.database.url(), name).await.unwrap(), format!("E_{name}"));
        let key = graph.vertex_label(name, ["code"]).await.unwrap().key("a");
        let edge = graph.edge_label(&edge_name).await.unwrap().key(&key, &key);
        for (n, outcome) in [(1, Outcome::Created), (2, Outcome::Updated)] {
            assert_eq!(graph.upsert_vertex(&key, json!({"n": n})).await.unwrap().outcome, outcome);
            assert_eq!(graph.upsert_edge(&edge, json!({"n": n})).await.unwrap().outcome, outcome);
        }
        shell.run(&format!("load {name} vertices {name} rows.csv --key code")).await.expect(0, "1 created");
        let load_edges = format!("load {name} edges {edge_name} rows.csv --from {name}:code --to {name}:to");
        shell.run(&load_edges).await.expect(0, "1 created");

        graph.cypher(&format!("CREATE (:V_{name} {{k: 1}}), (:V_{name} {{k: 1}}) RETURN 1"), ()).await.unwrap();
        shell.run(&format!("adopt {name} vertices V_{name} --key k")).await.expect(1, "2 copies");
        shell.run(&format!("repair {name} --apply")).await.expect(0, &format!("mended {name}.V_{name}"));
        let starts_with_a_mark = graph.vertex_label(&format!("\u{301}{name}"), ["code"]).await;
        assert_eq!(starts_with_a_mark.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
