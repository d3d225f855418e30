//! Reads by key, with or without taking the claims first.

use std::sync::Arc;

use postgres_types::Type;

use super::keys::{ENDPOINTS, KEYS, bind_keys};
use super::lock::Locks;
use super::{Settings, Stored, answer, order};
use crate::db::Row;
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::Result;
use crate::value::{GraphId, Identity, Key, Label, Properties};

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
        let read = |label: &Label| {
            let ends = format!("graph_once.find_vertices($1, {ENDPOINTS})");
            format!("SELECT * FROM {}({KEYS}, {ends})", label.object("read"))
        };
        lookup.calls = lookup.calls_of(read).collect();
        Ok(lookup)
    }

    /// For each statement, its label's `sql` with its keys.
    fn calls_of(&self, sql: impl Fn(&Label) -> String) -> impl Iterator<Item = Call> {
        self.statements.iter().filter_map(move |statement| {
            let keys: Vec<_> = statement.iter().map(|&index| &*self.keys[index]).collect();
            let label = &keys.first()?.label;
            Some(bind_keys(Call::new(sql(label)), label, &keys))
        })
    }

    /// Takes the keys' claims, and then their rows, before reading.
    pub fn locking(mut self, settings: &Settings) -> Self {
        let mut locks = Locks::for_keys(self.keys.iter().map(|key| &**key)).into_calls(settings, None);
        let lock_rows = |_: &Label| format!("SELECT graph_once.lock_rows($1, {KEYS}, {ENDPOINTS}, $10)");
        locks.extend(self.calls_of(lock_rows).map(|call| call.bind(Type::INT4, wait_millis(settings.wait))));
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
            for row in &reply.0 {
                let place = usize::try_from(row.try_get::<_, i32>(0)? - 1).ok();
                let &index = place.and_then(|place| statement.get(place)).ok_or_else(answer::malformed)?;
                if row.try_get(1)? {
                    return Err(answer::duplicate_key(&self.keys[index]));
                }
                stored[index] = Some(read_stored(row, &self.keys[index].label)?);
            }
        }
        Ok(stored)
    }
}

/// From a `graph_once.read_entity`.
pub(crate) fn read_stored(row: &Row, label: &Label) -> Result<Stored> {
    Ok(Stored {
        id: row.try_get(2)?,
        label: label.name.clone(),
        endpoints: Option::zip(row.try_get(3)?, row.try_get(4)?),
        version: row.try_get(5)?,
        properties: Properties::from_text(row.try_get(6)?)?,
    })
}
