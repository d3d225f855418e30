//! Takes claims ahead of the statements that need them, in the one order that cannot deadlock.

use std::collections::BTreeMap;

use postgres_types::Type;

use super::keys::bind_list;
use super::{Settings, Write};
use crate::db::{Call, wait_millis};
use crate::value::{Digest, Identity};

const MAX_STATEMENT_LOCKS: usize = 20_000;
/// Ends a statement that locks. `$1` names receipts: if all of them exist, the writes only replay.
const UNLESS_REPLAYED: &str = "WHERE $1 IS NULL OR NOT graph_once.has_receipts($1)";

/// A `graph_once.claim_mode`, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Endpoint,
    EndpointOrStub,
    Upsert,
    /// Also keeps edge writers off a vertex.
    Exclusive,
}

impl Mode {
    fn as_str(self) -> &'static str {
        match self {
            Self::Endpoint => "endpoint",
            Self::EndpointOrStub => "endpoint_or_stub",
            Self::Upsert => "upsert",
            Self::Exclusive => "exclusive",
        }
    }
}

#[derive(Default)]
pub(super) struct Locks<'a> {
    claims: BTreeMap<(bool, i32, Digest), Mode>,
    /// Writes whose vertices' edges are locked too, since several statements will remove or move those.
    about_edges: Vec<&'a Write>,
}

impl<'a> Locks<'a> {
    /// What any write to each of `keys` needs, a delete included.
    pub fn for_keys(keys: impl Iterator<Item = &'a Identity>) -> Self {
        let mut locks = Self::default();
        keys.for_each(|key| locks.add(key, Mode::Exclusive, Mode::Endpoint));
        locks
    }

    /// What `statements` need, but for what they already take in order by themselves.
    pub fn ahead_of(statements: &[Vec<usize>], writes: &[&'a Write]) -> Option<Self> {
        let in_turn = || statements.iter().flatten().map(|&index| writes[index]);
        let is_edge = |write: &&Write| write.key.endpoints.is_some();
        let are_vertex_upserts = in_turn().all(|write| write.upsert_part().is_some() && !is_edge(&write));
        if statements.len() < 2 || (are_vertex_upserts && in_turn().is_sorted_by_key(|write| write.key.lock_order())) {
            return None;
        }
        let mut locks = Self::default();
        for write in writes {
            locks.add_write(write);
        }
        // Edges come after every vertex, so once the vertices are held they need only be in order among themselves.
        if in_turn().filter(is_edge).is_sorted_by_key(|write| write.key.lock_order()) {
            locks.claims.retain(|&(is_edge, ..), _| !is_edge);
        }
        if statements.iter().filter(|statement| is_about_edges(writes[statement[0]])).count() > 1 {
            locks.about_edges = in_turn().filter(|write| is_about_edges(write)).collect();
            locks.about_edges.sort_by_key(|write| (write.key.label.graph.id, write.key.label.id));
        }
        Some(locks)
    }

    fn add_write(&mut self, write: &Write) {
        let mode = if is_about_edges(write) { Mode::Exclusive } else { Mode::Upsert };
        let endpoint_mode = if write.creates_endpoints { Mode::EndpointOrStub } else { Mode::Endpoint };
        write.subjects().for_each(|key| self.add(key, mode, endpoint_mode));
        // The claims of a set's edges are out of others' reach, behind that of their vertex.
        for end in write.action.edges().iter().flat_map(|edge| edge.key.endpoints()) {
            self.add(end, Mode::Endpoint, Mode::Endpoint);
        }
    }

    fn add(&mut self, key: &Identity, mode: Mode, endpoint_mode: Mode) {
        for (key, mode) in key.endpoints().iter().map(|endpoint| (&**endpoint, endpoint_mode)).chain([(key, mode)]) {
            let held = self.claims.entry(key.lock_order()).or_insert(mode);
            *held = mode.max(*held);
        }
    }

    /// `receipts` has every write's, if they all keep one.
    pub fn into_calls(self, settings: &Settings, receipts: Option<Vec<Digest>>) -> Vec<Call> {
        let claims: Vec<_> = self.claims.into_iter().collect();
        let receipts = receipts.filter(|_| claims.len() <= MAX_STATEMENT_LOCKS);
        let locking = |what: &str| {
            let call = Call::new(format!("SELECT {what} {UNLESS_REPLAYED}"));
            call.bind(Type::UUID_ARRAY, &receipts).bind(Type::INT4, wait_millis(settings.wait))
        };
        let claim_calls = claims.chunks(MAX_STATEMENT_LOCKS).map(|claims| {
            locking("graph_once.lock_ahead($3, $4, $5::graph_once.claim_mode[], $2, $6)")
                .bind_all(Type::UUID_ARRAY, claims.iter().map(|((_, _, claim), _)| claim))
                .bind_all(Type::INT4_ARRAY, claims.iter().map(|((_, label, _), _)| label))
                .bind_all(Type::TEXT_ARRAY, claims.iter().map(|(_, mode)| mode.as_str()))
                .bind(Type::INT8, settings.retention_millis())
        });
        let edge_calls = self.about_edges.chunk_by(|a, b| a.key.label.graph.id == b.key.label.graph.id).map(|writes| {
            let vertices = Vec::from_iter(writes.iter().flat_map(|write| write.subjects()));
            let labels: Option<Vec<_>> = writes.iter().map(|write| Some(write.action.edge_label()?.id)).collect();
            let call = locking("graph_once.lock_edges_ahead($3, graph_once.to_keys($4, $5, $6), $7, $2)");
            bind_list(call.bind(Type::TEXT, &vertices[0].label.graph.name), &vertices).bind(Type::INT4_ARRAY, labels)
        });
        claim_calls.chain(edge_calls).collect()
    }
}

/// Whether it removes or moves edges of a vertex, and so must keep their writers off.
fn is_about_edges(write: &Write) -> bool {
    write.upsert_part().is_none() && write.key.endpoints.is_none()
}
