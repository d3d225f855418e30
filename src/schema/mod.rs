//! Migrations, graphs, labels and what the server can do.

pub(crate) mod adoption;
mod ddl;
pub(crate) mod declared;
pub(crate) mod fit;
pub(crate) mod functions;
mod graph;
pub(crate) mod heap;
pub(crate) mod index;
mod index_lock;
pub(crate) mod label;
mod loaded;
mod migration;
pub(crate) mod rebuild;
pub(crate) mod rights;
pub(crate) mod sequence;
mod server;
pub(crate) mod short_tries;
pub(crate) mod stamp;
pub(crate) mod table;
pub(crate) mod unique;

pub(crate) use ddl::{begin_alone, begin_ddl, commit_ddl, lock_ddl};
pub(crate) use graph::{find as find_graph, open_graph};
pub(crate) use label::{Declaration, declare, open as open_label};
pub use migration::{Migration, migrations};
pub(crate) use migration::{check_version, install, migrate};
pub(crate) use server::{Mismatch, Server, Survey, age_release};
