//! Binds writes to their labels' write functions, and pairs each answer with its write.

use std::time::Duration;

use postgres_types::Type;

use super::lock::Locks;
use super::{Write, Written, answer, order};
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::{Error, Result};
use crate::value::{Identity, encode_object};

/// How an upsert reaches the label's table. Both ways give the same graph and the same responses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writer {
    /// From AGE 1.8, Cypher for a statement that writes one entity. Rows otherwise, as that is faster.
    #[default]
    Auto,
    /// Always `cypher()`. Needs AGE 1.8, since Cypher's writes scan the whole label before that.
    Cypher,
    /// Always SQL on the label's table, as AGE's own loader does. Row triggers fire.
    Rows,
}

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

    /// These settings with the shortest wait that one of `writes` asks for, if any does.
    pub fn waiting_for(self, writes: &[&Write]) -> Self {
        Self { wait: writes.iter().filter_map(|write| write.wait).min().unwrap_or(self.wait), ..self }
    }
}

/// The calls that carry out some writes, all in one round trip.
pub(crate) struct Plan<'a> {
    writes: &'a [&'a Write],
    statements: Vec<Vec<usize>>,
    /// Any that take locks, then one for each statement.
    calls: Vec<Call>,
}

impl<'a> Plan<'a> {
    pub fn new(writes: &'a [&'a Write], settings: &Settings) -> Result<Self> {
        let statements = order::into_statements(writes);
        let mut calls = Locks::ahead_of(&statements, writes).map_or_else(Vec::new, |locks| {
            locks.into_calls(settings, writes.iter().map(|write| write.receipt.map(|it| it.key)).collect())
        });
        for statement in &statements {
            calls.push(write_call(&statement.iter().map(|&index| writes[index]).collect::<Vec<_>>(), settings)?);
        }
        Ok(Self { writes, statements, calls })
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step<'_>> {
        self.calls.iter().map(Step::Call)
    }

    /// One result for each write, in their order, from the replies to `steps`.
    pub fn results(&self, replies: &[Rows]) -> Result<Vec<Result<Written>>> {
        let answers = in_call_order(&self.statements, replies)?;
        Ok(answers
            .into_iter()
            .zip(self.writes)
            .map(|(text, write)| answer::to_write(text.unwrap_or(""), write))
            .collect())
    }
}

/// The answers of `statements`, whose replies are the last of `replies`, back in the caller's order.
pub(super) fn in_call_order<'a>(statements: &[Vec<usize>], replies: &'a [Rows]) -> Result<Vec<Option<&'a str>>> {
    let mut all = vec![None; statements.iter().map(Vec::len).sum()];
    for (statement, reply) in statements.iter().rev().zip(replies.iter().rev()) {
        let answers: Vec<Option<&str>> = reply.value()?;
        if answers.len() != statement.len() {
            return Err(Error::decode("the server did not answer for every key"));
        }
        statement.iter().zip(answers).for_each(|(&index, answer)| all[index] = answer);
    }
    Ok(all)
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

fn write_call(writes: &[&Write], settings: &Settings) -> Result<Call> {
    let Some(first) = writes.first() else { return Err(Error::invalid("a statement has no write")) };
    let mut entities: Vec<&Identity> = Vec::with_capacity(writes.len());
    let mut entity_of = Vec::with_capacity(writes.len());
    for write in writes {
        if entities.last().is_none_or(|last| last.claim != write.key.claim) {
            entities.push(&write.key);
        }
        entity_of.push(entities.len() as i32);
    }
    let by_cypher = settings.writer == Writer::Cypher || (settings.writer == Writer::Auto && entities.len() == 1);

    let label = &first.key.label;
    if let ([write], Some(props)) = (writes, first.plain_vertex_props()) {
        return Ok(Call::new(format!("SELECT ARRAY[{}($1, $2, $3, $4, $5, $6, $7, $8)]", label.object("write_one")))
            .bind(Type::UUID, write.key.claim)
            .bind(Type::TEXT, &write.key.text)
            .bind(Type::TEXT, props)
            .bind(Type::UUID, write.receipt.map(|receipt| receipt.key))
            .bind(Type::UUID, write.receipt.map(|receipt| receipt.fingerprint))
            .bind(Type::BOOL, by_cypher)
            .bind(Type::INT4, wait_millis(settings.wait))
            .bind(Type::INT8, settings.retention_millis()));
    }
    let edge_parameters = if label.shape.is_edge() { ", $15, $16, $17, $18, $19, $20" } else { "" };
    let function = label.object("write");
    let sql =
        format!("SELECT {function}($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14{edge_parameters})");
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
        .bind(Type::BOOL, by_cypher)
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
