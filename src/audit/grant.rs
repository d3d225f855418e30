//! Granting a role what it needs.

use postgres_types::Type;
use serde::Serialize;

use super::Admin;
use super::catalog::Catalog;
use crate::db::{Call, Session};
use crate::error::{Error, Result};
use crate::schema::rights::{Needs, Purpose};
use crate::schema::{Survey, begin_ddl, commit_ddl, lock_ddl};
use crate::telemetry::Operation;
use crate::value::name;

/// Something that a role is to be allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access<'a> {
    /// To read and write the graph of this name, under the labels that it has and those that it will have.
    Write(&'a str),
    /// To publish to any topic, and to make topics. It reads no payload.
    Publish,
    /// To read any topic, to make topics, and to manage subscriptions.
    Consume,
}

impl<'a> Access<'a> {
    fn purposes(self) -> &'static [Purpose] {
        use Purpose::*;
        match self {
            // A label's change events may be turned on later.
            Self::Write(_) => &[Write, WriteLaterLabels, EmitChanges, AdvanceCursors, ObeyPolicies],
            Self::Publish => &[Publish],
            Self::Consume => &[Consume],
        }
    }

    fn graph(self) -> Option<&'a str> {
        if let Self::Write(graph) = self { Some(graph) } else { None }
    }
}

/// What [`Admin::grant`] did, as SQL statements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "the role is not ready while statements remain"]
pub struct Granted {
    /// Those that it ran. None if the role had all that it needs.
    pub applied: Vec<String>,
    /// Those that it had no right to run. A superuser, or the owner of what they name, must.
    pub remaining: Vec<String>,
}

impl Admin {
    /// Grants `role` what it lacks for `access`, in one transaction. It is harmless to repeat.
    ///
    /// The only right that it takes back is that on the parent table of a label with row security, so repeat it
    /// after enabling that. If the role or a graph does not exist, it is an error and nothing changes.
    ///
    /// ```no_run
    /// # async fn example(admin: graph_once::audit::Admin) -> graph_once::Result<()> {
    /// use graph_once::audit::Access;
    ///
    /// let granted = admin.grant("app", &[Access::Write("social"), Access::Publish]).await?;
    /// for statement in granted.remaining {
    ///     println!("a superuser must run: {statement}");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn grant(&self, role: &str, access: &[Access<'_>]) -> Result<Granted> {
        Operation::start("grant", "").run(self.run_grant(role, access)).await
    }

    async fn run_grant(&self, role: &str, access: &[Access<'_>]) -> Result<Granted> {
        if access.is_empty() {
            return Err(Error::invalid("there is nothing to grant: name some access"));
        }
        let graphs: Vec<_> = access.iter().filter_map(|access| access.graph()).collect();
        check_names(&mut self.db().session().await?, role, &graphs).await?;

        // The locks that a migration takes. Two GRANTs on one table would clash, and a new label be missed.
        let mut session = begin_ddl(self.db(), "").await?;
        for graph in &graphs {
            session.call(&lock_ddl(graph)).await?;
        }
        let purposes = access.iter().flat_map(|access| access.purposes()).copied().collect();
        let needs = Needs { role: Some(role), purposes, graphs: Some(graphs) };
        let mut applied = Vec::new();
        for remedy in needs.remedies(&mut session).await?.into_iter().filter(|remedy| remedy.may_run) {
            session.script(&remedy.statement).await?;
            applied.push(remedy.statement);
        }
        // Asked again, since a GRANT or REVOKE that has no effect is no error.
        let remaining = needs.remedies(&mut session).await?.into_iter().map(|remedy| remedy.statement).collect();
        commit_ddl(session).await?;
        Ok(Granted { applied, remaining })
    }
}

async fn check_names(session: &mut Session<'_>, role: &str, graphs: &[&str]) -> Result<()> {
    name::check_no_nul("a role's name", role)?;
    // As text, since a cast to `name` would cut a long one short.
    let call = Call::new("SELECT EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname::text = $1)");
    if !session.call(&call.bind(Type::TEXT, role)).await?.value::<bool>()? {
        return Err(Error::invalid(format!("there is no role {role:?}: check the name and its case, or create it")));
    }
    for graph in graphs {
        Catalog::read(session, Some(graph)).await?;
    }
    Ok(Survey::take(session).await?.check_installed()?)
}
