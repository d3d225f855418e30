//! The calls that carry out some writes in one round trip, and each write's result from their replies.

use std::collections::BTreeSet;

use postgres_types::Type;

use super::lock::Locks;
use super::order::{self, Order};
use super::statement::write_call;
use super::{Settings, Write, Written, answer};
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::Result;

pub(crate) struct Plan<'a> {
    writes: &'a [&'a Write],
    statements: Vec<Vec<usize>>,
    /// Any that check or lock, then one for each statement.
    calls: Vec<Call>,
    /// Whether the first call asks if the writes may be regrouped.
    asks_first: bool,
}

impl<'a> Plan<'a> {
    /// For writes that came together, so that any order is right, and that commit in the same round trip.
    pub fn for_group(writes: &'a [&'a Write], settings: &Settings) -> Result<Self> {
        Self::new(
            writes,
            order::into_statements(writes, Order::Regrouped),
            settings,
            "WHERE graph_once.run_deferred_briefly()",
        )
    }

    /// For one caller's writes to one graph, in few statements. If a table rules that out, it writes nothing.
    pub fn regrouped(writes: &'a [&'a Write], settings: &Settings) -> Result<Self> {
        let statements = order::into_statements(writes, Order::Regrouped);
        if statements.len() < 2 {
            return Self::new(writes, statements, settings, "");
        }
        let stubbed = writes.iter().filter(|write| write.creates_endpoints).flat_map(|write| write.key.endpoints());
        let labels: BTreeSet<_> =
            writes.iter().map(|write| &write.key).chain(stubbed).map(|key| key.label.id).collect();
        let question = Call::new("SELECT graph_once.needs_call_order($1, $2, $3)")
            .bind(Type::TEXT, &writes[0].key.label.graph.name)
            .bind_all(Type::INT4_ARRAY, labels)
            .bind(Type::INT4, wait_millis(settings.wait));
        let mut plan = Self::new(writes, statements, settings, "WHERE graph_once.may_regroup()")?;
        plan.calls.insert(0, question);
        Ok(Self { asks_first: true, ..plan })
    }

    /// For when [`regrouped`](Self::regrouped) was ruled out.
    pub fn in_call_order(writes: &'a [&'a Write], settings: &Settings) -> Result<Self> {
        Self::new(writes, order::into_statements(writes, Order::AsCalled), settings, "")
    }

    fn new(writes: &'a [&'a Write], statements: Vec<Vec<usize>>, settings: &Settings, condition: &str) -> Result<Self> {
        let mut calls = Locks::ahead_of(&statements, writes).map_or_else(Vec::new, |locks| {
            locks.into_calls(settings, writes.iter().map(|write| write.receipt.map(|it| it.key)).collect())
        });
        for statement in &statements {
            calls.push(write_call(writes, statement, settings, condition)?);
        }
        Ok(Self { writes, statements, calls, asks_first: false })
    }

    pub fn steps(&self) -> Vec<Step<'_>> {
        self.calls.iter().map(Step::Call).collect()
    }

    pub fn was_ruled_out(&self, replies: &[Rows]) -> Result<bool> {
        replies.first().filter(|_| self.asks_first).map_or(Ok(false), Rows::value)
    }

    /// One result for each write, in their order, from the replies to `steps`.
    pub fn results(&self, replies: &[Rows]) -> Result<Vec<Result<Written>>> {
        let mut answers = vec![None; self.writes.len()];
        for (statement, reply) in self.statements.iter().rev().zip(replies.iter().rev()) {
            for row in &reply.0 {
                let (part, texts): (Option<Vec<i32>>, Vec<Option<&str>>) = (row.try_get(0)?, row.try_get(1)?);
                for (n, text) in texts.into_iter().enumerate() {
                    let place = part.as_ref().map_or(Some(n), |part| usize::try_from(part.get(n)? - 1).ok());
                    let index = place.and_then(|place| statement.get(place)).ok_or_else(answer::malformed)?;
                    answers[*index] = text;
                }
            }
        }
        let result =
            |(text, write): (Option<&str>, &&Write)| Ok(answer::to_write(text.ok_or_else(answer::malformed)?, write));
        answers.into_iter().zip(self.writes).map(result).collect()
    }
}
