//! A label as the database holds it.

use std::sync::Arc;

use postgres_types::Type;

use crate::db::{Call, Db, Row, Session};
use crate::error::Result;
use crate::value::{GraphId, Label, Shape};

pub(crate) struct Declared {
    pub label: Arc<Label>,
    /// The top 16 bits of its entities' ids.
    pub age_id: i32,
    pub is_adopting: bool,
    pub has_change_events: bool,
}

impl Declared {
    /// The graph's live labels, or only the one called `name`.
    pub async fn list(session: &mut Session<'_>, graph: &Arc<GraphId>, name: Option<&str>) -> Result<Vec<Self>> {
        let call = Call::new(
            "SELECT * FROM graph_once.live_labels WHERE graph = $1 AND ($2 IS NULL OR name = $2) ORDER BY id",
        );
        let rows = session.call(&call.bind(Type::UUID, graph.id).bind(Type::TEXT, name)).await?;
        rows.0.iter().map(|row| Self::from_row(graph, row)).collect()
    }

    pub async fn find(db: &Arc<Db>, graph: &Arc<GraphId>, name: &str) -> Result<Option<Self>> {
        Ok(Self::list(&mut db.session().await?, graph, Some(name)).await?.pop())
    }

    pub(super) fn from_row(graph: &Arc<GraphId>, row: &Row) -> Result<Self> {
        let shape: &str = row.try_get("shape")?;
        let shape = [Shape::Edge, Shape::UndirectedEdge].into_iter().find(|it| it.as_str() == shape);
        let label = Label {
            graph: graph.clone(),
            id: row.try_get("id")?,
            name: row.try_get::<_, &str>("name")?.into(),
            shape: shape.unwrap_or(Shape::Vertex),
            key_names: row.try_get("key_names")?,
        };
        Ok(Self {
            label: Arc::new(label),
            age_id: row.try_get("age_id")?,
            is_adopting: row.try_get("adopting")?,
            has_change_events: row.try_get("change_events")?,
        })
    }
}
