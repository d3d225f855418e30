//! A connection out of the pool. Dropping it leaves the pool and the server clean, whatever it was doing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use deadpool_postgres::Object;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::Client;

use super::{Db, dial};

/// How long cleaning up after a dropped call may take before the connection is simply closed.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);
/// A cancel that comes between two statements does nothing, so it is sent again after this long.
const CANCEL_PAUSE: Duration = Duration::from_millis(200);

/// A place in the pool, which the heartbeat and the cleanup share.
pub(super) struct Slot {
    object: Option<Object>,
    /// The connection is to be closed, and not handed to the next caller.
    is_spoiled: AtomicBool,
    /// Set by each statement, and cleared by the heartbeat.
    pub was_used: AtomicBool,
}

impl Slot {
    pub fn object(&self) -> Option<&Object> {
        self.object.as_ref()
    }

    pub fn spoil(&self) {
        self.is_spoiled.store(true, SeqCst);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if *self.is_spoiled.get_mut() {
            drop(self.object.take().map(Object::take));
        }
    }
}

pub(super) struct Pooled {
    /// `None` once the connection was given up.
    pub slot: Option<Arc<Slot>>,
    pub db: Arc<Db>,
    /// What ends the open transaction, if there is one.
    pub rollback: Option<Arc<str>>,
    /// A statement was sent and its reply has not been read.
    pub is_busy: bool,
    /// Cancelling a commit that waits for a standby would show it to a replay before the standby has it.
    pub is_committing: bool,
    pub heartbeat: Option<JoinHandle<()>>,
}

impl Pooled {
    pub fn new(object: Object, db: Arc<Db>) -> Self {
        let slot = Slot { object: Some(object), is_spoiled: false.into(), was_used: false.into() };
        Self { slot: Some(slot.into()), db, rollback: None, is_busy: false, is_committing: false, heartbeat: None }
    }

    pub fn object(&self) -> Option<&Object> {
        self.slot.as_ref()?.object()
    }

    /// Gives up a connection whose server is lost to us, and the idle ones, which lead to the same server.
    ///
    /// Its place in the pool is free at once, since that server may never answer.
    pub fn discard_with_the_idle(&mut self) {
        let Some(slot) = self.slot.take() else { return };
        slot.spoil();
        let client = Arc::into_inner(slot).and_then(|mut slot| slot.object.take()).map(Object::take);
        self.db.pool().retain(|_, _| false);
        if let Some(client) = client.filter(|client| !self.is_committing && !client.is_closed()) {
            let db = self.db.clone();
            self.db.spawn(async move { stop(&db, &client, true).await });
        }
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        self.heartbeat.iter().for_each(JoinHandle::abort);
        let (rollback, is_busy, may_cancel) = (self.rollback.take(), self.is_busy, !self.is_committing);
        let Some(slot) = self.slot.take().filter(|_| is_busy || rollback.is_some()) else { return };
        // Until a rollback is confirmed, so a cleanup that is itself dropped closes the connection.
        slot.spoil();
        let db = self.db.clone();
        // It keeps its place in the pool meanwhile, so that dropped calls cannot pile up on the server.
        self.db.spawn(async move {
            let Some(client) = slot.object() else { return };
            match rollback.filter(|_| !is_busy) {
                Some(rollback) => {
                    let confirmed = timeout(CLEANUP_TIMEOUT, client.batch_execute(&rollback)).await;
                    slot.is_spoiled.store(!matches!(confirmed, Ok(Ok(()))), SeqCst);
                }
                None => stop(&db, client, may_cancel).await,
            }
        });
    }
}

/// Returns once the server has ended all that it was sent. Closing the connection would not end a
/// wait, and PgBouncer passes a cancel on only while its client is still connected.
async fn stop(db: &Db, client: &Client, may_cancel: bool) {
    let (dialer, token) = (db.connector.as_ref().map(|connector| &connector.dialer), client.cancel_token());
    let keep_cancelling = async {
        loop {
            if let Err(error) = dial::cancel(dialer, &token).await {
                tracing::debug!(target: "graph_once", %error, "a dropped call could not be cancelled");
            }
            tokio::time::sleep(CANCEL_PAUSE).await;
        }
    };
    tokio::select! {
        _ = timeout(CLEANUP_TIMEOUT, client.check_connection()) => {}
        () = keep_cancelling, if may_cancel => {}
    }
}
