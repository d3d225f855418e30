//! Cursors of outside streams.

use postgres_types::Type;

use super::{Graph, GraphTx};
use crate::database::Risk;
use crate::db::{Call, wait_millis};
use crate::error::Result;
use crate::log::Advance;
use crate::value::name;

impl Graph {
    /// The position that [`GraphTx::advance_cursor`] last committed for `stream`: where to go on reading after.
    pub async fn cursor(&self, stream: &str) -> Result<Option<i64>> {
        let read = async {
            let sql = "SELECT (SELECT position FROM graph_once.stream_cursors WHERE graph = $1 AND stream = $2)";
            self.engine().apply(&self.stream_call(sql, stream)?).await?.value()
        };
        self.operation("cursor").run(read).await
    }

    fn stream_call(&self, sql: &'static str, stream: &str) -> Result<Call> {
        name::check_id("a stream's name", stream)?;
        Ok(Call::new(sql).bind(Type::UUID, self.id.id).bind(Type::TEXT, stream))
    }
}

impl GraphTx<'_> {
    /// Moves this graph's cursor for an outside stream, such as a Kafka partition, forward to `position`.
    ///
    /// Call it before applying the stream's events, and skip those that are not above
    /// [`previous`](Advance::previous). Other readers of the stream wait until this transaction ends.
    ///
    /// ```
    /// # use graph_once::*;
    /// # async fn example(tx: &mut GraphTx<'_>, ada: VertexKey, offset: i64) -> Result<()> {
    /// if tx.advance_cursor("signups/3", offset).await?.moved {
    ///     tx.upsert_vertex(&ada, serde_json::json!({"active": true})).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn advance_cursor(&mut self, stream: &str, position: i64) -> Result<Advance> {
        let operation = self.graph.operation("advance_cursor");
        let advance = async {
            let call = self.graph.stream_call("SELECT graph_once.advance_stream($1, $2, $3, $4)", stream)?;
            let wait = self.graph.engine().settings.wait;
            let call = call.bind(Type::INT8, position).bind(Type::INT4, wait_millis(wait));
            self.note_unguarded_write();
            let previous = self.call_with(Risk::Waiting(wait), &call).await?.value()?;
            Ok(Advance { moved: previous < Some(position), previous })
        };
        operation.run(advance).await
    }

    /// Forgets an outside stream's cursor, so that the stream can be applied again from any position.
    pub async fn reset_cursor(&mut self, stream: &str) -> Result<()> {
        let operation = self.graph.operation("reset_cursor");
        let reset = async {
            let sql = "DELETE FROM graph_once.stream_cursors WHERE graph = $1 AND stream = $2";
            let call = self.graph.stream_call(sql, stream)?;
            self.note_unguarded_write();
            self.call(&call).await.map(drop)
        };
        operation.run(reset).await
    }
}
