//! The one table of what the server's errors mean. Nothing else compares a SQLSTATE.

use super::server_error::ServerError;
use crate::error::{Cause, Error, ErrorKind};

/// For a server error that needs no advice.
const REFUSED: &str = "the server refused a statement";
const CLOSED: &str = "the server closed the connection";
const LOST: &str = "the transaction lost to another; run it again";
const BAD_LOGIN: &str = "the server refused the login; check the URL";
const DROPPED: &str = "the label or its graph was dropped; connect and declare it again";

/// The cause for our own code, and the kind and the advice for the caller. The first row that fits holds.
#[rustfmt::skip]
fn meaning(error: &ServerError<'_>) -> (Cause, ErrorKind, &'static str) {
    use {Cause::*, ErrorKind::*};
    match error.code {
        // Our own class.
        "GO001" => (Misconfigured, Setup, "the label's table is not plain; use Writer::Auto"),
        "GO002" => (ConnectionLost, Connection, "the host is of the wrong kind"),
        "GO003" => (MayNotShare, Server, REFUSED),
        "GO101" if error.is_in_our_write() => (Duplicate, KeyReused, "a repeat cannot be replayed"),
        "GO104" if error.is_in_snapshot() => (Rejected, DuplicateKey, "a snapshot cannot remove a duplicated key; run `repair`"),
        "GO100" | "GO107" if error.is_in_snapshot() => (Rejected, InvalidInput, "the snapshot cannot go on"),
        // From the SQL calls, which a trigger or the caller's own statement may make.
        "GO105" => (Misconfigured, Setup, "an SQL call names a graph or a label that is not declared"),

        // Other transactions.
        "40001" => (LostRace, Conflict, LOST),
        "40P01" => (Deadlock, Conflict, LOST),
        "55P03" => (LockTimeout, Busy, "another transaction held a lock for the whole wait; try again later"),
        // A statement's later waits, which begin too late for `lock_timeout` to come first.
        "57014" if error.shows_our_wait_for_row() =>
            (CancelledWaiting, Busy, "another transaction held a lock until the statement's time ran out; try again later"),

        // Unique indexes.
        "23505" if error.is_on_entity_id() =>
            (IdTaken, Setup, "the label's sequence gave an id that is in use; run `graph-once repair`"),
        "23505" if error.is_in_our_write() && error.is_on_our_index() =>
            (LostRace, Conflict, "another client created the same key meanwhile; run the transaction again"),

        // The label and its table.
        "42P01" if error.names_our_object() => (MissingTable, Setup, DROPPED),
        "42883" if error.names_our_object() => (BadStatement, Setup, DROPPED),
        "2BP01" if error.names_our_object() =>
            (Rejected, Server, "a foreign key rests on an index that must be rebuilt; drop that key for the repair"),
        "54000" if error.is_about_index_row() =>
            (Rejected, Server, "a stored key is too long for an index; `graph-once audit` lists the entities"),
        "42P10" | "55000" if error.is_in_our_write() && error.routine == "CheckCmdReplicaIdentity" =>
            (Rejected, Server, "the table's replica identity does not fit its publication; `graph-once audit` says more"),
        // After a drop, when much DDL elsewhere makes the connection forget what it has cached.
        "XX000" if error.routine == "flush_label_relation_cache" => (LostRace, Conflict, "AGE lost track of a dropped label"),
        // AGE raises this from the same routines for a bad name. Its messages are never translated.
        "3F000" if error.message.contains("is invalid") => (BadSchema, Server, "AGE does not allow a name"),
        "3F000" => (BadSchema, Setup, "a schema or graph is missing; if the graph was dropped, connect again"),

        // Rights and logins.
        "42501" if error.is_from_row_policy() => (Denied, Server, "a row policy binds this role"),
        "42501" => (Denied, Server, "the role lacks a right; see guides/operations.md for the grants"),
        "28000" => (NotAdmitted, Setup, BAD_LOGIN),
        "28P01" => (WrongPassword, Setup, BAD_LOGIN),
        "3D000" => (Misconfigured, Setup, BAD_LOGIN),

        // The connection.
        "57P01" => (Shutdown, Connection, CLOSED),
        _ if error.ends_connection() => (ConnectionLost, Connection, CLOSED),

        // Those that only our own code tells apart.
        "23505" => (Duplicate, Server, REFUSED),
        "25006" => (ReadOnly, Server, REFUSED),
        "42601" | "42703" | "42883" => (BadStatement, Server, REFUSED),
        "42704" => (MissingObject, Server, REFUSED),
        "42P01" => (MissingTable, Server, REFUSED),
        "42P06" | "42P07" => (NameTaken, Server, REFUSED),
        "53100" => (DiskFull, Server, REFUSED),
        "57014" => (Cancelled, Server, REFUSED),
        "P0002" => (NoData, Server, REFUSED),
        _ => (Rejected, Server, REFUSED),
    }
}

impl ServerError<'_> {
    pub fn cause(&self) -> Cause {
        meaning(self).0
    }

    pub fn to_error(&self) -> Error {
        let ((cause, kind, advice), report) = (meaning(self), self.report());
        let message = format!("{advice} ({}: {})", report.sqlstate, report.message);
        Error::new(kind, message).with_cause(cause).with_server_report(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_a_wait_only_in_a_statement_on_the_claims() {
        let cause = |context| ServerError { code: "57014", context, ..ServerError::default() }.cause();
        assert_eq!(cause(r#"SQL statement "INSERT INTO graph_once.claims AS c""#), Cause::CancelledWaiting);
        assert_eq!(cause("PL/pgSQL function graph_once.decide(integer,graph_once.claims[]) line 9"), Cause::Cancelled);
    }

    #[test]
    fn a_row_fits_in_any_language_of_the_server() {
        let context = "PL/pgSQL-Funktion graph_once.run_steps(text) Zeile 7 bei SQL-Anweisung";
        for (code, routine, advice) in [
            ("54000", "_bt_check_third_page", "too long for an index"),
            ("55000", "CheckCmdReplicaIdentity", "replica identity"),
            ("42501", "ExecWithCheckOptions", "a row policy"),
            ("42501", "aclcheck_error", "lacks a right"),
        ] {
            let error = ServerError { code, routine, context, message: "ein Fehler", ..ServerError::default() };
            assert!(meaning(&error).2.contains(advice), "{code} from {routine}");
        }
    }
}
