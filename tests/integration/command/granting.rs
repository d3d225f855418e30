//! Granting a role what it needs.

use graph_once::audit::Access;
use graph_once::consumer::Start;
use graph_once::testing::{TestDatabase, drain};
use graph_once::{Database, Graph};
use serde_json::json;

use super::shell::{Ran, Shell};
use crate::support::{bare_client, race};

/// A graph with one label, and a role with no right in its database.
struct Setup {
    shell: Shell,
    guest_url: String,
    /// After the shell, so that the role is dropped after what it was granted.
    guest: TestDatabase,
}

impl Setup {
    async fn new() -> Self {
        let (shell, guest) = (Shell::new().await, TestDatabase::new().await.unwrap());
        shell.run("label add social vertices Town --key code").await.expect(0, "guarded");
        Self { guest_url: guest.url().replacen(guest.name(), shell.database.name(), 1), shell, guest }
    }

    async fn grant(&self, options: &str) -> Ran {
        let line = format!("grant {} {options}", self.guest.name());
        self.shell.run_as_superuser(&line).await.expect(0, "has what it needs")
    }

    /// Whether the guest has the right to run `sql`, which must be otherwise sound.
    async fn may(&self, sql: &str) -> bool {
        let result = bare_client(&self.guest_url).await.batch_execute(sql).await;
        result.inspect_err(|error| assert_eq!(error.code().unwrap().code(), "42501", "{error:?}")).is_ok()
    }

