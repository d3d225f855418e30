//! What the doctor says of parts whose versions do not fit.

use super::restoring::start;
use super::shell::Shell;
use crate::support::bare_client;

#[tokio::test]
async fn doctor_reports_an_age_library_that_is_newer_than_its_catalog() {
    let (_server, shell) = start("1.8").await;
    shell.run("migrate").await.expect(0, "applied");
    // The package can update a catalog of 1.7, but not install one.
    let superuser = bare_client(shell.database.admin_url()).await;
    superuser.batch_execute("UPDATE pg_extension SET extversion = '1.7.0' WHERE extname = 'age'").await.unwrap();
    shell.run("doctor").await.expect(1, "still that of 1.7.0").expect(1, "ALTER EXTENSION age UPDATE");
}

#[tokio::test]
async fn doctor_reports_the_functions_that_migrate_would_remake() {
    let shell = Shell::new().await;
    shell.graph().await.vertex_label("Town", ["code"]).await.unwrap();
    for (function, whose) in [
        ("graph_once.holds_edges", "the schema graph_once"),
        ("social.\"graph_once:refresh_paths\"", "the graph social"),
        ("social.\"graph_once:1:find\"", "the label Town"),
    ] {
        shell.execute(&format!("DROP FUNCTION {function}")).await;
        shell.run("doctor").await.expect(1, &format!("the functions of {whose} are not this build's"));
        shell.run("migrate").await.expect(0, "applied functions");
        shell.run("doctor").await.expect(0, "no faults");
    }
}
