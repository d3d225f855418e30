//! The handle of a consumer that has started.

use serde::Serialize;
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinError, JoinHandle};

use crate::error::{Error, Result};

/// What one consumer is doing. [`Status`](super::Status) speaks for the whole subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConsumerState {
    /// It holds partitions, and handles their messages.
    Running,
    /// It holds none, and takes over when another consumer stops or dies.
    Standby,
    /// The subscription is paused.
    Paused,
    /// The subscription is halted, or the database refuses the consumer's own statements.
    Halted,
    /// It cannot reach the database, and keeps trying.
    Disconnected,
    /// Its task has ended. [`Running::shutdown`] says why.
    Stopped,
}

impl ConsumerState {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Standby => "standby",
            Self::Paused => "paused",
            Self::Halted => "halted",
            Self::Disconnected => "disconnected",
            Self::Stopped => "stopped",
        }
    }
}

/// A consumer in the background. Dropping this shuts it down without waiting.
#[derive(Debug)]
#[must_use = "dropping this shuts the consumer down"]
pub struct Running {
    state: watch::Receiver<ConsumerState>,
    shutdown: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Running {
    /// `run` is given the signal to shut down.
    pub(crate) fn spawn<F>(state: watch::Receiver<ConsumerState>, run: impl FnOnce(oneshot::Receiver<()>) -> F) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (shutdown, signal) = oneshot::channel();
        Self { state, shutdown, task: tokio::spawn(run(signal)) }
    }

    /// What it is doing now.
    pub fn state(&self) -> ConsumerState {
        // The channel closes with the task, however that ends.
        self.state.has_changed().map_or(ConsumerState::Stopped, |_| *self.state.borrow())
    }

    /// Waits until it is in `wanted` or has stopped, and returns which.
    pub async fn until(&self, wanted: ConsumerState) -> ConsumerState {
        let mut state = self.state.clone();
        let reached = state.wait_for(|&state| state == wanted || state == ConsumerState::Stopped).await;
        reached.map_or(ConsumerState::Stopped, |state| *state)
    }

    /// Lets the running calls of the handler finish, saves the cursors and hands its partitions over.
    ///
    /// The error says why it had stopped already, or that the cursors could not be saved.
    pub async fn shutdown(self) -> Result<()> {
        drop(self.shutdown);
        self.task.await.map_err(task_died)?
    }
}

pub(super) fn task_died(error: JoinError) -> Error {
    let how = if error.is_panic() { "panicked" } else { "was cancelled with its runtime" };
    Error::setup(format!("a consumer's task {how}: start the consumer again"))
}
