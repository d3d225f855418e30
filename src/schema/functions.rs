//! The server's functions: the database's from `sql/functions`, and each graph's and label's from `sql/templates`.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::declared::Declared;
use super::index::{endpoint_pair, key_text};
use super::stamp::{Installed, Owner};
use crate::db::{Call, Session, Template};
use crate::error::Result;
use crate::value::name::quote_literal;
use crate::value::{Digest, GraphId};

/// Each comes after those that it needs.
const FOR_DATABASE: &[&str] = &[
    include_str!("../../sql/functions/lives.sql"),
    include_str!("../../sql/functions/keys.sql"),
    include_str!("../../sql/functions/waits.sql"),
    include_str!("../../sql/functions/tables.sql"),
    include_str!("../../sql/functions/claims.sql"),
    include_str!("../../sql/functions/receipts.sql"),
    include_str!("../../sql/functions/vertices.sql"),
    include_str!("../../sql/functions/edges.sql"),
    include_str!("../../sql/functions/parts.sql"),
    include_str!("../../sql/functions/rows.sql"),
    include_str!("../../sql/functions/once.sql"),
    include_str!("../../sql/functions/cypher.sql"),
    include_str!("../../sql/functions/sweep.sql"),
    include_str!("../../sql/functions/topics.sql"),
    include_str!("../../sql/functions/changes.sql"),
    include_str!("../../sql/functions/positions.sql"),
    include_str!("../../sql/functions/subscriptions.sql"),
    include_str!("../../sql/functions/consumers.sql"),
    include_str!("../../sql/functions/endpoints.sql"),
    include_str!("../../sql/functions/repair/finding.sql"),
    include_str!("../../sql/functions/repair/recording.sql"),
    include_str!("../../sql/functions/repair/merging.sql"),
    include_str!("../../sql/functions/repair/repairs.sql"),
];

const FOR_GRAPH: &str = include_str!("../../sql/templates/graph.sql");

const FOR_LABEL: &[&str] = &[
    include_str!("../../sql/templates/method.sql"),
    include_str!("../../sql/templates/hidden.sql"),
    include_str!("../../sql/templates/cypher.sql"),
    include_str!("../../sql/templates/write.sql"),
    include_str!("../../sql/templates/write_one.sql"),
    include_str!("../../sql/templates/read.sql"),
];

/// A digest of all of the above.
static SOURCE: LazyLock<String> = LazyLock::new(|| {
    let files: Vec<_> = [FOR_DATABASE, &[FOR_GRAPH], FOR_LABEL].concat().into_iter().map(str::as_bytes).collect();
    Digest::of(&files).hex()
});

pub(super) fn for_database() -> String {
    Owner::Database.install_sql(&FOR_DATABASE.join("\n"), &SOURCE)
}

fn graph_template(graph: &GraphId) -> Template {
    Template::default()
        .value("graph_id", format!("'{}'::uuid", graph.id.hex()))
        .value("graph_name", quote_literal(&graph.name))
        .value("edges", graph.qualify("_ag_label_edge"))
        .value("edges_name", quote_literal(&graph.qualify("_ag_label_edge")))
        .value("lock_edges", graph.object("lock_edges"))
        .value("lock_edges_by_key", graph.object("lock_edges_by_key"))
        .value("detach", graph.object("detach"))
        .value("refresh", graph.object("refresh"))
}

pub(super) fn for_graph(graph: &GraphId) -> String {
    Owner::Graph(graph).install_sql(&graph_template(graph).render(FOR_GRAPH), &SOURCE)
}

