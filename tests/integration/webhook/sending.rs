//! Deliveries, their retries and their secrets.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use graph_once::consumer::{Letters, Start, State};
use graph_once::log::{ChangeKind, Draft};
use graph_once::webhook::{Allow, NewEndpoint, Secret};
use graph_once::{Database, ErrorKind};
use serde_json::json;

use super::{Outbox, QUICK, Received, listener};
use crate::log::changes::emit_changes;
use crate::log::{caught_up, status};
use crate::support::{bare_client, eventually};

const HOUR: Duration = Duration::from_secs(3600);

fn code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).unwrap()
}

#[tokio::test]
async fn a_delivery_is_signed_and_keeps_its_id_and_body_through_time_outs_and_retried_statuses() {
    let outbox = Outbox::new().await;
    let (url, seen) = listener(async |number, _| match [0, 408, 429, 500, 503, 202].get(number - 1) {
        Some(0) => std::future::pending().await,
        status => code(status.copied().unwrap_or(202)),
    })
    .await;
    let secret = outbox.add("hook", &url).await;
    let draft = Draft::new(&outbox.topic, "key\r\nx: y", "a.b\n", json!({"é": 1})).metadata("trace");
    outbox.world.graph.publish_all(&[draft]).await.unwrap();
    let _sending = outbox.webhooks.sender().retry(QUICK).timeout(Duration::from_secs(1)).start().await.unwrap();
    let endpoint = outbox.endpoint_when(|it| it.status.lag == 0).await;
    assert_eq!((endpoint.last_status, endpoint.last_error, endpoint.status.dead_letters), (Some(202), None, 0));

    let tries = seen.all();
    assert!(tries.len() >= 6);
    for again in &tries {
        assert!(again.is_signed_by(&secret) && !again.is_signed_by(&Secret::generate().unwrap()));
        assert_eq!((&again.headers["webhook-id"], &again.body), (&tries[0].headers["webhook-id"], &tries[0].body));
    }
    let mut body = tries[0].json();
    humantime::parse_rfc3339(body["timestamp"].take().as_str().unwrap()).unwrap();
    let expected = json!({
        "type": "message.published", "timestamp": null, "topic": "events", "partition": 0, "position": 1,
        "partition_key": "key\r\nx: y", "id": "a.b\n", "metadata": "trace", "data": {"é": 1},
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn retry_after_is_honoured_and_a_waiting_endpoint_delays_no_other() {
    let outbox = Outbox::new().await;
    let (busy_url, busy) = listener(async |_, _| (code(429), [("retry-after", "7200")], "slow\x1b down")).await;
    let (stuck_url, stuck) = listener(async |_, _| std::future::pending::<()>().await).await;
    outbox.add("busy", &busy_url).await;
    outbox.add("stuck", &stuck_url).await;
    let _sending = outbox.send().await;
    outbox.publish(0..20).await;
    let endpoint = outbox.endpoint_when(|it| it.status.failing == 1).await;
    stuck.until(1).await;

    // The sender finds an endpoint that is added while it runs.
    let (url, seen) = listener(async |_, _| ()).await;
    outbox.add("well", &url).await;
    caught_up(&outbox.world.graph, "well").await;
    assert_eq!(seen.all().iter().map(|it| it.json()["data"].take()).collect::<Vec<_>>(), Vec::from_iter(0..20));
    assert_eq!((busy.all().len(), stuck.all().len()), (1, 1));
    assert_eq!(endpoint.last_error.unwrap(), "the endpoint answered 429 Too Many Requests: slow  down");
    assert_eq!(outbox.world.rows_in("graph_once.cursors WHERE retry_at > now() + '119 min'").await, 1);
}

#[tokio::test]
async fn a_listed_endpoint_and_its_status_are_of_one_moment() {
    let outbox = Outbox::new().await;
    outbox.add("hook", &listener(async |_, _| ()).await.0).await;
    // Only the status reads this table, so the failure below commits while the list is under way.
    let sender = bare_client(outbox.world.database.url()).await;
    sender.batch_execute("BEGIN; LOCK graph_once.dead_letters").await.unwrap();
    let fail_a_delivery = async {
        outbox.world.until_blocked(1).await;
        let fail = "UPDATE graph_once.endpoints SET last_status = 429; UPDATE graph_once.cursors SET tries = 1; COMMIT";
        sender.batch_execute(fail).await.unwrap();
    };
    let (listed, ()) = tokio::join!(outbox.webhooks.list(), fail_a_delivery);
    let endpoint = listed.unwrap().remove(0);
    assert_eq!((endpoint.status.failing, endpoint.last_status), (1, Some(429)));
}

#[tokio::test]
async fn by_default_a_delivery_is_given_up_only_after_a_day() {
    let outbox = Outbox::new().await;
    outbox.add("hook", &listener(async |_, _| code(500)).await.0).await;
    outbox.publish([1]).await;
    for (hours, dead_letters) in [(23.9, 0), (24.0, 1)] {
        let age = format!("UPDATE graph_once.cursors SET tries = 1000, spent_ms = {hours} * 3600000, retry_at = NULL");
        outbox.world.execute(&age).await;
        let sending = outbox.webhooks.sender().start().await.unwrap();
        eventually("one more try", async || outbox.world.rows_in("graph_once.cursors WHERE tries = 1000").await == 0)
            .await;
        sending.shutdown().await.unwrap();
        assert_eq!(status(&outbox.world.graph, "hook").await.dead_letters, dead_letters);
    }
}

#[tokio::test]
async fn gone_pauses_the_endpoint_and_loses_nothing() {
    let outbox = Outbox::new().await;
    let (url, old) = listener(async |number, _| code(if number == 1 { 200 } else { 410 })).await;
    outbox.add("hook", &url).await;
    outbox.publish(1..=3).await;
    let _sending = outbox.send().await;
    let paused = outbox.endpoint_when(|it| it.status.state == State::Paused && it.last_status == Some(410)).await;
    assert_eq!((paused.status.lag, paused.status.reason.as_deref()), (2, Some("the endpoint answered 410 Gone")));

    let (url, new) = listener(async |_, _| ()).await;
    let operator = Database::new(outbox.world.database.url()).unwrap().webhooks().allow(Allow::LOCAL);
    operator.set_url("hook", &url).await.unwrap();
    operator.resume("hook").await.unwrap();
    caught_up(&outbox.world.graph, "hook").await;
    assert_eq!(new.all().len(), 2);
    assert_eq!(new.all()[0].body, old.all()[1].body);
}

#[tokio::test]
async fn other_answers_are_dead_letters_that_can_be_sent_again_and_no_redirect_is_followed() {
    let outbox = Outbox::new().await;
    let (elsewhere, followed) = listener(async |_, _| ()).await;
    let (url, seen) = listener(move |number, _| {
        let endless = futures_util::stream::repeat(Ok::<_, !>("endless "));
        std::future::ready(match number {
            1 => (code(307), [("location", elsewhere.clone())]).into_response(),
            2 => (code(400), Body::from_stream(endless)).into_response(),
            _ => Body::from_stream(endless).into_response(),
        })
    })
    .await;
    outbox.add("hook", &url).await;
    outbox.publish(1..=3).await;
    // With this time-out, only a bounded read ends.
    let _sending = outbox.webhooks.sender().timeout(HOUR).start().await.unwrap();
    caught_up(&outbox.world.graph, "hook").await;
    let letters = outbox.webhooks.subscriptions().dead_letters("hook", 0, 10).await.unwrap();
    assert_eq!(letters[0].error, "the endpoint answered 307 Temporary Redirect");
    assert!(letters[1].error.contains("400 Bad Request: endless") && letters[1].error.len() < 400);
    assert_eq!((letters.len(), followed.all().len()), (2, 0));

    outbox.webhooks.subscriptions().retry_dead_letters("hook", Letters::All).await.unwrap();
    outbox.endpoint_when(|it| it.status.dead_letters == 0).await;
    let ids: Vec<_> = seen.all().iter().map(|it| it.headers["webhook-id"].clone()).collect();
    assert_eq!(ids[3..], ids[..2]);
    assert_ne!(ids[0], ids[1]);
}

#[tokio::test]
async fn the_filter_picks_topics_labels_and_kinds() {
    let outbox = Outbox::new().await;
    let (graph, people) = (&outbox.world.graph, &outbox.world.people);
    emit_changes(graph).await;
    let endpoint = |name, url: &str| NewEndpoint::new(name, url, ["changes:social"], Start::Beginning);
    let ((edges_url, edges), (ends_url, ends)) = (listener(async |_, _| ()).await, listener(async |_, _| ()).await);
    outbox.webhooks.add(endpoint("edges", &edges_url).labels(["KNOWS"])).await.unwrap();
    let both = NewEndpoint::new("ends", &ends_url, ["events", "changes:social"], Start::Beginning);
    outbox.webhooks.add(both.labels(["Person"]).kinds([ChangeKind::Deleted])).await.unwrap();

    let edge = outbox.world.knows.key(&people.key("ada"), &people.key("bob"));
    graph.upsert_edge(edge.create_endpoints(), json!({"since": 1843})).await.unwrap();
    graph.delete_vertex(people.key("ada")).await.unwrap();
    outbox.publish([1]).await;
    let _sending = outbox.send().await;
    for (name, seen, expected) in
        [("edges", &edges, ["edge.created", "edge.deleted"]), ("ends", &ends, ["message.published", "vertex.deleted"])]
    {
        caught_up(graph, name).await;
        let mut types: Vec<_> = seen.all().iter().map(|it| it.json()["type"].as_str().unwrap().to_owned()).collect();
        types.sort();
        assert_eq!(types, expected);
    }
    let data = &edges.all()[0].json()["data"];
    assert_eq!((&data["endpoints"][1]["key"], &data["after"]), (&json!({"email": "bob"}), &json!({"since": 1843})));
}

#[tokio::test]
async fn secrets_rotate_without_a_gap_and_are_shown_nowhere() {
    let outbox = Outbox::new().await;
    let [first, second, third] = [(); 3].map(|()| Secret::generate().unwrap());
    // This receiver changes over at the first moment that it may.
    let wanted = [first.clone(), second.clone(), third.clone()];
    let (url, seen) = listener(move |_, request: Received| {
        let secret = &wanted[request.json()["data"].as_u64().unwrap() as usize];
        std::future::ready(code(if request.is_signed_by(secret) { 200 } else { 401 }))
    })
    .await;
    let endpoint = NewEndpoint::new("hook", &url, [&outbox.topic], Start::Beginning).secret(first.clone());
    outbox.webhooks.add(endpoint.clone()).await.unwrap();
    let _sending = outbox.send().await;
    let mut signers = Vec::new();
    for (round, (secret, overlap)) in (0..).zip([(&first, HOUR), (&second, HOUR), (&third, Duration::ZERO)]) {
        outbox.webhooks.rotate("hook", secret, overlap).await.unwrap();
        outbox.publish([round]).await;
        caught_up(&outbox.world.graph, "hook").await;
        signers.push([&first, &second, &third].map(|secret| seen.all().pop().unwrap().is_signed_by(secret)));
    }
    assert_eq!(signers, [[true, false, false], [true, true, false], [false, false, true]]);

    let listed = outbox.webhooks.list().await.unwrap();
    assert_eq!(listed[0].status.dead_letters, 0);
    let error = outbox.webhooks.add(endpoint.clone()).await.unwrap_err();
    let shown = format!("{listed:?} {} {endpoint:?} {error:?} {first:?} {third:?}", json!(listed));
    assert!([first, third].iter().all(|secret| !shown.contains(&secret.expose()[6..])));
}

#[tokio::test]
async fn adding_is_repeatable_and_removing_frees_the_name() {
    let outbox = Outbox::new().await;
    let (webhooks, (url, seen)) = (&outbox.webhooks, listener(async |_, _| ()).await);
    let _sending = outbox.send().await;
    assert_eq!(outbox.add("hook", &url).await.expose(), outbox.add("hook", &url).await.expose());
    outbox.world.graph.worker("worker", &outbox.topic, Start::Now, async |_| Ok(())).subscribe().await.unwrap();
    let endpoint = |name, topics: &[&str]| NewEndpoint::new(name, &url, topics, Start::Now);
    for (bad, kind) in [
        (endpoint("hook", &["events"]).labels(["Person"]), ErrorKind::Setup),
        (endpoint("worker", &["events"]), ErrorKind::Setup),
        (endpoint("new", &["events", "missing"]), ErrorKind::Setup),
        (endpoint("new", &[]), ErrorKind::InvalidInput),
        (endpoint("", &["events"]), ErrorKind::InvalidInput),
    ] {
        assert_eq!(webhooks.add(bad).await.unwrap_err().kind(), kind);
    }
    assert_eq!(webhooks.remove("worker").await.unwrap_err().kind(), ErrorKind::InvalidInput);
    for held in 2..=11 {
        assert_eq!(webhooks.rotate("hook", &Secret::generate().unwrap(), HOUR).await.is_ok(), held <= 10);
    }

    outbox.endpoint_when(|it| it.status.state == State::Running).await;
    webhooks.remove("hook").await.unwrap();
    assert_eq!(outbox.world.rows_in("graph_once.endpoint_secrets").await, 0);
    assert_eq!(webhooks.subscriptions().list().await.unwrap().len(), 1);
    let secret = outbox.add("hook", &url).await;
    outbox.publish([1]).await;
    caught_up(&outbox.world.graph, "hook").await;
    assert_eq!(seen.all().iter().map(|it| it.is_signed_by(&secret)).collect::<Vec<_>>(), [true]);
}

#[tokio::test]
async fn numbers_that_sql_published_arrive_with_their_digits() {
    let outbox = Outbox::new().await;
    let (url, seen) = listener(async |_, _| ()).await;
    outbox.add("hook", &url).await;
    outbox.world.execute("SELECT graph_once.publish('events', 'k', 'id', '[12345678901234567.89]', '[19.90]')").await;
    let _sending = outbox.send().await;
    seen.until(1).await;
    let body = String::from_utf8(seen.all()[0].body.to_vec()).unwrap();
    assert!(body.ends_with(r#""metadata":[19.90],"data":[12345678901234567.89]}"#), "{body}");
}
