//! The server's functions: the database's from `sql/functions`, and each graph's and label's from `sql/templates`.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::declared::Declared;
use super::index::{endpoint_pair, key_text};
use super::stamp::{Installed, Owner};
use crate::db::{Call, Session, Template};
use crate::error::Result;
use crate::value::name::quote_literal;
use crate::value::{Digest, GraphId, Label, Shape};

/// Each comes after those that it needs.
const FOR_DATABASE: &[&str] = &[
    include_str!("../../sql/functions/values.sql"),
    include_str!("../../sql/functions/versions.sql"),
    include_str!("../../sql/functions/labels.sql"),
    include_str!("../../sql/functions/lives.sql"),
    include_str!("../../sql/functions/keys.sql"),
    include_str!("../../sql/functions/waits.sql"),
    include_str!("../../sql/functions/wear.sql"),
    include_str!("../../sql/functions/tables.sql"),
    include_str!("../../sql/functions/unique.sql"),
    include_str!("../../sql/functions/locks.sql"),
    include_str!("../../sql/functions/read/policies.sql"),
    include_str!("../../sql/functions/read/rows.sql"),
    include_str!("../../sql/functions/read/entities.sql"),
    include_str!("../../sql/functions/read/neighbors.sql"),
    include_str!("../../sql/functions/receipts.sql"),
    include_str!("../../sql/functions/topics.sql"),
    include_str!("../../sql/functions/changes.sql"),
    include_str!("../../sql/functions/write/types.sql"),
    include_str!("../../sql/functions/write/recall.sql"),
    include_str!("../../sql/functions/write/claim.sql"),
    include_str!("../../sql/functions/write/endpoints.sql"),
    include_str!("../../sql/functions/write/look.sql"),
    include_str!("../../sql/functions/write/rules.sql"),
    include_str!("../../sql/functions/write/adjust.sql"),
    include_str!("../../sql/functions/write/decide.sql"),
    include_str!("../../sql/functions/write/rows.sql"),
    include_str!("../../sql/functions/write/delete.sql"),
    include_str!("../../sql/functions/write/apply.sql"),
    include_str!("../../sql/functions/write/record.sql"),
    include_str!("../../sql/functions/write/clashes.sql"),
    include_str!("../../sql/functions/write/write.sql"),
    include_str!("../../sql/functions/write/shortcut.sql"),
    include_str!("../../sql/functions/write/moves.sql"),
    include_str!("../../sql/functions/write/merge.sql"),
    include_str!("../../sql/functions/write/edge_sets.sql"),
    include_str!("../../sql/functions/write/compound.sql"),
    include_str!("../../sql/functions/once.sql"),
    include_str!("../../sql/functions/cypher.sql"),
    include_str!("../../sql/functions/sweep.sql"),
    include_str!("../../sql/functions/positions.sql"),
    include_str!("../../sql/functions/subscriptions.sql"),
    include_str!("../../sql/functions/consumers.sql"),
    include_str!("../../sql/functions/webhooks.sql"),
    include_str!("../../sql/functions/erasure/traces.sql"),
    include_str!("../../sql/functions/erasure/erasing.sql"),
    include_str!("../../sql/functions/erasure/copies.sql"),
    include_str!("../../sql/functions/repair/finding.sql"),
    include_str!("../../sql/functions/repair/recording.sql"),
    include_str!("../../sql/functions/repair/merging.sql"),
    include_str!("../../sql/functions/repair/repairs.sql"),
    include_str!("../../sql/functions/api/errors.sql"),
    include_str!("../../sql/functions/api/json.sql"),
    include_str!("../../sql/functions/api/fingerprints.sql"),
    include_str!("../../sql/functions/api/keys.sql"),
    include_str!("../../sql/functions/api/checking.sql"),
    include_str!("../../sql/functions/api/writes.sql"),
    include_str!("../../sql/functions/api/statements.sql"),
    include_str!("../../sql/functions/api/compound.sql"),
    include_str!("../../sql/functions/api/batches.sql"),
    include_str!("../../sql/functions/api/reads.sql"),
    include_str!("../../sql/functions/api/publish.sql"),
    include_str!("../../sql/functions/snapshots.sql"),
    include_str!("../../sql/functions/api/snapshots.sql"),
    include_str!("../../sql/functions/drops.sql"),
];

const FOR_GRAPH: &str = include_str!("../../sql/templates/graph.sql");

const FOR_LABEL: &[&str] = &[
    include_str!("../../sql/templates/label/open.sql"),
    include_str!("../../sql/templates/label/look.sql"),
    include_str!("../../sql/templates/label/read.sql"),
    include_str!("../../sql/templates/label/locate.sql"),
    include_str!("../../sql/templates/label/apply.sql"),
    include_str!("../../sql/templates/label/shortcut.sql"),
];