pub(super) fn for_label(declared: &Declared) -> String {
    let label = &declared.label;
    let stored_pair = endpoint_pair(label.shape, "start_id", "end_id");
    let wanted_pair = endpoint_pair(label.shape, "endpoint_ids[starts[wanted.n]]", "endpoint_ids[ends[wanted.n]]");
    let same_ends = stored_pair.zip(wanted_pair).map(|(stored, wanted)| format!("{stored} = {wanted}"));
    let same_key = key_text(label).map(|stored| format!("{stored} = keys[wanted.n]"));
    let is_entity_n: Vec<_> = same_ends.into_iter().chain(same_key).collect();
    let (is_entity_n, table) = (is_entity_n.join(" AND "), label.table());
    // Whether the key's entities are several, or share their id with another.
    let is_duplicated_n = format!(
        "(SELECT count(*) > 1 FROM ONLY {table} same WHERE same.id OPERATOR(ag_catalog.=) \
         ANY (ARRAY(SELECT t.id FROM ONLY {table} t WHERE {is_entity_n})))"
    );

    let mut template = graph_template(&label.graph)
        .value("label_id", label.id)
        // Needs no escaping: it has only letters, digits and '_'.
        .value("label_name", &label.name)
        .value("table", label.table())
        .value("table_name", quote_literal(&label.table()))
        .value("marker", quote_literal(&label.marker()))
        .value("is_entity_n", is_entity_n)
        .value("is_duplicated_n", is_duplicated_n)
        .value("key_text", key_text(label).unwrap_or_default())
        .flag("plain", !declared.is_adopting && !declared.has_change_events)
        .flag("vertex", !label.shape.is_edge())
        .flag("edge", label.shape.is_edge())
        .flag("adopting", declared.is_adopting)
        .flag("events", declared.has_change_events);
    for role in [
        "choose_method",
        "exist",
        "write",
        "write_one",
        "cypher_create",
        "cypher_update",
        "read_by_key",
        "lock_rows",
        "find",
        "edges_of",
    ] {
        template = template.value(role, label.object(role));
    }
    Owner::Label(label).install_sql(&template.render(&FOR_LABEL.concat()), &SOURCE)
}

/// An error if an earlier build made the functions, since this one's calls would not fit them.
pub(super) async fn check(session: &mut Session<'_>, owner: Owner<'_>) -> Result<()> {
    match owner.installed(session, &SOURCE).await? {
        Installed::Older => Err(owner.outdated()),
        _ => Ok(()),
    }
}

/// Whether `migrate` would make the functions anew.
pub(crate) async fn are_outdated(session: &mut Session<'_>, owner: Owner<'_>) -> Result<bool> {
    let (installed, present_digest) = owner.installed_and_present_digest(session, &SOURCE).await?;
    Ok(match installed {
        Installed::Ours { digest } => present_digest != Some(digest),
        Installed::Older => true,
        Installed::Newer => false,
    })
}

/// The live graphs and labels whose functions are outdated.
#[derive(Default)]
pub(crate) struct Outdated {
    pub graphs: Vec<Arc<GraphId>>,
    pub labels: Vec<Declared>,
}

impl Outdated {
    pub async fn find(session: &mut Session<'_>) -> Result<Self> {
        let mut outdated = Self::default();
        for row in session.call(&Call::new("SELECT id, name FROM graph_once.live_graphs ORDER BY name")).await?.0 {
            let graph = Arc::new(GraphId { id: row.try_get("id")?, name: row.try_get("name")? });
            for declared in Declared::list(session, &graph, None).await? {
                if are_outdated(session, Owner::Label(&declared.label)).await? {
                    outdated.labels.push(declared);
                }
            }
            if are_outdated(session, Owner::Graph(&graph)).await? {
                outdated.graphs.push(graph);
            }
        }
        Ok(outdated)
    }

    /// Leaves out what belongs to other roles, and names those.
    pub(super) async fn keep_own(&mut self, session: &mut Session<'_>) -> Result<BTreeSet<String>> {
        let (all, mut other_roles) = (std::mem::take(self), BTreeSet::new());
        for graph in all.graphs {
            match Owner::Graph(&graph).other_role(session).await? {
                Some(role) => _ = other_roles.insert(role),
                None => self.graphs.push(graph),
            }
        }
        for declared in all.labels {
            match Owner::Label(&declared.label).other_role(session).await? {
                Some(role) => _ = other_roles.insert(role),
                None => self.labels.push(declared),
            }
        }
        Ok(other_roles)
    }

    pub(super) fn scripts(&self) -> impl Iterator<Item = String> {
        self.graphs.iter().map(|graph| for_graph(graph)).chain(self.labels.iter().map(for_label))
    }
}
