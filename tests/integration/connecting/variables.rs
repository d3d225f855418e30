//! What a URL leaves out. These run the command, which can be given an environment of its own.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio::process::Command;

use super::Server;

/// The exit code of `graph-once ARGUMENTS` with only these variables, and all that it printed.
pub async fn run(arguments: &str, home: &Path, variables: &[(&str, &str)]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_graph-once"));
    command.args(arguments.split_whitespace()).env_clear().env("HOME", home).envs(variables.iter().copied());
    let output = command.output().await.unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn variables_fill_in_what_the_url_leaves_out_and_no_password_is_shown() {
    let (server, home) = (Server::start(&[]).await, tempfile::tempdir().unwrap());
    let (port, url) = (server.port.to_string(), server.inner.url());
    let [host, port, user, password] =
        [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", "postgres"), ("PGPASSWORD", &server.password)];
    let whole = ("DATABASE_URL", url.as_str());
    for (arguments, variables, code, text) in [
        ("status", &[host, port, user, password][..], 0, "last sweep"),
        ("status --url postgres://127.0.0.1", &[port, user, password], 0, "last sweep"),
        (
            "status --url user=postgres",
            &[host, port, password, ("PGDATABASE", "absent")],
            4,
            "\"absent\" does not exist",
        ),
        ("status", &[whole, ("PGPASSWORD", "wrong"), ("PGPORT", "1"), ("PGHOST", "/absent")], 0, "last sweep"),
        ("status", &[whole, ("PGSSLMODE", "require")], 4, "does not support TLS"),
        ("status", &[whole, ("PGSSLMODE", "nonsense")], 3, "sslmode"),
        ("status", &[whole, ("PGSERVICE", "reports")], 3, "PGSERVICE"),
        ("status", &[], 2, "no database is named"),
        ("--help", &[whole], 0, "DATABASE_URL"),
        (&format!("status {url}"), &[whole], 2, ""),
        (&format!("audit {url} --json"), &[whole], 3, ""),
        (&format!("status --url {url}x"), &[], 4, ""),
    ] {
        let ran = run(arguments, home.path(), variables).await;
        assert!(ran.0 == code && ran.1.contains(text) && !ran.1.contains(&server.password), "{arguments}: {ran:?}");
    }
}

#[tokio::test]
async fn the_password_file_serves_unless_others_can_read_it() {
    let (server, home) = (Server::start(&[]).await, tempfile::tempdir().unwrap());
    let (file, status) = (home.path().join(".pgpass"), server.fill("status --url postgres://postgres@127.0.0.1:PORT"));
    std::fs::write(&file, server.fill("# mine\n*:1:*:*:wrong\r\n127.0.0.1:PORT:postgres:*:PASSWORD\r\n*:*:*:*:wrong"))
        .unwrap();
    for (mode, variables, code, text) in [
        (0o600, &[][..], 0, "last sweep"),
        (0o600, &[("PGPASSWORD", "wrong")], 4, "password authentication failed"),
        (0o600, &[("PGPASSFILE", "/absent")], 4, "password missing"),
        (0o644, &[], 4, "password missing"),
    ] {
        std::fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        let ran = run(&status, home.path(), variables).await;
        assert!(ran.0 == code && ran.1.contains(text), "{mode:o} {variables:?}: {ran:?}");
    }
}

#[tokio::test]
async fn a_test_server_is_reached_whatever_the_variables_say() {
    let test = "connecting::urls::a_test_database_takes_writes";
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test]).env_remove("GRAPH_ONCE_TEST_URL").envs([
        ("PGHOSTADDR", "127.0.0.2"),
        ("PGSERVICE", "reports"),
        ("PGSSLMODE", "verify-full"),
        ("PGSSLROOTCERT", "system"),
        ("PGCHANNELBINDING", "require"),
        ("PGTARGETSESSIONATTRS", "standby"),
        ("PGOPTIONS", "-c default_transaction_read_only=on"),
    ]);
    let printed = String::from_utf8(command.output().await.unwrap().stdout).unwrap();
    assert!(printed.contains("1 passed"), "{printed}");
}
