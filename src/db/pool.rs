//! The pool, and connections that never go back to it with a transaction open.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError};
use tokio::time::timeout;
use tokio_postgres::Config;

use super::dial::Dialer;
use super::listen::{Hints, Listener};
use super::sqlstate::describe;
use super::{Call, Rows, Session};
use crate::error::{Error, ErrorKind, Result};

/// How long cleaning up after a dropped call may take before the connection is closed instead.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    /// For a connection from the pool.
    pub connection: Duration,
    /// For the reply to one statement.
    pub reply: Duration,
}

/// A database that we can reach.
pub(crate) struct Db {
    pool: Pool,
    dialer: Option<Dialer>,
    /// `None` on the caller's pool, which does not say how to connect.
    listener: Option<Listener>,
    pub timeouts: Timeouts,
}

impl Db {
    pub fn from_url(text: &str, size: usize, timeouts: Timeouts) -> Result<Arc<Self>> {
        let dialer = Dialer::new(text)?;
        let listener = Some(Listener::new(dialer.clone()));
        let pool = Pool::builder(Manager::from_connect(Config::new(), dialer.clone(), ManagerConfig::default()))
            .max_size(size)
            .build();
        let pool = pool.map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Arc::new(Self { pool, dialer: Some(dialer), listener, timeouts }))
    }

    pub fn from_pool(pool: Pool, timeouts: Timeouts) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { pool, dialer: None, listener: None, timeouts }))
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn hints(&self) -> Option<Hints> {
        self.listener.as_ref().map(Listener::hints)
    }

    pub async fn session(self: &Arc<Self>) -> Result<Session<'static>> {
        self.session_within(self.timeouts.connection).await
    }

    pub async fn session_within(self: &Arc<Self>, wait: Duration) -> Result<Session<'static>> {
        let object = match timeout(wait, self.pool.get()).await {
            Ok(Ok(object)) => object,
            Ok(Err(PoolError::Backend(error))) => return Err(connect_error(error)),
            Ok(Err(PoolError::Timeout(_))) | Err(_) => {
                return Err(Error::new(
                    ErrorKind::Busy,
                    "no connection came within the wait: the pool is exhausted or the server does not answer",
                ));
            }
            Ok(Err(error)) => return Err(Error::setup(format!("the pool gave no connection: {error}"))),
        };
        let connection =
            Pooled { object: Some(object), db: self.clone(), rollback: None, is_busy: false, is_committing: false };
        Ok(Session::pooled(connection, self.timeouts.reply))
    }

    /// Runs one statement that commits by itself.
    pub async fn call(self: &Arc<Self>, call: &Call) -> Result<Rows> {
        self.session().await?.call(call).await
    }
}

fn connect_error(error: tokio_postgres::Error) -> Error {
    let cause = describe(&error);
    let error = Error::from(error);
    match error.kind() {
        ErrorKind::InvalidInput if cause.contains("timeout") => Error::new(ErrorKind::Connection, cause),
        ErrorKind::InvalidInput => error.leads_to(ErrorKind::Setup, "cannot log in; check the URL"),
        _ => error,
    }
}

/// A connection out of the pool. Dropping it leaves the pool clean, whatever it was doing.
pub(super) struct Pooled {
    /// `None` once the connection was given up.
    pub object: Option<Object>,
    db: Arc<Db>,
    /// What ends the open transaction, if there is one.
    pub rollback: Option<Arc<str>>,
    /// A statement was sent and its reply has not been read.
    pub is_busy: bool,
    /// Cancelling a commit that waits for a standby would show it to a replay before the standby has it.
    pub is_committing: bool,
}

impl Pooled {
    async fn roll_back(&mut self, rollback: &str) {
        let Some(object) = &self.object else { return };
        self.is_busy = !matches!(timeout(CLEANUP_TIMEOUT, object.batch_execute(rollback)).await, Ok(Ok(())));
    }

    /// The idle connections lead to the same server, and each would take as long to fail.
    pub fn discard_with_the_idle(&mut self) {
        if self.object.is_some() {
            self.discard();
            self.db.pool.retain(|_, _| false);
        }
    }

    /// Closes the connection. The server does not notice that while it waits, so it is told too.
    fn discard(&mut self) {
        let Some(object) = self.object.take() else { return };
        let (token, tls) = (object.cancel_token(), self.db.dialer.clone());
        let is_running = self.is_busy && !self.is_committing && !object.is_closed();
        drop(Object::take(object));
        if is_running && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { timeout(CLEANUP_TIMEOUT, super::dial::cancel(tls.as_ref(), &token)).await });
        }
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if self.is_busy {
            return self.discard();
        }
        let Some(rollback) = self.rollback.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return self.discard() };
        // Busy until the rollback is confirmed, so a task that is dropped closes the connection.
        let connection = Self {
            object: self.object.take(),
            db: self.db.clone(),
            rollback: None,
            is_busy: true,
            is_committing: false,
        };
        runtime.spawn(async move { Self::roll_back(&mut { connection }, &rollback).await });
    }
}

impl deadpool_postgres::Connect for Dialer {
    fn connect(
        &self,
        _: &Config,
    ) -> futures_util::future::BoxFuture<
        '_,
        Result<(tokio_postgres::Client, tokio::task::JoinHandle<()>), tokio_postgres::Error>,
    > {
        Box::pin(async {
            let (client, connection) = self.dial().await?;
            // Its error reaches whoever uses the client.
            Ok((client, tokio::spawn(async { drop(connection.await) })))
        })
    }
}
