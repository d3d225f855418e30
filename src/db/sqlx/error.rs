//! sqlx's errors as ours.

use sqlx::postgres::{PgDatabaseError, PgErrorPosition, PgSeverity};

use crate::db::server_error::ServerError;
use crate::error::{Error, ErrorKind};

impl<'a> From<&'a PgDatabaseError> for ServerError<'a> {
    fn from(error: &'a PgDatabaseError) -> Self {
        let position = error.position().and_then(|position| match position {
            PgErrorPosition::Original(position) => Some((position.try_into().ok()?, None)),
            PgErrorPosition::Internal { position, query } => Some((position.try_into().ok()?, Some(query))),
        });
        Self {
            code: error.code(),
            message: error.message(),
            detail: error.detail().unwrap_or_default(),
            context: error.r#where().unwrap_or_default(),
            constraint: error.constraint().unwrap_or_default(),
            routine: error.routine().unwrap_or_default(),
            is_fatal: matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic),
            position,
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        if let Some(server) = error.as_database_error().and_then(|it| it.try_downcast_ref::<PgDatabaseError>()) {
            return ServerError::from(server).to_error();
        }
        let kind = match error {
            sqlx::Error::Io(_) | sqlx::Error::Protocol(_) => ErrorKind::Connection,
            sqlx::Error::PoolTimedOut => ErrorKind::Busy,
            sqlx::Error::Configuration(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolClosed => ErrorKind::Setup,
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) => ErrorKind::Decode,
            sqlx::Error::Database(_) => ErrorKind::Server,
            _ => ErrorKind::InvalidInput,
        };
        Error::new(kind, error.to_string()).with_source(error)
    }
}
