//! Any work, once per request.

use std::time::Duration;

use postgres_types::Type;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::transact::Aborted;
use super::{Graph, GraphTx};
use crate::database::Risk;
use crate::db::{Call, wait_millis};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Digest, Hasher, from_json, name, to_json, to_json_text};
use crate::write::Settings;

/// Whose request ids these are, such as a tenant's or an endpoint's. A string converts to one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Scope {
    name: String,
    retention: Option<Duration>,
    wait: Option<Duration>,
}

impl Scope {
    /// A scope with the graph's retention and wait.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), retention: None, wait: None }
    }

    /// How long its receipts are kept at the least.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// How long to wait for the same request in another transaction before the error `Busy`.
    pub fn wait(self, limit: Duration) -> Self {
        Self { wait: Some(limit), ..self }
    }
}

impl<S: Into<String>> From<S> for Scope {
    fn from(name: S) -> Self {
        Self::new(name)
    }
}

/// What a `once` block returned, now or the first time. `Debug` leaves the value out.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Once<T> {
    /// The closure's value, as read back from its stored JSON.
    pub value: T,
    /// Whether the closure was skipped because it had run before.
    pub replayed: bool,
}

impl<T> std::fmt::Debug for Once<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Once").field("replayed", &self.replayed).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
struct Request {
    receipt: Digest,
    fingerprint: Digest,
    settings: Settings,
}

impl Request {
    fn new(graph: &Graph, scope: Scope, request: &str, input: &(impl Serialize + ?Sized)) -> Result<Self> {
        name::check_id("a scope", &scope.name)?;
        name::check_id("a request id", request)?;
        let defaults = graph.engine().settings;
        Ok(Self {
            receipt: Hasher::new("once/1").digest(graph.id.id).text(&scope.name).text(request).finish(),
            fingerprint: Hasher::new("input/1").value(&to_json("the input", input)?)?.finish(),
            settings: Settings {
                wait: scope.wait.unwrap_or(defaults.wait),
                retention: scope.retention.unwrap_or(defaults.retention),
                ..defaults
            },
        })
    }
}

fn read_response<T: DeserializeOwned>(response: &str, replayed: bool) -> Result<Once<T>> {
    Ok(Once { value: from_json(&mut serde_json::Deserializer::from_str(response))?, replayed })
}

impl GraphTx<'_> {
    /// Runs `work` once per scope and request id, and stores what it returns.
    ///
    /// A repeat with the same `input` gets the stored value, and with other input is
    /// [`KeyReused`](ErrorKind::KeyReused). One that comes while the first is running waits for it.
    /// If `work` fails, all that it did is undone and the request stays free.
    ///
    /// ```
    /// # use graph_once::*;
    /// # async fn example(tx: &mut GraphTx<'_>) -> Result<()> {
    /// let charged = tx
    ///     .once("billing", "invoice-7", &250, async |tx| {
    ///         tx.sql().execute("UPDATE accounts SET balance = balance - 250 WHERE id = 1", &[]).await
    ///     })
    ///     .await?;
    /// println!("{} account charged, replayed: {}", charged.value, charged.replayed);
    /// # Ok(()) }
    /// ```
    pub async fn once<T: Serialize + DeserializeOwned, E: From<Error>>(
        &mut self,
        scope: impl Into<Scope>,
        request: &str,
        input: &(impl Serialize + ?Sized),
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<Once<T>, E> {
        let request = Request::new(&self.graph, scope.into(), request, input);
        self.once_planned(request, work).await
    }

    async fn once_planned<T: Serialize + DeserializeOwned, E: From<Error>>(
        &mut self,
        request: Result<Request>,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<Once<T>, E> {
        let operation = self.graph.operation("once");
        let result = match request {
            Err(error) => Err(error.into()),
            Ok(request) => {
                let call = self.underway();
                let block = call.tx.transaction.open_block();
                let result = operation.within(call.tx.recall_or_run(request, work)).await;
                match &result {
                    Ok(once) => {
                        operation.record("replayed", once.replayed);
                        call.tx.transaction.keep_block(block);
                    }
                    Err(_) => call.tx.undo_block(block).await,
                }
                call.finish();
                result
            }
        };
        Aborted::report(result, &operation)
    }

    async fn recall_or_run<T: Serialize + DeserializeOwned, E: From<Error>>(
        &mut self,
        request: Request,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<Once<T>, Aborted<E>> {
        if let Some(response) = self.claim_request(request).await? {
            return Ok(read_response(&response, true)?);
        }
        self.once_depth += 1;
        let value = work(self).await;
        self.once_depth -= 1;
        let response = to_json_text("the response", &value.map_err(|error| Aborted::by_closure(self, error))?)?;
        // Read back now, so that a value which could never replay fails while it can still be undone.
        let once = read_response(&response, false)?;
        let record = Call::new("SELECT graph_once.finish_once($1, $2, $3, $4)")
            .bind(Type::UUID, self.graph.id.id)
            .bind(Type::UUID, request.receipt)
            .bind(Type::TEXT, response)
            .bind(Type::INT8, request.settings.retention_millis());
        self.call(&record).await?;
        Ok(once)
    }

    /// The stored response, or `None` if the request is now ours to run.
    async fn claim_request(&mut self, request: Request) -> Result<Option<String>> {
        let claim = Call::new("SELECT * FROM graph_once.begin_once($1::regclass, $2, $3, $4)")
            .bind(Type::TEXT, self.graph.id.marker())
            .bind(Type::UUID, request.receipt)
            .bind(Type::UUID, request.fingerprint)
            .bind(Type::INT4, wait_millis(request.settings.wait));
        let mut receipt = self.call_with(Risk::Waiting(request.settings.wait), &claim).await?;
        let Some(receipt) = receipt.0.pop() else { return Ok(None) };
        let reused = match receipt.try_get("is_same_input")? {
            Some(true) => None,
            Some(false) => Some("with other input: give each request a new id"),
            None => Some("by another role, and row security hides its response"),
        };
        if let Some(how) = reused {
            return Err(Error::new(
                ErrorKind::KeyReused,
                format!("this request id was already used in this scope {how}"),
            ));
        }
        let response: Option<String> = receipt.try_get("response")?;
        response
            .map(Some)
            .ok_or_else(|| Error::invalid("a once block cannot run inside one with the same scope and request id"))
    }
}

impl Graph {
    /// [`GraphTx::once`] in a [`transact`](Self::transact) of its own.
    pub async fn once<T: Serialize + DeserializeOwned, E: From<Error>>(
        &self,
        scope: impl Into<Scope>,
        request: &str,
        input: &(impl Serialize + ?Sized),
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E> + Clone,
    ) -> Result<Once<T>, E> {
        let request = Request::new(self, scope.into(), request, input);
        self.transact(async move |tx| tx.once_planned(request, work).await).await
    }
}
