//! Verifying, and applying once. Deliveries here are signed by the specification's own library.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use axum::Router;
use graph_once::consumer::Failure;
use graph_once::webhook::{Receiver, Rejection, Reply, Secret, Verifier};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::serve;
use crate::support::{World, race};

#[derive(Clone)]
struct Request {
    headers: HashMap<&'static str, String>,
    body: String,
}

impl Request {
    fn signed(secret: &Secret, id: &str, body: &str) -> Self {
        Self::aged(secret, id, body, 0)
    }

    fn aged(secret: &Secret, id: &str, body: &str, seconds: i64) -> Self {
        let time = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - seconds;
        let signature = standardwebhooks::Webhook::new(&secret.expose()).unwrap().sign(id, time, body.as_bytes());
        let headers = [
            ("webhook-id", id.into()),
            ("webhook-timestamp", time.to_string()),
            ("webhook-signature", signature.unwrap()),
        ];
        Self { headers: headers.into(), body: body.into() }
    }

    fn with(mut self, name: &'static str, edit: impl FnOnce(&str) -> String) -> Self {
        self.headers.insert(name, edit(&self.headers[name]));
        self
    }

    fn verify(&self, verifier: &Verifier) -> Result<(), Rejection> {
        verifier.verify(|name| self.headers.get(name).map(String::as_str), self.body.as_bytes()).map(drop)
    }

    async fn give(&self, receiver: &Receiver) -> Reply {
        receiver.receive(|name| self.headers.get(name).map(String::as_str), self.body.as_bytes()).await
    }

    /// The whole HTTP answer. The body is sent as a chunk, so no length announces it.
    async fn post(&self, url: &str) -> String {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (size, body) = (self.body.len(), &self.body);
        let request = format!(
            "POST / HTTP/1.1\r\nhost: test\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{headers}\r\n\
             {size:x}\r\n{body}\r\n0\r\n\r\n"
        );
        let mut socket = TcpStream::connect(url.trim_start_matches("http://").trim_end_matches('/')).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).await.unwrap();
        answer
    }
}

#[test]
fn the_verifier_believes_any_of_its_secrets_and_nothing_that_was_altered() {
    let [old, new, other] = [(); 3].map(|()| Secret::generate().unwrap());
    let verifier = Verifier::new([new.clone(), old.clone()]).unwrap().body_limit(10);
    let good = Request::signed(&new, "id", "{\"é\":1}");
    let (id, time, signature) = ("webhook-id", "webhook-timestamp", "webhook-signature");
    for (request, expected) in [
        (good.clone(), Ok(())),
        (Request::aged(&old, "id", "0123456789", 200), Ok(())),
        (good.clone().with(signature, |ours| format!("v1a,AAAA v1,!! v1,AAAA {ours}")), Ok(())),
        (Request::signed(&other, "id", "{}"), Err(Rejection::Forged)),
        (Request { body: "{\"é\":2}".into(), ..good.clone() }, Err(Rejection::Forged)),
        (good.clone().with(id, |_| "another".into()), Err(Rejection::Forged)),
        (good.clone().with(time, |time| format!("0{time}")), Err(Rejection::Forged)),
        (good.clone().with(signature, |ours| ours[..7].into()), Err(Rejection::Forged)),
        (good.clone().with(signature, |_| "v1,".into()), Err(Rejection::Forged)),
        (good.clone().with(signature, |ours| ours.replace("v1,", "v2,")), Err(Rejection::Forged)),
        (Request::aged(&new, "id", "{}", 400), Err(Rejection::Stale)),
        (Request::aged(&new, "id", "{}", -400), Err(Rejection::Stale)),
        (Request::signed(&new, "id", "0123456789a"), Err(Rejection::TooLarge)),
        (Request::signed(&new, "a.b", "{}"), Err(Rejection::BadHeader(id))),
        (Request::signed(&new, "", "{}"), Err(Rejection::BadHeader(id))),
        (good.clone().with(time, |_| "9".repeat(30)), Err(Rejection::BadHeader(time))),
    ] {
        assert_eq!(request.verify(&verifier), expected, "{:?}", request.headers);
    }

    assert!(Verifier::new([]).is_err());
    for bad in ["", "whsec_", "whsec_aHVzaA==", "whsec_hush hush"] {
        assert!(!bad.parse::<Secret>().unwrap_err().to_string().contains("hush"));
    }
}

/// Adds a row for each delivery, and then does what the body says.
async fn counting_receiver(world: &World, source: &str, secret: &Secret) -> Receiver {
    world.execute("CREATE TABLE IF NOT EXISTS public.effects ()").await;
    Receiver::new(&world.graph, source, Verifier::new([secret.clone()]).unwrap(), async |tx, delivery| {
        tx.sql().execute("INSERT INTO public.effects DEFAULT VALUES", &[]).await?;
        match delivery.body() {
            b"fail" => Err("private".into()),
            b"panic" => panic!("private"),
            b"give up" => Err(Failure::give_up("not for us")),
            b"later" => Err(Failure::retry_after(Duration::from_millis(1500), "private")),
            _ => Ok(()),
        }
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_repeats_have_one_effect_for_each_source_and_are_kept_for_a_week() {
    let (world, secret) = (World::new().await, Secret::generate().unwrap());
    let (receiver, request) = (counting_receiver(&world, "shop", &secret).await, Request::signed(&secret, "id", "{}"));
    let replies = race(8, |_, barrier| {
        let (receiver, request) = (receiver.clone(), request.clone());
        async move {
            barrier.wait().await;
            request.give(&receiver).await
        }
    });
    let replies = replies.await;
    assert!(replies.iter().all(|reply| reply.status() == 204));
    assert_eq!(replies.iter().filter(|reply| matches!(reply, Reply::Applied)).count(), 1);
    assert_eq!(Request::signed(&secret, "id", "[]").give(&receiver).await.status(), 409);
    assert_eq!(world.rows_in("effects").await, 1);

    std::assert_matches!(request.give(&counting_receiver(&world, "bank", &secret).await).await, Reply::Applied);
    assert_eq!(world.rows_in("graph_once.receipts WHERE expires_at > now() + '167 hours'").await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn over_http_each_refusal_gets_its_status_and_writes_nothing() {
    let (world, secret) = (World::new().await, Secret::generate().unwrap());
    let url = serve(Router::new().route("/", counting_receiver(&world, "shop", &secret).await.into_route())).await;
    let signed = |body: &str| Request::signed(&secret, "id", body);
    for (request, status, says) in [
        (Request::signed(&Secret::generate().unwrap(), "id", "{}"), 401, "no signature matches"),
        (Request::aged(&secret, "id", "{}", 400), 400, "timestamp"),
        (Request { headers: HashMap::new(), ..signed("{}") }, 400, "webhook-id"),
        (signed(&json!("x".repeat(5 << 20)).to_string()), 413, "limit"),
        (signed("fail"), 500, "content-length: 0"),
        (signed("panic"), 500, "content-length: 0"),
        (signed("give up"), 422, "not for us"),
        (signed("later"), 503, "retry-after: 2"),
    ] {
        let answer = request.post(&url).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(says), "{answer}");
        assert!(!answer.contains("private"));
    }
    assert_eq!((world.rows_in("effects").await, world.rows_in("graph_once.receipts").await), (0, 0));
    assert!(signed("{}").post(&url).await.starts_with("HTTP/1.1 204"));
    assert_eq!(world.rows_in("effects").await, 1);
}
