//! The address rules against real connections. src/webhook/address.rs tests the ranges, and dials nothing.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::Arc;

use graph_once::ErrorKind;
use graph_once::consumer::{Start, State};
use graph_once::webhook::{Allow, NewEndpoint};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{Outbox, QUICK, listener};
use crate::log::caught_up;

const ONLY_HTTP: Allow = Allow::LOCAL.loopback(false);
const ONLY_LOOPBACK: Allow = Allow::LOCAL.http(false);

#[tokio::test]
async fn registration_refuses_plain_http_and_loopback_by_address_or_name() {
    let outbox = Outbox::new().await;
    let (url, _) = listener(async |_, _| ()).await;
    let by_name = url.replace("127.0.0.1", "localhost");
    outbox.add("hook", &url).await;
    for (allow, url, reason) in [
        (Allow::default(), &url.replace("http", "https"), "loopback"),
        (ONLY_LOOPBACK, &url, "https://"),
        (ONLY_HTTP, &url, "loopback"),
        (ONLY_HTTP, &by_name, "loopback"),
    ] {
        let webhooks = outbox.world.graph.webhooks().allow(allow);
        let added = webhooks.add(NewEndpoint::new("new", url, [&outbox.topic], Start::Now)).await;
        for error in [added.unwrap_err(), webhooks.set_url("hook", url).await.unwrap_err()] {
            assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(reason), "{error}");
        }
    }
    assert_eq!(outbox.webhooks.subscriptions().list().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_sender_checks_again_what_it_dials() {
    for (allow, host, state, reason) in [
        (ONLY_HTTP, "127.0.0.1", State::Halted, "loopback"),
        (ONLY_HTTP, "localhost", State::Running, "loopback"),
        (ONLY_LOOPBACK, "127.0.0.1", State::Halted, "https://"),
    ] {
        let outbox = Outbox::new().await;
        let (url, seen) = listener(async |_, _| ()).await;
        outbox.add("hook", &format!("{}?token=hush", url.replace("127.0.0.1", host))).await;
        outbox.publish([1]).await;
        let strict = outbox.world.graph.webhooks().allow(allow).sender().start().await.unwrap();
        let refused = outbox.endpoint_when(|it| it.status.failing == 1 && it.status.state == state).await;
        let error = refused.status.error.unwrap();
        assert!(error.contains(reason) && !error.contains("hush"), "{error}");
        assert_eq!(seen.all().len(), 0);
        strict.shutdown().await.unwrap();

        outbox.webhooks.resume("hook").await.unwrap();
        let _lenient = outbox.send().await;
        seen.until(1).await;
    }
}

/// The variables are read when a client is made, so a copy of the test binary runs with them set.
#[tokio::test(flavor = "multi_thread")]
async fn no_proxy_is_taken_from_the_environment() {
    const DATABASE: &str = "GRAPH_ONCE_SENDER_URL";
    if let Ok(url) = std::env::var(DATABASE) {
        let graph = graph_once::Graph::connect(&url, "social").await.unwrap();
        let _sending = graph.webhooks().allow(Allow::LOCAL).sender().start().await.unwrap();
        return caught_up(&graph, "hook").await;
    }
    let outbox = Outbox::new().await;
    let ((url, direct), (proxy_url, proxied)) = (listener(async |_, _| ()).await, listener(async |_, _| ()).await);
    outbox.add("hook", &url).await;
    outbox.publish([1]).await;
    let mut sender = tokio::process::Command::new(std::env::current_exe().unwrap());
    sender.args(["--exact", "webhook::addresses::no_proxy_is_taken_from_the_environment"]).kill_on_drop(true);
    sender.envs(["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].map(|name| (name, &proxy_url)));
    sender.env_remove("no_proxy").env_remove("NO_PROXY").env(DATABASE, outbox.world.database.url());
    assert!(sender.output().await.unwrap().status.success());
    assert_eq!((direct.all().len(), proxied.all().len()), (1, 0));
}

/// Answers 204 over TLS, as 127.0.0.1. Returns its port and its certificate.
fn serve_tls() -> (u16, Vec<u8>) {
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -days 1 -subj /CN=test \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let pem = Command::new("openssl").args(make.split_whitespace()).output().expect("this test needs openssl").stdout;
    #[allow(deprecated, reason = "ring is the provider that the crate builds with")]
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let chain = vec![CertificateDer::from_pem_slice(&pem).unwrap()];
    let config = Arc::new(config.with_single_cert(chain, PrivateKeyDer::from_pem_slice(&pem).unwrap()).unwrap());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            if stream.read(&mut [0; 4096]).is_ok() {
                stream.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").unwrap();
                // Closing with unread bytes would reset the connection.
                return drop(stream.read_to_end(&mut Vec::new()));
            }
        }
    });
    (port, pem)
}

#[tokio::test]
async fn https_needs_a_certificate_that_is_trusted() {
    let (outbox, (port, pem)) = (Outbox::new().await, serve_tls());
    outbox.add("hook", &format!("https://127.0.0.1:{port}/")).await;
    outbox.publish([1]).await;
    let sender = outbox.world.graph.webhooks().allow(ONLY_LOOPBACK).sender().retry(QUICK);
    let wary = sender.start().await.unwrap();
    let error = outbox.endpoint_when(|it| it.last_error.is_some()).await.last_error.unwrap();
    assert!(error.contains("certificate"), "{error}");
    wary.shutdown().await.unwrap();

    assert_eq!(sender.clone().trust("no PEM").start().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    let _trusting = sender.trust(pem).start().await.unwrap();
    assert_eq!(outbox.endpoint_when(|it| it.status.lag == 0).await.last_status, Some(204));
}
