//! Managing subscriptions and their dead letters.

use graph_once::consumer::{Failure, Start};
use graph_once::testing::drain;
use serde_json::json;

use super::shell::Shell;

#[tokio::test]
async fn a_subscription_is_paused_resumed_reset_and_removed() {
    let shell = Shell::new().await;
    shell.run("subscription list").await.expect(4, "not installed");
    let graph = shell.graph().await;
    let news = graph.topic("news").await.unwrap();
    let mail = graph.worker("mail", &news, Start::Beginning, async |_| Ok(()));
    mail.subscribe().await.unwrap();
    for id in ["1", "2"] {
        graph.publish(&news, "key", id, ()).await.unwrap();
    }
    let state = async |line: &str| {
        let status = shell.run(&format!("subscription {line} --json")).await.expect(0, "").json();
        json!([status["state"], status["lag"]])
    };
    assert_eq!(state("pause mail").await, json!(["paused", 2]));
    shell.run("status").await.expect(0, "mail          worker  paused  0          2    0");
    assert_eq!(state("resume mail").await, json!(["unattended", 2]));
    assert_eq!(state("reset mail --to now").await, json!(["unattended", 0]));
    assert_eq!(drain(&mail).await.unwrap(), 0);
    assert_eq!(state("reset mail --to beginning").await, json!(["unattended", 2]));
    assert_eq!(drain(&mail).await.unwrap(), 2);

    shell.run("subscription reset mail").await.expect(2, "--to");
    shell.run("subscription remove mail").await.expect(0, "removed mail");
    shell.run("subscription pause mail").await.expect(3, "no subscription \"mail\"");
    assert_eq!(shell.run("subscription list --json").await.json(), json!({"subscriptions": []}));
}

#[tokio::test]
async fn dead_letters_are_listed_retried_and_discarded() {
    let shell = Shell::new().await;
    let graph = shell.graph().await;
    let news = graph.topic("news").await.unwrap();
    for id in ["a", "b", "c"] {
        graph.publish(&news, "key", id, json!({"n": id})).await.unwrap();
    }
    drain(&graph.worker("mail", &news, Start::Beginning, async |_| Err(Failure::give_up("no\nway")))).await.unwrap();
    shell.run("dead-letter list mail --limit 2").await.expect(0, r"no\u000away").expect(0, "pass --after 2");
    let last = shell.run("dead-letter list mail --after 2 --json").await.json();
    assert_eq!(
        (&last["dead_letters"][0]["message"]["payload"], &last["next_after"]),
        (&json!({"n": "c"}), &json!(null))
    );

    shell.run("dead-letter discard mail").await.expect(2, "<ID>");
    shell.run("dead-letter discard mail 1 99").await.expect(1, "1 discarded\n1 of the ids named no dead letter");
    shell.run("dead-letter retry mail --all").await.expect(0, "2 due");
    drain(&graph.worker("mail", &news, Start::Beginning, async |_| Ok(()))).await.unwrap();
    assert_eq!(shell.run("status --json").await.json()["subscriptions"][0]["dead_letters"], 0);
}
