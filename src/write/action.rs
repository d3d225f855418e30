//! What a write does, beside its key and options.

use std::sync::Arc;

use super::Write;
use crate::value::{Hasher, Identity, Label, Properties};

pub(super) struct Upsert {
    /// The props with the key and without nulls.
    pub props: Properties,
    pub props_text: String,
    /// The names that were set to null, as a list.
    pub removals: Option<String>,
    /// What a new entity gets, where that is not `props`.
    pub creation_text: Option<String>,
    pub adjustments: Option<String>,
}

/// What a write does to the entity that has its key.
pub(super) enum Action {
    Upsert(Upsert),
    Delete,
    Erase,
    Merge {
        into: Arc<Identity>,
    },
    /// The edges are upserts that keep no receipt, in the order of the call.
    SetEdges {
        label: Arc<Label>,
        edges: Vec<Write>,
    },
}

impl Action {
    /// As a `graph_once.action`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Upsert(_) => "upsert",
            Self::Delete => "delete",
            Self::Erase => "erase",
            Self::Merge { .. } => "merge",
            Self::SetEdges { .. } => "set_edges",
        }
    }

    pub fn merge_target(&self) -> Option<&Identity> {
        if let Self::Merge { into } = self { Some(into) } else { None }
    }

    pub fn edge_label(&self) -> Option<&Label> {
        if let Self::SetEdges { label, .. } = self { Some(label) } else { None }
    }

    pub fn edges(&self) -> &[Write] {
        if let Self::SetEdges { edges, .. } = self { edges } else { &[] }
    }

    /// For one that is no upsert.
    pub fn hash_into(&self, hasher: &mut Hasher) {
        hasher.text(self.as_str());
        match self {
            Self::Merge { into } => _ = hasher.digest(into.claim),
            Self::SetEdges { label, edges } => {
                hasher.integer(Some(label.id.into()));
                // In the order of their claims, so that a repeat may list them in another.
                let mut receipts: Vec<_> = edges.iter().filter_map(|edge| edge.receipt).collect();
                receipts.sort_by_key(|receipt| receipt.key);
                for receipt in receipts {
                    hasher.digest(receipt.key).digest(receipt.fingerprint);
                }
            }
            Self::Upsert(_) | Self::Delete | Self::Erase => {}
        }
    }

    /// Whether it is a statement by itself, as it may change entities that it does not name.
    pub fn is_compound(&self) -> bool {
        matches!(self, Self::Merge { .. } | Self::SetEdges { .. })
    }
}
