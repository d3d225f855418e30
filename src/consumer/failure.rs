//! How a handler fails, and what that calls for.

use std::any::Any;
use std::fmt;
use std::time::Duration;

use crate::error::Error;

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
/// Errors of this crate, of tokio-postgres and, with its feature, of sqlx are told apart: an outage of the
/// database uses up no tries, and a missing table or right halts the subscription.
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

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: BoxError = match error.into().downcast::<tokio_postgres::Error>() {
            Ok(driver) => Box::new(Error::from(*driver)),
            Err(other) => other,
        };
        #[cfg(feature = "sqlx")]
        let error: BoxError = match error.downcast::<sqlx::Error>() {
            Ok(driver) => Box::new(Error::from(*driver)),
            Err(other) => other,
        };
        let chain = std::iter::successors(Some(&*error as &dyn std::error::Error), |cause| cause.source()).take(16);
        // The outermost of ours knows most, such as that the handler's own query may have crashed the server.
        let advice = match chain.clone().find_map(|cause| cause.downcast_ref().map(Error::why)) {
            Some(cause) if cause.is_structural() => Advice::Halt,
            Some(cause) if cause.is_outage() => Advice::Outage,
            _ => Advice::Retry,
        };
        let mut text = String::new();
        for cause in chain {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::final_if_crashed;
    use crate::error::ErrorKind;

    #[cfg(feature = "sqlx")]
    #[test]
    fn an_outage_that_sqlx_reports_uses_no_try() {
        assert_eq!(Failure::from(sqlx::Error::PoolTimedOut).advice, Advice::Outage);
        assert_eq!(Failure::from(sqlx::Error::RowNotFound).advice, Advice::Retry);
    }

    #[test]
    fn a_lost_connection_uses_a_try_only_if_the_handlers_query_may_have_crashed_the_server() {
        let lost = Error::new(ErrorKind::Connection, "the connection is closed");
        assert_eq!(Failure::from(lost.clone()).advice, Advice::Outage);
        assert_eq!(Failure::from(final_if_crashed(lost)).advice, Advice::Retry);
    }
}
