//! The functions that each graph and each label gets, from `sql/templates`.

use std::sync::Arc;

use super::index::{endpoint_pair, key_text};
use super::label::Declared;
use crate::db::{Call, Session, Template};
use crate::error::Result;
use crate::value::GraphId;
use crate::value::name::quote_literal;

fn graph_template(graph: &GraphId) -> Template {
    Template::default()
        .value("graph_id", format!("'{}'::uuid", graph.id.hex()))
        .value("graph_name", quote_literal(&graph.name))
        .value("edges", graph.qualify("_ag_label_edge"))
        .value("edges_name", quote_literal(&graph.qualify("_ag_label_edge")))
        .value("lock_edges", graph.object("lock_edges"))
        .value("detach", graph.object("detach"))
        .value("refresh", graph.object("refresh"))
}

pub(super) fn for_graph(graph: &GraphId) -> String {
    graph_template(graph).render(include_str!("../../sql/templates/graph.sql"))
}

pub(super) fn for_label(declared: &Declared) -> String {
    let label = &declared.label;
    let stored_pair = endpoint_pair(label.shape, "start_id", "end_id");
    let wanted_pair = endpoint_pair(label.shape, "endpoint_ids[starts[n]]", "endpoint_ids[ends[n]]");
    let same_ends = stored_pair.zip(wanted_pair).map(|(stored, wanted)| format!("{stored} = {wanted}"));
    let same_key = key_text(label).map(|stored| format!("{stored} = keys[n]"));
    let is_entity_n: Vec<_> = same_ends.into_iter().chain(same_key).collect();

    let mut template = graph_template(&label.graph)
        .value("label_id", label.id)
        // Needs no escaping: it has only letters, digits and '_'.
        .value("label_name", &label.name)
        .value("table", label.table())
        .value("table_name", quote_literal(&label.table()))
        .value("marker", quote_literal(&label.marker()))
        .value("is_entity_n", is_entity_n.join(" AND "))
        .value("key_text", key_text(label).unwrap_or_default())
        .flag("plain", !declared.is_adopting && !declared.has_change_events)
        .flag("vertex", !label.shape.is_edge())
        .flag("edge", label.shape.is_edge())
        .flag("adopting", declared.is_adopting)
        .flag("events", declared.has_change_events);
    for role in ["write", "write_one", "cypher_create", "cypher_update", "read", "find", "edges_of"] {
        template = template.value(role, label.object(role));
    }
    template.render(concat!(
        include_str!("../../sql/templates/cypher.sql"),
        include_str!("../../sql/templates/write.sql"),
        include_str!("../../sql/templates/write_one.sql"),
        include_str!("../../sql/templates/read.sql")
    ))
}

/// Makes every live graph's and label's functions anew, as a migration may have changed what they call.
pub(super) async fn create_all(session: &mut Session<'_>) -> Result<()> {
    for row in session.call(&Call::new("SELECT id, name FROM graph_once.live_graphs")).await?.0 {
        let graph = Arc::new(GraphId { id: row.try_get("id")?, name: row.try_get("name")? });
        session.script(&for_graph(&graph)).await?;
        for declared in Declared::list(session, &graph, None).await? {
            session.script(&for_label(&declared)).await?;
        }
    }
    Ok(())
}
