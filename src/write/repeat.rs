//! Whether writes may be sent again after their commit's reply was lost.

use super::Write;

/// Whether running some writes again, after they have committed, would only replay.
#[derive(Clone, Copy, Default)]
pub(crate) struct Repeat {
    lacks_receipt: bool,
    has_key_receipt: bool,
    has_delete: bool,
}

impl Repeat {
    pub fn of(writes: &[&Write]) -> Self {
        let mut repeat = Self::default();
        repeat.add(writes, false);
        repeat
    }

    /// `is_covered` says that a `once` block's receipt stands for them.
    pub fn add(&mut self, writes: &[&Write], is_covered: bool) {
        for write in writes {
            self.lacks_receipt |= !is_covered && write.receipt.is_none();
            self.has_key_receipt |= !is_covered && write.receipt.is_some_and(|receipt| receipt.key == write.key.claim);
            self.has_delete |= write.upsert_part().is_none();
        }
    }

    /// Adds a statement that deletes, and keeps a receipt of its own kind.
    pub fn add_delete(&mut self) {
        self.has_delete = true;
    }

    /// Adds a statement that keeps no receipt of its own.
    pub fn add_other(&mut self, is_covered: bool) {
        self.lacks_receipt |= !is_covered;
    }

    /// A receipt without a request id goes with its entity, which one of the deletes may have taken.
    pub fn is_safe(self) -> bool {
        !(self.lacks_receipt || (self.has_key_receipt && self.has_delete))
    }
}
