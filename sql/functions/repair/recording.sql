-- Saving what a repair changes, and its versions, receipts and events.

CREATE OR REPLACE FUNCTION graph_once.save_copies(
  home regclass, row_ids tid[], actions text[], merged_into ag_catalog.graphid[])
RETURNS void LANGUAGE sql SET search_path = ag_catalog, pg_temp SET row_security = on
SET enable_nestloop = off SET jit = off
AS $$
  INSERT INTO graph_once.repairs (graph, label, action, entity, merged_into, start_id, end_id, properties,
    other_columns)
  SELECT (SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = home),
    (SELECT relname FROM pg_class WHERE oid = home),
    sent.action, stored.id::text::bigint, sent.kept_id::text::bigint,
    stored.start_id::text::bigint, stored.end_id::text::bigint, stored.properties, stored.other_columns
  FROM unnest(row_ids, actions, merged_into) sent (row_id, action, kept_id)
  JOIN graph_once.read_copies(home, row_ids) stored USING (row_id)
$$;

-- Records one change to each entity. A receipt that named it by one of `former_ids` now names it by its own,
-- and still gives its first answer.
CREATE OR REPLACE FUNCTION graph_once.record_repairs(
  home regclass, changes graph_once.change[], former_ids ag_catalog.graphid[])
RETURNS void LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = on SET enable_seqscan = off SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration_of(home);
BEGIN
  IF declared.id IS NULL OR changes IS NULL THEN RETURN; END IF;
  changes := graph_once.name_changes(declared, changes);

  UPDATE graph_once.receipts r
    SET entity = graph_once.to_bigint(m.id), former_id = coalesce(r.former_id, r.entity)
  FROM unnest(changes) m
  WHERE r.key = ANY (ARRAY(SELECT claim FROM unnest(changes))) AND r.key = m.claim
    AND r.entity IN (SELECT unnest(former_ids)::text::bigint);
  PERFORM graph_once.count_changes(declared, changes, expiry => NULL);
END $$;
