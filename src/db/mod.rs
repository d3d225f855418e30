//! Connections, TLS, statements and SQLSTATEs.

mod call;
mod connector;
mod deadline;
mod dial;
mod driver_error;
mod heartbeat;
mod listen;
mod pool;
mod pooled;
mod rows;
mod runtime;
mod savepoint;
mod server_error;
mod session;
mod sqlstate;
#[cfg(feature = "sqlx")]
mod sqlx;
mod template;
mod tls;
pub(crate) mod url;

pub(crate) use call::{Call, Step};
pub(crate) use driver_error::{final_if_crashed, unknown_if_lost};
pub(crate) use heartbeat::Heartbeat;
pub(crate) use listen::{Notification, Notifications};
pub(crate) use pool::{Db, Timeouts};
pub(crate) use rows::{Row, Rows};
pub(crate) use savepoint::Savepoint;
pub(crate) use session::Session;
pub(crate) use template::Template;

/// A wait as `lock_timeout` takes it, where 0 would mean for ever.
pub(crate) fn wait_millis(wait: std::time::Duration) -> i32 {
    i32::try_from(wait.as_millis()).unwrap_or(i32::MAX).max(1)
}
