//! How a handler fails, and what that calls for.

use std::any::Any;
use std::fmt;
use std::time::Duration;

use crate::error::{Error, ErrorKind};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const MAX_TEXT_CHARS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Advice {
    Retry,
    RetryAfter(Duration),
    GiveUp,
    Halt,
    #[cfg_attr(not(feature = "webhook"), expect(dead_code))]
    Pause,
    /// The database was at fault, and not the message.
    Outage,
}

/// Why a handler did not finish. `?` makes one from any error, and that one is retried.
///
/// Errors of this crate and of tokio-postgres are told apart: an outage of the database uses up
/// no tries, and a missing table or right halts the subscription.
///
/// Its text is stored for the operator. It is never logged, and `Debug` leaves it out.
pub struct Failure {
    pub(crate) advice: Advice,
    pub(crate) text: String,
}

impl Failure {
    pub(crate) fn new(advice: Advice, text: impl fmt::Display) -> Self {
        let storable = |c| if c == '\0' { char::REPLACEMENT_CHARACTER } else { c };
        Self { advice, text: text.to_string().chars().take(MAX_TEXT_CHARS).map(storable).collect() }
    }

    /// Tries again after `pause`, and not after the usual one. It counts as a try.
    pub fn retry_after(pause: Duration, error: impl fmt::Display) -> Self {
        Self::new(Advice::RetryAfter(pause), error)
    }

    /// Does at once what running out of tries would.
    pub fn give_up(error: impl fmt::Display) -> Self {
        Self::new(Advice::GiveUp, error)
    }

    /// Halts the subscription at this message until it is resumed.
    pub fn halt(error: impl fmt::Display) -> Self {
        Self::new(Advice::Halt, error)
    }

    pub(crate) fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Self::new(Advice::Retry, format_args!("the handler panicked: {}", text.unwrap_or("no message")))
    }
}

/// Whether no retry can help until somebody changes the database or the program.
pub(super) fn is_structural(error: &Error) -> bool {
    error.kind() == ErrorKind::Setup
        || matches!(error.sqlstate(), Some("3F000" | "42501" | "42601" | "42703" | "42704" | "42883" | "42P01"))
}

fn is_outage(error: &Error) -> bool {
    match (error.kind(), error.sqlstate()) {
        // Unless the handler's own query may have crashed the server.
        (ErrorKind::Connection, _) => error.is_retryable(),
        (ErrorKind::OutcomeUnknown | ErrorKind::Conflict, _) | (ErrorKind::Busy, None) => true,
        // A standby after a failover, or a full disk.
        (_, code) => matches!(code, Some("25006" | "53100")),
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: BoxError = match error.into().downcast::<tokio_postgres::Error>() {
            Ok(driver) => Box::new(Error::from(*driver)),
            Err(other) => other,
        };
        let (mut advice, mut text) = (Advice::Retry, String::new());
        for cause in std::iter::successors(Some(&*error as &dyn std::error::Error), |cause| cause.source()).take(16) {
            match cause.downcast_ref::<Error>() {
                Some(ours) if is_structural(ours) => advice = Advice::Halt,
                Some(ours) if is_outage(ours) => advice = Advice::Outage,
                _ => {}
            }
            let more = cause.to_string();
            if !text.contains(&more) {
                text = if text.is_empty() { more } else { format!("{text}: {more}") };
            }
        }
        Self::new(advice, text)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure").field("advice", &self.advice).finish_non_exhaustive()
    }
}
