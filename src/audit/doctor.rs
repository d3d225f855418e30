//! Checks of a database's setup, which read no entity.

use serde::Serialize;

use super::catalog::Catalog;
use super::{Admin, Fault, Finding};
use crate::db::{Call, Session};
use crate::error::{Cause, Result};
use crate::schema::declared::Declared;
use crate::schema::functions::{self, Outdated};
use crate::schema::rights::{Needs, Purpose};
use crate::schema::stamp::Owner;
use crate::schema::{self, Mismatch, Survey, age_release};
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
    /// Checks versions, functions, rights and indexes in every graph. It reads only catalogs, and changes nothing.
    ///
    /// `role` is whose rights to check, if not the connection's own.
    pub async fn doctor(&self, role: Option<&str>) -> Result<Diagnosis> {
        let doctor = async {
            let mut session = self.db().session().await?;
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
                Err(error) if !(lacks_rights && error.why() == Cause::Denied) => Err(error),
                _ => Ok(diagnosis),
            }
        };
        Operation::start("doctor", "").run(doctor).await
    }
}

async fn missing_grants(session: &mut Session<'_>, role: Option<&str>, has_events: bool) -> Result<Option<Finding>> {
    let purposes =
        [Purpose::Write, Purpose::ObeyPolicies].into_iter().chain(has_events.then_some(Purpose::EmitChanges)).collect();
    let remedies = Needs { role, purposes, graphs: None }.remedies(session).await?;
    let grants: Vec<_> = remedies.into_iter().map(|remedy| remedy.statement).collect();
    let message =
        "the role lacks rights that writers need, or can get around a row policy; `graph-once grant` mends that";
    let finding = Finding::new(Fault::MissingGrants, message, grants.join("\n"));
    Ok((!grants.is_empty()).then(|| finding.counting(grants.len() as i64, Vec::new())))
}

/// Adds every fault but missing rights, and says whether any label has change events.
async fn examine(session: &mut Session<'_>, diagnosis: &mut Diagnosis) -> Result<bool> {
    let survey = Survey::take(session).await?;
    diagnosis.schema_version = Some(survey.schema_version).filter(|&version| version > 0);
    let usable =
        survey.server().and_then(|_| diagnosis.schema_version.map_or(Ok(()), |_| schema::check_version(&survey)));
    if let Err(mismatch) = usable {
        // Lacking the right to use AGE is among the grants.
        diagnosis
            .findings
            .extend((survey.age_version.is_none() || survey.may_use_age).then(|| version_fault(mismatch)));
        return Ok(false);
    }
    if let Some(finding) = age_catalog_behind(session, &survey).await? {
        diagnosis.findings.push(finding);
        return Ok(false);
    }
    match survey.check_installed() {
        Err(mismatch) => diagnosis.findings.push(version_fault(mismatch)),
        Ok(()) if functions::are_outdated(session, Owner::Database).await? => {
            diagnosis.findings.push(outdated("the schema graph_once"));
            return Ok(false);
        }
        Ok(()) => diagnosis.findings.extend(outdated_functions(session).await?),
    }
    let catalog = Catalog::read(session, None).await?;
    diagnosis.findings.extend(catalog.findings(session).await?);
    Ok(catalog.declared().any(|declared| declared.has_change_events))
}

/// After AGE's package is upgraded, `MATCH` fails until each database's catalog is too.
async fn age_catalog_behind(session: &mut Session<'_>, survey: &Survey) -> Result<Option<Finding>> {
    let call = Call::new("SELECT (SELECT default_version FROM pg_catalog.pg_available_extensions WHERE name = 'age')");
    let library: Option<String> = session.call(&call).await?.value()?;
    let versions = library.as_ref().zip(survey.age_version.as_ref());
    Ok(versions.filter(|(library, catalog)| age_release(library) > age_release(catalog)).map(|(library, catalog)| {
        let message = format!("the server has AGE {library}, and this database's catalog is still that of {catalog}");
        Finding::new(Fault::Version, message, "have a superuser run ALTER EXTENSION age UPDATE;")
    }))
}

async fn outdated_functions(session: &mut Session<'_>) -> Result<Vec<Finding>> {
    let Outdated { graphs, labels } = Outdated::find(session).await?;
    let of_graphs = graphs.iter().map(|graph| outdated(&format!("the graph {}", graph.name)).in_graph(&graph.name));
    let of_labels = labels.iter().map(|Declared { label, .. }| {
        outdated(&format!("the label {}", label.name)).in_label(&label.graph.name, &label.name)
    });
    Ok(of_graphs.chain(of_labels).collect())
}

fn outdated(owner: &str) -> Finding {
    let message = format!("the functions of {owner} are not this build's");
    Finding::new(Fault::Version, message, "run Graph::migrate or `graph-once migrate`")
}

fn version_fault(Mismatch { problem, remedy }: Mismatch) -> Finding {
    Finding::new(Fault::Version, problem, remedy)
}
