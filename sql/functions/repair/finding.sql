-- Finding, locking and reading the rows that a repair changes.
--
-- `home` is a label's own table. Rows are found with no index, which may lack some, and are named by
-- ctid, since ids may repeat.

CREATE OR REPLACE FUNCTION graph_once.holds_edges(home regclass) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c WHERE c.relname = '_ag_label_edge'
      AND c.oid IN (SELECT home::oid UNION SELECT inhparent FROM pg_catalog.pg_inherits
        WHERE inhrelid = home))
$$;

-- Null if the label is not declared.
CREATE OR REPLACE FUNCTION graph_once.declaration_of(home regclass) RETURNS graph_once.labels
LANGUAGE sql STABLE AS $$
  SELECT l FROM graph_once.labels l WHERE l.id = (
    SELECT live.id FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    JOIN graph_once.live_labels live ON live.graph_name = n.nspname::text AND live.name = c.relname::text
    WHERE c.oid = home)
$$;

-- Locks the rows of `source` that have one of `ids` in one of `columns`, and gives them by table.
CREATE OR REPLACE FUNCTION graph_once.lock_copies(source text, columns text[], ids ag_catalog.graphid[])
RETURNS TABLE (home regclass, row_ids tid[]) LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = on SET enable_indexscan = off SET enable_indexonlyscan = off SET enable_bitmapscan = off
AS $$
BEGIN
  -- In id order, as a vertex delete locks its edges.
  RETURN QUERY EXECUTE format(
    'SELECT home::regclass, array_agg(row_id) FROM ('
    '  SELECT stored.tableoid AS home, stored.ctid AS row_id FROM %s stored WHERE %s ORDER BY stored.id FOR UPDATE'
    ') locked GROUP BY home ORDER BY home',
    source, (SELECT string_agg(format('stored.%I = ANY ($1)', name), ' OR ') FROM unnest(columns) name))
  USING ids;
END $$;

CREATE OR REPLACE FUNCTION graph_once.lock_copies_of(home regclass, ids ag_catalog.graphid[]) RETURNS tid[]
LANGUAGE sql SET search_path = ag_catalog, pg_temp AS $$
  SELECT row_ids FROM graph_once.lock_copies('ONLY ' || $1::text, '{id}', ids)
$$;

CREATE OR REPLACE FUNCTION graph_once.lock_edges_at(graph_name text, vertex_ids ag_catalog.graphid[])
RETURNS TABLE (home regclass, row_ids tid[]) LANGUAGE sql AS $$
  SELECT * FROM graph_once.lock_copies(format('%I._ag_label_edge', graph_name), '{start_id, end_id}',
    vertex_ids)
$$;

-- Those of `ids` that are in none of `columns` of `source`.
CREATE OR REPLACE FUNCTION graph_once.absent_ids(source text, columns text[], ids ag_catalog.graphid[])
RETURNS ag_catalog.graphid[] LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = on SET enable_indexscan = off SET enable_indexonlyscan = off SET enable_bitmapscan = off
AS $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY columns LOOP
    EXECUTE format(
      'SELECT ARRAY(SELECT unnest($1) EXCEPT SELECT stored.%1$I FROM %2$s stored WHERE stored.%1$I = ANY ($1))',
      name, source)
    INTO ids USING ids;
  END LOOP;
  RETURN ids;
END $$;

-- Claims these vertices, or these edges' ends, as a vertex delete does.
-- That keeps guarded writers off their edges too.
CREATE OR REPLACE FUNCTION graph_once.claim_copies(
  graph_id uuid, home regclass, ids ag_catalog.graphid[], wait_ms integer)
RETURNS void LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp SET jit = off
SET enable_seqscan = on SET enable_indexscan = off SET enable_indexonlyscan = off SET enable_bitmapscan = off
SET row_security = off
AS $$
BEGIN
  IF graph_once.holds_edges(home) THEN
    EXECUTE format('SELECT ARRAY(SELECT DISTINCT unnest(ARRAY[stored.start_id, stored.end_id]) '
      'FROM ONLY %s stored WHERE stored.id = ANY ($1))', home)
    INTO ids USING ids;
  END IF;
  -- Guarded writers find their vertices by index too.
  SET LOCAL enable_indexscan = on;
  SET LOCAL row_security = on;
  PERFORM graph_once.lock_ahead(ARRAY[claim], ARRAY[label], '{exclusive}', wait_ms, 0)
  FROM graph_once.vertex_claims(graph_id, ids) ORDER BY label, claim;
