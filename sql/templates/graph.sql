-- Locks every edge of the given vertices, and says whether they have any.
-- In id order, or two deletes that share edges could deadlock.
CREATE OR REPLACE FUNCTION {{lock_edges}}(vertex_ids ag_catalog.graphid[], wait text) RETURNS boolean LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET enable_seqscan = off SET jit = off SET lock_timeout = '30s'
AS $lock_edges$
BEGIN
  wait := set_config('lock_timeout', wait, true);
  PERFORM FROM {{edges}} WHERE start_id = ANY (vertex_ids) OR end_id = ANY (vertex_ids) ORDER BY id FOR UPDATE;
  RETURN FOUND;
END $lock_edges$;

-- Deletes every edge of the given vertices, under any label, and moves the guarded ones' claims on.
-- The caller holds the vertices' claims, so no guarded writer is at work on these edges.
CREATE OR REPLACE FUNCTION {{detach}}(vertex_ids ag_catalog.graphid[], retention_ms bigint) RETURNS void LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET enable_seqscan = off SET enable_nestloop = off SET jit = off
AS $detach$
DECLARE
  changes graph_once.change[];
BEGIN
  IF row_security_active({{edges_name}}::regclass) THEN
    RAISE insufficient_privilege USING MESSAGE = 'a row policy on _ag_label_edge could hide edges of this vertex, which would then dangle';
  END IF;
  IF NOT {{lock_edges}}(vertex_ids, current_setting('lock_timeout')) THEN RETURN; END IF;

  WITH gone AS (
    DELETE FROM {{edges}} WHERE start_id = ANY (vertex_ids) OR end_id = ANY (vertex_ids) RETURNING *
  ), labels AS MATERIALIZED (
    SELECT * FROM graph_once.live_labels
    WHERE graph = {{graph_id}} AND age_id = ANY (ARRAY(SELECT DISTINCT id::text::bigint >> 48 FROM gone))
  ), endpoints AS MATERIALIZED (
    SELECT v.id, v.label, k.key, graph_once.vertex_claim(v.label, k.key) AS claim
    FROM graph_once.vertices_by_id({{graph_id}}, ARRAY(SELECT start_id FROM gone UNION SELECT end_id FROM gone)) v,
      LATERAL (SELECT graph_once.key_text(v.properties, v.key_names) AS key) k
  ), guarded AS (
    SELECT l.id AS label, l.change_events, k.key, e.id, e.properties,
      a.id AS start_id, a.label AS start_label, a.key AS start_key, b.id AS end_id, b.label AS end_label, b.key AS end_key,
      graph_once.edge_claim(l.id, l.shape, a.claim, b.claim, k.key) AS claim
    FROM gone e JOIN labels l ON l.age_id = e.id::text::bigint >> 48
    JOIN endpoints a ON a.id = e.start_id JOIN endpoints b ON b.id = e.end_id,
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
END $detach$;

-- AGE 1.8 caches paths by a counter that moves at a write, not at its commit. This moves it again.
-- It writes nothing, and takes no transaction id.
CREATE OR REPLACE FUNCTION {{refresh}}() RETURNS void LANGUAGE plpgsql AS $refresh$
DECLARE
  loads_age ag_catalog.agtype := '1';
BEGIN
  PERFORM FROM ag_catalog.cypher({{graph_name}}, $$ WITH null AS n SET n.x = 1 $$) AS (nothing ag_catalog.agtype);
END $refresh$;
