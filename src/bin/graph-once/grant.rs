//! `graph-once grant`.

use clap::{ArgGroup, Args};
use graph_once::Database;
use graph_once::audit::Access;
use serde_json::json;

use crate::output::{Failure, Report};

#[derive(Args)]
#[command(group = ArgGroup::new("access").required(true).multiple(true))]
pub struct Grant {
    /// The role, spelt as it is stored and with no SQL quotes
    role: String,
    /// To read and write these graphs, later labels included
    #[arg(long, group = "access", value_delimiter = ',', value_name = "GRAPH")]
    write: Vec<String>,
    /// To publish to any topic
    #[arg(long, group = "access")]
    publish: bool,
    /// To read any topic, and to manage subscriptions
    #[arg(long, group = "access")]
    consume: bool,
}

impl Grant {
    pub async fn run(self, database: &Database) -> Result<Report, Failure> {
        let Self { role, write, publish, consume } = self;
        let mut access: Vec<_> = write.iter().map(|graph| Access::Write(graph)).collect();
        access.extend(publish.then_some(Access::Publish));
        access.extend(consume.then_some(Access::Consume));
        let granted = database.admin().grant(&role, &access).await?;

        let mut lines = granted.applied.clone();
        if granted.remaining.is_empty() {
            lines.push(format!("{role} has what it needs"));
        } else {
            lines.push(format!("{role} is not ready: have a superuser, or the owner of what they name, run these"));
            lines.extend(granted.remaining.iter().map(|statement| format!("  {statement}")));
        }
        Ok(Report::new(json!(granted), lines).with_faults(!granted.remaining.is_empty()))
    }
}
