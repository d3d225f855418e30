//! Binds keys for the server's functions.

use postgres_types::Type;

use crate::db::Call;
use crate::value::{Identity, Label};

pub(super) const KEYS: &str = "graph_once.to_keys($2, $3, $4, $5, $6)";
pub(super) const ENDPOINTS: &str = "graph_once.to_keys($7, $8, $9)";

/// Binds the name of the label's graph, and then the parameters of [`KEYS`] and [`ENDPOINTS`].
pub(super) fn bind_keys(call: Call, label: &Label, keys: &[&Identity]) -> Call {
    let endpoints = &Endpoints::of(keys);
    let places =
        |side: usize| keys.iter().map(move |key| key.endpoints().get(side)).map(|end| Some(endpoints.place(end?)));
    let call = bind_list(call.bind(Type::TEXT, &label.graph.name), keys)
        .bind_sparse(Type::INT4_ARRAY, places(0))
        .bind_sparse(Type::INT4_ARRAY, places(1));
    bind_list(call, &endpoints.0)
}

/// Binds the first three parameters of `graph_once.to_keys`.
pub(super) fn bind_list(call: Call, keys: &[&Identity]) -> Call {
    call.bind_sparse(Type::INT4_ARRAY, keys.iter().map(|key| Some(key.label.id)))
        .bind_sparse(Type::UUID_ARRAY, keys.iter().map(|key| Some(key.claim)))
        .bind_sparse(Type::TEXT_ARRAY, keys.iter().map(|key| Some(&key.text)))
}

/// The distinct endpoints of some edges, in lock order.
struct Endpoints<'a>(Vec<&'a Identity>);

impl<'a> Endpoints<'a> {
    fn of(keys: &[&'a Identity]) -> Self {
        let mut all: Vec<&Identity> = keys.iter().flat_map(|key| key.endpoints()).map(|vertex| &**vertex).collect();
        all.sort_unstable_by_key(|vertex| vertex.lock_order());
        all.dedup_by_key(|vertex| vertex.claim);
        Self(all)
    }

    /// Counted from 1.
    fn place(&self, vertex: &Identity) -> i32 {
        self.0.partition_point(|it| it.lock_order() <= vertex.lock_order()) as i32
    }
}
