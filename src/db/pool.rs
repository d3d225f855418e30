//! A database that we can reach, and its pool.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::Config;

use super::connector::Connector;
use super::dial::Dialer;
use super::listen::{Listener, Notifications};
use super::pooled::Pooled;
use super::runtime::Runtime;
use super::{Call, Rows, Session};
use crate::error::{Cause, Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    /// For a connection from the pool.
    pub connection: Duration,
    /// For the reply to one statement.
    pub reply: Duration,
}

pub(crate) struct Db {
    pool: Pool,
    /// For ending a wait while the pool is full of those who wait. On the caller's pool, it is that pool.
    spare: Pool,
    /// Both are `None` on the caller's pool, which does not say how to connect.
    pub(super) connector: Option<Connector>,
    listener: Option<Listener>,
    runtime: Arc<Runtime>,
    pub timeouts: Timeouts,
}

impl Db {
    pub fn from_url(text: &str, size: usize, timeouts: Timeouts) -> Result<Arc<Self>> {
        let runtime = Arc::<Runtime>::default();
        let connector = Connector::new(Dialer::new(text)?, runtime.clone());
        let pool_of = |size| {
            let manager = Manager::from_connect(Config::new(), connector.clone(), ManagerConfig::default());
            Pool::builder(manager).max_size(size).build().map_err(|error| Error::invalid(error.to_string()))
        };
        let (pool, spare, listener) = (pool_of(size)?, pool_of(1)?, Some(Listener::new(connector.clone())));
        Ok(Arc::new(Self { pool, spare, connector: Some(connector), listener, runtime, timeouts }))
    }

    pub fn from_pool(pool: Pool, timeouts: Timeouts) -> Arc<Self> {
        Arc::new(Self { spare: pool.clone(), pool, connector: None, listener: None, runtime: Arc::default(), timeouts })
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn notifications(&self) -> Option<Notifications> {
        self.listener.as_ref().map(Listener::notifications)
    }

    /// Starts a task that other callers may come to depend on.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.runtime.handle().spawn(task)
    }

    /// Whether calls have come from several runtimes, so that tasks from before may have stopped.
    pub fn has_left_first_runtime(&self) -> bool {
        self.runtime.moved_at().is_some()
    }

    pub async fn session(self: &Arc<Self>) -> Result<Session<'static>> {
        self.session_within(self.timeouts.connection).await
    }

    /// Makes a first connection. Each host gets the wait, which one that is silent may use up.
    pub async fn reach(self: &Arc<Self>) -> Result<()> {
        let mut hosts_left = self.connector.as_ref().map_or(1, |connector| connector.dialer.host_count());
        loop {
            hosts_left -= 1;
            match self.session().await {
                Err(error) if error.why() == Cause::Congested && hosts_left > 0 => {}
                reached => return reached.map(drop),
            }
        }
    }

    /// A `wait` that is shorter than the usual one does not cut off a connection that is being made.
    pub async fn session_within(self: &Arc<Self>, wait: Duration) -> Result<Session<'static>> {
        let mut checkout = pin!(self.check_out(&self.pool));
        if let Ok(session) = timeout(wait, &mut checkout).await {
            return session;
        }
        let status = self.pool.status();
        let is_exhausted = status.size >= status.max_size;
        let more = if is_exhausted { Duration::ZERO } else { self.timeouts.connection.saturating_sub(wait) };
        timeout(more, checkout).await.unwrap_or_else(|_| Err(no_connection()))
    }

    /// The caller must bound the wait for it.
    pub(super) async fn spare_session(self: &Arc<Self>) -> Result<Session<'static>> {
        self.check_out(&self.spare).await
    }

    async fn check_out(self: &Arc<Self>, pool: &Pool) -> Result<Session<'static>> {
        loop {
            let object = pool.get().await.map_err(checkout_error)?;
            let created = Object::metrics(&object).created;
            if !self.connector.as_ref().is_some_and(|connector| connector.is_outdated(created)) {
                return Ok(Session::pooled(Pooled::new(object, self.clone()), self.timeouts.reply));
            }
            drop(Object::take(object));
        }
    }

    /// Runs one statement that commits by itself.
    pub async fn call(self: &Arc<Self>, call: &Call) -> Result<Rows> {
        self.session().await?.call(call).await
    }
}

fn no_connection() -> Error {
    Error::new(
        ErrorKind::Busy,
        "no connection came within the wait: the pool is exhausted or the server does not answer",
    )
}

fn checkout_error(error: PoolError) -> Error {
    match error {
        PoolError::Backend(error) => connect_error(error),
        PoolError::Timeout(_) => no_connection(),
        error => Error::setup(format!("the pool gave no connection: {error}")),
    }
}

fn connect_error(error: tokio_postgres::Error) -> Error {
    let error = Error::from(error);
    match error.why() {
        Cause::Refused => error.leads_to(ErrorKind::Setup, "cannot log in; check the URL"),
        _ => error,
    }
}
