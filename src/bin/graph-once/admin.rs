//! The commands that look after a database and its graphs.

use graph_once::audit::{Finding, Guard, Repaired};
use graph_once::{Database, Swept};
use serde_json::json;

use crate::arguments::{Adopt, Kind};
use crate::output::{Exit, Failure, Report};
use crate::{labels, subscriptions};

/// `--json` has more.
const EXAMPLES_SHOWN: usize = 10;

pub fn print_migrations() -> Report {
    let steps = graph_once::migrations();
    let script: String =
        steps.iter().map(|step| format!("-- {}\nBEGIN;\n{}COMMIT;\n\n", step.name, step.sql)).collect();
    let steps: Vec<_> = steps.iter().map(|it| json!({"version": it.version, "name": it.name, "sql": it.sql})).collect();
    Report::new(json!({"migrations": steps}), script.lines().map(String::from))
}

pub async fn migrate(database: &Database) -> Result<Report, Failure> {
    let applied: Vec<_> = database.migrate().await?.iter().map(|step| step.name).collect();
    let lines = applied.iter().map(|name| format!("applied {name}")).chain(["the schema is up to date".into()]);
    Ok(Report::new(json!({"applied": applied}), lines))
}

pub async fn adopt(database: &Database, adopt: Adopt) -> Result<Report, Failure> {
    let Adopt { graph: graph_name, kind, label: name, key, undirected, abandon } = adopt;
    // Opening and declaring would make whatever was misspelt.
    let labels = database.admin().labels(&graph_name).await?;
    let Some(found) = labels.into_iter().find(|it| it.name == name && it.is_edge == (kind == Kind::Edges)) else {
        let kind = if kind == Kind::Edges { "edge" } else { "vertex" };
        return Err(Failure::new(Exit::BadInput, format!("{graph_name} has no {kind} label {name:?}")));
    };
    let key = if key.is_empty() { found.key } else { key };
    if kind == Kind::Vertices && !abandon && (undirected || key.is_empty()) {
        return Err(Failure::new(Exit::Usage, "vertices need --key, and cannot be --undirected"));
    }
    let graph = database.graph(&graph_name).await?;
    if abandon {
        graph.abandon_adoption(&name).await?;
        return Ok(Report::new(json!({"guard": Guard::Undeclared}), [format!("{name} is no longer declared")]));
    }
    let duplicates = match kind {
        Kind::Vertices => graph.vertex_label(&name, key).adopt().await?.duplicates,
        Kind::Edges if undirected || found.is_undirected => {
            graph.edge_label(&name).keyed_by(key).undirected().adopt().await?.duplicates
        }
        Kind::Edges => graph.edge_label(&name).keyed_by(key).adopt().await?.duplicates,
    };
    let (guard, verdict) = match duplicates {
        None => (Guard::Guarded, format!("{name} is guarded")),
        Some(_) => {
            (Guard::Adopting, format!("{name} takes writes to its other keys. Next: graph-once repair {graph_name}"))
        }
    };
    let lines = describe(duplicates.as_slice()).chain([verdict]);
    Ok(Report::new(json!({"guard": guard, "duplicates": duplicates}), lines).with_faults(duplicates.is_some()))
}

pub async fn audit(database: &Database, graph: &str) -> Result<Report, Failure> {
    let admin = database.admin();
    // First, since the audit passes over a label that is adopted while it runs.
    let labels = admin.labels(graph).await?;
    let findings = admin.audit(graph).await?;
    let undeclared: Vec<_> = labels.iter().filter(|it| it.guard == Guard::Undeclared).map(|it| &*it.name).collect();
    let note = format!("not adopted, so not checked for duplicates: {}", undeclared.join(", "));
    let lines = describe(&findings).chain((!undeclared.is_empty()).then_some(note)).chain([verdict(&findings)]);
    Ok(Report::new(json!({"findings": findings, "undeclared": undeclared}), lines).with_faults(!findings.is_empty()))
}

