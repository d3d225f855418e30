-- The parts of a repair that are the same for every label.

-- All the properties of several maps. Where they differ, the later one wins.
CREATE OR REPLACE AGGREGATE graph_once.merged(ag_catalog.agtype) (SFUNC = ag_catalog.agtype_concat, STYPE = ag_catalog.agtype);

-- The keys and claims of those vertices that a guarded write can name.
CREATE OR REPLACE FUNCTION graph_once.vertex_claims(graph_id uuid, ids ag_catalog.graphid[])
RETURNS TABLE (id ag_catalog.graphid, label integer, key text, claim uuid) LANGUAGE sql STABLE AS $$
  SELECT v.id, v.label, k.key, graph_once.vertex_claim(v.label, k.key)
  FROM graph_once.vertices_by_id(graph_id, ids) v, LATERAL graph_once.key_text(v.properties, v.key_names) k (key)
  WHERE k.key IS NOT NULL
$$;

-- A dangling edge is given with no `copies`.
CREATE OR REPLACE FUNCTION graph_once.save_copies(graph_name text, copies graph_once.copy[]) RETURNS void
LANGUAGE sql SET search_path = ag_catalog, pg_temp SET row_security = on AS $$
  INSERT INTO graph_once.repairs (graph, label, action, entity, merged_into, start_id, end_id, properties)
  SELECT graph_name, (SELECT relname FROM pg_class WHERE oid = c.home),
    CASE WHEN c.copies IS NULL THEN 'dangling' WHEN c.copies = 1 THEN 'moved' WHEN c.id = c.kept THEN 'kept' ELSE 'merged' END,
    c.id::text::bigint, nullif(c.kept, c.id)::text::bigint, c.start_id::text::bigint, c.end_id::text::bigint, c.properties
  FROM unnest($2) c
$$;

-- Records each merge as one change to the kept entity. A receipt that held while a removed copy
-- existed now holds while the kept one does.
CREATE OR REPLACE FUNCTION graph_once.record_merges(merges graph_once.change[], removed ag_catalog.graphid[]) RETURNS void
LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp SET row_security = on AS $$
DECLARE
  events graph_once.change[];
BEGIN
  UPDATE graph_once.receipts r SET entity = m.id::text::bigint FROM unnest(merges) m
  WHERE r.key = ANY (ARRAY(SELECT claim FROM unnest(merges))) AND r.key = m.claim
    AND r.entity IN (SELECT unnest(removed)::text::bigint);

  -- Copies at two ends that are still duplicates share a claim, and each takes a version.
  WITH counted AS (
    SELECT *, row_number() OVER (PARTITION BY claim ORDER BY id DESC) - 1 AS later FROM unnest(merges)
  ), raised AS (
    INSERT INTO graph_once.claims AS c (key, label, version)
    SELECT claim, label, 1 + count(*) FROM counted GROUP BY label, claim ORDER BY label, claim
    ON CONFLICT (key) DO UPDATE SET version = greatest(c.version, 1) + excluded.version - 1, expires_at = NULL, is_stub = false
    RETURNING c.key, c.version
  )
  SELECT array_agg(ROW(m.label, m.claim, m.key, m.id, r.version - m.later, m.before, m.after,
    m.start_id, m.start_label, m.start_key, m.end_id, m.end_label, m.end_key)::graph_once.change ORDER BY m.id)
  INTO events FROM counted m JOIN raised r ON r.key = m.claim
  WHERE m.label IN (SELECT id FROM graph_once.labels WHERE change_events);
  IF events IS NOT NULL THEN
    PERFORM graph_once.emit_changes(events);
  END IF;
END $$;
