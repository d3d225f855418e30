//! Managing subscriptions, dead letters and webhook endpoints.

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

#[tokio::test]
async fn an_endpoint_is_added_changed_and_removed() {
    let shell = Shell::new().await;
    shell.graph().await.change_topic().await.unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    let add =
        format!("endpoint add crm http://{host}/token --topic changes:social --from now --label Town --kind created");
    shell.run(&add).await.expect(3, "must begin with https://");
    let add = format!("{add} --allow http,loopback");
    let first = shell.run(&add).await.expect(0, "whsec_").out;

    // Adding it again shows the secret that is in force.
    let second = shell.run("endpoint rotate crm").await.expect(0, "whsec_").out;
    assert!(second != first && shell.run(&add).await.out == second);
    shell.save("secret", &first);
    assert_eq!(shell.run("endpoint rotate crm --overlap 0 --secret-file secret").await.expect(0, "").out, "");
    assert_eq!(shell.run(&add).await.out, first);
    assert!(!shell.run(&format!("endpoint rotate crm {first}")).await.expect(2, "<hidden>").err.contains("whsec_"));

    shell.run("subscription pause crm").await.expect(0, "paused");
    assert!(!shell.run("endpoint list").await.expect(0, &format!("{host}  paused")).out.contains("token"));
    shell.run("endpoint resume crm").await.expect(0, "resumed crm");
    shell.run(&format!("endpoint set-url crm http://{host}/new --allow http,loopback")).await.expect(0, "moved crm");
    let listed = &shell.run("endpoint list --json").await.json()["endpoints"][0];
    let expected = json!([format!("http://{host}/new"), ["Town"], ["created"], "unattended"]);
    assert_eq!(json!([listed["url"], listed["labels"], listed["kinds"], listed["status"]["state"]]), expected);
    shell.run("endpoint remove crm").await.expect(0, "removed crm");
    assert_eq!(shell.run("endpoint list --json").await.json(), json!({"endpoints": []}));
}