pub async fn plan(database: &Database, graph: &str) -> Result<Report, Failure> {
    let (plan, others): (Vec<_>, Vec<_>) =
        database.admin().audit(graph).await?.into_iter().partition(|it| it.is_repairable);
    let next = if plan.is_empty() { "nothing to repair" } else { "nothing was changed: pass --apply to repair" };
    let lines = describe(&plan).chain(describe(&others)).chain([next.into()]);
    Ok(Report::new(json!({"plan": plan, "remaining": others}), lines).with_faults(plan.len() + others.len() > 0))
}

pub async fn repair(database: &Database, graph: &str) -> Result<Report, Failure> {
    let repaired = database.admin().repair(graph).await?;
    let Repaired { merged_vertices, merged_edges, moved_edges, removed_edges, renumbered, found, remaining, .. } =
        &repaired;
    let mended =
        found.iter().filter(|it| !remaining.iter().any(|left| (left.fault, &left.label) == (it.fault, &it.label)));
    let changes = (merged_vertices + merged_edges + removed_edges + renumbered > 0).then(|| {
        let new_ids = if *renumbered > 0 { format!(", new ids given: {renumbered}") } else { String::new() };
        format!(
            "vertices merged: {merged_vertices}, edges merged: {merged_edges}, edges moved: {moved_edges}, \
             dangling edges removed: {removed_edges}{new_ids} (saved in graph_once.repairs)"
        )
    });
    let lines = mended.map(|it| format!("mended {}", headline(it))).chain(changes);
    let lines = lines.chain(describe(remaining)).chain([verdict(remaining)]);
    Ok(Report::new(json!(repaired), lines).with_faults(!remaining.is_empty()))
}

pub async fn doctor(database: &Database, role: Option<&str>) -> Result<Report, Failure> {
    let seen = database.admin().doctor(role).await?;
    let age = seen.age_version.as_deref().unwrap_or("missing");
    let schema = seen.schema_version.map_or("not readable or missing".into(), |version| version.to_string());
    let versions = format!("Postgres {}, AGE {age}, schema version {schema}", seen.postgres_version);
    let lines = [versions].into_iter().chain(describe(&seen.findings)).chain([verdict(&seen.findings)]);
    Ok(Report::new(json!(seen), lines).with_faults(!seen.findings.is_empty()))
}

pub async fn status(database: &Database) -> Result<Report, Failure> {
    let status = database.admin().status().await?;
    let mut lines = labels::describe(&status.labels);
    lines.push(format!("receipts: {}, of which {} have expired", status.receipts, status.expired_receipts));
    lines.push(format!("last sweep: {}", status.last_sweep.as_deref().unwrap_or("never")));
    lines.extend(subscriptions::describe(&status.subscriptions));
    Ok(Report::new(json!(status), lines))
}

pub async fn sweep(database: &Database) -> Result<Report, Failure> {
    let Swept { receipts, claims, messages, .. } = database.sweep().await?;
    let line = format!("removed {receipts} receipts, {claims} claims and {messages} messages");
    Ok(Report::new(json!({"receipts": receipts, "claims": claims, "messages": messages}), [line]))
}

fn headline(finding: &Finding) -> String {
    let place: Vec<_> = finding.graph.iter().chain(&finding.label).map(String::as_str).collect();
    format!("{}: {}", if place.is_empty() { "database".into() } else { place.join(".") }, finding.message)
}

fn describe(findings: &[Finding]) -> impl Iterator<Item = String> {
    findings.iter().flat_map(|finding| {
        let examples = &finding.examples[..finding.examples.len().min(EXAMPLES_SHOWN)];
        let more = finding.count.saturating_sub(examples.len() as u64);
        let more = (more > 0 && !examples.is_empty()).then(|| format!("and {more} more"));
        let mut lines = vec![headline(finding)];
        lines.extend(examples.iter().chain(&more).map(|example| format!("    {example}")));
        match (finding.is_repairable, finding.remedy.contains('\n')) {
            (true, _) => lines.push(format!("  repair will {}", finding.remedy)),
            (false, false) => lines.push(format!("  to mend: {}", finding.remedy)),
            (false, true) => lines.extend(finding.remedy.lines().map(|statement| format!("  {statement}"))),
        }
        lines
    })
}

fn verdict(findings: &[Finding]) -> String {
    match findings.len() {
        0 => "no faults".into(),
        1 => "1 fault".into(),
        count => format!("{count} faults"),
    }
}
