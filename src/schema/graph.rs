//! Finding or creating a graph.

use std::sync::Arc;

use postgres_types::Type;

use super::ddl::{begin_ddl, commit_ddl, despite_races};
use super::functions;
use super::stamp::Owner;
use crate::db::{Call, Db, Session};
use crate::error::{Error, Result};
use crate::value::{GraphId, name};

pub(crate) async fn open_graph(db: &Arc<Db>, name: &str) -> Result<Arc<GraphId>> {
    name::check_graph(name)?;
    let mut session = db.session().await?;
    let Some(graph) = find(&mut session, name).await? else {
        drop(session);
        return despite_races(|| create(db, name)).await;
    };
    functions::check(&mut session, Owner::Graph(&graph)).await.map(|()| graph)
}

pub(crate) async fn find(session: &mut Session<'_>, name: &str) -> Result<Option<Arc<GraphId>>> {
    let call = Call::new("SELECT (SELECT id FROM graph_once.live_graphs WHERE name = $1)").bind(Type::TEXT, name);
    let id: Option<_> = session.call(&call).await?.value()?;
    Ok(id.map(|id| Arc::new(GraphId { id, name: name.into() })))
}

async fn create(db: &Arc<Db>, name: &str) -> Result<Arc<GraphId>> {
    let mut session = begin_ddl(db, name).await?;
    if let Some(graph) = find(&mut session, name).await? {
        return Ok(graph);
    }
    let probe = Call::new(
        "SELECT (SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = '_ag_label_vertex') \
         FROM pg_namespace n WHERE nspname = $1::name)",
    );
    let is_graph: Option<bool> = session.call(&probe.bind(Type::TEXT, name)).await?.value()?;
    match is_graph {
        Some(true) => {}
        Some(false) => return Err(Error::setup(format!("{name:?} is a schema but no graph: choose another name"))),
        None => session.script(&format!("SELECT create_graph({})", name::quote_literal(name))).await?,
    }
    let record = Call::new("INSERT INTO graph_once.graphs (name) VALUES ($1) RETURNING id").bind(Type::TEXT, name);
    let graph = GraphId { id: session.call(&record).await?.value()?, name: name.into() };
    session.script(&format!("CREATE SEQUENCE {}; {}", graph.marker(), functions::for_graph(&graph)?)).await?;
    commit_ddl(session).await?;
    Ok(Arc::new(graph))
}
