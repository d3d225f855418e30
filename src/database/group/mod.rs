//! Group commit: self-committing calls that arrive together share a statement and a commit.
//!
//! `lane` takes groups off a queue. `publisher` sends messages that way, and `committer` writes, which wait in
//! `queues`. `recovery` finds the culprit in a group that failed, and one that is held up goes on in `turns`.

mod committer;
mod lane;
mod publisher;
mod queued;
mod queues;
mod recovery;
mod turns;

pub(super) use committer::Committer;
pub(super) use publisher::Publisher;
