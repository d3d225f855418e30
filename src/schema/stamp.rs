//! Installing a set of functions, and telling whether the installed ones are this build's.
//!
//! A set's stamp is the comment on a relation that lives as long as the set does, so any role can
//! read it. It holds the release, a digest of that release's SQL, and one of what was installed.

use postgres_types::Type;

use crate::db::{Call, Session, Template};
use crate::error::{Error, Result};
use crate::value::name::{quote_identifier, quote_literal};
use crate::value::{GraphId, Label};

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const STAMP: &str = "obj_description(c.oid, 'pg_class')";

/// Whose functions these are.
#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    Database,
    Graph(&'a GraphId),
    Label(&'a Label),
}

/// Which build installed a set of functions.
pub(super) enum Installed {
    /// `digest` is of what it installed, which somebody may have changed since.
    Ours { digest: String },
    /// They are missing, or an earlier build made them.
    Older,
    /// A later release made them. It keeps the calls of this one working, or comes with a breaking migration.
    Newer,
}

impl Installed {
    fn from_stamp(stamp: Option<&str>, source: &str) -> Self {
        let words: Vec<_> = stamp.unwrap_or_default().split(' ').collect();
        match words[..] {
            ["graph-once", release, ..] if numbers_of(release) > numbers_of(RELEASE) => Self::Newer,
            ["graph-once", RELEASE, stamped, digest] if stamped == source => Self::Ours { digest: digest.into() },
            _ => Self::Older,
        }
    }
}

impl Owner<'_> {
    /// The schema and the name of the relation that carries the stamp.
    fn carrier(self) -> [String; 2] {
        match self {
            Self::Database => ["graph_once", "migrations"].map(String::from),
            Self::Graph(graph) => [graph.name.clone(), format!("graph_once:{}", graph.id.hex())],
            Self::Label(label) => [label.graph.name.clone(), format!("graph_once:{}", label.id)],
        }
    }

    /// Selects a fact of the carrier, whose row in `pg_class` is `c`. It needs no right on the carrier's schema.
    fn select_of_carrier(self, fact: &str) -> Call {
        let call = Call::new(format!(
            "SELECT (SELECT {fact} FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace \
             WHERE n.nspname = $1::name AND c.relname = $2::name)"
        ));
        let [schema, name] = self.carrier();
        call.bind(Type::TEXT, schema).bind(Type::TEXT, name)
    }

    /// The role that owns the functions, if this session does not have its rights.
    pub(super) async fn other_role(self, session: &mut Session<'_>) -> Result<Option<String>> {
        let role = "CASE WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN pg_get_userbyid(c.relowner)::text END";
        session.call(&self.select_of_carrier(role)).await?.value()
    }

    /// The functions' schema, and the names that theirs sort between.
    fn members(self) -> [String; 3] {
        match self {
            Self::Database => ["graph_once", "a", "~"].map(String::from),
            Self::Graph(graph) => [&graph.name, "graph_once:a", "graph_once:~"].map(String::from),
            Self::Label(Label { graph, id, .. }) => {
                [graph.name.clone(), format!("graph_once:{id}:"), format!("graph_once:{id}:~")]
            }
        }
    }

    /// The script that makes `definitions` this owner's only functions. `source` is the digest of the build's SQL.
    pub(super) fn install_sql(self, definitions: &str, source: &str) -> Result<String> {
        let is_member = is_member(self.members().map(|text| quote_literal(&text)));
        Template::default()
            .value("definitions", definitions.trim_end())
            .value("installed_digest", installed_digest(&is_member)?.trim_end())
            .value("is_member", is_member)
            .value("carrier", quote_literal(&self.carrier().map(|name| quote_identifier(&name)).join(".")))
            .value("carrier_kind", if matches!(self, Self::Database) { "TABLE" } else { "SEQUENCE" })
            .value("release_numbers", format!("{:?}", numbers_of(RELEASE)))
            .value("source", quote_literal(&format!("graph-once {RELEASE} {source}")))
            .render(include_str!("../../sql/templates/install.sql"))
    }

    /// Reads only the stamp.
    pub(super) async fn installed(self, session: &mut Session<'_>, source: &str) -> Result<Installed> {
        Ok(Installed::from_stamp(session.call(&self.select_of_carrier(STAMP)).await?.value()?, source))
    }

    /// Also gives the digest of the functions as they are, in one statement since others may be remaking them.
    pub(super) async fn installed_and_present_digest(
        self,
        session: &mut Session<'_>,
        source: &str,
    ) -> Result<(Installed, Option<String>)> {
        let digest = installed_digest(&is_member(["$3", "$4", "$5"].map(String::from)))?;
        let call = self.select_of_carrier(&format!("ARRAY[{STAMP}, ({digest})]"));
        let rows = session.call(&self.members().iter().fold(call, |call, text| call.bind(Type::TEXT, text))).await?;
        let mut both = rows.value::<Option<Vec<Option<&str>>>>()?.into_iter().flatten();
        let (stamp, digest) = (both.next().flatten(), both.next().flatten());
        Ok((Installed::from_stamp(stamp, source), digest.map(String::from)))
    }

    pub fn outdated(self) -> Error {
        let whose = match self {
            Self::Database => "the schema graph_once".into(),
            Self::Graph(graph) => format!("the graph {}", graph.name),
            Self::Label(label) => format!("the label {}", label.name),
        };
        Error::setup(format!(
            "the functions of {whose} are not this build's: run Graph::migrate or `graph-once migrate`"
        ))
    }
}

fn is_member([schema, after, before]: [String; 3]) -> String {
    format!(
        "pronamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = {schema}::name) \
         AND proname BETWEEN {after}::name AND {before}::name"
    )
}

fn installed_digest(is_member: &str) -> Result<String> {
    Template::default().value("is_member", is_member).render(include_str!("../../sql/templates/installed_digest.sql"))
}

fn numbers_of(release: &str) -> Vec<u32> {
    release.split(['.', '-', '+']).take(3).map(|number| number.parse().unwrap_or(0)).collect()
}
