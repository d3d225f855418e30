-- Who may read a receipt. It must show no property that a row policy or a missing right hides.
-- What a policy calls has a fixed search path, or a role could put its own functions in place of Postgres's.

-- Whether the caller may read every label of the graph, and no policy binds it in any.
-- A receipt of release 0.1 names no graph.
CREATE OR REPLACE FUNCTION graph_once.sees_all_of(graph_id uuid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM graph_once.graphs g
    JOIN pg_namespace n ON n.nspname = g.name::name
    JOIN pg_class parent ON parent.relnamespace = n.oid
      AND parent.relname IN ('_ag_label_vertex', '_ag_label_edge')
    JOIN pg_inherits i ON i.inhparent = parent.oid
    WHERE row_security_active(i.inhrelid)
      OR (g.id = graph_id AND NOT has_table_privilege(i.inhrelid, 'SELECT')));
END $$;

-- Null if the entity is hidden or gone. The label's own policy runs on the caller's search path.
CREATE OR REPLACE FUNCTION graph_once.visible_properties(label_id integer, entity bigint, caller_path text)
RETURNS ag_catalog.agtype LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
DECLARE
  graph text := (SELECT graph_name FROM graph_once.live_labels WHERE id = label_id);
  ids ag_catalog.graphid[] := ARRAY[graph_once.to_graphid(entity)];
  plan record;
  stored graph_once.stored_row;
BEGIN
  IF graph IS NULL THEN RETURN NULL; END IF;
  plan := graph_once.plan_rows_by_id(graph_once.open_label(graph, label_id, will_write => false), '{id}',
    ids);
  PERFORM set_config('search_path', caller_path, true);
  EXECUTE plan.query INTO stored USING ids, plan.row_ids;
  RETURN stored.properties;
END $$;

CREATE OR REPLACE FUNCTION graph_once.may_recall(receipt graph_once.receipts,
  caller_path text DEFAULT current_setting('search_path'))
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  is_own boolean := coalesce(receipt.writer = current_user, false);
  label_table regclass;
  properties ag_catalog.agtype;
BEGIN
  -- A `once` block's value may come from anything that its role could see.
  -- One that is under way has none yet.
  IF receipt.label IS NULL THEN
    RETURN receipt.response IS NULL OR is_own OR graph_once.sees_all_of(receipt.graph);
  END IF;
  IF receipt.entity IS NULL OR receipt.outcome = 'deleted' THEN RETURN true; END IF;

  label_table := graph_once.table_of(receipt.label);
  IF label_table IS NULL OR NOT has_table_privilege(label_table, 'SELECT') THEN RETURN false; END IF;
  IF NOT row_security_active(label_table) THEN RETURN true; END IF;
  -- Even a receipt without properties has their fingerprint, from which a short value can be guessed.
  IF receipt.properties IS NULL AND is_own THEN RETURN true; END IF;

  properties := graph_once.visible_properties(receipt.label, receipt.entity, caller_path);
  -- Another role's receipt may hold what the entity had while it was hidden.
  RETURN properties IS NOT NULL AND (receipt.properties IS NULL OR is_own
    OR receipt.writer IS NOT DISTINCT FROM '' OR graph_once.is_same(receipt.properties, properties));
END $$;

DO $$
BEGIN
  -- Only where it is missing, since making a policy locks its table.
  IF NOT EXISTS (SELECT FROM pg_catalog.pg_policy WHERE polrelid = 'graph_once.receipts'::regclass) THEN
    CREATE POLICY shows_nothing_hidden ON graph_once.receipts
    USING (graph_once.may_recall(receipts)) WITH CHECK (true);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION graph_once.is_caller_a_writer() RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT has_table_privilege(graph_once.calling_role(), 'graph_once.receipts', 'DELETE')
$$;

-- Removes the receipts that held while these keys' entities existed, also those that the caller may not read.
CREATE OR REPLACE FUNCTION graph_once.forget_hidden_receipts(claims uuid[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
  DELETE FROM graph_once.receipts
    WHERE key = ANY (claims) AND expires_at IS NULL AND graph_once.is_caller_a_writer()
$$;

-- Likewise those that an erasure left, but not where a write with these `fingerprints` is their repeat.
CREATE OR REPLACE FUNCTION graph_once.forget_hidden_erased(claims uuid[], fingerprints uuid[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
  DELETE FROM graph_once.receipts WHERE key = ANY (claims) AND outcome = 'erased'
    AND fingerprint <> ALL (fingerprints) AND graph_once.is_caller_a_writer()
$$;

CREATE OR REPLACE FUNCTION graph_once.has_receipts(keys uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM unnest(keys) wanted WHERE (SELECT true FROM graph_once.receipts WHERE key = wanted) IS NULL);
END $$;
