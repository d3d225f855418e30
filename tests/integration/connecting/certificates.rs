//! TLS, with certificates that are made as the Postgres manual shows.

use std::time::Duration;

use graph_once::Graph;
use tempfile::TempDir;
use tokio::net::{TcpStream, UnixListener};

use super::variables::run;
use super::{Server, ask};
use crate::support::container::docker;
use crate::support::eventually;

const PROTOCOL: &str = "SELECT coalesce(version, 'plain') FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
const TLS: Result<&str, &str> = Ok("TLSv1.3");
const PLAIN: Result<&str, &str> = Ok("plain");

/// `issue NAME COMMON_NAME [OPTION…]` has `root` sign a request.
const MAKE_CERTIFICATES: &str = r#"
    mkdir /tmp/tls; cd /tmp/tls
    key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    self_sign() { openssl req -new -x509 $key -text -subj /CN=$2 -keyout $1.key -out $1.crt; }
    issue() {
      name=$1; openssl req -new $key -text -subj /CN=$2 -keyout $name.key -out $name.csr; shift 2
      openssl x509 -req -in $name.csr -text -CA root.crt -CAkey root.key -CAcreateserial -out $name.crt "$@"
    }
    self_sign root root; self_sign other other; self_sign self localhost
    issue common localhost; issue address 127.0.0.1; issue client postgres
    echo subjectAltName=DNS:db.example.org,DNS:*.example.net,IP:127.0.0.1 >names
    issue alternatives localhost -extfile names
    openssl pkey -in client.key -aes256 -passout pass:sesame -out locked.key
    openssl pkey -in client.key -outform DER -out der.key
    printf '[ca]\ndefault_ca=ca\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=9\n' >ca.conf; touch index
    ca='openssl ca -config ca.conf -cert root.crt -keyfile root.key'
    $ca -gencrl -out empty.crl; $ca -revoke common.crt; $ca -gencrl -out revoked.crl
    mkdir revoked; cp revoked.crl revoked/$(openssl crl -hash -noout -in revoked.crl).r0
    chmod 600 *.key"#;

/// A server with those certificates, and our copy of them.
struct Secured {
    server: Server,
    folder: TempDir,
}

impl Secured {
    async fn start() -> Self {
        let (server, folder) = (Server::start(&[]).await, TempDir::new().unwrap());
        server.shell(MAKE_CERTIFICATES);
        docker(&["cp", &format!("{}:/tmp/tls/.", server.inner.container()), folder.path().to_str().unwrap()]);
        Self { server, folder }
    }

    async fn present(&self, name: &str) {
        let settings = format!("ssl = on\nssl_cert_file = '/tmp/tls/{name}.crt'\nssl_key_file = '/tmp/tls/{name}.key'");
        self.server.reconfigure(&format!("echo \"{settings}\" >>postgresql.conf")).await;
    }

    /// Makes this the only way in over TCP.
    async fn admit(&self, kind: &str, method: &str) {
        let lines = format!("local all all trust\n{kind} all all all {method}");
        self.server.reconfigure(&format!("echo '{lines}' >pg_hba.conf")).await;
    }

    fn with_login(settings: &str) -> String {
        format!("host=localhost port=PORT user=postgres password=PASSWORD {settings}")
    }

    fn url(&self, settings: &str) -> String {
        self.server.fill(&Self::with_login(settings)).replace("/tmp/tls", self.folder.path().to_str().unwrap())
    }

    /// `expected` is the protocol, or part of an error that no retry mends.
    async fn expect_of_us(&self, settings: &str, expected: Result<&str, &str>) {
        match (ask(&self.url(settings), PROTOCOL).await, expected) {
            (Ok(protocol), Ok(expected)) if protocol == expected => {}
            (Err(error), Err(text)) if error.to_string().contains(text) && !error.is_retryable() => {}
            (found, _) => panic!("{settings}: {found:?}, not {expected:?}"),
        }
    }

    async fn expect(&self, settings: &str, expected: Result<&str, &str>) {
        let by_psql = self.server.ask_psql(&Self::with_login(settings), PROTOCOL);
        assert_eq!(by_psql.as_deref(), expected.ok(), "psql: {settings}");
        self.expect_of_us(settings, expected).await;
    }