/// A digest of all of the above.
static SOURCE: LazyLock<String> = LazyLock::new(|| {
    let files: Vec<_> = [FOR_DATABASE, &[FOR_GRAPH], FOR_LABEL].concat().into_iter().map(str::as_bytes).collect();
    Digest::of(&files).hex()
});

pub(super) fn for_database() -> Result<String> {
    Owner::Database.install_sql(&FOR_DATABASE.join("\n"), &SOURCE)
}

pub(super) fn for_graph(graph: &GraphId) -> Result<String> {
    let template = Template::default()
        .value("graph_name", quote_literal(&graph.name))
        .value("edges", graph.qualify("_ag_label_edge"));
    let functions = ["lock_edges", "open_edges", "update_by_cypher", "refresh_paths"];
    let template = functions.into_iter().fold(template, |template, role| template.value(role, graph.object(role)));
    Owner::Graph(graph).install_sql(&template.render(FOR_GRAPH)?, &SOURCE)
}

pub(super) fn for_label(declared: &Declared) -> Result<String> {
    let label = &declared.label;
    let matches_wanted = matches_key(label, "wanted.key", "wanted.start_id", "wanted.end_id");
    let template = shape_template(label)
        .value("graph_id", format!("'{}'", label.graph.id.hex()))
        .value("graph_name", quote_literal(&label.graph.name))
        .value("label_id", label.id)
        .value("label_name", quote_literal(&label.name))
        .value("age_id", declared.age_id)
        .value("is_edge", label.shape.is_edge())
        .value("is_adopting", declared.is_adopting)
        .value("has_change_events", declared.has_change_events)
        .value("table", label.table())
        .value("table_name", quote_literal(&label.table()))
        .value("marker", quote_literal(&label.marker()))
        .value("update_by_cypher", label.graph.object("update_by_cypher"))
        .value("matches_key", &matches_wanted)
        .value("matches_lone_key", matches_key(label, "write.key", "ends[1].id", "ends[2].id"))
        .value("matches_key_text", quote_literal(&matches_wanted));
    let functions =
        ["open", "find", "read", "look", "locate_keys", "locate_ids", "store_by_sql", "create_by_cypher", "shortcut"];
    let template = functions.into_iter().fold(template, |template, role| template.value(role, label.object(role)));
    Owner::Label(label).install_sql(&template.render(&FOR_LABEL.concat())?, &SOURCE)
}

/// The pieces of SQL in which vertices and edges differ. A label's name has nothing to escape in Cypher.
fn shape_template(label: &Label) -> Template {
    let name = &label.name;
    if !label.shape.is_edge() {
        return Template::default()
            .value("wanted", "(unnest(keys)).text AS key")
            .flag("edge", false)
            .value("ends", "NULL::ag_catalog.graphid, NULL::ag_catalog.graphid")
            .value("lone_ends", "NULL, NULL")
            .value("columns", "properties")
            .value("new_values", "props")
            .value("create_clause", format!("CREATE (x:`{name}`)"));
    }
    Template::default()
        .value(
            "wanted",
            "(unnest(keys)).text AS key, \
             ends[(unnest(keys)).start_at].id AS start_id, ends[(unnest(keys)).end_at].id AS end_id",
        )
        .flag("edge", true)
        .value("ends", "t.start_id, t.end_id")
        .value("lone_ends", "ends[1].id, ends[2].id")
        .value("columns", "start_id, end_id, properties")
        .value("new_values", "ends[1].id, ends[2].id, props")
        .value("create_clause", format!("WITH $a AS a, $b AS b CREATE (a)-[x:`{name}`]->(b)"))
}

/// The condition that the row `t` has a key and ends, in the form that the key index serves.
fn matches_key(label: &Label, key: &str, start_id: &str, end_id: &str) -> String {
    let stored_ends = endpoint_pair(label.shape, "t.start_id", "t.end_id");
    let wanted_ends = endpoint_pair(label.shape, start_id, end_id);
    let same_ends = stored_ends.zip(wanted_ends).map(|(stored, wanted)| format!("{stored} = {wanted}"));
    let same_key = key_text(label).map(|stored| format!("{stored} = {key}"));
    // `least` and `greatest` pass over a missing end, and would find the other's self-loop.
    let has_ends = (label.shape == Shape::UndirectedEdge).then(|| format!("num_nulls({start_id}, {end_id}) = 0"));
    Vec::from_iter(same_ends.into_iter().chain(same_key).chain(has_ends)).join(" AND ")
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

    pub(super) fn scripts(&self) -> impl Iterator<Item = Result<String>> {
        self.graphs.iter().map(|graph| for_graph(graph)).chain(self.labels.iter().map(for_label))
    }
}
