//! Binds writes to the server's write function.

use postgres_types::Type;

use super::action::Action;
use super::keys::{ENDPOINTS, KEYS, bind_keys, bind_list};
use super::{Settings, Write};
use crate::db::{Call, wait_millis};
use crate::error::{Error, Result};
use crate::value::{Identity, Label};

/// What a statement does around its writes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Guard {
    None,
    /// Does nothing if `graph_once.needs_call_order` has ruled the plan out.
    IfRegroupingIsAllowed,
    /// Runs the owner's deferred constraints after the writes, as the commit follows at once.
    RunDeferred,
}

impl Guard {
    /// The condition under which the writes run at all.
    fn before(self) -> &'static str {
        if self == Self::IfRegroupingIsAllowed { "WHERE graph_once.may_regroup()" } else { "" }
    }

    /// A condition on the answer to a lone write, and so run after it.
    fn after(self) -> &'static str {
        if self == Self::RunDeferred { "WHERE (answer).place IS NULL OR graph_once.run_deferred_briefly()" } else { "" }
    }
}

/// The columns that `answer::read_answer` takes, after the place.
const ANSWER: &str = "(answer).outcome::text, (answer).refusal::text, (answer).replayed, \
    (answer).id, (answer).start_id, (answer).end_id, (answer).version, graph_once.to_text((answer).properties), \
    (answer).subject, (answer).edge";

/// Follows the parameters of `KEYS` and `ENDPOINTS`.
const WRITES: &str = "graph_once.plan_writes($10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23)";
/// The writer, the wait and the retention.
const SETTINGS: &str = "$24::graph_once.writer, $25, $26";

/// `statement` has indexes into `all`, and each answer's `place` is one of them.
pub(super) fn write_call(all: &[&Write], statement: &[usize], settings: &Settings, guard: Guard) -> Result<Call> {
    let &place = statement.first().ok_or_else(|| Error::invalid("a statement has no write"))?;
    let first = all[place];
    if first.action.is_compound() {
        return Ok(compound_call(place, first, settings, guard));
    }
    if let ([_], Some(props)) = (statement, first.props_to_merge()) {
        return Ok(shortcut_call(place, first, props, settings, guard));
    }
    let call = select_answers(&format!("graph_once.write_all($1, {KEYS}, {ENDPOINTS}, {WRITES}, {SETTINGS})"), guard);
    Ok(bind_statement(call, &first.key.label, all, statement, settings))
}

fn select_answers(function: &str, guard: Guard) -> Call {
    let (before, after) = (guard.before(), guard.after());
    // Without the OFFSET, a function that gives one row would run again for each of its fields.
    Call::new(format!(
        "SELECT (answer).place, {ANSWER} FROM (SELECT {function} AS answer {before} OFFSET 0) written {after}"
    ))
}

/// Binds the name of the label's graph, and the parameters of `KEYS`, `ENDPOINTS`, `WRITES` and `SETTINGS`.
fn bind_statement(call: Call, label: &Label, all: &[&Write], statement: &[usize], settings: &Settings) -> Call {
    let writes: Vec<&Write> = statement.iter().map(|&index| all[index]).collect();
    let mut keys: Vec<&Identity> = Vec::with_capacity(writes.len());
    let mut entities = Vec::with_capacity(writes.len());
    for write in &writes {
        if keys.last().is_none_or(|last| last.claim != write.key.claim) {
            keys.push(&write.key);
        }
        entities.push(keys.len() as i32);
    }

    let upserts = || writes.iter().map(|write| write.upsert_part());
    bind_keys(call, label, &keys)
        .bind_all(Type::INT4_ARRAY, statement.iter().map(|&index| index as i32))
        .bind(Type::INT4_ARRAY, entities)
        .bind_sparse(Type::TEXT_ARRAY, upserts().map(|upsert| Some(&upsert?.props_text)))
        .bind_sparse(Type::UUID_ARRAY, writes.iter().map(|write| Some(write.receipt?.key)))
        .bind_sparse(Type::UUID_ARRAY, writes.iter().map(|write| Some(write.receipt?.fingerprint)))
        .bind_sparse(Type::TEXT_ARRAY, upserts().map(|upsert| upsert?.removals.as_ref()))
        .bind_sparse(Type::TEXT_ARRAY, upserts().map(|upsert| upsert?.creation_text.as_ref()))
        .bind_sparse(Type::BOOL_ARRAY, writes.iter().map(|write| write.replaces.then_some(true)))
        .bind_sparse(Type::BOOL_ARRAY, writes.iter().map(|write| write.first_write_wins.then_some(true)))
        .bind(Type::BOOL, writes.first().map(|write| write.creates_endpoints))
        .bind_sparse(Type::INT8_ARRAY, writes.iter().map(|write| write.expected_version))
        .bind_sparse(Type::INT8_ARRAY, writes.iter().map(|write| write.position))
        .bind_sparse(Type::TEXT_ARRAY, upserts().map(|upsert| upsert?.adjustments.as_ref()))
        .bind(Type::BOOL, writes.first().map(|write| matches!(write.action, Action::Erase)))
        .bind(Type::TEXT, settings.writer.for_entities(keys.len().max(1)))
        .bind(Type::INT4, wait_millis(settings.wait))
        .bind(Type::INT8, settings.retention_millis())
}

