//! Group commit for `Graph::publish`: messages that arrive together share a statement and a commit.
//!
//! A lane takes whatever is queued, so a lone message never waits for company. Publishing is safe
//! to repeat, so when a group fails, each of its callers simply goes on alone.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Engine;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Draft, Publication, Published};

/// How long a group waits for an open transaction that has published one of its ids.
const GROUP_WAIT: Duration = Duration::from_millis(20);
const MAX_GROUP: usize = 1000;
/// One can run while the other's commit is flushed.
const LANES: usize = 2;

type Job = (Draft, oneshot::Sender<Result<Published>>);

pub(crate) struct Publisher {
    engine: Engine,
    queue: Mutex<VecDeque<Job>>,
    lanes: Arc<Semaphore>,
}

impl Publisher {
    pub fn new(engine: Engine) -> Arc<Self> {
        Arc::new(Self { engine, queue: Mutex::default(), lanes: Arc::new(Semaphore::new(LANES)) })
    }

    /// One try, with no retry. `draft` must be valid.
    pub async fn submit(self: &Arc<Self>, draft: Draft) -> Result<Published> {
        let (reply, replied) = oneshot::channel();
        self.enqueue((draft, reply));
        let unknown = || Error::new(ErrorKind::OutcomeUnknown, "a message's group got no reply").with_retryable(true);
        let replied = tokio::time::timeout(self.engine.settings.wait, replied).await;
        replied.ok().and_then(Result::ok).unwrap_or_else(|| Err(unknown()))
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Job>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enqueue(self: &Arc<Self>, job: Job) {
        let mut queue = self.queue();
        // While the lanes are stuck, callers that gave up must not pile up.
        while queue.pop_front_if(|(_, reply)| reply.is_closed()).is_some() {}
        queue.push_back(job);
        if let Ok(lane) = self.lanes.clone().try_acquire_owned() {
            self.engine.db.spawn(self.clone().run_lane(lane));
        }
    }

    async fn run_lane(self: Arc<Self>, lane: OwnedSemaphorePermit) {
        loop {
            let (drafts, replies): (Vec<_>, Vec<_>) = {
                let mut queue = self.queue();
                let size = queue.len().min(MAX_GROUP);
                if size == 0 {
                    // Under the lock, so that a message which comes now finds the lane free.
                    return drop(lane);
                }
                queue.drain(..size).filter(|(_, reply)| !reply.is_closed()).unzip()
            };
            let results = self.commit(&drafts).await;
            for (index, reply) in replies.into_iter().enumerate() {
                let _ = reply.send(results.as_ref().map(|results| results[index]).map_err(Error::clone));
            }
        }
    }

    async fn commit(&self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let publication = Publication::new(drafts, GROUP_WAIT, self.engine.settings.retention)?;
        publication.results(&self.engine.commit(&publication.steps()).await?)
    }
}
