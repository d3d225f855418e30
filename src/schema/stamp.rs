//! Installing a set of functions, and telling whether the installed ones are this build's.
//!
//! A set's stamp is the comment on a relation that lives as long as the set does, so any role can
//! read it. It holds the release, a digest of that release's SQL, and one of what was installed.

use postgres_types::Type;

use crate::db::{Call, Session, Template};
use crate::error::{Error, Result};
use crate::value::name::quote_literal;
use crate::value::{GraphId, Label};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Whose functions these are.
#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    Database,
    Graph(&'a GraphId),
    Label(&'a Label),
}

/// How installed functions compare with this build's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Installed {
    Same,
    /// They were this build's, and somebody has changed or dropped one.
    Altered,
    /// They are missing, or an earlier build made them.
    Older,
    /// A later release made them. It keeps the calls of this one working, or comes with a breaking migration.
    Newer,
}

impl Owner<'_> {
    /// The relation that carries the stamp.
    fn carrier(self) -> String {
        match self {
            Self::Database => "graph_once.migrations".into(),
            Self::Graph(graph) => graph.marker(),
            Self::Label(label) => label.marker(),
        }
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
    pub(super) fn install_sql(self, definitions: &str, source: &str) -> String {
        let is_member = is_member(self.members().map(|text| quote_literal(&text)));
        Template::default()
            .value("definitions", definitions.trim_end())
            .value("installed_digest", installed_digest(&is_member).trim_end())
            .value("is_member", is_member)
            .value("carrier", quote_literal(&self.carrier()))
            .value("carrier_kind", if matches!(self, Self::Database) { "TABLE" } else { "SEQUENCE" })
            .value("release_numbers", format!("{:?}", numbers_of(RELEASE)))
            .value("source", quote_literal(&format!("graph-once {RELEASE} {source}")))
            .render(include_str!("../../sql/templates/install.sql"))
    }

    pub(super) async fn compare(self, session: &mut Session<'_>, source: &str) -> Result<Installed> {
        let digest = installed_digest(&is_member(["$2", "$3", "$4"].map(String::from)));
        let call = Call::new(format!("SELECT obj_description(to_regclass($1), 'pg_class'), ({digest})"));
        let call = call.bind(Type::TEXT, self.carrier());
        let rows = session.call(&self.members().iter().fold(call, |call, text| call.bind(Type::TEXT, text))).await?;
        let (stamp, installed): (Option<&str>, Option<&str>) = (rows.value()?, rows.first()?.try_get(1)?);

        let words: Vec<_> = stamp.unwrap_or_default().split(' ').collect();
        let ["graph-once", release, stamped_source, stamped_digest] = words[..] else { return Ok(Installed::Older) };
        Ok(if numbers_of(release) > numbers_of(RELEASE) {
            Installed::Newer
        } else if (release, stamped_source) != (RELEASE, source) {
            Installed::Older
        } else if installed != Some(stamped_digest) {
            Installed::Altered
        } else {
            Installed::Same
        })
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

fn installed_digest(is_member: &str) -> String {
    Template::default().value("is_member", is_member).render(include_str!("../../sql/templates/installed_digest.sql"))
}

fn numbers_of(release: &str) -> Vec<u32> {
    release.split(['.', '-', '+']).take(3).map(|number| number.parse().unwrap_or(0)).collect()
}
