//! The one error type.

mod cause;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) use cause::Cause;

/// `Result` with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for code to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, key, value or option was refused. Nothing was written.
    InvalidInput,
    /// The key or request was used before with other content. Nothing was written.
    KeyReused,
    /// An edge's endpoint does not exist. Nothing was written.
    MissingEndpoint,
    /// The entity is not at the expected version. Nothing was written.
    VersionConflict,
    /// The key names several entities of a label that is being adopted. Nothing was written.
    DuplicateKey,
    /// Another entity has the same value under a unique key, or under a unique index of yours. Nothing was written.
    NotUnique,
    /// The wait for a claim or a connection ran out.
    Busy,
    /// The transaction lost to another: a deadlock, a stale snapshot or a racing `CREATE`.
    Conflict,
    /// The server could not be reached, or the connection broke before a commit was sent.
    Connection,
    /// A commit was sent and its reply was lost, so it may or may not have happened.
    OutcomeUnknown,
    /// An earlier call failed or was dropped, so the transaction can only roll back.
    TransactionFailed,
    /// AGE, the schema, the graph or the label is missing or does not match.
    Setup,
    /// A value could not be read as the type that was asked for.
    Decode,
    /// Any other error from Postgres. See [`Error::sqlstate`].
    Server,
}

impl ErrorKind {
    /// The kind's name in telemetry, such as `key_reused`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid_input",
            Self::KeyReused => "key_reused",
            Self::MissingEndpoint => "missing_endpoint",
            Self::VersionConflict => "version_conflict",
            Self::DuplicateKey => "duplicate_key",
            Self::NotUnique => "not_unique",
            Self::Busy => "busy",
            Self::Conflict => "conflict",
            Self::Connection => "connection",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::TransactionFailed => "transaction_failed",
            Self::Setup => "setup",
            Self::Decode => "decode",
            Self::Server => "server",
        }
    }

    /// The cause of an error of this kind that is given none.
    fn usual_cause(self) -> Cause {
        match self {
            Self::Busy => Cause::Congested,
            Self::Conflict => Cause::LostRace,
            Self::Connection => Cause::ConnectionLost,
            Self::OutcomeUnknown => Cause::CommitUnanswered,
            Self::Setup => Cause::Misconfigured,
            Self::Server => Cause::Rejected,
            _ => Cause::Refused,
        }
    }
}

/// Says what happened and what to do. It never shows a password or a property value.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    cause: Cause,
    message: String,
    retryable: bool,
    server: Option<ServerReport>,
    write_index: Option<usize>,
    /// What a higher layer adds for its callers, such as the key of a missing endpoint.
    attachment: Option<Arc<dyn Any + Send + Sync>>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The parts of a server error that are safe to keep. Its detail and context quote row values.
#[derive(Clone)]
pub(crate) struct ServerReport {
    pub sqlstate: String,
    pub message: String,
    /// Where it arose in the statement, or in the one inside it that holds a Cypher query, in characters from 1.
    pub position: Option<u32>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let cause = kind.usual_cause();
        Self(Arc::new(Details {
            kind,
            cause,
            message: message.into(),
            retryable: cause.may_pass(),
            server: None,
            write_index: None,
            attachment: None,
            source: None,
        }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setup, message)
    }

    pub(crate) fn decode(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Decode, message)
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// An error of another kind that this one caused. It keeps the server's report.
    pub(crate) fn leads_to(self, kind: ErrorKind, message: &str) -> Self {
        let server = self.0.server.clone();
        Self::new(kind, format!("{message}: {self}")).edit(|it| it.server = server).with_source(self)
    }

    pub(crate) fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.edit(|it| it.source = Some(Arc::new(source)))
    }

    pub(crate) fn with_server_report(self, report: ServerReport) -> Self {
        self.edit(|it| it.server = Some(report))
    }

    /// Also says, by that cause, whether it is retryable.
    pub(crate) fn with_cause(self, cause: Cause) -> Self {
        self.edit(|it| (it.cause, it.retryable) = (cause, cause.may_pass()))
    }

    pub(crate) fn with_retryable(self, retryable: bool) -> Self {
        self.edit(|it| it.retryable = retryable)
    }

    pub(crate) fn with_write_index(self, index: usize) -> Self {
        self.edit(|it| it.write_index = Some(index))
    }

    pub(crate) fn with_attachment(self, attachment: impl Any + Send + Sync) -> Self {
        self.edit(|it| it.attachment = Some(Arc::new(attachment)))
    }

    pub(crate) fn attachment<T: Any>(&self) -> Option<&T> {
        self.0.attachment.as_ref()?.downcast_ref()
    }

    /// What retries and recoveries decide by.
    pub(crate) fn why(&self) -> Cause {
        self.0.cause
    }

    pub(crate) fn position(&self) -> Option<u32> {
        self.0.server.as_ref()?.position
    }

    /// Adds to the message.
    pub(crate) fn with_remark(self, remark: &str) -> Self {
        self.edit(|it| it.message = format!("{}, {remark}", it.message))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether running the whole transaction again is safe and may succeed.
    ///
    /// For [`ErrorKind::OutcomeUnknown`] that holds only if every write had a receipt.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// The server's five-character error code, if the server sent the error.
    pub fn sqlstate(&self) -> Option<&str> {
        self.0.server.as_ref().map(|report| report.sqlstate.as_str())
    }

    /// The server's own message, if the server sent the error.
    pub fn server_message(&self) -> Option<&str> {
        self.0.server.as_ref().map(|report| report.message.as_str())
    }

    /// Which write of a batch was refused, counted from 0.
    pub fn write_index(&self) -> Option<usize> {
        self.0.write_index
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(index) = self.0.write_index {
            write!(f, "write {index} of the batch: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
