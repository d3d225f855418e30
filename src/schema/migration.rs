//! Numbered, forward-only migrations of the schema `graph_once`, and the functions that follow them.

use std::sync::{Arc, LazyLock};

use postgres_types::Type;

use super::ddl::{begin_ddl, commit_ddl, despite_races, lock_ddl};
use super::declared::Declared;
use super::fit::{Ids, fit};
use super::functions::{self, Outdated};
use super::server::{Mismatch, Server, Survey};
use super::stamp::Owner;
use crate::db::{Call, Db, Session};
use crate::error::{Cause, Error, ErrorKind, Result};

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

const NUMBERED: &[Migration] = &migrations! {
    1 "0001_claims"
    2 "0002_log"
    3 "0003_webhooks"
    4 "0004_repairs"
    5 "0005_row_security"
    6 "0006_typed_writes"
    7 "0007_merges_and_snapshots"
};

const LATEST: Migration = NUMBERED[NUMBERED.len() - 1];

static FUNCTIONS: LazyLock<String> =
    LazyLock::new(|| functions::for_database().expect("this template takes no input, and every test renders it"));

/// One step of the schema `graph_once`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Migration {
    /// Counts from 1.
    pub version: i32,
    /// A name that sorts in order, fit for a file.
    pub name: &'static str,
    /// The statements, to be run in one transaction. They record the step as applied.
    pub sql: &'static str,
}

/// Every migration in order, for those who apply them with a tool of their own.
///
/// The last one ends with the schema's functions. Each graph and label has functions too, so where
/// some exist already, follow with [`Graph::migrate`](crate::Graph::migrate).
///
/// ```
/// let script: String = graph_once::migrations().iter().map(|step| step.sql).collect();
/// assert!(script.contains("CREATE TABLE graph_once.claims"));
/// ```
pub fn migrations() -> &'static [Migration] {
    static LAST_SQL: LazyLock<String> = LazyLock::new(|| format!("{}\n{}", LATEST.sql, *FUNCTIONS));
    static ALL: LazyLock<Vec<Migration>> =
        LazyLock::new(|| [&NUMBERED[..NUMBERED.len() - 1], &[Migration { sql: &LAST_SQL, ..LATEST }]].concat());
    &ALL
}

pub(crate) fn check_version(survey: &Survey) -> Result<(), Mismatch> {
    let (installed, ours) = (survey.schema_version, LATEST.version);
    let remedy = if installed < ours {
        "run Graph::migrate or `graph-once migrate`"
    } else if survey.breaking_version > ours {
        "upgrade graph-once"
    } else {
        return Ok(());
    };
    Err(Mismatch::new(format!("the schema graph_once is at version {installed}, and this build uses {ours}"), remedy))
}

/// Installs a missing schema. One that exists is only checked, with no DDL right needed.
pub(crate) async fn install(db: &Arc<Db>) -> Result<Server> {
    let mut survey = Survey::take(&mut db.session().await?).await?;
    if survey.schema_version == 0 {
        migrate(db).await?;
        survey = Survey::take(&mut db.session().await?).await?;
    }
    check_version(&survey)?;
    let server = survey.server()?;
    functions::check(&mut db.session().await?, Owner::Database).await.map(|()| server)
}

/// Applies the pending migrations and remakes the outdated functions, all in one transaction.
///
/// The tables of the outdated labels are made fit first, so that a run which is interrupted finds them again.
pub(crate) async fn migrate(db: &Arc<Db>) -> Result<Vec<Migration>> {
    let mut with_duplicated_ids = Vec::new();
    for declared in outdated_labels(db).await? {
        if fit(db, &declared.label).await? == Ids::Duplicated {
            with_duplicated_ids.push(declared.label.id);
        }
    }
    let applied = despite_races(|| apply_pending(db, &with_duplicated_ids)).await?;

    let mut session = db.session().await?;
    let other_roles = Outdated::find(&mut session).await?.keep_own(&mut session).await?;
    if !other_roles.is_empty() {
        let roles = Vec::from_iter(other_roles).join(", ");
        return Err(Error::setup(format!(
            "all is upgraded but the graphs and labels of {roles}: migrate as their owner too"
        )));
    }
    Ok(applied)
}

/// None where the schema is missing, or is not this build's to change.
async fn outdated_labels(db: &Arc<Db>) -> Result<Vec<Declared>> {
    let mut session = db.session().await?;
    let survey = Survey::take(&mut session).await?;
    if !(1..=LATEST.version).contains(&survey.schema_version) || survey.server().is_err() {
        return Ok(Vec::new());
    }
    match Outdated::find(&mut session).await {
        // Somebody has dropped the views that list labels. They are remade with the functions.
        Err(error) if error.why() == Cause::MissingTable => Ok(Vec::new()),
        outdated => {
            let mut outdated = outdated?;
            outdated.keep_own(&mut session).await.map(|_| outdated.labels)
        }
    }
}

async fn apply_pending(db: &Arc<Db>, back_to_adopting: &[i32]) -> Result<Vec<Migration>> {
    let mut session = begin_ddl(db, "").await?.without_reply_timeout();
    let survey = Survey::take(&mut session).await?;
    if survey.can_add_age() {
        let added = session.script("CREATE EXTENSION IF NOT EXISTS age").await;
        added.map_err(|error| error.leads_to(ErrorKind::Setup, "Apache AGE is not installed on this server"))?;
    } else {
        survey.server()?;
    }
    if survey.schema_version > LATEST.version {
        check_version(&survey)?;
    }

    let mut applied: Vec<_> = NUMBERED.iter().filter(|step| step.version > survey.schema_version).copied().collect();
    for step in &applied {
        session.script(step.sql).await?;
    }
    if remake_functions(&mut session, back_to_adopting).await? {
        applied.push(Migration { version: LATEST.version, name: "functions", sql: &FUNCTIONS });
    }
    commit_ddl(session).await?;
    Ok(applied)
}

/// Says whether any was outdated.
async fn remake_functions(session: &mut Session<'_>, back_to_adopting: &[i32]) -> Result<bool> {
    let mut has_remade = functions::are_outdated(session, Owner::Database).await?;
    if has_remade {
        session.script(&FUNCTIONS).await?;
    }
    // A label's functions depend on its flags, which must not change meanwhile.
    for graph in session.call(&Call::new("SELECT name FROM graph_once.live_graphs ORDER BY name")).await?.0 {
        session.call(&lock_ddl(graph.try_get("name")?)).await?;
    }
    let mut outdated = Outdated::find(session).await?;
    outdated.keep_own(session).await?;
    for declared in outdated.labels.iter_mut().filter(|declared| back_to_adopting.contains(&declared.label.id)) {
        let update = Call::new("UPDATE graph_once.labels SET adopting = true WHERE id = $1");
        session.call(&update.bind(Type::INT4, declared.label.id)).await?;
        declared.is_adopting = true;
    }
    for script in outdated.scripts() {
        session.script(&script?).await?;
        has_remade = true;
    }
    Ok(has_remade)
}
