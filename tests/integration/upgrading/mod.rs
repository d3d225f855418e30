//! From the release before to this one, and from this one to the next.

mod functions;
mod released;

use graph_once::Graph;
use graph_once::testing::TestDatabase;

use crate::support::bare_client;

/// The names of the steps that `migrate` applies.
async fn migrate(url: &str) -> Vec<&'static str> {
    Graph::migrate(url).await.unwrap().iter().map(|step| step.name).collect()
}

/// Every function of ours: its signature, whether the plain role owns it, and its definition without the graph's id.
async fn functions(database: &TestDatabase) -> Vec<(String, bool, String)> {
    let query = "SELECT p.oid::regprocedure::text, proowner = current_user::regrole,
                   replace(CASE prokind WHEN 'a' THEN '' ELSE pg_get_functiondef(p.oid) END,
                     (SELECT replace(id::text, '-', '') FROM graph_once.graphs), '')
                 FROM pg_proc p WHERE pronamespace IN ('graph_once'::regnamespace, 'social'::regnamespace) ORDER BY 1";
    let rows = bare_client(database.url()).await.query(query, &[]).await.unwrap();
    rows.iter().map(|row| (row.get(0), row.get(1), row.get(2))).collect()
}

async fn assert_functions(database: &TestDatabase, expected: &[(String, bool, String)]) {
    let found = functions(database).await;
    let differing =
        found.iter().filter(|it| !expected.contains(it)).chain(expected.iter().filter(|it| !found.contains(it)));
    let differing: Vec<_> = differing.map(|(signature, is_owned, _)| (signature, is_owned)).collect();
    assert!(!found.is_empty() && differing.is_empty(), "{differing:#?}");
}
