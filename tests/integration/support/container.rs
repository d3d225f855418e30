//! Commands in a test's own container.

use std::process::Command;

use graph_once::testing::{Image, TestServer};

/// Our image of the version under test, which has the tools that these tests run in it.
pub async fn own_server(settings: &[&str]) -> TestServer {
    let image = match Image::from_env() {
        Image::Named(_) => Image::Age("1.8".into()),
        ours => ours,
    };
    TestServer::start(image, settings).await.unwrap()
}

pub fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "docker {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn shell(server: &TestServer, script: &str) -> String {
    docker(&["exec", server.container(), "sh", "-ec", script])
}

/// Moves the container's own Postgres to port 5433, so that another program can take the published one.
pub fn free_published_port(server: &TestServer) {
    shell(server, "psql -c 'ALTER SYSTEM SET port = 5433'");
    docker(&["restart", server.container()]);
    shell(server, "timeout 60 sh -c 'until pg_isready -qp 5433; do sleep 0.1; done'");
}

/// Puts PgBouncer, in transaction mode, on the published port. It knows the roles that exist by now.
pub async fn put_behind_pgbouncer(server: &TestServer, pool_size: usize) {
    free_published_port(server);
    let script = format!(
        r#"cd /tmp
        psql -p 5433 -Atc "SELECT format('\"%s\" \"%s\"', rolname, rolpassword) FROM pg_authid WHERE rolcanlogin" >users
        printf '%s\n' '[databases]' '* = host=127.0.0.1 port=5433' '[pgbouncer]' 'listen_addr = *' 'listen_port = 5432' \
          'auth_type = scram-sha-256' 'auth_file = users' 'pool_mode = transaction' 'default_pool_size = {pool_size}' \
          'server_round_robin = 1' 'logfile = log' 'pidfile = pid' >pgbouncer.ini
        pgbouncer -d pgbouncer.ini"#
    );
    shell(server, &script);
    server.wait_until_ready().await.unwrap();
}
