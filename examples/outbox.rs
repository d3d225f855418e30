//! Each signup writes a vertex and queues a mail in one transaction. A worker sends the mails through a flaky service.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use graph_once::consumer::{Failure, Retry, Start};
use graph_once::log::Topic;
use graph_once::testing::TestDatabase;
use graph_once::{Error, Graph, Result, VertexLabel};
use serde_json::json;

const PEOPLE: usize = 100;

/// Stands in for a mail service that takes an idempotency key.
#[derive(Default)]
struct MailService {
    calls: usize,
    sent: BTreeSet<String>,
}

impl MailService {
    fn send(&mut self, idempotency_key: &str) -> Result<(), Failure> {
        self.calls += 1;
        if idempotency_key.ends_with(".invalid") {
            return Err(Failure::give_up("no such domain"));
        }
        if self.calls.is_multiple_of(4) {
            return Err("the mail service is busy".into());
        }
        self.sent.insert(idempotency_key.into());
        Ok(())
    }
}

async fn sign_up(graph: &Graph, people: &VertexLabel, mails: &Topic, email: &str) -> Result<()> {
    let work = graph.transact(async |tx| {
        tx.upsert_vertex_once(people.key(email), json!({"plan": "free"})).await?;
        tx.publish(mails, email, "welcome", json!({"subject": "Welcome!"})).await?;
        Ok::<_, Error>(())
    });
    work.await
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("Starting Apache AGE...");
    let database = TestDatabase::for_example().await?;
    let graph = Graph::connect(database.url(), "social").await?;
    let (people, mails) = (graph.vertex_label("Person", ["email"]).await?, graph.topic("mails").await?);

    let service = Arc::new(Mutex::new(MailService::default()));
    let client = service.clone();
    let mailer = graph.worker("mailer", &mails, Start::Beginning, async move |mail| {
        client.lock().unwrap().send(&format!("{} to {}", mail.id(), mail.partition_key()))
    });
    let pause = Duration::from_millis(10);
    let running = mailer.retry(Retry::default().min(pause).max(pause * 4)).start().await?;

    println!("\n{PEOPLE} people each submit the signup form twice. One more mistypes an address, and one gives up.");
    for person in (0..PEOPLE).chain(0..PEOPLE) {
        sign_up(&graph, &people, &mails, &format!("person{person}@example.org")).await?;
    }
    sign_up(&graph, &people, &mails, "typo@example.invalid").await?;
    let mut abandoned = graph.begin().await?;
    abandoned.publish(&mails, "undecided@example.org", "welcome", json!({})).await?;
    abandoned.rollback().await?;

    while graph.subscriptions().status("mailer").await?.lag > 0 {
        tokio::time::sleep(pause).await;
    }
    running.shutdown().await?;
    let letters = graph.subscriptions().dead_letters("mailer", 0, 10).await?;

    let service = service.lock().unwrap();
    println!("{} mails were sent in {} calls to the mail service.", service.sent.len(), service.calls);
    for letter in &letters {
        println!("Dead letter for {}: {}", letter.message.partition_key(), letter.error);
    }
    assert_eq!(service.sent, (0..PEOPLE).map(|person| format!("welcome to person{person}@example.org")).collect());
    assert_eq!(letters.len(), 1);
    Ok(())
}
