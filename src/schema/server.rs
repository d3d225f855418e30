//! What the server has.

use crate::db::{Call, Session};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Server {
    /// Major and minor.
    pub age: (u32, u32),
    pub defaults_to_read_committed: bool,
}

impl Server {
    /// Before 1.8, Cypher's `SET` and edge `CREATE` scan the label whatever indexes it has.
    pub fn has_indexed_cypher_writes(self) -> bool {
        self.age >= (1, 8)
    }

    /// Before 1.7, the file loader writes no index entries.
    pub fn has_loader_that_skips_indexes(self) -> bool {
        self.age < (1, 7)
    }

    /// From 1.8, a connection's cached paths outlive other connections' commits.
    pub fn has_stale_paths(self) -> bool {
        self.age >= (1, 8)
    }
}

/// The major and minor number of one of AGE's versions.
pub(crate) fn age_release(version: &str) -> (u32, u32) {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// What is missing from a database, or has a version that does not fit.
pub(crate) struct Mismatch {
    pub problem: String,
    pub remedy: &'static str,
}

impl Mismatch {
    pub(super) fn new(problem: impl Into<String>, remedy: &'static str) -> Self {
        Self { problem: problem.into(), remedy }
    }
}

impl From<Mismatch> for Error {
    fn from(Mismatch { problem, remedy }: Mismatch) -> Self {
        Error::setup(format!("{problem}: {remedy}"))
    }
}

/// The state of a database that may not be set up yet.
pub(crate) struct Survey {
    pub age_version: Option<String>,
    pub may_use_age: bool,
    is_superuser: bool,
    defaults_to_read_committed: bool,
    /// The last migration that was applied, or 0.
    pub schema_version: i32,
    /// The last one that a build must know in order to connect.
    pub breaking_version: i32,
}

impl Survey {
    pub async fn take(session: &mut Session<'_>) -> Result<Self> {
        let rows = session.call(&Call::new(include_str!("../../sql/statements/server.sql"))).await?;
        let row = rows.first()?;
        let (mut schema_version, mut breaking_version) = (0, 0);
        if row.try_get("has_schema")? {
            let versions = session.call(&Call::new(include_str!("../../sql/statements/schema_version.sql"))).await?;
            (schema_version, breaking_version) = (versions.value()?, versions.first()?.try_get("breaking")?);
        }
        Ok(Self {
            age_version: row.try_get("age_version")?,
            may_use_age: row.try_get::<_, Option<bool>>("may_use_age")? == Some(true),
            is_superuser: row.try_get("is_superuser")?,
            defaults_to_read_committed: row.try_get("defaults_to_read_committed")?,
            schema_version,
            breaking_version,
        })
    }

    pub fn can_add_age(&self) -> bool {
        self.age_version.is_none() && self.is_superuser
    }

    pub fn check_installed(&self) -> Result<(), Mismatch> {
        if self.schema_version == 0 {
            return Err(Mismatch::new(
                "the schema graph_once is not installed in this database",
                "run `graph-once migrate`",
            ));
        }
        Ok(())
    }

    pub fn server(&self) -> Result<Server, Mismatch> {
        let Some(version) = &self.age_version else {
            return Err(Mismatch::new(
                "Apache AGE is not installed in this database",
                "have a superuser run CREATE EXTENSION age",
            ));
        };
        let age = age_release(version);
        if age < (1, 5) {
            return Err(Mismatch::new(format!("Apache AGE {version} is too old"), "upgrade to 1.5 or later"));
        }
        if !self.may_use_age {
            return Err(Mismatch::new(
                "this role may not use AGE",
                "have a superuser run GRANT USAGE ON SCHEMA ag_catalog TO it",
            ));
        }
        Ok(Server { age, defaults_to_read_committed: self.defaults_to_read_committed })
    }
}
