//! Keeping a label's sequence ahead of its ids. AGE 1.5's file loader takes ids from the file, and leaves it behind.

use std::sync::Arc;

use postgres_types::Type;

use super::table::LabelTable;
use super::{heap, short_tries};
use crate::db::{Call, Db, Template};
use crate::error::Result;
use crate::value::name::quote_literal;

/// In a query of a sequence, the number before the one that it gives next.
const LAST_DRAWN: &str = "last_value - (NOT is_called)::integer";

/// A sequence that would give out a number that is in use.
pub(crate) struct Behind {
    pub last_drawn: i64,
    pub highest_used: i64,
}

/// Which ids count as in use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Used {
    ByRows,
    /// A new vertex must not take over the edges that dangle at its id.
    ByRowsOrEdges,
}

pub(crate) async fn find_behind(db: &Arc<Db>, table: &LabelTable, used: Used) -> Result<Option<Behind>> {
    let Some(sequence) = &table.sequence else { return Ok(None) };
    let sql = Template::default()
        .value("table", table.name())
        .value("edges", table.all_edges())
        .flag("with_edge_ends", used == Used::ByRowsOrEdges && !table.is_edge)
        .render(include_str!("../../sql/templates/highest_id.sql"))?;
    let call = Call::new(sql).bind(Type::TEXT, &table.graph).bind(Type::TEXT, &table.label);
    // The rows first, since the sequence only rises.
    let highest_used = heap::scan(db, &call).await?.value()?;
    let last_drawn = last_drawn(db, sequence).await?;
    Ok((last_drawn < highest_used).then_some(Behind { last_drawn, highest_used }))
}

async fn last_drawn(db: &Arc<Db>, sequence: &str) -> Result<i64> {
    let mut session = db.session().await?;
    let about = |sql| Call::new(sql).bind(Type::TEXT, sequence);
    let may_only_draw = "SELECT has_sequence_privilege($1, 'USAGE') AND NOT has_sequence_privilege($1, 'SELECT')";
    let read = match session.call(&about(may_only_draw)).await?.value()? {
        true => about("SELECT coalesce(pg_sequence_last_value($1::regclass), 0)"),
        false => Call::new(format!("SELECT {LAST_DRAWN} FROM {sequence}")),
    };
    session.call(&read).await?.value()
}

/// Moves the sequence past every id in use, and never back.
pub(crate) async fn advance(db: &Arc<Db>, table: &LabelTable) -> Result<()> {
    let behind = find_behind(db, table, Used::ByRowsOrEdges).await?;
    let Some((sequence, Behind { highest_used, .. })) = table.sequence.as_ref().zip(behind) else { return Ok(()) };
    // The ALTER changes nothing. Its lock keeps others from drawing between the comparison and `setval`.
    let script = format!(
        "ALTER SEQUENCE {sequence} OWNED BY {}.id; \
         SELECT setval({}, {highest_used}) FROM {sequence} WHERE {LAST_DRAWN} < {highest_used}",
        table.name(),
        quote_literal(sequence)
    );
    short_tries::alter(db, &script).await
}
