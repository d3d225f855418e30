//! Sends statements down one connection, several to a round trip.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{MaybeDone, maybe_done};
use futures_util::{TryStreamExt, poll};
use postgres_types::ToSql;
use tokio::time::timeout;
use tokio_postgres::{Client, SimpleQueryMessage, Statement};

use super::driver_error::no_reply;
use super::pooled::Pooled;
use super::{Call, Row, Rows, Step, final_if_crashed};
use crate::error::{Cause, Error, ErrorKind, Result};

enum Link<'a> {
    Pooled(Box<Pooled>),
    /// The caller's own connection, on which we prepare nothing.
    Borrowed(&'a Client),
    #[cfg(feature = "sqlx")]
    Sqlx(super::sqlx::SqlxLink<'a>),
}

pub(crate) struct Session<'a> {
    link: Link<'a>,
    reply_timeout: Duration,
}

impl<'a> Session<'a> {
    pub(super) fn pooled(connection: Pooled, reply_timeout: Duration) -> Self {
        Self { link: Link::Pooled(Box::new(connection)), reply_timeout }
    }

    pub(super) fn borrowed(client: &'a Client, reply_timeout: Duration) -> Self {
        Self { link: Link::Borrowed(client), reply_timeout }
    }

    #[cfg(feature = "sqlx")]
    pub(super) fn sqlx(link: super::sqlx::SqlxLink<'a>, reply_timeout: Duration) -> Self {
        Self { link: Link::Sqlx(link), reply_timeout }
    }

    /// For statements that may rightly take hours, such as building an index.
    pub fn without_reply_timeout(self) -> Self {
        Self { reply_timeout: Duration::MAX, ..self }
    }

    pub(super) fn pooled_mut(&mut self) -> Option<&mut Pooled> {
        if let Link::Pooled(connection) = &mut self.link { Some(connection) } else { None }
    }

    /// Says what ends the transaction if the session is dropped, or that none is open.
    pub fn set_rollback(&mut self, rollback: Option<Arc<str>>) {
        if let Link::Pooled(connection) = &mut self.link {
            connection.rollback = rollback;
        }
    }

    /// Says that what is sent from now on may commit, and so is never cancelled.
    pub fn mark_committing(&mut self) {
        if let Link::Pooled(connection) = &mut self.link {
            connection.is_committing = true;
        }
    }

    /// Has the connection closed when this is dropped, so that the pool makes a new one.
    pub fn retire(&mut self) {
        if let Link::Pooled(connection) = &self.link {
            connection.slot.iter().for_each(|slot| slot.spoil());
        }
    }

    /// Whether a dropped call left a statement running.
    pub fn is_busy(&self) -> bool {
        matches!(&self.link, Link::Pooled(connection) if connection.is_busy)
    }

    fn client(&self) -> Result<&Client> {
        let client = match &self.link {
            Link::Pooled(connection) => connection.object().map(|object| -> &Client { object }),
            Link::Borrowed(client) => Some(*client),
            #[cfg(feature = "sqlx")]
            Link::Sqlx(_) => None,
        };
        client
            .filter(|client| !client.is_closed())
            .ok_or_else(|| Error::new(ErrorKind::Connection, "the connection is closed"))
    }

    /// Tells this connection from every other that the process has open.
    pub(super) fn identity(&self) -> u64 {
        #[cfg(feature = "sqlx")]
        if let Link::Sqlx(link) = &self.link {
            return link.backend.unsigned_abs().into();
        }
        self.client().map_or(0, |client| std::ptr::from_ref(client).addr() as u64)
    }

    fn mark_busy(&mut self) {
        if let Link::Pooled(connection) = &mut self.link {
            connection.is_busy = true;
            connection.slot.iter().for_each(|slot| slot.was_used.store(true, Relaxed));
        }
    }

