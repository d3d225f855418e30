//! Checks of a database's setup, which read no entity.

use postgres_types::Type;
use serde::Serialize;

use super::catalog::Catalog;
use super::{Admin, Fault, Finding, not_installed};
use crate::db::{Call, Session};
use crate::error::{Error, Result};
use crate::schema::{self, Survey};
use crate::telemetry::Operation;

/// What the doctor saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The server's version.
    pub postgres_version: String,
    /// The version of AGE in this database.
    pub age_version: Option<String>,
    /// The last migration of the schema `graph_once`, if it is installed and may be read.
    pub schema_version: Option<i32>,
    /// The faults. One in versions or in your own rights can hide the later checks until it is mended.
    pub findings: Vec<Finding>,
}

impl Admin {
    /// Checks versions, rights and indexes in every graph. It reads only catalogs, and changes nothing.
    ///
    /// `role` is whose rights to check, if not the connection's own.
    pub async fn doctor(&self, role: Option<&str>) -> Result<Diagnosis> {
        let doctor = async {
            let mut session = self.db.session().await?;
            let versions = Call::new(
                "SELECT current_setting('server_version'), \
                 (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'age')",
            );
            let versions = session.call(&versions).await?;
            let mut diagnosis = Diagnosis {
                postgres_version: versions.value()?,
                age_version: versions.first()?.try_get(1)?,
                schema_version: None,
                findings: Vec::new(),
            };
            let examined = examine(&mut session, &mut diagnosis).await;
            let grants =
                missing_grants(&mut session, role, examined.as_ref().is_ok_and(|&has_events| has_events)).await?;
            let lacks_rights = role.is_none() && grants.is_some();
            diagnosis.findings.extend(grants);
            match examined {
                Err(error) if !(lacks_rights && error.sqlstate() == Some("42501")) => Err(error),
                _ => Ok(diagnosis),
            }
        };
        Operation::start("doctor", "").run(doctor).await
    }
}

async fn missing_grants(session: &mut Session<'_>, role: Option<&str>, has_events: bool) -> Result<Option<Finding>> {
    let call = Call::new(include_str!("../../sql/statements/missing_grants.sql"))
        .bind(Type::TEXT, role)
        .bind(Type::BOOL, has_events);
    let grants: Result<Vec<String>, _> = session.call(&call).await?.0.iter().map(|row| row.try_get(0)).collect();
    let grants = grants?;
    let message = "the role lacks rights that writers need; have their owner or a superuser grant them";
    let finding = Finding::new(Fault::MissingGrants, message, grants.join("\n"));
    Ok((!grants.is_empty()).then(|| finding.counting(grants.len() as i64, Vec::new())))
}

/// Adds every fault but missing rights, and says whether any label has change events.
async fn examine(session: &mut Session<'_>, diagnosis: &mut Diagnosis) -> Result<bool> {
    let survey = Survey::take(session).await?;
    diagnosis.schema_version = Some(survey.schema_version).filter(|&version| version > 0);
    let usable =
        survey.server().and_then(|_| diagnosis.schema_version.map_or(Ok(()), |_| schema::check_version(&survey)));
    if let Err(error) = usable {
        // Lacking the right to use AGE is among the grants.
        diagnosis.findings.extend((survey.age_version.is_none() || survey.may_use_age).then(|| version_fault(&error)));
        return Ok(false);
    }
    diagnosis.findings.extend(diagnosis.schema_version.is_none().then(|| version_fault(&not_installed())));
    let catalog = Catalog::read(session, None).await?;
    diagnosis.findings.extend(catalog.findings(session).await?);
    Ok(catalog.declared().any(|declared| declared.has_change_events))
}

/// A setup error reads "what is wrong: what to do".
fn version_fault(error: &Error) -> Finding {
    let text = error.to_string();
    let (message, remedy) = text.split_once(": ").unwrap_or((&text, ""));
    Finding::new(Fault::Version, message, remedy)
}