    async fn may_write(&self, graph: &str, label: &str) -> bool {
        self.may(&format!(r#"SELECT graph_once.upsert_vertex_once('{graph}', '{label}', '{{"code": 1}}')"#)).await
    }
}

#[tokio::test]
async fn an_owner_is_told_what_only_a_superuser_can_grant() {
    let setup = Setup::new().await;
    let (shell, role) = (&setup.shell, setup.guest.name());
    let (line, left) = (format!("grant {role} --write social"), format!("GRANT USAGE ON SCHEMA ag_catalog TO {role};"));
    shell.run(&line).await.expect(1, "is not ready").expect(1, &left);
    assert_eq!(shell.run(&format!("{line} --json")).await.json(), json!({"applied": [], "remaining": [left]}));

    bare_client(shell.database.admin_url()).await.batch_execute(&left).await.unwrap();
    assert_eq!(shell.run(&line).await.expect(0, "").out, format!("{role} has what it needs\n"));
    assert!(setup.may_write("social", "Town").await);
    shell.run(&format!("doctor --role {role}")).await.expect(0, "no faults");
}

#[tokio::test]
async fn a_writer_gets_later_labels_and_later_events_of_its_own_graph_only() {
    let setup = Setup::new().await;
    let shell = &setup.shell;
    shell.run("label add other vertices Town --key code").await.expect(0, "guarded");
    setup.grant("--write social").await;
    shell.run("label add social vertices Port --key code --change-events on").await.expect(0, "guarded");
    shell.run_as_superuser("label add social vertices Farm --key code").await.expect(0, "guarded");
    let superuser = bare_client(shell.database.admin_url()).await;
    superuser.batch_execute("SET search_path = ag_catalog; SELECT create_vlabel('social', 'Mill')").await.unwrap();
    shell.run_as_superuser("adopt social vertices Mill --key code").await.expect(0, "guarded");

    for label in ["Town", "Port", "Farm", "Mill"] {
        assert!(setup.may_write("social", label).await, "{label}");
    }
    assert_eq!(shell.rows_in("graph_once.messages").await, 1);
    assert!(!setup.may_write("other", "Town").await);
    assert!(setup.may("SELECT graph_once.upsert_vertex('other', 'Town', '{}') WHERE false").await);
    assert!(!setup.may("SELECT payload FROM graph_once.messages").await);
}

#[tokio::test]
async fn a_publisher_makes_its_topic_and_can_neither_read_nor_write() {
    let setup = Setup::new().await;
    setup.grant("--publish").await;
    for _ in 0..2 {
        assert!(setup.may("SELECT graph_once.publish('orders', 'order-7', 'placed', '{}')").await);
    }
    let database = Database::new(&setup.guest_url).unwrap();
    database.topic("news").await.unwrap();
    database.sweep().await.unwrap();
    assert_eq!(setup.shell.rows_in("graph_once.messages").await, 1);
    assert!(!setup.may("SELECT payload FROM graph_once.messages").await);
    assert!(!setup.may_write("social", "Town").await);
}

#[tokio::test]
async fn a_consumer_reads_and_can_neither_publish_nor_write() {
    let setup = Setup::new().await;
    setup.grant("--consume").await;
    let graph = Graph::connect(&setup.guest_url, "social").await.unwrap();
    let orders = graph.topic("orders").await.unwrap();
    let publish = r#"SELECT graph_once.publish('orders', 'order-7', 'placed', '{}', options => '{"retention": 0}')"#;
    setup.shell.execute(publish).await;
    drain(&graph.worker("reads", &orders, Start::Beginning, async |_| Ok(()))).await.unwrap();
    assert_eq!(setup.shell.rows_in("graph_once.cursors WHERE position = 1").await, 1);
    assert_eq!(graph.sweep().await.unwrap().messages, 1);
    assert_eq!(setup.shell.rows_in("graph_once.sweeps WHERE compared_at IS NULL").await, 1, "it took a writer's turn");
    assert!(!setup.may("SELECT graph_once.publish('orders', 'order-7', 'paid', '{}')").await);
    assert!(!setup.may_write("social", "Town").await);
}

#[tokio::test]
async fn a_repeat_takes_back_the_parent_of_a_label_with_row_security() {
    let setup = Setup::new().await;
    setup.grant("--write social").await;
    assert!(setup.may("TABLE social._ag_label_vertex").await);
    let policy =
        r#"ALTER TABLE social."Town" ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON social."Town" USING (true)"#;
    setup.shell.execute(policy).await;
    let doctor = format!("doctor --role {}", setup.guest.name());
    setup.shell.run(&doctor).await.expect(1, "REVOKE ALL ON TABLE social._ag_label_vertex");
    setup.grant("--write social").await.expect(0, "REVOKE ALL ON TABLE social._ag_label_vertex");
    assert_eq!(setup.grant("--write social").await.out.lines().count(), 1);
    assert!(!setup.may("TABLE social._ag_label_vertex").await);
    assert!(setup.may("TABLE social._ag_label_edge").await && setup.may_write("social", "Town").await);

    setup.shell.run(&format!("grant {} --write social", setup.shell.database.name())).await.expect(0, "what it needs");
    setup.shell.execute("TABLE social._ag_label_vertex").await;
}

#[tokio::test]
async fn a_misspelt_name_changes_nothing() {
    let setup = Setup::new().await;
    let (shell, role) = (&setup.shell, setup.guest.name());
    shell.run(&format!("grant {role}")).await.expect(2, "--write");
    shell.run(&format!("grant {role} --publish --write social,socail")).await.expect(4, "no graph \"socail\"");
    for misspelt in [&role.to_uppercase(), "public"] {
        shell.run(&format!("grant {misspelt} --write social")).await.expect(3, "there is no role");
    }
    assert_eq!(shell.rows_in("pg_namespace WHERE nspname IN ('social', 'graph_once') AND nspacl IS NULL").await, 2);
    Shell::new().await.run(&format!("grant {role} --publish")).await.expect(4, "not installed");
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_grants_to_a_name_that_needs_quotes_apply_once() {
    let setup = Setup::new().await;
    let (shell, role) = (&setup.shell, format!("{} O'Brien; \"%I\"", setup.guest.name()));
    let (superuser, quoted) = (bare_client(shell.database.admin_url()).await, role.replace('"', "\"\""));
    superuser.batch_execute(&format!("CREATE ROLE \"{quoted}\"")).await.unwrap();
    let admin = Database::new(shell.database.admin_url()).unwrap().admin();
    let grants = race(4, |_, barrier| {
        let (admin, role) = (admin.clone(), role.clone());
        async move {
            barrier.wait().await;
            admin.grant(&role, &[Access::Write("social"), Access::Publish, Access::Consume]).await.unwrap()
        }
    });
    assert_eq!(grants.await.iter().filter(|granted| !granted.applied.is_empty()).count(), 1);
    shell.run_as_superuser("label add social edges ROAD").await.expect(0, "guarded");
    assert_eq!(admin.doctor(Some(&role)).await.unwrap().findings, []);
    superuser.batch_execute(&format!("DROP OWNED BY \"{quoted}\"; DROP ROLE \"{quoted}\"")).await.unwrap();
}

#[tokio::test]
async fn a_writer_of_one_graph_satisfies_the_doctor_and_cannot_publish() {
    let setup = Setup::new().await;
    setup.shell.run("label add other vertices Town --key code").await.expect(0, "guarded");
    setup.shell.execute("SELECT graph_once.publish('orders', 'order-7', 'placed', '{}')").await;
    setup.grant("--write social").await;
    setup.shell.run(&format!("doctor --role {}", setup.guest.name())).await.expect(0, "");
    assert!(!setup.may("SELECT graph_once.publish('orders', 'order-7', 'paid', '{}')").await);
}

#[tokio::test]
async fn a_writer_gets_the_functions_that_their_owner_keeps_from_the_public_but_only_ours() {
    let setup = Setup::new().await;
    let harden = "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; \
                  REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA graph_once, social FROM PUBLIC";
    setup.shell.execute(harden).await;
    setup.shell.execute("CREATE FUNCTION social.earlier() RETURNS integer RETURN 1").await;
    setup.grant("--write social").await;
    setup.shell.execute("CREATE FUNCTION social.later() RETURNS integer RETURN 1").await;
    setup.shell.run("label add social vertices Later --key code").await.expect(0, "guarded");
    assert!(setup.may_write("social", "Town").await && setup.may_write("social", "Later").await);
    assert!(!setup.may("SELECT social.earlier()").await && !setup.may("SELECT social.later()").await);
}
