//! `graph-once subscription` and `graph-once dead-letter`.

use clap::{Args, Subcommand, ValueEnum};
use graph_once::Database;
use graph_once::consumer::{self, Letters, Start, Status};
use serde_json::json;

use crate::output::{Failure, Report, table};

#[derive(Args)]
pub struct Named {
    /// The subscription
    name: String,
}

#[derive(Subcommand)]
pub enum Subscription {
    /// Show each one's state, lag and dead letters
    List,
    /// Stop it until it is resumed, also across restarts
    Pause(Named),
    /// End a pause or a halt
    Resume(Named),
    /// Move its cursors, to read messages again or to skip them
    Reset {
        #[command(flatten)]
        named: Named,
        /// Where it goes on from
        #[arg(long, value_name = "PLACE")]
        to: Place,
    },
    /// Delete it with its cursors and dead letters
    Remove(Named),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Place {
    /// The topic's first message; an error if any has been trimmed
    Beginning,
    /// The oldest message that is still kept
    Oldest,
    /// After everything that is committed now
    Now,
}

#[derive(Subcommand)]
pub enum DeadLetter {
    /// Show them, oldest first; --json has their payloads
    List {
        #[command(flatten)]
        named: Named,
        /// Only those with a higher id
        #[arg(long, default_value_t = 0, value_name = "ID")]
        after: i64,
        /// At most this many, and fewer if their payloads are large
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..), value_name = "NUMBER")]
        limit: u32,
    },
    /// Have the subscription's consumers try them once more
    Retry(Chosen),
    /// Delete them for good
    Discard(Chosen),
}

#[derive(Args)]
pub struct Chosen {
    #[command(flatten)]
    named: Named,
    /// The dead letters
    #[arg(required_unless_present = "all", value_name = "ID")]
    ids: Vec<i64>,
    /// Every one of the subscription's
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

impl Subscription {
    pub async fn run(self, database: &Database) -> Result<Report, Failure> {
        let subscriptions = database.subscriptions();
        let changed = match self {
            Self::List => {
                let all = subscriptions.list().await?;
                return Ok(Report::new(json!({"subscriptions": all}), describe(&all)));
            }
            Self::Remove(Named { name }) => {
                subscriptions.remove(&name).await?;
                return Ok(Report::new(json!({"removed": name}), [format!("removed {name}")]));
            }
            Self::Pause(Named { name }) => subscriptions.pause(&name).await.map(|()| name)?,
            Self::Resume(Named { name }) => subscriptions.resume(&name).await.map(|()| name)?,
            Self::Reset { named: Named { name }, to } => subscriptions.reset(&name, to.into()).await.map(|()| name)?,
        };
        let status = subscriptions.status(&changed).await?;
        Ok(Report::new(json!(status), describe(&[status])))
    }
}

impl From<Place> for Start {
    fn from(place: Place) -> Self {
        match place {
            Place::Beginning => Self::Beginning,
            Place::Oldest => Self::Oldest,
            Place::Now => Self::Now,
        }
    }
}

pub fn describe(all: &[Status]) -> Vec<String> {
    let row = |it: &Status| {
        let [consumers, lag, dead_letters] = [it.consumers, it.lag, it.dead_letters].map(|count| count.to_string());
        let error = it.reason.as_deref().or(it.error.as_deref()).unwrap_or("");
        [&it.name, it.kind.as_str(), it.state.as_str(), &consumers, &lag, &dead_letters, error].map(String::from)
    };
    table(["SUBSCRIPTION", "KIND", "STATE", "CONSUMERS", "LAG", "DEAD LETTERS", "ERROR"], all.iter().map(row))
}

impl DeadLetter {
    pub async fn run(self, database: &Database) -> Result<Report, Failure> {
        let subscriptions = database.subscriptions();
        let (done, count, chosen) = match &self {
            Self::List { named, after, limit } => {
                let page = subscriptions.dead_letters(&named.name, *after, *limit).await?;
                let last = page.last().map_or(i64::MAX, |letter| letter.id);
                let has_more = !subscriptions.dead_letters(&named.name, last, 1).await?.is_empty();
                return Ok(list(&page, has_more.then_some(last)));
            }
            Self::Retry(it) => ("due", subscriptions.retry_dead_letters(&it.named.name, it.letters()).await?, it),
            Self::Discard(it) => {
                ("discarded", subscriptions.discard_dead_letters(&it.named.name, it.letters()).await?, it)
            }
        };
        let unknown = (chosen.ids.len() as u64).saturating_sub(count);
        let note = (unknown > 0).then(|| format!("{unknown} of the ids named no dead letter of this subscription"));
        let lines = [format!("{count} {done}")].into_iter().chain(note);
        Ok(Report::new(json!({done: count, "unknown": unknown}), lines).with_faults(unknown > 0))
    }
}

impl Chosen {
    fn letters(&self) -> Letters<'_> {
        if self.all { Letters::All } else { Letters::Ids(&self.ids) }
    }
}

fn list(page: &[consumer::DeadLetter], next_after: Option<i64>) -> Report {
    let row = |letter: &consumer::DeadLetter| {
        let (id, tries, message) = (letter.id.to_string(), letter.tries.to_string(), &letter.message);
        let due = if letter.is_due { "yes" } else { "no" };
        [&id, message.topic(), message.partition_key(), message.id(), &tries, due, &letter.error].map(String::from)
    };
    let mut lines = table(["ID", "TOPIC", "PARTITION KEY", "MESSAGE", "TRIES", "DUE", "ERROR"], page.iter().map(row));
    lines.extend(next_after.map(|id| format!("there are more: pass --after {id}")));
    Report::new(json!({"dead_letters": page, "next_after": next_after}), lines)
}