    fn settle<'e>(&mut self, mut errors: impl Iterator<Item = &'e Error>) {
        if let Link::Pooled(connection) = &mut self.link {
            if errors.any(|error| error.why().is_disconnection() || error.why() == Cause::ReadOnly) {
                connection.discard_with_the_idle();
            }
            connection.is_busy = false;
        }
    }

    /// Runs anything on the driver's client, under the reply timeout.
    pub async fn drive<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>) -> Result<T> {
        self.mark_busy();
        let result = match self.client() {
            Ok(client) => self.in_time(work(client)).await,
            Err(error) => Err(error),
        };
        self.settle(result.as_ref().err().into_iter());
        result
    }

    /// Sends every step at once and returns each one's reply. `Err` means that none was sent.
    ///
    /// A step that fails does not stop the later ones, unless a transaction holds them together.
    pub async fn pipeline(&mut self, steps: &[Step<'_>]) -> Result<Vec<Result<Rows>>> {
        #[cfg(feature = "sqlx")]
        if let Link::Sqlx(link) = &mut self.link {
            return Ok(Box::pin(link.send_each(steps, self.reply_timeout)).await);
        }
        self.mark_busy();
        let replies = self.exchange(steps).await;
        match &replies {
            Ok(replies) => self.settle(replies.iter().filter_map(|reply| reply.as_ref().err())),
            Err(error) => self.settle([error].into_iter()),
        }
        replies
    }

    /// Like `pipeline`, but gives the first error.
    pub async fn run(&mut self, steps: &[Step<'_>]) -> Result<Vec<Rows>> {
        self.pipeline(steps).await?.into_iter().collect()
    }

    /// Like `run`, for statements that may wait `longer` than the reply timeout allows for.
    pub async fn run_patiently(&mut self, steps: &[Step<'_>], longer: Duration) -> Result<Vec<Rows>> {
        let usual = self.reply_timeout;
        self.reply_timeout = usual.saturating_add(longer);
        let replies = self.run(steps).await;
        self.reply_timeout = usual;
        replies
    }

    /// Like `run`, for statements that may crash the server, and so are not to be sent again if it dies under them.
    pub async fn run_risky(&mut self, steps: &[Step<'_>]) -> Result<Vec<Rows>> {
        let sign_of_life = [Step::Script("")];
        let mut replies = self.pipeline(&[&sign_of_life, steps].concat()).await?;
        replies.remove(0)?;
        replies.into_iter().collect::<Result<_>>().map_err(final_if_crashed)
    }

    pub async fn call(&mut self, call: &Call) -> Result<Rows> {
        Ok(self.run(&[Step::Call(call)]).await?.pop().unwrap_or_default())
    }

    pub async fn script(&mut self, sql: &str) -> Result<()> {
        self.run(&[Step::Script(sql)]).await.map(drop)
    }

    /// Runs statements up to the first error, which it gives, and shows `watch` each reply. `Err` means that none was sent.
    pub async fn script_watching(
        &mut self,
        sql: &str,
        mut watch: impl FnMut(SimpleQueryMessage),
    ) -> Result<Option<Error>> {
        self.client()?;
        let watch = |message| {
            watch(message);
            std::future::ready(Ok(()))
        };
        Ok(self.drive(async |client| client.simple_query_raw(sql).await?.try_for_each(watch).await).await.err())
    }

    async fn in_time<T>(&self, reply: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        timeout(self.reply_timeout, reply)
            .await
            .map_err(|_| no_reply(self.reply_timeout))?
            .map_err(|error| self.explain(error))
    }

    /// A host that has turned read-only counts as lost, where the URL asks for one that takes writes.
    fn explain(&self, error: tokio_postgres::Error) -> Error {
        let error = Error::from(error);
        if let Link::Pooled(connection) = &self.link
            && let Some(connector) = &connection.db.connector
            && error.why() == Cause::ReadOnly
            && connector.dialer.seeks_writable_host()
        {
            connector.note_demotion();
            return error
                .leads_to(ErrorKind::Connection, "the server no longer takes writes")
                .with_cause(Cause::Demoted);
        }
        error
    }

    async fn prepare(&self, step: Step<'_>) -> Result<Option<Statement>> {
        if let (Step::Call(call), Link::Pooled(connection)) = (step, &self.link)
            && let Some(object) = connection.object()
        {
            return self.in_time(object.prepare_typed_cached(&call.sql, &call.types)).await.map(Some);
        }
        Ok(None)
    }

    async fn exchange(&self, steps: &[Step<'_>]) -> Result<Vec<Result<Rows>>> {
        let client = self.client()?;
        // Everything is prepared first, or a later step would overtake one that still had to be.
        let mut requests = Vec::with_capacity(steps.len());
        for &step in steps {
            requests.push(Box::pin(maybe_done(send(client, step, self.prepare(step).await?))));
        }
        // The driver queues a request when it is first polled.
        for request in &mut requests {
            let _ = poll!(request.as_mut());
        }
        let mut replies = Vec::with_capacity(steps.len());
        for request in &mut requests {
            let _ = timeout(self.reply_timeout, request.as_mut()).await;
            let Some(reply) = MaybeDone::take_output(request.as_mut()) else { break };
            replies.push(reply.map_err(|error| self.explain(error)));
        }
        replies.resize_with(steps.len(), || Err(no_reply(self.reply_timeout)));
        Ok(replies)
    }
}

#[cfg(feature = "sqlx")]
impl Session<'_> {
    pub fn is_sqlx(&self) -> bool {
        matches!(self.link, Link::Sqlx(_))
    }

    /// Runs anything on the caller's sqlx connection, under the reply timeout.
    pub async fn drive_sqlx<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut sqlx::PgConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let Link::Sqlx(link) = &mut self.link else { return Err(Error::invalid("the connection is not sqlx's")) };
        Ok(timeout(self.reply_timeout, work(link.connection)).await.map_err(|_| no_reply(self.reply_timeout))??)
    }
}

async fn send(client: &Client, step: Step<'_>, prepared: Option<Statement>) -> Result<Rows, tokio_postgres::Error> {
    let call = match step {
        Step::Script(sql) => return client.batch_execute(sql).await.map(|()| Rows::default()),
        Step::Call(call) => call,
    };
    let values: Vec<&(dyn ToSql + Sync)> = call.values.iter().map(|value| value as _).collect();
    let rows = match prepared {
        Some(statement) => client.query_raw(&statement, values).await?,
        None => client.query_typed_raw(&call.sql, std::iter::zip(values, call.types.clone())).await?,
    };
    pin!(rows).map_ok(Row::Postgres).try_collect().await.map(Rows)
}
