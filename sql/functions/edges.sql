-- Edges that go with a deleted vertex.

-- Moves their claims on, forgets their receipts and emits their events. They have one label, which may be undeclared.
CREATE OR REPLACE FUNCTION graph_once.record_detached(graph_id uuid, ids ag_catalog.graphid[],
  start_ids ag_catalog.graphid[], end_ids ag_catalog.graphid[], all_properties ag_catalog.agtype[], retention_ms bigint)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET enable_nestloop = off SET jit = off AS $$
DECLARE
  changes graph_once.change[];
BEGIN
  WITH declared AS MATERIALIZED (
    SELECT * FROM graph_once.live_labels WHERE graph = graph_id AND age_id = ids[1]::text::bigint >> 48
  ), endpoints AS MATERIALIZED (
    SELECT v.id, v.label, k.key, graph_once.vertex_claim(v.label, k.key) AS claim
    FROM graph_once.vertices_by_id(graph_id, ARRAY(SELECT DISTINCT unnest(start_ids || end_ids))) v,
      LATERAL (SELECT graph_once.key_text(v.properties, v.key_names) AS key) k
  ), guarded AS (
    SELECT l.id AS label, l.change_events, k.key, e.id, e.properties,
      a.id AS start_id, a.label AS start_label, a.key AS start_key, b.id AS end_id, b.label AS end_label, b.key AS end_key,
      graph_once.edge_claim(l.id, l.shape, a.claim, b.claim, k.key) AS claim
    FROM unnest(ids, start_ids, end_ids, all_properties) e (id, start_id, end_id, properties)
    JOIN declared l ON l.age_id = e.id::text::bigint >> 48
    JOIN endpoints a ON a.id OPERATOR(ag_catalog.=) e.start_id JOIN endpoints b ON b.id OPERATOR(ag_catalog.=) e.end_id,
      LATERAL (SELECT graph_once.key_text(e.properties, l.key_names) AS key) k
  ), forgotten AS (
    DELETE FROM graph_once.receipts WHERE key = ANY (ARRAY(SELECT claim FROM guarded))
  ), moved AS (
    INSERT INTO graph_once.claims AS c (key, label, version, expires_at)
    SELECT claim, label, 2, clock_timestamp() + retention_ms * interval '1 ms'
    FROM guarded WHERE claim IS NOT NULL GROUP BY label, claim ORDER BY label, claim
    ON CONFLICT (key) DO UPDATE SET version = greatest(c.version, 1) + 1,
      expires_at = CASE WHEN c.source_position IS NULL THEN excluded.expires_at END
    RETURNING c.key, c.version
  )
  SELECT array_agg(ROW(g.label, g.claim, g.key, g.id, m.version, g.properties, NULL,
    g.start_id, g.start_label, g.start_key, g.end_id, g.end_label, g.end_key)::graph_once.change ORDER BY g.id)
  INTO changes FROM guarded g JOIN moved m ON m.key = g.claim WHERE g.change_events;
  IF changes IS NOT NULL THEN
    PERFORM graph_once.emit_changes(changes);
  END IF;
END $$;
