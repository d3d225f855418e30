//! `graph-once endpoint`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use graph_once::Database;
use graph_once::log::ChangeKind;
use graph_once::webhook::{self, Allow, NewEndpoint, Secret};
use serde_json::json;

use crate::output::{Failure, Report, table};
use crate::subscriptions::Place;

#[derive(Subcommand)]
pub enum Endpoint {
    /// Show each one's state, lag and last answer
    List,
    /// Add one, and print the secret to give to its receiver
    Add {
        #[command(flatten)]
        at: Address,
        /// The topics that it gets, such as changes:GRAPH for a graph's change events
        #[arg(long = "topic", required = true, value_name = "TOPIC")]
        topics: Vec<String>,
        /// Where in them it starts
        #[arg(long, value_name = "PLACE")]
        from: Place,
        /// Of change events, only those of these labels
        #[arg(long = "label", value_delimiter = ',', value_name = "LABEL")]
        labels: Vec<String>,
        /// Of change events, only those of these kinds: created, updated, deleted
        #[arg(long = "kind", value_delimiter = ',', value_name = "KIND")]
        kinds: Vec<ChangeKind>,
        #[command(flatten)]
        secret: SecretFile,
    },
    /// Sign with a new secret, and print it
    Rotate {
        /// The endpoint
        name: String,
        /// How long the earlier secrets sign too; 0 for one that has leaked
        #[arg(long, default_value_t = 24, value_name = "HOURS")]
        overlap: u32,
        #[command(flatten)]
        secret: SecretFile,
    },
    /// Send its deliveries to another URL
    SetUrl(Address),
    /// Go on delivering after a 410, a pause or a halt
    Resume {
        /// The endpoint
        name: String,
    },
    /// Delete it with its secrets, backlog and dead letters
    Remove {
        /// The endpoint
        name: String,
    },
}

#[derive(Args)]
pub struct Address {
    /// The endpoint, which is also a subscription of this name
    name: String,
    /// Where its deliveries go
    #[arg(value_name = "URL")]
    receiver: String,
    /// What to accept beyond HTTPS to a public address; the sender must allow it too
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    allow: Vec<Allowance>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Allowance {
    Http,
    Loopback,
    Private,
    LinkLocal,
}

#[derive(Args)]
pub struct SecretFile {
    /// Take the whsec_ secret from this file, and do not print it [default: a new random one]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl Address {
    fn allow(&self) -> Allow {
        self.allow.iter().fold(Allow::default(), |allow, allowance| match allowance {
            Allowance::Http => allow.http(true),
            Allowance::Loopback => allow.loopback(true),
            Allowance::Private => allow.private(true),
            Allowance::LinkLocal => allow.link_local(true),
        })
    }
}

impl SecretFile {
    fn read(&self) -> Result<Option<Secret>, Failure> {
        let Some(path) = &self.secret_file else { return Ok(None) };
        let text = std::fs::read_to_string(path).map_err(|error| Failure::in_file(path, &error))?;
        Ok(Some(text.trim().parse()?))
    }

    /// The line is the secret alone, for a script to capture.
    fn report(&self, name: &str, secret: &Secret) -> Report {
        let shown = self.secret_file.is_none().then(|| secret.expose());
        Report::new(json!({"name": name, "secret": shown}), shown.clone())
    }
}

impl Endpoint {
    pub async fn run(self, database: &Database) -> Result<Report, Failure> {
        let webhooks = database.webhooks();
        let (done, name) = match self {
            Self::List => return Ok(list(&webhooks.list().await?)),
            Self::Add { at, topics, from, labels, kinds, secret } => {
                let new = NewEndpoint::new(&at.name, &at.receiver, topics, from.into()).labels(labels).kinds(kinds);
                let new = secret.read()?.into_iter().fold(new, NewEndpoint::secret);
                return Ok(secret.report(&at.name, &webhooks.allow(at.allow()).add(new).await?));
            }
            Self::Rotate { name, overlap, secret } => {
                let new = secret.read()?.map_or_else(Secret::generate, Ok)?;
                webhooks.rotate(&name, &new, Duration::from_hours(overlap.into())).await?;
                return Ok(secret.report(&name, &new));
            }
            Self::SetUrl(at) => {
                webhooks.allow(at.allow()).set_url(&at.name, &at.receiver).await.map(|()| ("moved", at.name))?
            }
            Self::Resume { name } => webhooks.resume(&name).await.map(|()| ("resumed", name))?,
            Self::Remove { name } => webhooks.remove(&name).await.map(|()| ("removed", name))?,
        };
        Ok(Report::new(json!({done: name}), [format!("{done} {name}")]))
    }
}

fn list(all: &[webhook::Endpoint]) -> Report {
    let row = |it: &webhook::Endpoint| {
        // Its path and query may hold a token.
        let host = it.url.split('/').nth(2).unwrap_or("");
        let [lag, dead_letters] = [it.status.lag, it.status.dead_letters].map(|count| count.to_string());
        let answer = it.last_error.clone().or(it.last_status.map(|code| code.to_string())).unwrap_or_default();
        [&it.status.name, host, it.status.state.as_str(), &lag, &dead_letters, &answer].map(String::from)
    };
    let lines = table(["ENDPOINT", "HOST", "STATE", "LAG", "DEAD LETTERS", "LAST ANSWER"], all.iter().map(row));
    Report::new(json!({"endpoints": all}), lines)
}
