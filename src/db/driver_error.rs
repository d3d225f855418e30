//! The driver's errors, and what a lost connection means for the statement that was under way.

use std::error::Error as _;
use std::time::Duration;

use super::server_error::ServerError;
use crate::error::{Cause, Error, ErrorKind};

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(server) = error.as_db_error() {
            return ServerError::from(server).to_error();
        }
        let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let kind = match io {
            _ if super::tls::is_refusal(&error) => ErrorKind::Setup,
            None if !error.is_closed() => ErrorKind::InvalidInput,
            _ => ErrorKind::Connection,
        };
        // The driver's own text says only which stage failed.
        let message = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        Error::new(kind, message).with_source(error)
    }
}

pub(super) fn no_reply(reply_timeout: Duration) -> Error {
    let advice = "if statements rightly take this long, raise the setting reply_timeout";
    Error::new(ErrorKind::Connection, format!("the server gave no reply in {reply_timeout:?}; {advice}"))
}

/// The error of the user's own Cypher, on a connection that answered just before it.
pub(crate) fn final_if_crashed(error: Error) -> Error {
    if error.why() != Cause::ConnectionLost {
        return error;
    }
    let advice = "the connection was lost during this query, which is not sent again as it may have crashed AGE; \
                  see the server's log";
    error.leads_to(ErrorKind::Connection, advice).with_cause(Cause::PossibleCrash)
}

/// The error of a statement that commits. `has_receipts` says that a repeat would only replay.
pub(crate) fn unknown_if_lost(error: Error, has_receipts: bool) -> Error {
    if !matches!(error.why(), Cause::ConnectionLost | Cause::Shutdown) {
        return error;
    }
    let advice = "the commit's reply was lost; repeat the same request if this error is retryable, \
                  and otherwise read the graph to see whether it happened";
    error.leads_to(ErrorKind::OutcomeUnknown, advice).with_retryable(has_receipts)
}
