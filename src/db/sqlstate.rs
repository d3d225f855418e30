//! What the driver's and the server's errors mean to a caller.

use std::error::Error as _;

use tokio_postgres::error::{DbError, ErrorPosition, Severity};

use crate::error::{Error, ErrorKind, ServerReport};

fn meaning(error: &DbError) -> (ErrorKind, &'static str) {
    let is_fatal = matches!(error.parsed_severity(), Some(Severity::Fatal | Severity::Panic));
    let context = error.where_().unwrap_or_default();
    let in_our_write = context.contains("write_all(") || context.contains("write_one(");
    let our_index = error.constraint().filter(|name| name.starts_with("graph_once:"));
    let is_about_ours = error.message().contains("graph_once:");
    // AGE 1.8 gives a vertex label a primary key in place of our index. A trigger's own table may have one too.
    let is_our_statement =
        context.lines().find(|line| line.contains("PL/pgSQL")).is_some_and(|line| line.contains("graph_once"));
    let is_id_taken = our_index.is_some_and(|name| name.ends_with(":unique_id"))
        || (in_our_write && is_our_statement && error.detail().is_some_and(|detail| detail.contains("(id)=")));
    match error.code().code() {
        "40001" | "40P01" => (ErrorKind::Conflict, "the transaction lost to another; run it again"),
        "23505" if is_id_taken => {
            (ErrorKind::Setup, "the label's sequence gave an id that is in use; run `graph-once repair`")
        }
        "23505" if in_our_write && our_index.is_some() => {
            (ErrorKind::Conflict, "another client created the same key meanwhile; run the transaction again")
        }
        "23505" if in_our_write && error.constraint() == Some("receipts_pkey") => {
            (ErrorKind::KeyReused, "this request was applied before, and row security hides its response")
        }
        "55P03" => (ErrorKind::Busy, "another transaction held a lock for the whole wait; try again later"),
        // A statement's later waits, which begin too late for `lock_timeout` to come first.
        "57014" if context.contains("graph_once") && shows_wait_for_row(context) => {
            (ErrorKind::Busy, "another transaction held a lock until the statement's time ran out; try again later")
        }
        "42P01" | "42883" if is_about_ours => {
            (ErrorKind::Setup, "the label or its graph was dropped; connect and declare it again")
        }
        "2BP01" if is_about_ours => {
            (ErrorKind::Server, "a foreign key rests on an index that must be rebuilt; drop that key for the repair")
        }
        "54000" if error.message().starts_with("index row") => {
            (ErrorKind::Server, "a stored key is too long for an index; `graph-once audit` lists the entities")
        }
        "42P10" | "55000" if in_our_write && error.message().starts_with("cannot ") => (
            ErrorKind::Server,
            "the table's replica identity does not fit its publication; `graph-once audit` says more",
        ),
        "42501" if error.message().contains("row-level security") => {
            (ErrorKind::Server, "a row policy binds this role")
        }
        "GO001" => (ErrorKind::Setup, "the label's table is not plain; use Writer::Auto"),
        // AGE uses this code for a bad name too.
        "3F000" if error.message().contains("is invalid") => (ErrorKind::Server, "AGE does not allow a name"),
        "3F000" => (ErrorKind::Setup, "a schema or graph is missing; if the graph was dropped, connect again"),
        "42501" => (ErrorKind::Server, "the role lacks a right; see guides/operations.md for the grants"),
        "28000" | "28P01" | "3D000" => (ErrorKind::Setup, "the server refused the login; check the URL"),
        "GO002" => (ErrorKind::Connection, "the host is of the wrong kind"),
        // A pooler names no routine. Postgres does, and then means a connection of its own, such as a foreign table's.
        code if is_fatal || (code.starts_with("08") && error.routine().is_none()) => {
            (ErrorKind::Connection, "the server closed the connection")
        }
        _ => (ErrorKind::Server, "the server refused a statement"),
    }
}

/// The words of a context depend on the server's language. What it names does not: our statement, or a row as `(0,1)`.
fn shows_wait_for_row(context: &str) -> bool {
    let is_ctid = |text: &str| {
        text.split_once(',').is_some_and(|(page, item)| [page, item].iter().all(|it| it.parse::<u32>().is_ok()))
    };
    let innermost = context.lines().next().unwrap_or_default();
    context.contains("graph_once.claims")
        || context.contains("graph_once.give_way")
        || innermost.split(['(', ')']).any(is_ctid)
}

/// A data exception quotes the value that it stumbled on.
fn safe_message(error: &DbError) -> String {
    let message = error.message();
    match message.find('"').zip(message.rfind('"')).filter(|_| error.code().code().starts_with("22")) {
        Some((first, last)) => format!("{}\"..\"{}", &message[..first], &message[last + 1..]),
        None => message.into(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(server) = error.as_db_error() {
            let (kind, advice) = meaning(server);
            let position = server.position().and_then(|position| match position {
                ErrorPosition::Original(position) => Some(*position),
                ErrorPosition::Internal { position, query } => query.contains("cypher(").then_some(*position),
            });
            let report =
                ServerReport { sqlstate: server.code().code().into(), message: safe_message(server), position };
            let message = format!("{advice} ({}: {})", report.sqlstate, report.message);
            return Error::new(kind, message).with_server_report(report);
        }
        let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let kind = match io {
            _ if super::tls::is_refusal(&error) => ErrorKind::Setup,
            None if !error.is_closed() => ErrorKind::InvalidInput,
            _ => ErrorKind::Connection,
        };
        Error::new(kind, describe(&error)).with_source(error)
    }
}

/// The driver's own text says only which stage failed.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

pub(super) fn is_read_only(error: &Error) -> bool {
    error.sqlstate() == Some("25006")
}

/// The error of the user's own Cypher, on a connection that answered just before it.
pub(crate) fn final_if_crashed(error: Error) -> Error {
    // 57P01 is an administrator's or a shutdown's doing.
    if error.kind() != ErrorKind::Connection || is_read_only(&error) || error.sqlstate() == Some("57P01") {
        return error;
    }
    let advice = "the connection was lost during this query, which is not sent again as it may have crashed AGE; \
                  see the server's log";
    error.leads_to(ErrorKind::Connection, advice).with_retryable(false)
}

/// The error of a statement that commits. `has_receipts` says that a repeat would only replay.
pub(crate) fn unknown_if_lost(error: Error, has_receipts: bool) -> Error {
    if error.kind() != ErrorKind::Connection || is_read_only(&error) {
        return error;
    }
    let advice = "the commit's reply was lost; repeat the same request if this error is retryable, \
                  and otherwise read the graph to see whether it happened";
    error.leads_to(ErrorKind::OutcomeUnknown, advice).with_retryable(has_receipts)
}
