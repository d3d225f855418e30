//! What an audit or the doctor finds.

use std::fmt;

use serde::Serialize;

use crate::schema::table::LabelTable;

/// How many examples a finding lists.
pub(super) const EXAMPLES: i32 = 100;

/// A kind of fault, for code to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// Keys that name several vertices, or several edges.
    DuplicateKeys,
    /// Edges that become duplicates once the duplicated vertices at their ends are merged.
    ConvergingEdges,
    /// Ids that several rows have, which are copies or can be given new ids.
    DuplicateIds,
    /// Ids that different vertices have, and that edges end at. Nothing says whose those edges are.
    AmbiguousIds,
    /// A label's sequence would give out an id that is in use.
    SequenceBehind,
    /// Rows that a valid index of their table lacks.
    UnindexedRows,
    /// A declared or published label has no replica identity, which updates and deletes need under a publication.
    MissingReplicaIdentity,
    /// Entities whose key is missing, or is neither a string nor an integer.
    MissingKeys,
    /// Edges whose start or end does not exist.
    DanglingEdges,
    /// A guarded label lacks one of its indexes, or its adoption has not finished.
    MissingIndex,
    /// A build of an index failed, or is still under way.
    InvalidIndex,
    /// A btree index on an agtype value, which makes `>=` and `>` answer wrongly.
    AgtypeIndex,
    /// AGE's catalog holds the OID that the graph had before a restore.
    StaleGraphOid,
    /// A label lacks the trigger that tells AGE 1.8 of writes in SQL.
    MissingTrigger,
    /// AGE, the schema `graph_once` or its functions are missing, or have a version that does not fit.
    Version,
    /// The role lacks rights that writers need.
    MissingGrants,
}

/// One fault, and how to mend it. `Debug` leaves out its examples, which hold keys.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub fault: Fault,
    /// The graph that has it, unless it is the database's.
    pub graph: Option<String>,
    /// The label that has it, unless it is the graph's.
    pub label: Option<String>,
    /// How many keys, ids, entities or indexes it touches.
    pub count: u64,
    /// What is wrong.
    pub message: String,
    /// Up to 100 of the keys or ids.
    pub examples: Vec<String>,
    /// What mends it.
    pub remedy: String,
    /// Whether [`Admin::repair`](super::Admin::repair) carries out the remedy. If not, it is left to you.
    pub is_repairable: bool,
}

impl Finding {
    pub(super) fn new(fault: Fault, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (message, remedy) = (message.into(), remedy.into());
        Self { fault, graph: None, label: None, count: 1, message, examples: Vec::new(), remedy, is_repairable: false }
    }

    pub(super) fn repairable(self) -> Self {
        Self { is_repairable: true, ..self }
    }

    pub(super) fn in_graph(self, graph: &str) -> Self {
        Self { graph: Some(graph.into()), ..self }
    }

    pub(super) fn in_label(self, graph: &str, label: &str) -> Self {
        Self { label: Some(label.into()), ..self.in_graph(graph) }
    }

    pub(super) fn in_table(self, table: &LabelTable) -> Self {
        self.in_label(&table.graph, &table.label)
    }

    pub(super) fn counting(self, count: i64, examples: Vec<String>) -> Self {
        Self { count: count.unsigned_abs(), examples, ..self }
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fault, graph, label, count, message, examples: _, remedy, is_repairable } = self;
        f.debug_struct("Finding")
            .field("fault", fault)
            .field("graph", graph)
            .field("label", label)
            .field("count", count)
            .field("message", message)
            .field("remedy", remedy)
            .field("is_repairable", is_repairable)
            .finish_non_exhaustive()
    }
}
