//! A throwaway Apache AGE for tests and examples (feature `testing`).
//!
//! ```no_run
//! use graph_once::{Graph, testing::TestDatabase};
//!
//! # async fn example() -> graph_once::Result<()> {
//! let database = TestDatabase::new().await?;
//! let graph = Graph::connect(database.url(), "social").await?;
//! # Ok(()) }
//! ```
//!
//! | variable | meaning |
//! | --- | --- |
//! | `GRAPH_ONCE_TEST_URL` | A superuser's URL. Tests use that server and start no container. |
//! | `DATABASE_URL` | The same, for [`TestDatabase::for_example`]. |
//! | `GRAPH_ONCE_IMAGE` | Another image to start, such as `apache/age`. |
//! | `GRAPH_ONCE_AGE` | Which of our images to start: `1.8`, the default, or `1.5`. |

mod database;
mod drain;
mod image;
mod login;
mod server;

pub use database::TestDatabase;
pub use drain::drain;
pub use image::Image;
pub use server::TestServer;

/// The variable's value, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
