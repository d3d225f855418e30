-- Merges the duplicates of some entities of one label, each into the oldest that has its key.
-- The function lives for one transaction.
CREATE FUNCTION {{merge}}(samples bigint[], wait_ms integer, OUT vertices bigint, OUT edges bigint, OUT moved bigint)
LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = off SET enable_seqscan = off SET enable_nestloop = off SET jit = off
AS $merge$
DECLARE
  sample_ids graphid[] := samples::text[]::graphid[];
  vertex_ids graphid[];
  start_ids graphid[];
  keys text[];
  vertex_copies graph_once.copy[];
  edge_copies graph_once.copy[];
  removed graphid[];
  merges graph_once.change[];
BEGIN
  -- Claim, as a vertex delete does. That also keeps guarded writers off every edge of these vertices.
--# if vertex
  vertex_ids := sample_ids;
--# else
  vertex_ids := ARRAY(SELECT DISTINCT unnest(ARRAY[start_id, end_id]) FROM ONLY {{table}} WHERE id = ANY (sample_ids));
--# end
  SELECT array_agg(key) INTO keys FROM (
    SELECT key, graph_once.lock_claims(ARRAY[claim], ARRAY[label], '{3}', wait_ms, 0)
    FROM graph_once.vertex_claims({{graph_id}}, vertex_ids) ORDER BY label, claim) locked;

--# if vertex
  vertex_copies := ARRAY(
    SELECT ROW(id, kept, copies, home, {{label_id}}, key, properties, NULL, NULL, NULL, NULL)::graph_once.copy
    FROM (
      SELECT *, first_value(id) OVER (same ORDER BY id) AS kept, count(*) OVER same AS copies
      FROM (
        SELECT id, tableoid AS home, properties, {{first_column}} AS key FROM ONLY {{table}}
        WHERE {{first_column}} = ANY (keys) ORDER BY id FOR UPDATE) locked
      WINDOW same AS (PARTITION BY key)) counted
    WHERE copies > 1);
  vertex_ids := ARRAY(SELECT id FROM unnest(vertex_copies));
  removed := ARRAY(SELECT id FROM unnest(vertex_copies) WHERE id <> kept);
  merges := ARRAY(
    SELECT ROW(label, graph_once.vertex_claim(label, key), key, kept, NULL,
      graph_once.merged(properties) FILTER (WHERE id = kept), graph_once.merged(properties ORDER BY id),
      NULL, NULL, NULL, NULL, NULL, NULL)::graph_once.change
    FROM unnest(vertex_copies) GROUP BY label, key, kept);

  PERFORM graph_once.save_copies({{graph_name}}, vertex_copies);
  DELETE FROM ONLY {{table}} WHERE id = ANY (removed);
  GET DIAGNOSTICS vertices = ROW_COUNT;
  PERFORM graph_once.check_count(vertices::integer, cardinality(removed));
  UPDATE ONLY {{table}} t SET properties = m.after FROM unnest(merges) m WHERE t.id = ANY (vertex_ids) AND t.id = m.id;
  PERFORM graph_once.record_merges(merges, removed);
--# else
  vertices := 0;
--# end

  -- Edges are compared by where they will be. Those with no declared key are moved and never merged.
  edge_copies := ARRAY(
    WITH locked AS (
--# if vertex
      SELECT *, tableoid AS home FROM {{edges}} WHERE start_id = ANY (vertex_ids) OR end_id = ANY (vertex_ids)
--# else
      SELECT *, tableoid AS home FROM ONLY {{table}}
      WHERE {{first_column}} = ANY (ARRAY(SELECT {{first_column}} FROM ONLY {{table}} WHERE id = ANY (sample_ids)))
--# end
      ORDER BY id FOR UPDATE
    ), labels AS MATERIALIZED (
      SELECT * FROM graph_once.live_labels WHERE graph = {{graph_id}}
    ), placed AS (
      SELECT e.*, l.id AS label, l.shape = 'undirected edge' AS is_undirected, k.key,
        coalesce(a.kept, e.start_id) AS new_start_id, coalesce(b.kept, e.end_id) AS new_end_id
      FROM locked e LEFT JOIN labels l ON l.age_id = e.id::text::bigint >> 48
      LEFT JOIN unnest(vertex_copies) a ON a.id = e.start_id LEFT JOIN unnest(vertex_copies) b ON b.id = e.end_id,
        LATERAL (SELECT CASE WHEN l.id IS NOT NULL THEN graph_once.key_text(e.properties, l.key_names) END AS key) k
    ), counted AS (
      SELECT *, first_value(id) OVER (same ORDER BY id) AS kept, count(*) OVER same AS copies FROM placed
      WINDOW same AS (PARTITION BY label, key COLLATE "C", CASE WHEN key IS NULL THEN id END,
        CASE WHEN is_undirected THEN least(new_start_id, new_end_id) ELSE new_start_id END,
        CASE WHEN is_undirected THEN greatest(new_start_id, new_end_id) ELSE new_end_id END)
    )
    SELECT ROW(id, kept, copies, home, label, key, properties, start_id, end_id, new_start_id, new_end_id)::graph_once.copy
    FROM counted WHERE copies > 1 OR start_id <> new_start_id OR end_id <> new_end_id);
  removed := ARRAY(SELECT id FROM unnest(edge_copies) WHERE id <> kept);
  start_ids := ARRAY(SELECT DISTINCT start_id FROM unnest(edge_copies));

  -- Copies go first, or a unique index would refuse the moves. AGE indexes an edge's ends, and not its id.
  PERFORM graph_once.save_copies({{graph_name}}, edge_copies);
  DELETE FROM {{edges}} WHERE id = ANY (removed) AND start_id = ANY (start_ids);
  GET DIAGNOSTICS edges = ROW_COUNT;
  PERFORM graph_once.check_count(edges::integer, cardinality(removed));
  WITH results AS (
    SELECT c.*, m.after FROM unnest(edge_copies) c
    JOIN (SELECT kept, graph_once.merged(properties ORDER BY id) AS after FROM unnest(edge_copies) GROUP BY kept) m ON m.kept = c.id
  ), changed AS (
    UPDATE {{edges}} e SET start_id = r.new_start_id, end_id = r.new_end_id, properties = r.after FROM results r
    WHERE e.id = ANY (ARRAY(SELECT id FROM results)) AND e.start_id = ANY (start_ids) AND e.id = r.id
  ), endpoints AS MATERIALIZED (
    SELECT * FROM graph_once.vertex_claims({{graph_id}},
      ARRAY(SELECT DISTINCT unnest(ARRAY[new_start_id, new_end_id]) FROM results WHERE copies > 1))
  )
  SELECT (SELECT count(*) FROM results WHERE start_id <> new_start_id OR end_id <> new_end_id), ARRAY(
    SELECT ROW(r.label,
      graph_once.edge_claim(r.label, l.shape, a.claim, b.claim, r.key),
      r.key, r.id, NULL, r.properties, r.after, a.id, a.label, a.key, b.id, b.label, b.key)::graph_once.change
    FROM results r JOIN graph_once.labels l ON l.id = r.label
    JOIN endpoints a ON a.id = r.new_start_id JOIN endpoints b ON b.id = r.new_end_id WHERE r.copies > 1)
  INTO moved, merges;
  PERFORM graph_once.record_merges(merges, removed);
END $merge$;
