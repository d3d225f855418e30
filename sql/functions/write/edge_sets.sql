-- Making some edges a vertex's only outgoing ones of their label. compound.sql has taken the claims.

-- Locks the vertex's outgoing edges, in id order as a delete does.
-- Gives the ids of those that are not `kept`, in parts of about 8 MiB.
CREATE OR REPLACE FUNCTION graph_once.lock_other_edges(
  label graph_once.label, vertex_id ag_catalog.graphid, kept ag_catalog.graphid[])
RETURNS SETOF ag_catalog.graphid[] LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
  plan record := graph_once.plan_rows_by_id(label,
    graph_once.sides_of(graph_once.declaration(label.id), '{start_id}'), ARRAY[vertex_id]);
BEGIN
  RETURN QUERY EXECUTE format($other$
    WITH locked (row_id, id, start_id, end_id, properties) AS MATERIALIZED (%s ORDER BY t.id FOR UPDATE)
    SELECT array_agg(id) FROM (
      SELECT id, sum(graph_once.full_size(properties) + 100) OVER (ROWS UNBOUNDED PRECEDING) >> 23 AS part
      FROM locked WHERE graph_once.to_bigint(id) NOT IN (
        SELECT graph_once.to_bigint(kept) FROM unnest($3) kept WHERE kept IS NOT NULL)) sized
    GROUP BY part ORDER BY part $other$, plan.query)
  USING ARRAY[vertex_id], plan.row_ids, kept;
END $$;

-- Says whether there were any.
CREATE OR REPLACE FUNCTION graph_once.remove_other_edges(
  graph text, vertex_id ag_catalog.graphid, edge_set graph_once.edge_set, retention interval)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  label graph_once.label := graph_once.open_label(graph, edge_set.label, will_write => true);
  kept ag_catalog.graphid[];
  ids ag_catalog.graphid[];
  edges graph_once.stored_row[];
  is_applying boolean;
BEGIN
  IF edge_set.keys IS NOT NULL THEN
    kept := graph_once.ids_of(graph_once.read_rows(graph, edge_set.keys,
      graph_once.find_vertices(graph, edge_set.endpoints), room => 0));
  END IF;
  FOR ids IN SELECT * FROM graph_once.lock_other_edges(label, vertex_id, kept) LOOP
    edges := ARRAY(SELECT edge FROM graph_once.rows_by_id(label, '{id}', ids) edge);
    CONTINUE WHEN cardinality(edges) = 0;  -- A trigger took them.
    PERFORM graph_once.check_may_share(label.home);
    PERFORM graph_once.record_removed(label.graph_id, edges, retention);
    is_applying := graph_once.set_applying(true);
    PERFORM graph_once.delete_rows(label.home, graph_once.row_ids_of(edges));
    is_applying := graph_once.set_applying(false);
  END LOOP;
  RETURN FOUND;
END $$;

-- The answer is about the vertex, and says whether any of its edges changed.
CREATE OR REPLACE FUNCTION graph_once.set_claimed_edges(graph text, vertex graph_once.key,
  edge_set graph_once.edge_set, own_place integer, writer graph_once.writer, retention interval)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  own graph_once.stored_row := (graph_once.find_vertices(graph, ARRAY[vertex]))[1];
  has_changed boolean;
  answer graph_once.answer;
BEGIN
  IF own.obstacle = 'duplicated' THEN
    RETURN graph_once.refused(own_place, 'duplicate_key');
  ELSIF own.id IS NULL AND edge_set.keys IS NULL THEN
    RETURN graph_once.answered(own_place, 'absent', false, NULL, NULL, NULL, 0, NULL);
  END IF;

  -- The old ones go first, for an index of the owner's that allows only one.
  has_changed := graph_once.remove_other_edges(graph, own.id, edge_set, retention);
  FOR answer IN
    SELECT * FROM graph_once.write_all(graph, edge_set.keys, edge_set.endpoints, edge_set.writes, writer,
      graph_once.present_wait_ms(), graph_once.millis(retention))
    WHERE edge_set.keys IS NOT NULL ORDER BY place
  LOOP
    IF answer.refusal IS NOT NULL THEN
      answer.edge := answer.place;
      answer.place := own_place;
      RETURN answer;
    END IF;
    has_changed := has_changed OR answer.outcome <> 'unchanged';
  END LOOP;
  RETURN graph_once.answered(own_place,
    CASE WHEN has_changed THEN 'updated'::graph_once.outcome ELSE 'unchanged' END, false,
    graph_once.to_bigint(own.id), NULL, NULL, graph_once.version_of(vertex.claim), NULL);
END $$;
