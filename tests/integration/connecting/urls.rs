//! The forms of a connection string, and its keywords.

use std::time::Duration;

use graph_once::testing::TestDatabase;
use graph_once::{Batch, ErrorKind, Graph};
use serde_json::json;

use super::{Server, ask};
use crate::support::World;

const LOGIN: &str = "SELECT concat_ws(' ', current_user, current_database(), current_setting('work_mem'))";

#[tokio::test]
async fn a_url_gives_the_login_that_it_gives_psql() {
    let server = Server::start(&[]).await;
    server.shell(
        r#"psql -c "CREATE ROLE \"me@example.org\" SUPERUSER LOGIN PASSWORD 'a:b?c''d /@'" -c 'CREATE DATABASE "my db"'"#,
    );
    let (plain, mine) = ("postgres postgres 4MB", "me@example.org my db 4MB");
    for (url, expected) in [
        ("postgresql://postgres:PASSWORD@127.0.0.1:PORT", plain),
        ("postgres://postgres:PASSWORD@127.0.0.1:1/other?port=PORT&dbname=postgres", plain),
        ("postgres://postgres:PASSWORD@%2Fabsent:PORT/?host=localhost", plain),
        ("postgres://postgres:PASSWORD@[::ffff:127.0.0.1]:PORT/", plain),
        ("postgres://postgres:PASSWORD@unresolved.invalid:PORT?hostaddr=127.0.0.1", plain),
        ("postgres://postgres:PASSWORD@%2Fabsent,127.0.0.1?port=PORT", plain),
        ("postgres:///?hostaddr=127.0.0.1&port=PORT&user=postgres&password=PASSWORD", plain),
        ("postgres://127.0.0.1:PORT/my%20db?user=me@example.org&password=a:b?c'd%20/@", mine),
        ("postgres://me%40example.org:a:b?c'd%20%2F%40@127.0.0.1:PORT/my%20db", mine),
        (r"host=/absent host = 127.0.0.1 port=PORT user=me@example.org password='a:b?c\'d /@' dbname=my\ db", mine),
        ("postgres://postgres:PASSWORD@127.0.0.1:PORT?options=-c%20work_mem%3D7MB", "postgres postgres 7MB"),
        (
            "postgres://postgres:PASSWORD@127.0.0.1:PORT?gssencmode=disable&client_encoding=LATIN1&sslcompression=0\
             &krbsrvname=x&replication=false&fallback_application_name=x&connect_timeout=0&tcp_user_timeout=9000\
             &keepalives=1&keepalives_idle=5&keepalives_interval=3&keepalives_count=2&target_session_attrs=primary",
            plain,
        ),
    ] {
        assert_eq!(server.ask_psql(url, LOGIN).as_deref(), Some(expected), "psql: {url}");
        assert_eq!(ask(&server.fill(url), LOGIN).await.unwrap(), expected, "{url}");
    }
}

#[tokio::test]
async fn what_is_not_supported_or_not_known_is_named() {
    for setting in [
        "gssencmode=require",
        "service=reports",
        "replication=database",
        "require_auth=scram-sha-256",
        "requirepeer=postgres",
        "sslcertmode=require",
        "min_protocol_version=3.2",
        "pool_max_conns=3",
        "sslmode=strict",
        "sslnegotiation=direct",
        "target_session_attrs=best",
        "connect_timeout=soon",
        "port=1,2",
    ] {
        let error = Graph::connect(
            &format!("postgres://me:secret@%2Fabsent,127.0.0.1,127.0.0.1/db?port=1&{setting}"),
            "social",
        )
        .await;
        let (error, name) = (error.unwrap_err(), setting.split_once('=').unwrap().0);
        let message = error.to_string();
        let cause = message.split(';').next().unwrap();
        assert!(
            error.kind() == ErrorKind::InvalidInput && cause.contains(name) && !message.contains("secret"),
            "{error:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_batch_waits_out_a_long_lock_while_the_server_reads_no_further() {
    let world = World::new().await;
    let write_behind_lock = async |settings: &str, name: &str| {
        let builder = Graph::builder().wait(Duration::from_secs(100)).max_retries(0);
        let graph = builder.connect(&format!("{}{settings}", world.database.url()), "social").await.unwrap();
        let (people, mut batch) = (graph.vertex_label("Person", ["email"]).await.unwrap(), Batch::new());
        for number in 0..48 {
            batch.upsert_vertex(people.key(format!("{name} {number}")), json!({"text": "x".repeat(900_000)}));
        }
        graph.write(&batch).await.map(|written| written.len()).map_err(|error| error.kind())
    };
    let holder = crate::support::bare_client(world.database.url()).await;
    holder.batch_execute("BEGIN; LOCK social.\"Person\" IN EXCLUSIVE MODE").await.unwrap();
    let release = async {
        world.until_blocked(2).await;
        holder.batch_execute("SELECT pg_sleep(35); COMMIT").await.unwrap();
    };
    let (by_default, impatient, ()) =
        tokio::join!(write_behind_lock("", "a"), write_behind_lock("&tcp_user_timeout=20000", "b"), release);
    assert_eq!(by_default, Ok(48));
    // Only Linux has that timer.
    assert_eq!(impatient.is_err(), cfg!(target_os = "linux"), "{impatient:?}");
}

/// Another test runs this one under misleading `PG*` variables.
#[tokio::test]
async fn a_test_database_takes_writes() {
    let database = TestDatabase::new().await.unwrap();
    assert_eq!(ask(database.url(), "SELECT current_user::text").await.unwrap(), database.name());
}
