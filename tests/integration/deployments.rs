//! PgBouncer, TLS and several hosts, each the real thing.

use std::time::Duration;

use graph_once::consumer::Start;
use graph_once::testing::TestDatabase;
use graph_once::{Batch, Error, ErrorKind, Graph};
use serde_json::json;

use crate::support::container::{free_published_port, own_server, shell};
use crate::support::{World, eventually, race};

#[tokio::test(flavor = "multi_thread")]
async fn everything_works_through_pgbouncer_in_transaction_mode() {
    let server = own_server(&["fsync=off"]).await;
    let database = TestDatabase::on(&server.url()).await.unwrap();
    free_published_port(&server);
    shell(
        &server,
        r#"cd /tmp
        psql -p 5433 -Atc "SELECT format('\"%s\" \"%s\"', rolname, rolpassword) FROM pg_authid WHERE rolcanlogin" >users
        printf '%s\n' '[databases]' '* = host=127.0.0.1 port=5433' '[pgbouncer]' 'listen_addr = *' 'listen_port = 5432' \
          'auth_type = scram-sha-256' 'auth_file = users' 'pool_mode = transaction' 'default_pool_size = 3' \
          'server_round_robin = 1' 'logfile = log' 'pidfile = pid' >pgbouncer.ini
        pgbouncer -d pgbouncer.ini"#,
    );
    server.wait_until_ready().await.unwrap();

    let graph = Graph::connect(database.url(), "social").await.unwrap();
    let people = graph.vertex_label("Person", ["email"]).await.unwrap();
    let (knows, topic) = (graph.edge_label("KNOWS").await.unwrap(), graph.topic("visits").await.unwrap());
    let tally = people.key("tally");
    let projection = graph.projection("tally", &topic, Start::Beginning, async move |tx, messages| {
        let before = tx.lock([&tally]).await?.remove(0).and_then(|it| it.properties["n"].as_u64()).unwrap_or(0);
        tx.upsert_vertex(&tally, json!({"n": before + messages.len() as u64})).await?;
        Ok(())
    });
    let running = projection.listen(false).poll_interval(Duration::from_millis(20)).start().await.unwrap();

    race(8, |racer, barrier| {
        let (graph, people, knows, topic) = (graph.clone(), people.clone(), knows.clone(), topic.clone());
        async move {
            barrier.wait().await;
            for number in 0..10 {
                let (key, id, mut batch) = (people.key(number), format!("{racer} {number}"), Batch::new());
                graph.upsert_vertex_once(&key, json!({})).await.unwrap();
                batch
                    .upsert_edge(knows.key(&key, &people.key(&id)).create_endpoints(), json!({}))
                    .delete_vertex(people.key(&id));
                graph.write(&batch).await.unwrap();
                let visit = graph.once("visits", &id, &(), async |tx| {
                    tx.cypher("MATCH (n:Person) RETURN count(n)", ()).await?;
                    tx.publish(&topic, &id, &id, json!({})).await?;
                    Ok::<_, Error>(())
                });
                visit.await.unwrap();
            }
        }
    })
    .await;
    eventually("the tally", async || {
        graph.vertex(&people.key("tally")).await.unwrap().is_some_and(|it| it.properties["n"] == 80)
    })
    .await;
    running.shutdown().await.unwrap();
    graph.sweep().await.unwrap();
    assert_eq!(graph.cypher("MATCH (n:Person) RETURN n", ()).await.unwrap().len(), 11);
}

#[tokio::test]
async fn sslmode_has_libpqs_meanings() {
    let server = own_server(&["fsync=off"]).await;
    let database = TestDatabase::on(&server.url()).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let is_encrypted = async |host: &str, settings: &str| {
        let settings = settings.replace("DIR", folder.path().to_str().unwrap());
        let graph =
            Graph::connect(&format!("{}&{settings}", database.url().replace("127.0.0.1", host)), "social").await?;
        let ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        Ok::<bool, Error>(graph.transact(async |tx| tx.sql().query_one(ssl, &[]).await).await?.get(0))
    };
    assert!(!is_encrypted("localhost", "sslmode=prefer").await.unwrap());
    assert!(
        is_encrypted("localhost", "sslmode=require").await.unwrap_err().to_string().contains("does not support TLS")
    );

    shell(
        &server,
        "cd $PGDATA
        issue() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -keyout $name.key -out $name.crt \"$@\"; }
        issue right; issue wrong
        issue server -CA right.crt -CAkey right.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
        psql -c 'ALTER SYSTEM SET ssl = on' -c 'SELECT pg_reload_conf()'",
    );
    for name in ["right.crt", "wrong.crt"] {
        std::fs::write(folder.path().join(name), shell(&server, &format!("cat $PGDATA/{name}"))).unwrap();
    }
    eventually("TLS", async || is_encrypted("localhost", "sslmode=prefer").await.unwrap()).await;
    for (host, settings, expected) in [
        ("localhost", "sslmode=disable", Ok(false)),
        ("127.0.0.1", "sslmode=require", Ok(true)),
        ("127.0.0.1", "sslmode=require&sslrootcert=DIR/wrong.crt", Err(ErrorKind::Setup)),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=DIR/right.crt", Ok(true)),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=DIR/wrong.crt", Err(ErrorKind::Setup)),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/right.crt", Ok(true)),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=DIR/right.crt", Err(ErrorKind::Setup)),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/wrong.crt", Err(ErrorKind::Setup)),
        ("localhost", "sslrootcert=system", Err(ErrorKind::Setup)),
        ("localhost", "sslmode=require&sslrootcert=system", Err(ErrorKind::InvalidInput)),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/absent.crt", Err(ErrorKind::InvalidInput)),
        ("localhost", "sslmode=strict", Err(ErrorKind::InvalidInput)),
    ] {
        assert_eq!(is_encrypted(host, settings).await.map_err(|error| error.kind()), expected, "{host} {settings}");
    }

    let config: tokio_postgres::Config = database.url().parse().unwrap();
    let (name, port, password) =
        (database.name(), config.get_ports()[0], String::from_utf8_lossy(config.get_password().unwrap()));
    for (file, connects) in [("right.crt", true), ("wrong.crt", false)] {
        let file = folder.path().join(file);
        let pairs = format!(
            "host=localhost sslmode = verify-full port={port} sslrootcert='{}' user={name} password={password}",
            file.display()
        );
        assert_eq!(Graph::connect(&pairs, "social").await.is_ok(), connects);
    }
}

#[tokio::test]
async fn a_host_that_accepts_and_never_answers_does_not_hide_the_next() {
    let world = World::new().await;
    let frozen = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = crate::support::proxy::Proxy::start(world.database.url(), Duration::ZERO);
    let url = format!("host=127.0.0.1 port={} connect_timeout=1 {}", frozen.local_addr().unwrap().port(), proxy.url);
    Graph::connect(&url, "social").await.unwrap().upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
}
