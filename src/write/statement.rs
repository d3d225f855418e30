//! Binds writes to their label's write function.

use std::time::Duration;

use postgres_types::Type;

use super::Write;
use crate::db::{Call, wait_millis};
use crate::error::{Error, Result};
use crate::value::{Identity, encode_object};

/// How an upsert reaches the label's table. Both ways give the same graph and the same responses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writer {
    /// From AGE 1.8, Cypher for a statement that writes one entity to a plain table. Rows otherwise.
    #[default]
    Auto,
    /// `cypher()` also for groups and batches. It is refused before AGE 1.8, where it scans the whole
    /// label, and on a table that is not plain, where it would differ from SQL.
    Cypher,
    /// Always SQL on the label's table.
    Rows,
}

impl Writer {
    /// As `method.sql` takes it, for a statement that writes to this many entities.
    fn argument(self, entities: usize) -> &'static str {
        match self {
            Self::Cypher => "cypher",
            Self::Auto if entities == 1 => "either",
            Self::Auto | Self::Rows => "rows",
        }
    }
}

/// Longer times are for ever, and would overflow a clock.
pub(crate) const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// `Auto` only where Cypher's writes are indexed.
    pub writer: Writer,
    pub wait: Duration,
    pub retention: Duration,
}

impl Settings {
    pub fn retention_millis(&self) -> i64 {
        // A thousand years is for ever, and still a valid timestamp.
        self.retention.as_millis().min(1000 * 365 * 86_400_000) as i64
    }

    /// The shortest wait that one of `writes` asks for, or else the usual one.
    pub fn wait_for(&self, writes: &[&Write]) -> Duration {
        writes.iter().filter_map(|write| write.wait).min().unwrap_or(self.wait).min(LONGEST)
    }
}

/// The distinct endpoints of some edges, in lock order.
pub(super) struct Endpoints<'a>(pub Vec<&'a Identity>);

impl<'a> Endpoints<'a> {
    /// Binds where each edge's start and end are in the list.
    pub fn bind_ends(call: Call, edges: &[&'a Identity]) -> (Call, Self) {
        let mut all: Vec<&Identity> = edges.iter().flat_map(|edge| edge.endpoints()).map(|it| &**it).collect();
        all.sort_unstable_by_key(|vertex| vertex.lock_order());
        all.dedup_by_key(|vertex| vertex.claim);
        let place = |vertex: &Identity| all.partition_point(|it| it.lock_order() <= vertex.lock_order()) as i32;
        let side = |side: usize| edges.iter().flat_map(move |edge| edge.endpoints().get(side)).map(|it| place(it));
        let call = call
            .bind_all(Type::INT4_ARRAY, side(0))
            .bind_all(Type::INT4_ARRAY, side(1))
            .bind_all(Type::INT4_ARRAY, all.iter().map(|vertex| vertex.label.id))
            .bind_all(Type::TEXT_ARRAY, all.iter().map(|vertex| &vertex.text));
        (call, Self(all))
    }
}

/// `statement` has indexes into `all`. `condition` is a `WHERE` clause: a stable one runs before
/// the write, and a volatile one after it.
pub(super) fn write_call(all: &[&Write], statement: &[usize], settings: &Settings, condition: &str) -> Result<Call> {
    let writes: &[_] = &statement.iter().map(|&index| all[index]).collect::<Vec<_>>();
    let Some(first) = writes.first() else { return Err(Error::invalid("a statement has no write")) };
    let mut entities: Vec<&Identity> = Vec::with_capacity(writes.len());
    let mut entity_of = Vec::with_capacity(writes.len());
    for write in writes {
        if entities.last().is_none_or(|last| last.claim != write.key.claim) {
            entities.push(&write.key);
        }
        entity_of.push(entities.len() as i32);
    }
    let writer = settings.writer.argument(entities.len());

    let label = &first.key.label;
    if let ([write], Some(props)) = (writes, first.plain_vertex_props()) {
        return Ok(Call::new(format!(
            "SELECT NULL::integer[], ARRAY[answer] FROM {}($1, $2, $3, $4, $5, $6, $7, $8) answer {condition}",
            label.object("write_one")
        ))
        .bind(Type::UUID, write.key.claim)
        .bind(Type::TEXT, &write.key.text)
        .bind(Type::TEXT, props)
        .bind(Type::UUID, write.receipt.map(|receipt| receipt.key))
        .bind(Type::UUID, write.receipt.map(|receipt| receipt.fingerprint))
        .bind(Type::TEXT, writer)
        .bind(Type::INT4, wait_millis(settings.wait))
        .bind(Type::INT8, settings.retention_millis()));
    }
    let edge_parameters = if label.shape.is_edge() { ", $16, $17, $18, $19, $20, $21" } else { "" };
    let function = label.object("write");
    let sql = format!(
        "SELECT * FROM {function}($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15{edge_parameters}) {condition}"
    );
    let upserts = || writes.iter().map(|write| write.upsert.as_ref());
    let call = Call::new(sql)
        .bind_all(Type::UUID_ARRAY, entities.iter().map(|key| key.claim))
        .bind_all(Type::TEXT_ARRAY, entities.iter().map(|key| &key.text))
        .bind(Type::INT4_ARRAY, entity_of)
        .bind_sparse(Type::TEXT_ARRAY, upserts().map(|upsert| Some(&upsert?.props_text)))
        .bind_sparse(Type::UUID_ARRAY, writes.iter().map(|write| Some(write.receipt?.key)))
        .bind_sparse(Type::UUID_ARRAY, writes.iter().map(|write| Some(write.receipt?.fingerprint)))
        .bind_sparse(Type::INT4_ARRAY, writes.iter().map(|write| (write.flags != 0).then_some(write.flags)))
        .bind_sparse(Type::TEXT_ARRAY, upserts().map(|upsert| upsert?.removals.as_ref()))
        .bind_sparse(Type::TEXT_ARRAY, upserts().map(|upsert| upsert?.creation_text.as_ref()))
        .bind_sparse(Type::INT8_ARRAY, writes.iter().map(|write| write.expected_version))
        .bind_sparse(Type::INT8_ARRAY, writes.iter().map(|write| write.position))
        .bind(Type::INT4_ARRAY, call_order(statement))
        .bind(Type::TEXT, writer)
        .bind(Type::INT4, wait_millis(settings.wait))
        .bind(Type::INT8, settings.retention_millis());
    if !label.shape.is_edge() {
        return Ok(call);
    }
    let (call, Endpoints(endpoints)) = Endpoints::bind_ends(call, &entities);
    let stub_props = endpoints.iter().map(|vertex| encode_object(&vertex.properties()));
    let stub_props: Option<Vec<_>> = first.creates_endpoints.then(|| stub_props.collect()).transpose()?;
    Ok(call.bind_all(Type::UUID_ARRAY, endpoints.iter().map(|vertex| vertex.claim)).bind(Type::TEXT_ARRAY, stub_props))
}

/// The statement's places, from 1, in the order of the calls. `None` if they are in that order.
fn call_order(statement: &[usize]) -> Option<Vec<i32>> {
    (!statement.is_sorted()).then(|| {
        let mut places: Vec<_> = (0..statement.len()).collect();
        places.sort_unstable_by_key(|&place| statement[place]);
        places.into_iter().map(|place| place as i32 + 1).collect()
    })
}
