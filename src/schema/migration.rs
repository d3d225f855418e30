//! Numbered, forward-only migrations of the schema `graph_once`.

use std::cmp::Ordering;
use std::sync::Arc;

use super::server::{Server, Survey};
use super::{begin_ddl, commit_ddl, routine};
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};

macro_rules! migrations {
    ($($version:literal $name:literal)*) => {
        [$(Migration {
            version: $version,
            name: $name,
            sql: concat!(
                include_str!(concat!("../../sql/migrations/", $name, ".sql")),
                "\nINSERT INTO graph_once.migrations (version) VALUES (", $version, ");\n",
            ),
        }),*]
    };
}

const MIGRATIONS: &[Migration] = &migrations! {
    1 "0001_claims"
    2 "0002_log"
    3 "0003_webhooks"
    4 "0004_repairs"
};

const LATEST: i32 = MIGRATIONS[MIGRATIONS.len() - 1].version;

/// One step of the schema `graph_once`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Migration {
    /// Counts from 1.
    pub version: i32,
    /// A name that sorts in order, fit for a file.
    pub name: &'static str,
    /// The statements, to be run in one transaction. The last one records the step as applied.
    pub sql: &'static str,
}

/// Every migration in order, for those who apply them with a tool of their own.
///
/// ```
/// let script: String = graph_once::migrations().iter().map(|step| step.sql).collect();
/// assert!(script.contains("CREATE TABLE graph_once.claims"));
/// ```
pub fn migrations() -> &'static [Migration] {
    MIGRATIONS
}

pub(crate) fn check_version(version: i32) -> Result<()> {
    let advice = match version.cmp(&LATEST) {
        Ordering::Equal => return Ok(()),
        Ordering::Less => "run Graph::migrate or `graph-once migrate`",
        Ordering::Greater => "upgrade graph-once",
    };
    Err(Error::setup(format!("the schema graph_once is at version {version}, and this build uses {LATEST}: {advice}")))
}

/// Installs a missing schema. One that exists is only checked, with no DDL right needed.
pub(crate) async fn install(db: &Arc<Db>) -> Result<Server> {
    let mut survey = Survey::take(&mut db.session().await?).await?;
    if survey.schema_version == 0 {
        migrate(db).await?;
        survey = Survey::take(&mut db.session().await?).await?;
    }
    check_version(survey.schema_version)?;
    survey.server()
}

/// Applies what is pending, and returns it.
pub(crate) async fn migrate(db: &Arc<Db>) -> Result<Vec<Migration>> {
    let mut session = begin_ddl(db, "").await?.without_reply_timeout();
    let survey = Survey::take(&mut session).await?;
    if survey.can_add_age() {
        let added = session.script("CREATE EXTENSION IF NOT EXISTS age").await;
        added.map_err(|error| error.leads_to(ErrorKind::Setup, "Apache AGE is not installed on this server"))?;
    } else {
        survey.server()?;
    }
    check_version(survey.schema_version.max(LATEST))?;

    let pending: Vec<_> = MIGRATIONS.iter().filter(|step| step.version > survey.schema_version).copied().collect();
    for step in &pending {
        session.script(step.sql).await?;
    }
    if !pending.is_empty() {
        routine::create_all(&mut session).await?;
    }
    commit_ddl(session).await?;
    Ok(pending)
}