    /// Drops a call while it runs, and returns once the server has cancelled it.
    async fn expect_cancel(&self, url: &str) {
        let graph = Graph::connect(url, "social").await.unwrap();
        // Without blocking this thread, on which the cancel request is sent.
        let sleepers = async || {
            let count = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
            let mut psql = tokio::process::Command::new("docker");
            psql.args(["exec", self.server.inner.container(), "psql", "-Atc", count]).output().await.unwrap().stdout
        };
        let until_sleepers = |count: &'static str| {
            eventually("sleepers", async move || sleepers().await.trim_ascii() == count.as_bytes())
        };
        tokio::select! {
            slept = graph.transact(async |tx| tx.sql().batch_execute("SELECT pg_sleep(100)").await) => panic!("{slept:?}"),
            () = until_sleepers("1") => {}
        }
        tokio::time::timeout(Duration::from_secs(20), until_sleepers("0")).await.expect(url);
    }
}

#[tokio::test]
async fn a_servers_certificate_is_taken_where_psql_takes_it() {
    let tls = Secured::start().await;
    tls.expect("", PLAIN).await;
    tls.expect("sslmode=require", Err("does not support TLS")).await;

    tls.present("self").await;
    tls.expect("", TLS).await;
    tls.expect("sslmode=disable", PLAIN).await;
    tls.expect("host='' hostaddr=127.0.0.1 sslmode=require channel_binding=require", TLS).await;
    tls.expect_of_us("sslmode=require sslrootcert=/tmp/tls/absent.crt", Err("does not exist")).await;
    tls.expect("sslmode=require sslnegotiation=direct sslsni=0", TLS).await;
    tls.expect("sslmode=require ssl_max_protocol_version=TLSv1.2", Ok("TLSv1.2")).await;
    tls.expect("sslmode=verify-full sslrootcert=/tmp/tls/self.crt", TLS).await;
    tls.expect("sslmode=verify-full sslrootcert=/tmp/tls/absent.crt", Err("needs an authority")).await;
    tls.expect("sslmode=verify-full sslrootcert=/tmp/tls/names", Err("as sslrootcert")).await;
    tls.expect("sslmode=require sslrootcert=/tmp/tls/other.crt", Err("self-signed")).await;
    tls.expect("sslrootcert=system", Err("self-signed")).await;
    tls.expect("sslmode=require sslrootcert=system", Err("needs sslmode=verify-full")).await;

    let verify = |settings| format!("sslmode=verify-full sslrootcert=/tmp/tls/root.crt hostaddr=127.0.0.1 {settings}");
    let another_host = Err("another host name");
    tls.present("common").await;
    tls.expect(&verify("host=LocalHost"), TLS).await;
    tls.expect(&verify("host=127.0.0.1"), another_host).await;
    tls.expect(&verify("host=127.0.0.1 sslmode=verify-ca"), TLS).await;
    tls.expect(&verify("sslrootcert=/tmp/tls/other.crt"), Err("issuer")).await;
    tls.expect(&verify("sslcrl=/tmp/tls/empty.crl"), TLS).await;
    tls.expect(&verify("sslcrl=/tmp/tls/revoked.crl"), Err("revoked")).await;
    tls.expect(&verify("sslcrldir=/tmp/tls/revoked"), Err("revoked")).await;
    tls.present("address").await;
    tls.expect(&verify("host=127.0.0.1"), TLS).await;
    tls.expect(&verify("host=localhost"), another_host).await;
    tls.present("alternatives").await;
    for host in ["host=db.example.org", "host=any.example.net", "host=127.0.0.1"] {
        tls.expect(&verify(host), TLS).await;
    }
    for host in ["host=localhost", "host=a.b.example.net", "host=127.0.0.2"] {
        tls.expect(&verify(host), another_host).await;
    }
}

#[tokio::test]
async fn a_certificate_of_x509_version_1_is_taken() {
    let tls = Secured::start().await;
    // The manual's commands give that version until OpenSSL 3.2, which needs to be told.
    let shown = tls.server.shell(
        "cd /tmp/tls
        openssl req -x509v1 -config /dev/null -in common.csr -CA root.crt -CAkey root.key -out common.crt
        openssl x509 -text -in common.crt",
    );
    assert!(shown.contains("Version: 1"), "{shown}");
    tls.present("common").await;
    tls.expect("", TLS).await;
    tls.expect("sslmode=verify-full sslrootcert=/tmp/tls/root.crt", TLS).await;
}

