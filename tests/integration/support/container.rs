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
