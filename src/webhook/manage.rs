//! The operator's calls on endpoints.

use std::time::Duration;

use postgres_types::Type;

use super::{Allow, Endpoint, NewEndpoint, Secret, Sender};
use crate::consumer::{Kind, Status, Subscription, Subscriptions, as_refusal};
use crate::database::Database;
use crate::db::Call;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::log::millis;
use crate::telemetry::Operation;
use crate::value::name;

/// Every webhook endpoint of a database. Cheap to clone.
///
/// ```
/// # use graph_once::{consumer::Start, webhook::NewEndpoint};
/// # async fn example(graph: graph_once::Graph) -> graph_once::Result<()> {
/// let endpoint = NewEndpoint::new("crm", "https://crm.example.org/hooks", [graph.change_topic().await?], Start::Now);
/// let secret = graph.webhooks().add(endpoint).await?;
/// let sending = graph.webhooks().sender().start().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Webhooks {
    database: Database,
    subscriptions: Subscriptions,
    allow: Allow,
}

impl Database {
    /// Its webhook endpoints. Managing them installs nothing, and is an error where the schema is missing.
    pub fn webhooks(&self) -> Webhooks {
        Webhooks { database: self.clone(), subscriptions: self.subscriptions(), allow: Allow::default() }
    }
}

impl Graph {
    /// The webhook endpoints of this graph's database.
    pub fn webhooks(&self) -> Webhooks {
        self.database().webhooks()
    }
}

impl Webhooks {
    /// Widens where this handle may register endpoints, and where its [`sender`](Self::sender) may deliver.
    #[must_use]
    pub fn allow(self, allow: Allow) -> Self {
        Self { allow, ..self }
    }

    /// What delivers to every endpoint, once it is started.
    pub fn sender(&self) -> Sender {
        Sender::new(self.database.clone(), self.allow)
    }

    /// An endpoint is a subscription of the same name. Pause, resume and reset it there, and send its dead letters again.
    pub fn subscriptions(&self) -> &Subscriptions {
        &self.subscriptions
    }

    /// Adds the endpoint, and returns the secret to give to its receiver.
    ///
    /// Adding the same one again changes nothing and returns its current secret. Adding another
    /// under its name is an error. Its topics must exist, and its host must resolve to allowed addresses.
    pub async fn add(&self, endpoint: NewEndpoint) -> Result<Secret> {
        Operation::start("add_endpoint", "").run(self.insert(endpoint)).await
    }

    async fn insert(&self, NewEndpoint { name, url, topics, start, filter, secret }: NewEndpoint) -> Result<Secret> {
        if topics.is_empty() {
            return Err(Error::invalid("an endpoint needs at least one topic"));
        }
        topics.iter().try_for_each(|topic| name::check_id("a topic's name", topic))?;
        filter.labels.iter().try_for_each(|label| name::check_label(label))?;
        let subscription =
            Subscription { name: name.into(), kind: Kind::Webhook, topics, graph: None, start: Some(start) };
        let call = subscription
            .call("SELECT graph_once.add_endpoint($1, $2, $3, $4, $5, $6, $7, $8, $9)")?
            .bind(Type::TEXT, self.allow.check_resolved(&url).await?.as_str())
            .bind(Type::TEXT_ARRAY, &filter.labels)
            .bind_all(Type::TEXT_ARRAY, filter.kinds.iter().map(|kind| kind.as_str()))
            .bind(Type::BYTEA, secret.clone().map_or_else(Secret::generate, Ok)?.bytes());
        let current: Option<Vec<u8>> = self.subscriptions.apply(&call).await.map_err(as_refusal)?.value()?;
        let current = current.filter(|current| secret.is_none_or(|wanted| wanted.bytes() == current));
        Secret::from_bytes(current.ok_or_else(|| {
            Error::setup(format!(
                "{:?} is taken by a subscription with another URL, filter or secret: use another name, or remove it first",
                subscription.name
            ))
        })?)
    }

    /// Each endpoint with its status, by name.
    pub async fn list(&self) -> Result<Vec<Endpoint>> {
        // One statement, so that an endpoint's last answer and its status are of one moment.
        let sql = format!(
            "SELECT * FROM ({}) s JOIN graph_once.endpoints e ON e.subscription = s.id ORDER BY s.name",
            Status::SQL
        );
        let call = Call::new(sql).bind(Type::TEXT, None::<&str>);
        let rows = Operation::start("endpoints", "").run(self.subscriptions.apply(&call)).await?;
        rows.0.iter().map(Endpoint::from_row).collect()
    }

    /// Signs with `secret` from now on, and for `overlap` with the earlier secrets too.
    ///
    /// The receiver may change over at any time within the overlap. For a leaked secret, give none.
    pub async fn rotate(&self, name: &str, secret: &Secret, overlap: Duration) -> Result<()> {
        let bind = |call: Call| call.bind(Type::BYTEA, secret.bytes()).bind(Type::INT8, millis(overlap));
        self.change("rotate_secret", name, "SELECT graph_once.rotate_secret($1, $2, $3)", bind).await
    }

    /// Sends its deliveries, those that wait included, to another URL.
    pub async fn set_url(&self, name: &str, url: &str) -> Result<()> {
        let url = self.allow.check_resolved(url).await?;
        let sql = "UPDATE graph_once.endpoints SET url = $2 WHERE subscription = $1 RETURNING true";
        self.change("set_endpoint_url", name, sql, |call| call.bind(Type::TEXT, url.as_str())).await
    }

    /// Goes on delivering after a 410, a pause or a halt. A delivery that waits for a retry is tried at once.
    pub async fn resume(&self, name: &str) -> Result<()> {
        let sql = "SELECT graph_once.set_state($1, 'running', NULL) FROM graph_once.endpoints WHERE subscription = $1";
        self.change("resume", name, sql, |call| call).await
    }

    /// Removes it with its secrets, its backlog and its dead letters.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let sql = "WITH gone AS (DELETE FROM graph_once.subscriptions WHERE id = $1 AND kind = 'webhook') \
                   SELECT graph_once.notify_subscription($1) \
                   WHERE NOT EXISTS (SELECT FROM graph_once.subscriptions WHERE id = $1 AND kind <> 'webhook')";
        self.change("remove", name, sql, |call| call).await
    }

    /// `sql` gives no row where the subscription is no endpoint.
    async fn change(
        &self,
        what: &'static str,
        name: &str,
        sql: &'static str,
        bind: impl FnOnce(Call) -> Call,
    ) -> Result<()> {
        if self.subscriptions.run(what, name, sql, bind).await?.0.is_empty() {
            return Err(Error::invalid(format!("the subscription {name:?} is no webhook endpoint")));
        }
        Ok(())
    }
}
