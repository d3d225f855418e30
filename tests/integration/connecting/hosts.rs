//! Several hosts in one URL.

use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use futures_util::future::join_all;
use graph_once::{ErrorKind, Graph};
use tempfile::NamedTempFile;

use super::{Server, ask};
use crate::support::container::docker;

const NAME: &str = "SHOW cluster_name";

/// The server of each of `count` connections that are opened at once.
async fn servers_of(graph: &Graph, count: usize) -> Vec<String> {
    let clients = join_all((0..count).map(|_| graph.pool().get())).await;
    join_all(clients.iter().map(async |client| client.as_ref().unwrap().query_one(NAME, &[]).await.unwrap().get(0)))
        .await
}

#[tokio::test]
async fn each_connection_goes_to_the_kind_of_host_that_is_asked_for() {
    let (primary, standby) =
        tokio::join!(Server::start(&["cluster_name=primary"]), Server::start(&["cluster_name=standby"]));
    standby.shell("touch $PGDATA/standby.signal");
    docker(&["restart", standby.inner.container()]);
    standby.inner.wait_until_ready().await.unwrap();
    let mut passfile = NamedTempFile::new().unwrap();
    for server in [&primary, &standby] {
        writeln!(passfile, "{}", server.fill("127.0.0.1:PORT:*:postgres:PASSWORD")).unwrap();
    }
    let url = |servers: &[&Server], settings: &str| {
        let hosts: Vec<_> = servers.iter().map(|server| server.fill("127.0.0.1:PORT")).collect();
        format!("postgres://postgres@{}/?passfile={}&{settings}", hosts.join(","), passfile.path().display())
    };

    assert_eq!(ask(&url(&[&standby, &primary], ""), NAME).await.unwrap(), "primary");
    for (servers, wanted, expected) in [
        (&[&standby, &primary][..], "any", Ok("standby")),
        (&[&standby, &primary], "read-write", Ok("primary")),
        (&[&standby, &primary], "primary", Ok("primary")),
        (&[&primary, &standby], "read-only", Ok("standby")),
        (&[&primary, &standby], "standby", Ok("standby")),
        (&[&primary, &standby], "prefer-standby", Ok("standby")),
        (&[&primary], "prefer-standby", Ok("primary")),
        (&[&primary], "standby", Err(ErrorKind::Connection)),
        (&[&standby], "primary", Err(ErrorKind::Connection)),
    ] {
        let found = ask(&url(servers, &format!("target_session_attrs={wanted}")), NAME).await;
        assert_eq!(found.as_deref().map_err(|error| error.kind()), expected, "{wanted}");
    }

    let both = |settings| url(&[&primary, &standby], &format!("target_session_attrs=any&{settings}"));
    let graph = Graph::builder().pool_size(32).sweep_interval(None);
    let ordered = graph.clone().connect(&both(""), "social").await.unwrap();
    assert_eq!(servers_of(&ordered, 8).await, ["primary"; 8]);
    let balanced = graph.connect(&both("load_balance_hosts=random&connect_timeout=60"), "social").await.unwrap();
    let servers = servers_of(&balanced, 32).await;
    assert!(servers.iter().any(|server| *server != servers[0]), "{servers:?}");
}

#[tokio::test]
async fn a_host_that_is_silent_or_down_hides_neither_the_next_nor_a_wrong_password() {
    let (server, frozen) = (Server::start(&["cluster_name=live"]).await, TcpListener::bind("127.0.0.1:0").unwrap());
    let url = server.fill(&format!("postgres://postgres:PASSWORD@{},127.0.0.1:PORT", frozen.local_addr().unwrap()));
    let ask = async |url: &str| tokio::time::timeout(Duration::from_secs(25), ask(url, NAME)).await.unwrap();
    assert_eq!(ask(&format!("{url}?connect_timeout=2")).await.unwrap(), "live");
    // Also where the silent one takes the whole wait.
    let impatient = Graph::builder().wait(Duration::from_secs(3));
    for connect_timeout in [60, 3] {
        impatient.clone().connect(&format!("{url}?connect_timeout={connect_timeout}"), "social").await.unwrap();
    }

    let error = ask(&server.fill("postgres://postgres:wrong@127.0.0.1:PORT,%2Fabsent")).await.unwrap_err();
    assert_eq!(error.sqlstate(), Some("28P01"));
    let error = ask(&server.fill("postgres://postgres:PASSWORD@127.0.0.1:PORT,%2Fabsent/nope")).await.unwrap_err();
    assert_eq!(error.sqlstate(), Some("3D000"));
}
