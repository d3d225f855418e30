//! Takes claims ahead of the statements that need them, in the one order that cannot deadlock.

use std::collections::BTreeMap;

use postgres_types::Type;

use super::{Settings, Write};
use crate::db::{Call, wait_millis};
use crate::value::{Digest, Identity};

const MAX_STATEMENT_LOCKS: usize = 20_000;

/// The modes of `graph_once.lock_claims`, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Endpoint = 0,
    Upsert = 1,
    VertexDelete = 2,
}

#[derive(Default)]
pub(super) struct Locks(BTreeMap<(bool, i32, Digest), Mode>);

impl Locks {
    /// What writing to each of `keys` needs.
    pub fn for_keys<'a>(keys: impl Iterator<Item = &'a Identity>) -> Self {
        let mut locks = Self::default();
        keys.for_each(|key| locks.add(key, Mode::Upsert));
        locks
    }

    /// What `statements` need, but for what they already take in order by themselves.
    pub fn ahead_of(statements: &[Vec<usize>], writes: &[&Write]) -> Option<Self> {
        let in_turn = || statements.iter().flatten().map(|&index| writes[index]);
        let is_edge = |write: &&Write| write.key.endpoints.is_some();
        let are_vertex_upserts = in_turn().all(|write| write.upsert.is_some() && !is_edge(&write));
        if statements.len() < 2 || (are_vertex_upserts && in_turn().is_sorted_by_key(|write| write.key.lock_order())) {
            return None;
        }
        let mut locks = Self::default();
        for write in writes {
            let is_vertex_delete = write.upsert.is_none() && !is_edge(write);
            locks.add(&write.key, if is_vertex_delete { Mode::VertexDelete } else { Mode::Upsert });
        }
        // Edges come after every vertex, so once the vertices are held they need only be in order among themselves.
        if in_turn().filter(is_edge).is_sorted_by_key(|write| write.key.lock_order()) {
            locks.0.retain(|&(is_edge, ..), _| !is_edge);
        }
        Some(locks)
    }

    fn add(&mut self, key: &Identity, mode: Mode) {
        for (key, mode) in key.endpoints().iter().map(|endpoint| (&**endpoint, Mode::Endpoint)).chain([(key, mode)]) {
            let held = self.0.entry(key.lock_order()).or_insert(mode);
            *held = mode.max(*held);
        }
    }

    /// `unless_stored` names receipts. If all of them exist the writes only replay, and nothing is locked.
    pub fn into_calls(self, settings: &Settings, unless_stored: Option<Vec<Digest>>) -> Vec<Call> {
        let locks: Vec<_> = self.0.into_iter().collect();
        let unless_stored = unless_stored.filter(|_| locks.len() <= MAX_STATEMENT_LOCKS);
        let call = |locks: &[((bool, i32, Digest), Mode)]| {
            Call::new(
                "SELECT graph_once.lock_claims($1, $2, $3, $4, $5) WHERE $6 IS NULL OR NOT graph_once.has_receipts($6)",
            )
            .bind_all(Type::UUID_ARRAY, locks.iter().map(|((_, _, claim), _)| claim))
            .bind_all(Type::INT4_ARRAY, locks.iter().map(|((_, label, _), _)| label))
            .bind_all(Type::INT2_ARRAY, locks.iter().map(|(_, mode)| *mode as i16))
            .bind(Type::INT4, wait_millis(settings.wait))
            .bind(Type::INT8, settings.retention_millis())
            .bind(Type::UUID_ARRAY, &unless_stored)
        };
        locks.chunks(MAX_STATEMENT_LOCKS).map(call).collect()
    }
}
