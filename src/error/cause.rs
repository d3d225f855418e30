//! Why a call failed, as precisely as our own code must know to decide what follows.

/// `db/sqlstate.rs` says which error of the server has which.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Our own code refused the call, or could not read its answer.
    Refused,
    /// Something that the call needs is not set up, or does not match.
    Misconfigured,
    /// No line of `pg_hba.conf` admits the login, or its role is unknown.
    NotAdmitted,
    WrongPassword,

    /// The snapshot was stale, or another client created the same key first.
    LostRace,
    Deadlock,

    /// The pool or a queue had no room for the whole wait.
    Congested,
    LockTimeout,
    /// The statement was cancelled, or ran out of time, while it waited for a lock.
    CancelledWaiting,
    /// The same at any other moment.
    Cancelled,

    ConnectionLost,
    /// An administrator or a shutdown ended the connection.
    Shutdown,
    /// The connection was lost under the user's own Cypher, which may have crashed the server.
    PossibleCrash,
    CommitUnanswered,
    ReadOnly,
    /// The same, where the URL asks for a host that takes writes, so that another may.
    Demoted,
    DiskFull,

    /// A unique index met a value twice.
    Duplicate,
    /// The same, of an entity's id.
    IdTaken,
    /// A schema or a table of that name exists.
    NameTaken,
    /// A schema or graph is missing. AGE also says so of a graph or label that it cannot create.
    BadSchema,
    MissingTable,
    MissingObject,
    /// The statement does not parse, or names a column or function that is missing.
    BadStatement,
    /// The role lacks a right, or a row policy binds it.
    Denied,
    /// A function did not find what it was asked for.
    NoData,
    /// The write may not share a transaction with another caller's.
    MayNotShare,
    /// Any other error of the server.
    Rejected,
}

impl Cause {
    /// Whether the same transaction may succeed if it is run again.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::LostRace | Self::Deadlock) || self.is_wait() || self.is_disconnection()
    }

    /// Whether the call waited in vain, for a lock or for room.
    pub fn is_wait(self) -> bool {
        self == Self::Congested || self.is_lock_wait()
    }

    pub fn is_lock_wait(self) -> bool {
        matches!(self, Self::LockTimeout | Self::CancelledWaiting)
    }

    pub fn is_cancellation(self) -> bool {
        matches!(self, Self::Cancelled | Self::CancelledWaiting)
    }

    /// Whether the next try needs another connection.
    pub fn is_disconnection(self) -> bool {
        matches!(self, Self::ConnectionLost | Self::Shutdown | Self::Demoted)
    }

    pub fn is_login_refusal(self) -> bool {
        matches!(self, Self::NotAdmitted | Self::WrongPassword)
    }

    pub fn is_duplicate(self) -> bool {
        matches!(self, Self::Duplicate | Self::IdTaken)
    }

    /// Whether the server rolled the transaction back over what was in it, so that a part of it may succeed.
    pub fn is_servers_verdict(self) -> bool {
        let is_ours = matches!(self, Self::Refused | Self::Congested);
        let is_unanswered = matches!(self, Self::PossibleCrash | Self::CommitUnanswered) || self.is_disconnection();
        !is_ours && !is_unanswered
    }

    /// Whether no retry can help until somebody changes the database or the program.
    pub fn is_structural(self) -> bool {
        let is_missing = matches!(self, Self::BadSchema | Self::MissingTable | Self::MissingObject);
        let is_barred = self == Self::Denied || self.is_login_refusal();
        is_missing || is_barred || matches!(self, Self::Misconfigured | Self::IdTaken | Self::BadStatement)
    }

    /// Whether the database was at fault for a time, and not what it was asked.
    pub fn is_outage(self) -> bool {
        let takes_no_writes = matches!(self, Self::ReadOnly | Self::DiskFull);
        let is_crowded = matches!(self, Self::LostRace | Self::Deadlock | Self::Congested);
        takes_no_writes || is_crowded || self == Self::CommitUnanswered || self.is_disconnection()
    }
}
