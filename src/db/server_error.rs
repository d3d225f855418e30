//! An error of the server, from whichever driver, and what can be told from it.
//!
//! Postgres translates its messages and contexts, so these look only at routines and at the names of objects.

use tokio_postgres::error::{DbError, ErrorPosition, Severity};

use crate::error::ServerReport;

/// A field that the server left out is empty.
#[derive(Default)]
pub(super) struct ServerError<'a> {
    pub code: &'a str,
    pub message: &'a str,
    pub detail: &'a str,
    /// The functions and statements that were running, the innermost first.
    pub context: &'a str,
    pub constraint: &'a str,
    /// The function of the server's own source that raised it.
    pub routine: &'a str,
    /// Whether the server closes the connection after it.
    pub is_fatal: bool,
    /// In characters from 1, with the text of the inner statement if it is a place in one.
    pub position: Option<(u32, Option<&'a str>)>,
}

impl<'a> From<&'a DbError> for ServerError<'a> {
    fn from(error: &'a DbError) -> Self {
        Self {
            code: error.code().code(),
            message: error.message(),
            detail: error.detail().unwrap_or_default(),
            context: error.where_().unwrap_or_default(),
            constraint: error.constraint().unwrap_or_default(),
            routine: error.routine().unwrap_or_default(),
            is_fatal: matches!(error.parsed_severity(), Some(Severity::Fatal | Severity::Panic)),
            position: error.position().map(|position| match position {
                ErrorPosition::Original(position) => (*position, None),
                ErrorPosition::Internal { position, query } => (*position, Some(query.as_str())),
            }),
        }
    }
}

impl ServerError<'_> {
    /// Whether a guarded write was running. A trigger that it fired counts.
    pub fn is_in_our_write(&self) -> bool {
        self.context.contains("run_steps(")
            || self.context.contains(":shortcut\"(")
            || self.context.contains("write_compound(")
    }

    pub fn is_in_snapshot(&self) -> bool {
        self.context.contains("lock_snapshot(") || self.context.contains("remove_unmentioned(")
    }

    /// Whether the innermost function was ours, and not a trigger's.
    fn is_in_our_function(&self) -> bool {
        let innermost = self.context.lines().find(|line| line.contains("PL/pgSQL"));
        innermost.is_some_and(|line| line.contains("graph_once"))
    }

    pub fn names_our_object(&self) -> bool {
        self.message.contains("graph_once:")
    }

    pub fn is_on_our_index(&self) -> bool {
        self.constraint.starts_with("graph_once:")
    }

    /// AGE 1.8 gives a vertex label a primary key in place of our index. A trigger's own table may have one too.
    pub fn is_on_entity_id(&self) -> bool {
        (self.is_on_our_index() && self.constraint.ends_with(":unique_id"))
            || (self.is_in_our_write() && self.is_in_our_function() && self.detail.contains("(id)="))
    }

    /// Our functions deny a right only where a policy hides what they must see.
    pub fn is_from_row_policy(&self) -> bool {
        matches!(self.routine, "ExecWithCheckOptions" | "check_enable_rls")
            || (self.routine == "exec_stmt_raise" && self.is_in_our_function())
    }

    pub fn is_about_index_row(&self) -> bool {
        matches!(
            self.routine,
            "_bt_check_third_page" | "index_form_tuple" | "index_form_tuple_context" | "GinFormTuple"
        )
    }

    /// The context then names our statement, or a row as `(0,1)`.
    pub fn shows_our_wait_for_row(&self) -> bool {
        let is_ctid = |text: &str| {
            text.split_once(',').is_some_and(|(page, item)| [page, item].iter().all(|it| it.parse::<u32>().is_ok()))
        };
        let innermost = self.context.lines().next().unwrap_or_default();
        // With the space it is a statement's table, and not a type in a function's signature.
        self.context.contains(" graph_once.claims")
            || self.context.contains("graph_once.give_way")
            || (self.context.contains("graph_once") && innermost.split(['(', ')']).any(is_ctid))
    }

    /// A pooler names no routine. Postgres does, and then means a connection of its own, such as a foreign table's.
    pub fn ends_connection(&self) -> bool {
        self.is_fatal || (self.code.starts_with("08") && self.routine.is_empty())
    }

    pub fn report(&self) -> ServerReport {
        let position = self.position.filter(|(_, inner)| inner.is_none_or(|statement| statement.contains("cypher(")));
        ServerReport {
            sqlstate: self.code.into(),
            message: self.safe_message(),
            position: position.map(|(position, _)| position),
        }
    }

    /// A data exception quotes the value that it stumbled on.
    fn safe_message(&self) -> String {
        let message = self.message;
        match message.find('"').zip(message.rfind('"')).filter(|_| self.code.starts_with("22")) {
            Some((first, last)) => format!("{}\"..\"{}", &message[..first], &message[last + 1..]),
            None => message.into(),
        }
    }
}
