//! Reads by key, with or without taking the claims first.

use std::sync::Arc;

use postgres_types::{ToSql, Type};

use super::lock::Locks;
use super::statement::Endpoints;
use super::{Settings, Stored, answer, order};
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::{Error, Result};
use crate::value::{Agtype, Edge, GraphId, Identity, Key, Label, Shape, Vertex};

/// The calls that read some keys, all in one round trip.
pub(crate) struct Lookup {
    keys: Vec<Arc<Identity>>,
    statements: Vec<Vec<usize>>,
    /// Any that take locks, then one for each statement.
    calls: Vec<Call>,
}

impl Lookup {
    pub fn new(graph: &GraphId, keys: impl IntoIterator<Item = impl Into<Key>>) -> Result<Self> {
        let keys = keys.into_iter().map(|key| key.into().identity_in(graph).cloned()).collect::<Result<Vec<_>>>()?;
        let mut by_label: Vec<usize> = (0..keys.len()).collect();
        by_label.sort_by_key(|&index| keys[index].label.id);
        let statements: Vec<_> = by_label
            .chunk_by(|&a, &b| keys[a].label.id == keys[b].label.id)
            .flat_map(|indexes| order::cut(indexes, |index| keys[index].text.len()))
            .collect();
        let mut lookup = Self { keys, statements, calls: Vec::new() };
        lookup.calls = lookup
            .calls_of("read_by_key", Type::UUID_ARRAY, |keys| keys.iter().map(|key| key.claim).collect::<Vec<_>>());
        Ok(lookup)
    }

    /// For each statement, a call of its label's `function` with `first`'s value and then the keys.
    fn calls_of<T: ToSql>(&self, function: &str, ty: Type, first: impl Fn(&[&Identity]) -> T) -> Vec<Call> {
        let call = |statement: &Vec<usize>| {
            let keys: Vec<_> = statement.iter().map(|&index| &*self.keys[index]).collect();
            let label = &keys.first()?.label;
            let edge_parameters = if label.shape.is_edge() { ", $3, $4, $5, $6" } else { "" };
            let call = Call::new(format!("SELECT {}($1, $2{edge_parameters})", label.object(function)))
                .bind(ty.clone(), first(&keys))
                .bind_all(Type::TEXT_ARRAY, keys.iter().map(|key| &key.text));
            Some(if label.shape.is_edge() { Endpoints::bind_ends(call, &keys).0 } else { call })
        };
        self.statements.iter().filter_map(call).collect()
    }

    /// Takes the keys' claims, and then their rows, before reading.
    pub fn locking(mut self, settings: &Settings) -> Self {
        let mut locks = Locks::for_keys(self.keys.iter().map(|key| &**key)).into_calls(settings, None);
        locks.extend(self.calls_of("lock_rows", Type::INT4, |_| wait_millis(settings.wait)));
        self.calls.splice(..0, locks);
        self
    }

    pub fn is_locking(&self) -> bool {
        self.calls.len() > self.statements.len()
    }

    /// The keys' label, if they have one and the same.
    pub fn only_label(&self) -> Option<&str> {
        let label = &self.keys.first()?.label;
        self.keys.iter().all(|key| key.label.id == label.id).then_some(&label.name)
    }

    pub fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        self.calls.iter().map(Step::Call)
    }

    pub fn results(&self, replies: &[Rows]) -> Result<Vec<Option<Stored>>> {
        let mut stored = vec![None; self.keys.len()];
        for (statement, reply) in self.statements.iter().rev().zip(replies.iter().rev()) {
            if reply.0.len() != statement.len() {
                return Err(answer::malformed());
            }
            for (&index, row) in statement.iter().zip(&reply.0) {
                let text: Option<&str> = row.try_get(0)?;
                stored[index] = text.map(|text| answer::to_read(text, &self.keys[index])).transpose()?;
            }
        }
        Ok(stored)
    }
}

/// Which of a vertex's edges to read. An undirected label always gives both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Those that start at the vertex.
    Outgoing,
    /// Those that end at it.
    Incoming,
    /// All of them, a self-loop once.
    Both,
}

/// An edge of some vertex, with the vertex at its other end.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Adjacent {
    /// The edge.
    pub edge: Edge,
    /// The other end. `None` if another client led the edge to a label that is not declared.
    pub neighbor: Option<Vertex>,
}

pub(crate) fn adjacent_call(vertex: &Identity, label: &Label, direction: Direction) -> Call {
    let direction = if label.shape == Shape::UndirectedEdge { Direction::Both } else { direction };
    Call::new(format!("SELECT * FROM {}($1, $2, $3, $4)", label.object("edges_of")))
        .bind(Type::INT4, vertex.label.id)
        .bind(Type::TEXT, &vertex.text)
        .bind(Type::BOOL, direction != Direction::Incoming)
        .bind(Type::BOOL, direction != Direction::Outgoing)
}

pub(crate) fn read_adjacent(vertex: &Identity, reply: &Rows) -> Result<Vec<Adjacent>> {
    let adjacent = |row: &crate::db::Row| {
        let column = |index| row.try_get::<_, Option<&str>>(index)?.map(str::parse::<Agtype>).transpose();
        match (column(0)?, column(1)?) {
            (Some(Agtype::Edge(edge)), Some(Agtype::Vertex(vertex))) => Ok(Adjacent { edge, neighbor: Some(vertex) }),
            (Some(Agtype::Edge(edge)), None) => Ok(Adjacent { edge, neighbor: None }),
            (None, _) => Err(answer::duplicate_key(vertex)),
            _ => Err(Error::decode("the server sent something else than an edge")),
        }
    };
    reply.0.iter().map(adjacent).collect()
}