#[tokio::test]
async fn allow_and_prefer_fall_back_but_never_past_a_certificate_that_failed() {
    let tls = Secured::start().await;
    tls.present("self").await;
    tls.expect("sslmode=allow", PLAIN).await;
    tls.expect_of_us("sslmode=prefer sslrootcert=/tmp/tls/other.crt", Err("self-signed")).await;

    tls.admit("hostssl", "scram-sha-256").await;
    tls.expect("sslmode=allow", TLS).await;
    tls.expect("sslmode=disable", Err("pg_hba.conf")).await;
    tls.expect("password=wrong", Err("password authentication failed")).await;
    tls.expect_cancel(&tls.url("sslmode=allow")).await;
    tls.expect_cancel(&tls.url("sslmode=verify-full sslrootcert=/tmp/tls/self.crt sslnegotiation=direct")).await;

    tls.admit("hostnossl", "scram-sha-256").await;
    tls.expect("sslmode=prefer", PLAIN).await;
    tls.expect("sslmode=require", Err("pg_hba.conf")).await;
    tls.expect_cancel(&tls.url("sslmode=prefer")).await;

    tls.server.reconfigure("echo \"ssl_max_protocol_version = 'TLSv1.2'\" >>postgresql.conf").await;
    tls.expect("ssl_min_protocol_version=TLSv1.3", PLAIN).await;
    tls.expect("ssl_min_protocol_version=TLSv1.3 sslmode=require", Err("protocol version")).await;
}

#[tokio::test]
async fn a_client_certificate_logs_in_also_from_the_home_folder() {
    let tls = Secured::start().await;
    tls.server.shell("echo \"ssl_ca_file = '/tmp/tls/root.crt'\" >>$PGDATA/postgresql.conf");
    tls.present("common").await;
    tls.admit("hostssl", "cert").await;
    let client = |settings| format!("password='' sslmode=require sslcert=/tmp/tls/client.crt {settings}");
    tls.expect(&client("sslkey=/tmp/tls/client.key"), TLS).await;
    tls.expect(&client("sslkey=/tmp/tls/der.key"), TLS).await;
    tls.expect(&client("sslkey=/tmp/tls/locked.key sslpassword=sesame"), TLS).await;
    tls.expect(&client("sslkey=/tmp/tls/locked.key sslpassword=wrong"), Err("sslpassword")).await;
    tls.expect_of_us(&client("sslkey=/tmp/tls/locked.key"), Err("sslpassword")).await;
    tls.expect(&client("sslkey=/tmp/tls/other.key"), Err("not the key of sslcert")).await;
    tls.expect(&client("sslkey=/tmp/tls/client.key sslcertmode=disable"), Err("valid client certificate")).await;
    tls.expect(&client("sslcert=/tmp/tls/other.crt sslkey=/tmp/tls/other.key"), Err("unknown ca")).await;

    let (home, status) =
        (tls.folder.path(), tls.server.fill("status --url postgres://postgres@localhost:PORT?ssl=true"));
    let install = |from: &str, to: &str| std::fs::copy(home.join(from), home.join(".postgresql").join(to)).unwrap();
    std::fs::create_dir(home.join(".postgresql")).unwrap();
    install("client.crt", "postgresql.crt");
    install("client.key", "postgresql.key");
    // The system's authorities count only where they are asked for.
    let system = home.join("root.crt");
    let system = ("SSL_CERT_FILE", system.to_str().unwrap());
    let verify = ("PGSSLROOTCERT", "system");
    assert_eq!(run(&format!("{status}&sslmode=verify-full"), home, &[system, verify]).await.0, 0);
    install("other.crt", "root.crt");
    assert!(run(&status, home, &[system]).await.1.contains("certificate is refused"));
    install("root.crt", "root.crt");
    assert_eq!(run(&status, home, &[]).await.0, 0);
    install("revoked.crl", "root.crl");
    assert!(run(&status, home, &[]).await.1.contains("revoked"));
}

#[tokio::test]
async fn a_unix_socket_takes_no_tls_whatever_the_mode() {
    let tls = Secured::start().await;
    tls.present("self").await;
    let (listener, port) = (UnixListener::bind(tls.folder.path().join(".s.PGSQL.7")).unwrap(), tls.server.port);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    let folder = tls.folder.path().to_str().unwrap().replace('/', "%2F");
    let url = tls.server.fill(&format!("postgres://postgres:PASSWORD@{folder}:7?sslmode=verify-full"));
    assert_eq!(ask(&url, PROTOCOL).await.unwrap(), "plain");
    assert_eq!(tls.server.ask_psql("sslmode=verify-full", PROTOCOL).unwrap(), "plain");
    tls.expect_cancel(&url).await;
}
