//! The calls that carry out some writes in one round trip, and each write's result from their replies.

use std::collections::BTreeSet;

use postgres_types::Type;

use super::lock::Locks;
use super::order::{self, Order};
use super::statement::{Guard, write_call};
use super::{Settings, Write, Written, answer};
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::Result;

pub(crate) struct Plan<'a> {
    writes: &'a [&'a Write],
    statements: usize,
    /// Any that check or lock, then one for each statement.
    calls: Vec<Call>,
    /// Whether the first call asks if the writes may be regrouped.
    asks_first: bool,
}

impl<'a> Plan<'a> {
    /// For writes that came together, so that any order is right, and that commit in the same round trip.
    pub fn for_group(writes: &'a [&'a Write], settings: &Settings) -> Result<Self> {
        // A transaction that several callers share defers nothing.
        let guard = if writes.len() == 1 { Guard::RunDeferred } else { Guard::None };
        Self::new(writes, order::into_statements(writes, Order::Regrouped), settings, guard)
    }

    /// For one caller's writes to one graph, in few statements. If a table rules that out, it writes nothing.
    pub fn regrouped(writes: &'a [&'a Write], settings: &Settings) -> Result<Self> {
        let statements = order::into_statements(writes, Order::Regrouped);
        if statements.len() < 2 {
            return Self::new(writes, statements, settings, Guard::None);
        }
        let stubbed = writes.iter().filter(|write| write.creates_endpoints).flat_map(|write| write.key.endpoints());
        let labels: BTreeSet<_> =
            writes.iter().map(|write| &write.key).chain(stubbed).map(|key| key.label.id).collect();
        let question = Call::new("SELECT graph_once.needs_call_order($1, $2, $3)")
            .bind(Type::TEXT, &writes[0].key.label.graph.name)
            .bind_all(Type::INT4_ARRAY, labels)
            .bind(Type::INT4, wait_millis(settings.wait));
        let mut plan = Self::new(writes, statements, settings, Guard::IfRegroupingIsAllowed)?;
        plan.calls.insert(0, question);
        Ok(Self { asks_first: true, ..plan })
    }

    /// For when [`regrouped`](Self::regrouped) was ruled out.
    pub fn in_call_order(writes: &'a [&'a Write], settings: &Settings) -> Result<Self> {
        Self::new(writes, order::into_statements(writes, Order::AsCalled), settings, Guard::None)
    }

    fn new(writes: &'a [&'a Write], statements: Vec<Vec<usize>>, settings: &Settings, guard: Guard) -> Result<Self> {
        let mut calls = Locks::ahead_of(&statements, writes).map_or_default(|locks| {
            locks.into_calls(settings, writes.iter().map(|write| write.receipt.map(|it| it.key)).collect())
        });
        for statement in &statements {
            calls.push(write_call(writes, statement, settings, guard)?);
        }
        Ok(Self { writes, statements: statements.len(), calls, asks_first: false })
    }

    pub fn steps(&self) -> Vec<Step<'_>> {
        self.calls.iter().map(Step::Call).collect()
    }

    pub fn was_ruled_out(&self, replies: &[Rows]) -> Result<bool> {
        replies.first().filter(|_| self.asks_first).map_or(Ok(false), Rows::value)
    }

    /// One result for each write, in their order, from the replies to `steps`.
    pub fn results(&self, replies: &[Rows]) -> Result<Vec<Result<Written>>> {
        let mut results = vec![None; self.writes.len()];
        for row in replies.iter().rev().take(self.statements).flat_map(|reply| &reply.0) {
            let place = usize::try_from(row.try_get::<_, i32>(0)?).map_err(|_| answer::malformed())?;
            let write = self.writes.get(place).ok_or_else(answer::malformed)?;
            results[place] = Some(answer::read_answer(row, write));
        }
        results.into_iter().map(|result| result.ok_or_else(answer::malformed)).collect()
    }
}
