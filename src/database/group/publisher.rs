//! Group commit for messages. Publishing is safe to repeat, so when a group fails, each caller simply goes on alone.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::lane::{EAGER_LANES, GroupCommit, Lanes, MAX_GROUP};
use crate::database::Engine;
use crate::database::retry::SHORT_WAIT;
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Draft, Publication, Published};

type Caller = oneshot::Sender<Result<Published>>;

pub(crate) struct Publisher {
    engine: Engine,
    lanes: Mutex<Lanes<VecDeque<(Draft, Caller)>>>,
}

impl Publisher {
    pub fn new(engine: Engine) -> Arc<Self> {
        Arc::new(Self { engine, lanes: Mutex::default() })
    }

    /// One try, with no retry. `draft` must be valid.
    pub async fn submit(self: &Arc<Self>, draft: Draft) -> Result<Published> {
        let (caller, replied) = oneshot::channel();
        self.enqueue(draft, caller);
        let unknown = || Error::new(ErrorKind::OutcomeUnknown, "a message's group got no reply").with_retryable(true);
        let replied = tokio::time::timeout(self.engine.settings.wait, replied).await;
        replied.ok().and_then(Result::ok).unwrap_or_else(|| Err(unknown()))
    }

    fn enqueue(self: &Arc<Self>, draft: Draft, caller: Caller) {
        let mut lanes = self.lock();
        // While the lanes are stuck, callers that gave up must not pile up.
        while lanes.queue.pop_front_if(|(_, caller)| caller.is_closed()).is_some() {}
        lanes.queue.push_back((draft, caller));
        self.start_lane(&mut lanes);
    }

    async fn publish(&self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let publication = Publication::new(drafts, SHORT_WAIT, self.engine.settings.retention)?;
        publication.results(&self.engine.commit(&publication.steps()).await?)
    }
}

impl GroupCommit for Publisher {
    type Queue = VecDeque<(Draft, Caller)>;
    type Group = (Vec<Draft>, Vec<Caller>);

    fn db(&self) -> &Db {
        &self.engine.db
    }

    fn lanes(&self) -> &Mutex<Lanes<Self::Queue>> {
        &self.lanes
    }

    fn most_lanes(&self) -> usize {
        EAGER_LANES
    }

    fn take_group(&self, lanes: &mut Lanes<Self::Queue>) -> Option<Self::Group> {
        let size = lanes.queue.len().min(MAX_GROUP);
        (size > 0).then(|| lanes.queue.drain(..size).filter(|(_, caller)| !caller.is_closed()).unzip())
    }

    async fn commit_group(self: &Arc<Self>, (drafts, callers): Self::Group) {
        let results = self.publish(&drafts).await;
        for (index, caller) in callers.into_iter().enumerate() {
            let _ = caller.send(results.as_ref().map(|results| results[index]).map_err(Error::clone));
        }
    }
}
