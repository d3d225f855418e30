-- Who may read a receipt.

-- Whether the caller may read a receipt. One that holds properties is as visible as its entity is now.
CREATE OR REPLACE FUNCTION graph_once.may_recall(label_id integer, entity bigint, response text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ag_catalog, pg_temp AS $$
DECLARE
  label_table regclass;
  is_visible boolean;
BEGIN
  IF label_id IS NULL OR right(response, 1) <> '}' THEN RETURN true; END IF;
  SELECT c.oid INTO label_table
  FROM graph_once.labels l JOIN graph_once.graphs g ON g.id = l.graph
  JOIN pg_namespace n ON n.nspname = g.name::name JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = l.name::name
  WHERE l.id = label_id;
  IF NOT FOUND OR NOT has_table_privilege(label_table, 'SELECT') THEN RETURN false; END IF;
  IF NOT row_security_active(label_table) THEN RETURN true; END IF;
  EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE id = $1)', label_table) INTO is_visible USING entity::text::graphid;
  RETURN is_visible;
END $$;

CREATE OR REPLACE FUNCTION graph_once.has_receipts(keys uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM unnest(keys) wanted WHERE (SELECT true FROM graph_once.receipts WHERE key = wanted) IS NULL);
END $$;

DO $$
BEGIN
  -- Only where it is missing, since making a policy locks its table.
  IF NOT EXISTS (SELECT FROM pg_catalog.pg_policy WHERE polrelid = 'graph_once.receipts'::regclass) THEN
    CREATE POLICY shows_nothing_hidden ON graph_once.receipts
    USING (graph_once.may_recall(label, entity, response)) WITH CHECK (true);
  END IF;
END $$;
