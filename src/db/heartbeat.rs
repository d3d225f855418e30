//! Frees the claims of a client that vanishes inside a transaction.
//!
//! The server is told to end the transaction after a silence, and a live client never lets one
//! pass. Unlike TCP's keepalives, this also works through a proxy and for a frozen process.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;

use super::pooled::Slot;
use super::{Call, Db, Session};
use crate::error::Result;

const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const BEAT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) struct Heartbeat {
    /// The server's own `idle_in_transaction_session_timeout`, which still holds for a live client.
    servers_limit: Duration,
}

impl Heartbeat {
    pub async fn for_database(db: &Arc<Db>) -> Result<Self> {
        let setting =
            "SELECT extract(epoch FROM current_setting('idle_in_transaction_session_timeout')::interval)::float8";
        let limit = Duration::try_from_secs_f64(db.call(&Call::new(setting)).await?.value()?);
        Ok(Self { servers_limit: limit.ok().filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX) })
    }

    /// Starts beating for the session's transaction, and gives the SQL that is to follow its `BEGIN`.
    pub fn start(self, session: &mut Session<'_>) -> String {
        let Some(connection) = session.pooled_mut().filter(|_| self.servers_limit > LONGEST_SILENCE) else {
            return String::new();
        };
        if let (None, Some(slot)) = (&connection.heartbeat, &connection.slot) {
            connection.heartbeat = Some(connection.db.spawn(self.beat(Arc::downgrade(slot))));
        }
        // The second is for a client that vanishes while the server is sending.
        let limit = LONGEST_SILENCE.as_millis();
        format!("SET LOCAL idle_in_transaction_session_timeout = {limit}; SET LOCAL tcp_user_timeout = {limit};")
    }

    async fn beat(self, slot: Weak<Slot>) {
        let mut idle = Duration::ZERO;
        loop {
            tokio::time::sleep(BEAT).await;
            let Some(slot) = slot.upgrade() else { return };
            idle = if slot.was_used.swap(false, Relaxed) { Duration::ZERO } else { idle + BEAT };
            if let Some(client) = slot.object().filter(|_| idle + LONGEST_SILENCE <= self.servers_limit) {
                // One poll sends it, and its answer is of no interest.
                let _ = client.check_connection().now_or_never();
            }
        }
    }
}
