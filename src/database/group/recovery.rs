//! What follows when a group of writes fails.
//!
//! It is split until the culprit is alone. A write that is held up then goes on in its key's own queue, and a slow
//! one by itself.

use std::collections::HashSet;
use std::sync::Arc;

use super::Committer;
use super::lane::GroupCommit;
use super::queued::QueuedWrite;
use super::queues::Group;
use crate::error::{Cause, Error};
use crate::write::Repeat;

const PARTS: usize = 8;

impl Committer {
    pub(super) fn recover(self: &Arc<Self>, group: Vec<QueuedWrite>, error: &Error) {
        let cause = error.why();
        if cause.is_lock_wait() && has_one_claim(&group) {
            let still_waiting = group.into_iter().filter_map(|queued| queued.unless_final(error.clone()));
            still_waiting.for_each(|(queued, _)| self.queue_by_claim(queued));
        } else if cause == Cause::MayNotShare && group.len() > 1 {
            self.send_one_by_one(group);
        } else if cause.is_servers_verdict() && group.len() > 1 {
            self.split(group, cause.is_lock_wait());
        } else {
            group.into_iter().for_each(|queued| self.retry(queued, error));
        }
    }

    pub(super) fn recover_from_slow(self: &Arc<Self>, mut group: Vec<QueuedWrite>) {
        // That time went on work, and not on waiting.
        group.iter_mut().for_each(|queued| queued.patience.deadline.at += self.group_time());
        if group.len() > 1 {
            return self.split(group, false);
        }
        self.engine.db.spawn(self.clone().run_slow(group));
    }

    /// A key's further writes wait in its own queue, so that a held key does not take a lane for each.
    fn send_one_by_one(self: &Arc<Self>, group: Vec<QueuedWrite>) {
        let mut claims = HashSet::new();
        for mut queued in group {
            queued.goes_alone = true;
            if claims.insert(queued.write.key.claim) {
                self.split(vec![queued], false);
            } else {
                self.queue_by_claim(queued);
            }
        }
    }

    fn split(self: &Arc<Self>, mut group: Vec<QueuedWrite>, was_held: bool) {
        let (size, mut lanes) = (group.len().div_ceil(PARTS), self.lock());
        while !group.is_empty() {
            let part = group.split_off(group.len().saturating_sub(size));
            lanes.queue.parts.push_back(Group::new(part, was_held));
            self.start_lane(&mut lanes);
        }
    }

    fn retry(self: &Arc<Self>, queued: QueuedWrite, error: &Error) {
        let error = match error.why() {
            Cause::CommitUnanswered => error.clone().with_retryable(Repeat::of(&[&queued.write]).is_safe()),
            _ => error.clone(),
        };
        if let Some((queued, pause)) = queued.unless_final(error) {
            let committer = self.clone();
            self.engine.db.spawn(async move {
                tokio::time::sleep(pause).await;
                committer.enqueue(queued);
            });
        }
    }
}

fn has_one_claim(group: &[QueuedWrite]) -> bool {
    group.windows(2).all(|pair| pair[0].write.key.claim == pair[1].write.key.claim)
}
