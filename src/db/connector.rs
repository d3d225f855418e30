//! Makes the connections of our own pool, and knows when those that it made are no longer to be used.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_postgres::{Client, Config, Error};

use super::dial::{Connection, Dialer};
use super::runtime::Runtime;

#[derive(Clone)]
pub(super) struct Connector {
    pub dialer: Dialer,
    pub runtime: Arc<Runtime>,
    /// When the host in use was last seen to have turned read-only, while the URL asks for one that takes writes.
    pub demoted_at: watch::Sender<Option<Instant>>,
}

impl Connector {
    pub fn new(dialer: Dialer, runtime: Arc<Runtime>) -> Self {
        Self { dialer, runtime, demoted_at: watch::Sender::new(None) }
    }

    pub fn note_demotion(&self) {
        self.demoted_at.send_replace(Some(Instant::now()));
    }

    /// Whether a connection of this age may lead to a demoted host, or depend on a runtime that has stopped.
    pub fn is_outdated(&self, created: Instant) -> bool {
        Some(created) < self.runtime.moved_at().max(*self.demoted_at.borrow())
    }

    /// Its error reaches whoever uses the client.
    async fn drive(self, mut connection: Connection) {
        let mut watches_host = self.dialer.seeks_writable_host();
        let _ = poll_fn(|context| {
            let ended = connection.poll_unpin(context);
            // From Postgres 14 any reply tells, so that a program which only reads moves on too.
            if watches_host && connection.parameter("default_transaction_read_only") == Some("on") {
                watches_host = false;
                self.note_demotion();
            }
            ended
        })
        .await;
    }
}

impl deadpool_postgres::Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            loop {
                let (runtime, mut dial) = (self.runtime.handle(), pin!(self.dialer.dial()));
                // A socket belongs to the runtime that is current when it is opened.
                let (client, connection) = poll_fn(|context| {
                    let _current = runtime.enter();
                    dial.poll_unpin(context)
                })
                .await?;
                // Again if all has moved meanwhile.
                if runtime.id() == self.runtime.handle().id() {
                    return Ok((client, runtime.spawn(self.clone().drive(connection))));
                }
            }
        })
    }
}
