//! Puts writes into few statements, with the same effect as running them one by one.

use std::collections::HashMap;

use super::Write;
use crate::value::Digest;

const MAX_STATEMENT_WRITES: usize = 2000;
const MAX_STATEMENT_BYTES: usize = 4 << 20;

/// The last groups that touched an entity.
#[derive(Clone, Copy, Default)]
struct Touched {
    written: usize,
    as_endpoint: usize,
    /// By an edge that may create it. Such edges have the same effect in any order.
    as_stub: usize,
}

/// Which writes may share a statement.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Any of one kind, where none overtakes a write to its own entity or endpoints.
    Regrouped,
    /// Only neighbors.
    AsCalled,
}

/// The statements in the order to run them, each as indexes into `writes`.
///
/// A statement has one label and one kind of write, sorted into lock order.
pub(super) fn into_statements(writes: &[&Write], order: Order) -> Vec<Vec<usize>> {
    if writes.len() == 1 {
        return vec![vec![0]];
    }
    let mut statements: Vec<Vec<usize>> = Vec::new();
    for mut group in into_groups(writes, order) {
        let sort = |indexes: &mut Vec<usize>| indexes.sort_by_cached_key(|&index| writes[index].key.claim);
        // Sorted as a whole, the pieces take their claims in lock order by themselves.
        if order == Order::Regrouped {
            sort(&mut group);
        }
        let mut pieces = cut(&group, |index| writes[index].size());
        if order == Order::AsCalled {
            pieces.iter_mut().for_each(sort);
        }
        statements.extend(pieces);
    }
    statements
}

/// Cuts `indexes` into pieces of bounded count and size.
pub(super) fn cut(indexes: &[usize], size: impl Fn(usize) -> usize) -> Vec<Vec<usize>> {
    let mut pieces: Vec<Vec<usize>> = Vec::new();
    let mut bytes = 0;
    for &index in indexes {
        bytes += size(index);
        match pieces.last_mut() {
            Some(piece) if piece.len() < MAX_STATEMENT_WRITES && bytes <= MAX_STATEMENT_BYTES => piece.push(index),
            _ => {
                bytes = size(index);
                pieces.push(vec![index]);
            }
        }
    }
    pieces
}

/// Each write joins the latest group of its kind, unless that would run it before one it depends on.
fn into_groups(writes: &[&Write], order: Order) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut latest_of_kind = HashMap::new();
    let mut touched: HashMap<Digest, Touched> = HashMap::with_capacity(writes.len());
    let mut receipts: HashMap<Digest, usize> = HashMap::new();

    for (index, write) in writes.iter().enumerate() {
        // It may change any edge of its vertices, so no write passes it.
        if write.action.is_compound() {
            groups.push(vec![index]);
            latest_of_kind.clear();
            continue;
        }
        let last = |claim| touched.get(&claim).copied().unwrap_or_default();
        let own = last(write.key.claim);
        let mut earliest = own.written.max(own.as_endpoint).max(own.as_stub);
        for endpoint in write.key.endpoints() {
            let endpoint = last(endpoint.claim);
            earliest = earliest.max(endpoint.written).max(if write.creates_endpoints {
                endpoint.as_endpoint
            } else {
                endpoint.as_stub
            });
        }
        // A repeat finds the first one's receipt only from a later statement.
        if let Some(group) = write.receipt.and_then(|receipt| receipts.get(&receipt.key)) {
            earliest = earliest.max(group + 1);
        }

        if order == Order::AsCalled {
            earliest = earliest.max(groups.len().saturating_sub(1));
        }

        let kind = (write.key.label.id, write.action.as_str(), write.creates_endpoints);
        let group = latest_of_kind.entry(kind).or_insert(groups.len());
        if *group < earliest {
            *group = groups.len();
        }
        let group = *group;
        groups.resize_with(groups.len().max(group + 1), Vec::new);
        groups[group].push(index);

        touched.entry(write.key.claim).or_default().written = group;
        for endpoint in write.key.endpoints() {
            let endpoint = touched.entry(endpoint.claim).or_default();
            let last = if write.creates_endpoints { &mut endpoint.as_stub } else { &mut endpoint.as_endpoint };
            *last = group.max(*last);
        }
        receipts.extend(write.receipt.map(|receipt| (receipt.key, group)));
    }
    groups
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::value::{EdgeLabel, GraphId, Label, Shape, VertexLabel};
    use crate::write::Batch;

    #[test]
    fn interleaved_labels_around_a_hub_need_one_statement_each() {
        let graph = Arc::new(GraphId { id: Digest([0; 16]), name: "graph".into() });
        let label =
            |id, shape, key_names| Arc::new(Label { graph: graph.clone(), id, name: "L".into(), shape, key_names });
        let people = VertexLabel(label(1, Shape::Vertex, vec!["k".into()]));
        let edges = [2, 3].map(|id| EdgeLabel(label(id, Shape::Edge, Vec::new())));
        let mut batch = Batch::new();
        for number in 1..=100 {
            batch.upsert_vertex(people.key(number), json!({}));
            for label in &edges {
                batch.upsert_edge(label.key(&people.key(number), &people.key(0)).create_endpoints(), json!({}));
            }
        }
        let writes: Vec<_> = batch.writes.iter().flatten().collect();
        assert_eq!(into_statements(&writes, Order::Regrouped).iter().map(Vec::len).collect::<Vec<_>>(), [100; 3]);
    }
}
