//! One LISTEN connection for each database, open while anybody listens.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::task::AbortHandle;
use tokio_postgres::AsyncMessage;

use super::connector::Connector;
use crate::error::Result;

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// A notification's payload, or `None` where some may have been missed.
pub(crate) type Hint = Option<Arc<str>>;

pub(super) struct Listener {
    connector: Connector,
    task: Mutex<Weak<Task>>,
}

struct Task {
    hints: broadcast::Sender<Hint>,
    handle: AbortHandle,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// What is said on the channel `graph_once`.
pub(crate) struct Hints {
    receiver: broadcast::Receiver<Hint>,
    _task: Arc<Task>,
}

impl Hints {
    pub async fn next(&mut self) -> Hint {
        // The sender outlives us, so the only error is that we fell behind.
        self.receiver.recv().await.unwrap_or(None)
    }
}

impl Listener {
    pub(super) fn new(connector: Connector) -> Self {
        Self { connector, task: Mutex::default() }
    }

    pub fn hints(&self) -> Hints {
        let mut shared = self.task.lock().unwrap_or_else(PoisonError::into_inner);
        let task = shared.upgrade().filter(|task| !task.handle.is_finished()).unwrap_or_else(|| {
            let hints = broadcast::Sender::new(256);
            let handle = self.connector.runtime.handle().spawn(keep_listening(self.connector.clone(), hints.clone()));
            Arc::new(Task { hints, handle: handle.abort_handle() })
        });
        *shared = Arc::downgrade(&task);
        Hints { receiver: task.hints.subscribe(), _task: task }
    }
}

async fn keep_listening(connector: Connector, hints: broadcast::Sender<Hint>) {
    loop {
        if let Err(error) = listen(&connector, &hints).await {
            tracing::debug!(target: "graph_once", %error, "not listening; consumers poll meanwhile");
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

async fn listen(connector: &Connector, hints: &broadcast::Sender<Hint>) -> Result<()> {
    let mut demotions = connector.demoted_at.subscribe();
    let (client, mut connection) = connector.dialer.dial().await?;
    let subscribe = async {
        client.batch_execute("LISTEN graph_once").await?;
        let _ = hints.send(None);
        Ok(())
    };
    let relay = async {
        while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message? {
                let _ = hints.send(Some(notification.payload().into()));
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = async { tokio::try_join!(subscribe, relay) } => ended.map(drop),
        _ = demotions.changed() => Ok(()),
    }
}
