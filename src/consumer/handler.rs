//! The user's closures, with their types erased so that there is one dispatcher.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Failure;
use super::failure::Advice;
use crate::error::Result;
use crate::graph::{Graph, GraphTx};
use crate::log::Message;
use crate::value::from_json;

pub(crate) type Handled<'a> = BoxFuture<'a, Result<(), Failure>>;
pub(crate) type BoxedHandler<I> = Arc<dyn Fn(I) -> Handled<'static> + Send + Sync>;
pub(crate) type BoxedTxHandler<I> = Arc<dyn for<'a, 't> Fn(&'a mut GraphTx<'t>, &'a I) -> Handled<'a> + Send + Sync>;

#[derive(Clone)]
pub(super) enum Handler {
    Worker(WorkerHandler),
    Projection(Graph, BoxedTxHandler<[Message]>),
}

#[derive(Clone)]
pub(super) enum WorkerHandler {
    Messages(BoxedHandler<Message>),
    Steps(BoxedHandler<Step>),
}

/// Says that the future of an `async |tx, input| { … }` closure is `Send`, which `AsyncFnOnce` cannot.
///
/// Every such closure has it. You never need to name it.
pub trait TxHandler<T, I>: FnOnce(T, I) -> Self::Future {
    /// What the closure returns.
    type Future: Future<Output = Result<(), Failure>> + Send;
}

impl<T, I, F: FnOnce(T, I) -> R, R: Future<Output = Result<(), Failure>> + Send> TxHandler<T, I> for F {
    type Future = R;
}

pub(super) fn erase<I, R>(handler: impl FnOnce(I) -> R + Clone + Send + Sync + 'static) -> BoxedHandler<I>
where
    R: Future<Output = Result<(), Failure>> + Send + 'static,
{
    Arc::new(move |input| Box::pin(handler.clone()(input)))
}

pub(crate) fn erase_in_tx<I: ?Sized + 'static>(
    handler: impl for<'a, 't> TxHandler<&'a mut GraphTx<'t>, &'a I> + Clone + Send + Sync + 'static,
) -> BoxedTxHandler<I> {
    Arc::new(move |tx, input| Box::pin(handler.clone()(tx, input)))
}

/// Turns a panic, or running past `limit`, into a failure.
pub(crate) async fn guarded<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    match tokio::time::timeout(limit, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Err(Failure::from_panic(&*panic)),
        Err(_) => Err(Failure::new(Advice::Retry, format_args!("the handler ran past its time limit of {limit:?}"))),
    }
}

/// One item of a message whose payload is a list. `Debug` leaves the item out.
#[derive(Clone)]
pub struct Step {
    pub(super) message: Message,
    pub(super) index: usize,
    pub(super) payload: Value,
}

impl Step {
    /// The message that it is part of.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Its place in the list, counted from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Reads the item as your own type.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        from_json(&self.payload)
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("message", &self.message).field("index", &self.index).finish_non_exhaustive()
    }
}