/// See sql/functions/write/compound.sql. A merge has no edge set, and an edge set no key to merge into.
fn compound_call(place: usize, write: &Write, settings: &Settings, guard: Guard) -> Call {
    let (into, edges) = (write.action.merge_target(), Vec::from_iter(write.action.edges()));
    let mut statement = Vec::from_iter(0..edges.len());
    statement.sort_by_key(|&index| edges[index].key.claim);

    let function = format!(
        "graph_once.write_compound($1, graph_once.to_key($27, $28, $29), graph_once.plan_write($30, 1, NULL, $31, $32), \
         {SETTINGS}, graph_once.to_key($27, $33, $34), graph_once.to_edge_set($35, {KEYS}, {ENDPOINTS}, {WRITES}))"
    );
    bind_statement(select_answers(&function, guard), &write.key.label, &edges, &statement, settings)
        .bind(Type::INT4, write.key.label.id)
        .bind(Type::UUID, write.key.claim)
        .bind(Type::TEXT, &write.key.text)
        .bind(Type::INT4, place as i32)
        .bind(Type::UUID, write.receipt.map(|receipt| receipt.key))
        .bind(Type::UUID, write.receipt.map(|receipt| receipt.fingerprint))
        .bind(Type::UUID, into.map(|into| into.claim))
        .bind(Type::TEXT, into.map(|into| &into.text))
        .bind(Type::INT4, write.action.edge_label().map(|label| label.id))
}

/// See sql/functions/write/shortcut.sql.
fn shortcut_call(place: usize, write: &Write, props: &str, settings: &Settings, guard: Guard) -> Call {
    let Identity { label, claim, text, endpoints, .. } = &*write.key;
    let ends = if endpoints.is_some() { "graph_once.to_keys($13, $14, $15)" } else { "NULL" };
    let merge = format!("graph_once.plan_merge($2, $3, $4, $5, {ends}, $6, $7, $8, $9::graph_once.writer, $10, $11)");
    let sql = format!(
        "SELECT $1, {ANSWER} \
         FROM (SELECT coalesce({}({merge}), graph_once.merge_the_usual_way({merge}, $12)) AS answer {}) lone",
        label.object("shortcut"),
        guard.before()
    );
    let call = Call::new(sql)
        .bind(Type::INT4, place as i32)
        .bind(Type::TEXT, &label.graph.name)
        .bind(Type::INT4, label.id)
        .bind(Type::UUID, claim)
        .bind(Type::TEXT, text)
        .bind(Type::TEXT, props)
        .bind(Type::UUID, write.receipt.map(|receipt| receipt.key))
        .bind(Type::UUID, write.receipt.map(|receipt| receipt.fingerprint))
        .bind(Type::TEXT, settings.writer.for_entities(1))
        .bind(Type::INT4, wait_millis(settings.wait))
        .bind(Type::INT8, settings.retention_millis())
        .bind(Type::BOOL, guard == Guard::RunDeferred);
    match endpoints {
        Some([start, end]) => bind_list(call, &[start, end]),
        None => call,
    }
}
