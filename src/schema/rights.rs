//! The rights that a role needs. sql/statements/missing_rights.sql lists them.

use postgres_types::Type;

use super::table::LabelTable;
use crate::db::{Call, Session};
use crate::error::Result;

/// What a right is needed for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Write,
    WriteLaterLabels,
    EmitChanges,
    AdvanceCursors,
    /// It needs a right to be absent: that on the parent of a table with row security.
    ObeyPolicies,
    Publish,
    Consume,
}

impl Purpose {
    fn as_str(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::WriteLaterLabels => "write_later_labels",
            Self::EmitChanges => "emit_changes",
            Self::AdvanceCursors => "advance_cursors",
            Self::ObeyPolicies => "obey_policies",
            Self::Publish => "publish",
            Self::Consume => "consume",
        }
    }
}

pub(crate) struct Needs<'a> {
    /// `None` for the connection's own.
    pub role: Option<&'a str>,
    pub purposes: Vec<Purpose>,
    /// Those that it writes to, or `None` for those that it may use, or for all if there is none.
    pub graphs: Option<Vec<&'a str>>,
}

/// A statement that brings a role closer to its needs.
pub(crate) struct Remedy {
    pub statement: String,
    /// Whether the connection's role has the right to run it.
    pub may_run: bool,
}

impl Needs<'_> {
    pub async fn remedies(&self, session: &mut Session<'_>) -> Result<Vec<Remedy>> {
        let call = Call::new(include_str!("../../sql/statements/missing_rights.sql"))
            .bind(Type::TEXT, self.role)
            .bind_all(Type::TEXT_ARRAY, self.purposes.iter().map(|purpose| purpose.as_str()))
            .bind(Type::TEXT_ARRAY, &self.graphs);
        let mut remedies = Vec::new();
        for row in session.call(&call).await?.0 {
            remedies.push(Remedy { statement: row.try_get("statement")?, may_run: row.try_get("may_run")? });
        }
        Ok(remedies)
    }
}

/// Opens a label that another role than the graph's owner made to the graph's writers.
///
/// Postgres applies only the default privileges of the role that makes a table.
pub(super) async fn inherit(session: &mut Session<'_>, table: &LabelTable) -> Result<()> {
    let call = Call::new(include_str!("../../sql/statements/inherited_rights.sql"))
        .bind(Type::TEXT, table.name())
        .bind(Type::TEXT, &table.sequence);
    for row in session.call(&call).await?.0 {
        session.script(row.try_get(0)?).await?;
    }
    Ok(())
}