END $$;

-- The caller has locked the rows.
-- The ends are null for a vertex, and `other_columns` unless the owner has added some.
-- `age` is how many transactions ago the row was written.
CREATE OR REPLACE FUNCTION graph_once.read_copies(home regclass, row_ids tid[])
RETURNS TABLE (row_id tid, id ag_catalog.graphid, start_id ag_catalog.graphid, end_id ag_catalog.graphid,
  properties ag_catalog.agtype, other_columns jsonb, age integer)
LANGUAGE plpgsql STABLE
SET search_path = ag_catalog, pg_temp SET row_security = off SET extra_float_digits = 3
SET enable_seqscan = off SET jit = off
AS $$
DECLARE
  is_edge boolean := graph_once.holds_edges(home);
  others text := (
    SELECT string_agg(format('stored.%I', attname), ', ') FROM pg_attribute
    WHERE attrelid = home AND attnum > 0 AND NOT attisdropped
      AND attname NOT IN ('id', 'properties') AND NOT (is_edge AND attname IN ('start_id', 'end_id')));
  found_rows bigint;
BEGIN
  RETURN QUERY EXECUTE format(
    'SELECT stored.ctid, stored.id, %s, stored.properties, %s, age(stored.xmin) FROM ONLY %s stored WHERE stored.ctid = ANY ($1)',
    CASE WHEN is_edge THEN 'stored.start_id, stored.end_id' ELSE 'NULL::graphid, NULL::graphid' END,
    coalesce('(SELECT to_jsonb(others.*) FROM (SELECT ' || others || ') others)', 'NULL::jsonb'),
    home)
  USING row_ids;
  GET DIAGNOSTICS found_rows = ROW_COUNT;
  IF found_rows < cardinality(row_ids) THEN
    RAISE 'a trigger changed rows of % that the repair had yet to change', home;
  END IF;
END $$;

-- Refuses to remove or renumber rows where a foreign key would then delete or change others, which
-- nothing saves.
-- Postgres does that also while another row has the same id.
CREATE OR REPLACE FUNCTION graph_once.check_no_cascade(home regclass, row_ids tid[], is_removal boolean)
RETURNS void LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp SET row_security = off SET jit = off AS $$
DECLARE
  foreign_key record;
  is_reached boolean;
BEGIN
  FOR foreign_key IN
    SELECT c.conname, c.conrelid::regclass AS referrer, (
      SELECT string_agg(format('stored.%I OPERATOR(%s.%s) referrer.%I', own.attname,
        o.oprnamespace::regnamespace, o.oprname, other.attname), ' AND ')
      FROM unnest(c.confkey, c.conkey, c.conpfeqop) pair (own_number, other_number, equals)
      JOIN pg_attribute own ON own.attrelid = home AND own.attnum = pair.own_number
      JOIN pg_attribute other ON other.attrelid = c.conrelid AND other.attnum = pair.other_number
      JOIN pg_operator o ON o.oid = pair.equals) AS refers
    FROM pg_constraint c
    WHERE c.contype = 'f' AND c.confrelid = home
      AND CASE WHEN is_removal THEN c.confdeltype ELSE c.confupdtype END IN ('c', 'n', 'd')
  LOOP
    EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s stored JOIN %s referrer ON %s WHERE stored.ctid = ANY ($1))',
      home, foreign_key.referrer, foreign_key.refers)
    INTO is_reached USING row_ids;
    IF is_reached THEN
      RAISE dependent_objects_still_exist USING MESSAGE = format(
        'repairing %s would make the foreign key %I delete or change rows of %s: point those at the entity that stays, '
        'or drop the key for the repair', home, foreign_key.conname, foreign_key.referrer);
    END IF;
  END LOOP;
END $$;
