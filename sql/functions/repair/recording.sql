-- Saving what a repair changes, and its versions, receipts and events.

CREATE OR REPLACE FUNCTION graph_once.save_copies(home regclass, row_ids tid[], actions text[], merged_into ag_catalog.graphid[])
RETURNS void LANGUAGE sql SET search_path = ag_catalog, pg_temp SET row_security = on SET enable_nestloop = off SET jit = off
AS $$
  INSERT INTO graph_once.repairs (graph, label, action, entity, merged_into, start_id, end_id, properties, other_columns)
  SELECT (SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = home),
    (SELECT relname FROM pg_class WHERE oid = home),
    sent.action, stored.id::text::bigint, sent.kept_id::text::bigint,
    stored.start_id::text::bigint, stored.end_id::text::bigint, stored.properties, stored.other_columns
  FROM unnest(row_ids, actions, merged_into) sent (row_id, action, kept_id)
  JOIN graph_once.read_copies(home, row_ids) stored USING (row_id)
$$;

-- Adds the label, claim, key and endpoints to changes that have only ids and properties.
-- It leaves out the entities that no guarded write can name.
CREATE OR REPLACE FUNCTION graph_once.name_changes(declared graph_once.labels, changes graph_once.change[])
RETURNS graph_once.change[] LANGUAGE sql STABLE SET search_path = ag_catalog, pg_temp SET enable_nestloop = off SET jit = off
AS $$
  WITH endpoints AS MATERIALIZED (
    SELECT * FROM graph_once.vertex_claims(declared.graph,
      ARRAY(SELECT DISTINCT unnest(ARRAY[start_id, end_id]) FROM unnest(changes) WHERE start_id IS NOT NULL))
  ), keyed AS MATERIALIZED (
    SELECT id, before, after, start_id, end_id, graph_once.key_text(before, declared.key_names) AS key FROM unnest(changes)
  )
  SELECT array_agg(ROW(declared.id,
    CASE declared.shape WHEN 'vertex' THEN graph_once.vertex_claim(declared.id, c.key)
      ELSE graph_once.edge_claim(declared.id, declared.shape, a.claim, b.claim, c.key) END,
    c.key, c.id, NULL, c.before, c.after, a.id, a.label, a.key, b.id, b.label, b.key)::graph_once.change)
  FROM keyed c LEFT JOIN endpoints a ON a.id = c.start_id LEFT JOIN endpoints b ON b.id = c.end_id
  WHERE c.key IS NOT NULL AND (declared.shape = 'vertex' OR (a.id IS NOT NULL AND b.id IS NOT NULL))
$$;

-- Records one change to each entity. A receipt that named it by one of `former_ids` now names it by its own.
CREATE OR REPLACE FUNCTION graph_once.record_repairs(home regclass, changes graph_once.change[], former_ids ag_catalog.graphid[])
RETURNS void LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = on SET enable_seqscan = off SET enable_nestloop = off SET jit = off
AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration_of(home);
  events graph_once.change[];
BEGIN
  IF declared.id IS NULL OR changes IS NULL THEN RETURN; END IF;
  changes := graph_once.name_changes(declared, changes);

  UPDATE graph_once.receipts r SET entity = m.id::text::bigint FROM unnest(changes) m
  WHERE r.key = ANY (ARRAY(SELECT claim FROM unnest(changes))) AND r.key = m.claim
    AND r.entity IN (SELECT unnest(former_ids)::text::bigint);

  -- Copies at two ends that are still duplicates share a claim, and each takes a version.
  WITH counted AS (
    SELECT *, row_number() OVER (PARTITION BY claim ORDER BY id DESC) - 1 AS later FROM unnest(changes)
  ), raised AS (
    INSERT INTO graph_once.claims AS c (key, label, version)
    SELECT claim, label, 1 + count(*) FROM counted GROUP BY label, claim ORDER BY label, claim
    ON CONFLICT (key) DO UPDATE SET version = greatest(c.version, 1) + excluded.version - 1, expires_at = NULL, is_stub = false
    RETURNING c.key, c.version
  )
  SELECT array_agg(ROW(m.label, m.claim, m.key, m.id, r.version - m.later, m.before, m.after,
    m.start_id, m.start_label, m.start_key, m.end_id, m.end_label, m.end_key)::graph_once.change ORDER BY m.id)
  INTO events FROM counted m JOIN raised r ON r.key = m.claim WHERE declared.change_events;
  IF events IS NOT NULL THEN
    PERFORM graph_once.emit_changes(events);
  END IF;
END $$;
