//! Adopting a graph that is in use, seeing what is wrong with it, and mending that.
//!
//! [`Declare::adopt`](crate::Declare::adopt) brings a label under guard. [`Admin`] does the rest.

mod adopt;
mod catalog;
mod dangling;
mod doctor;
mod dropping;
mod duplicates;
mod finding;
mod grant;
mod ids;
mod mend_rows;
mod repair;
mod repaired;
mod rows;
mod scan;
mod status;
mod traces;

use std::sync::Arc;

pub use adopt::Adopted;
pub use catalog::{Guard, LabelStatus};
pub use doctor::Diagnosis;
pub use dropping::DropPlan;
pub use finding::{Fault, Finding};
pub use grant::{Access, Granted};
pub use repaired::Repaired;
pub use status::Status;
pub use traces::Traces;

use crate::database::Database;
use crate::db::Db;
use crate::graph::Graph;

/// Looks after one database. Looking makes no graph and installs nothing.
///
/// ```no_run
/// # async fn example() -> graph_once::Result<()> {
/// let admin = graph_once::Database::new("postgres://app@localhost/app")?.admin();
/// for finding in admin.audit("social").await? {
///     println!("{}: {}", finding.message, finding.remedy);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Admin {
    database: Database,
}

impl Database {
    /// Its status, doctor, grants, audits and repairs.
    pub fn admin(&self) -> Admin {
        Admin { database: self.clone() }
    }
}

/// The admin of the graph's database.
impl From<&Graph> for Admin {
    fn from(graph: &Graph) -> Self {
        graph.database().admin()
    }
}

impl Admin {
    fn db(&self) -> &Arc<Db> {
        self.database.db()
    }
}

impl std::fmt::Debug for Admin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../guides/adopting.md")]
mod guide {}
