//! Adopting a graph that is in use, seeing what is wrong with it, and mending that.
//!
//! [`Declare::adopt`](crate::Declare::adopt) brings a label under guard. [`Admin`] does the rest.

mod adopt;
mod catalog;
mod dangling;
mod doctor;
mod duplicates;
mod finding;
mod ids;
mod mend_rows;
mod repair;
mod rows;
mod scan;
mod status;

use std::sync::Arc;

pub use adopt::Adopted;
pub use catalog::{Guard, LabelStatus};
pub use doctor::Diagnosis;
pub use finding::{Fault, Finding};
pub use repair::Repaired;
pub use status::Status;

use crate::consumer::Subscriptions;
use crate::db::Db;
use crate::error::{Error, Result};
use crate::graph::{Engine, Graph, Swept};
use crate::schema::Survey;

/// Looks after one database. Unlike a [`Graph`], it makes no graph, and looking installs nothing.
///
/// ```no_run
/// # async fn example() -> graph_once::Result<()> {
/// let admin = graph_once::audit::Admin::new("postgres://app@localhost/app")?;
/// for finding in admin.audit("social").await? {
///     println!("{}: {}", finding.message, finding.remedy);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Admin {
    db: Arc<Db>,
}

impl Admin {
    /// `url` is as for [`Graph::connect`]. Nothing connects until the first call.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { db: Graph::builder().db(url)? })
    }

    /// [`Graph::sweep`], with no graph to name.
    pub async fn sweep(&self) -> Result<Swept> {
        crate::graph::sweep::sweep(&self.engine().await?).await
    }

    /// [`Graph::subscriptions`], with no graph to name. It is an error if the schema is not installed.
    pub async fn subscriptions(&self) -> Result<Subscriptions> {
        Ok(Subscriptions { engine: self.engine().await? })
    }

    /// An error where the schema is not installed.
    async fn engine(&self) -> Result<Engine> {
        if Survey::take(&mut self.db.session().await?).await?.schema_version == 0 {
            return Err(not_installed());
        }
        Graph::builder().engine(self.db.clone()).await
    }
}

impl From<&Graph> for Admin {
    fn from(graph: &Graph) -> Self {
        Self { db: graph.engine().db.clone() }
    }
}

impl std::fmt::Debug for Admin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}

fn not_installed() -> Error {
    Error::setup("the schema graph_once is not installed in this database: run `graph-once migrate`")
}

#[cfg(doctest)]
#[doc = include_str!("../../guides/adopting.md")]
mod guide {}
