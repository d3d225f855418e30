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
pub(crate) type Notification = Option<Arc<str>>;

pub(super) struct Listener {
    connector: Connector,
    task: Mutex<Weak<Task>>,
}

struct Task {
    notifications: broadcast::Sender<Notification>,
    handle: AbortHandle,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// What is said on the channel `graph_once`.
pub(crate) struct Notifications {
    receiver: broadcast::Receiver<Notification>,
    _task: Arc<Task>,
}

impl Notifications {
    pub async fn next(&mut self) -> Notification {
        // The sender outlives us, so the only error is that we fell behind.
        self.receiver.recv().await.unwrap_or(None)
    }
}

impl Listener {
    pub(super) fn new(connector: Connector) -> Self {
        Self { connector, task: Mutex::default() }
    }

    pub fn notifications(&self) -> Notifications {
        let mut shared = self.task.lock().unwrap_or_else(PoisonError::into_inner);
        let task = shared.upgrade().filter(|task| !task.handle.is_finished()).unwrap_or_else(|| {
            let notifications = broadcast::Sender::new(256);
            let handle =
                self.connector.runtime.handle().spawn(keep_listening(self.connector.clone(), notifications.clone()));
            Arc::new(Task { notifications, handle: handle.abort_handle() })
        });
        *shared = Arc::downgrade(&task);
        Notifications { receiver: task.notifications.subscribe(), _task: task }
    }
}

async fn keep_listening(connector: Connector, notifications: broadcast::Sender<Notification>) {
    loop {
        if let Err(error) = listen(&connector, &notifications).await {
            tracing::debug!(target: "graph_once", %error, "not listening; consumers poll meanwhile");
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

async fn listen(connector: &Connector, notifications: &broadcast::Sender<Notification>) -> Result<()> {
    let mut demotions = connector.demoted_at.subscribe();
    let (client, mut connection) = connector.dialer.dial().await?;
    let subscribe = async {
        client.batch_execute("LISTEN graph_once").await?;
        let _ = notifications.send(None);
        Ok(())
    };
    let relay = async {
        while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message? {
                let _ = notifications.send(Some(notification.payload().into()));
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = async { tokio::try_join!(subscribe, relay) } => ended.map(drop),
        _ = demotions.changed() => Ok(()),
    }
}
