-- What the owner has made of a label's table.

CREATE OR REPLACE FUNCTION graph_once.reads_committed() RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT starts_with(current_setting('transaction_isolation'), 'read ') $$;

-- Those under which two entities can clash though their keys and ids differ.
CREATE OR REPLACE FUNCTION graph_once.unique_indexes(label_table regclass) RETURNS TABLE (index name)
LANGUAGE sql STABLE AS $$
  SELECT name FROM (
    SELECT (SELECT relname FROM pg_catalog.pg_class WHERE oid = x.indexrelid) AS name FROM pg_catalog.pg_index x
    WHERE x.indrelid = label_table AND (x.indisunique OR x.indisexclusion)
      AND x.indkey[0] <> 1) listed  -- not on `id`
  WHERE name NOT LIKE 'graph_once:%' OR name LIKE 'graph_once:%:unique:%'
$$;

-- One of:
--   'ordered'     the order of writes to different entities matters: it has a trigger, a rule, a unique or
--                 exclusion constraint of the owner's, or a foreign key within the graph;
--   'customized'  it has something else that Cypher's writes pass over or trip on;
--   'unique'      it has none of that, and unique keys that were declared;
--   'plain'       Cypher writes to it just as SQL does.
-- Volatile, so that at READ COMMITTED it sees what was committed while its caller waited.
CREATE OR REPLACE FUNCTION graph_once.kind_of(label_table regclass) RETURNS graph_once.table_kind
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN (
    SELECT CASE
      WHEN c.relhasrules OR EXISTS (
        SELECT FROM pg_trigger t
        WHERE t.tgrelid = c.oid AND NOT t.tgisinternal AND t.tgenabled <> 'D'
          AND t.tgname <> '_age_cache_invalidate')
        OR EXISTS (SELECT FROM graph_once.unique_indexes(c.oid) WHERE index NOT LIKE 'graph_once:%')
        OR EXISTS (
          SELECT FROM pg_trigger t
          WHERE t.tgrelid = c.oid AND (SELECT relnamespace FROM pg_class
            WHERE oid = t.tgconstrrelid) = c.relnamespace)
      THEN 'ordered'::graph_once.table_kind
      WHEN c.relrowsecurity OR c.relchecks > 0
        -- Foreign keys to and from it, and deferrable constraints.
        OR EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgisinternal)
        -- Columns after AGE's own.
        OR c.relnatts > (SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attname = 'properties')
        -- Cypher's CREATE stores an empty row first, which such an index would judge.
        OR EXISTS (
          SELECT FROM pg_index x
          WHERE x.indrelid = c.oid AND (x.indexprs IS NOT NULL OR x.indpred IS NOT NULL)
            AND (SELECT relname FROM pg_class WHERE oid = x.indexrelid) NOT LIKE 'graph_once:%')
        OR (EXISTS (SELECT FROM pg_publication) AND EXISTS (
          SELECT FROM pg_publication_tables p
          WHERE p.tablename = c.relname
            AND p.schemaname = (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace)))
      THEN 'customized'
      WHEN EXISTS (SELECT FROM graph_once.unique_indexes(c.oid)) THEN 'unique'
      ELSE 'plain' END
    FROM pg_class c WHERE c.oid = label_table);
END $$;

-- The same for a table that is named by a constant, at no cost for each write. As it claims to be
-- immutable, its answer becomes part of the plan, and Postgres drops that plan when the table changes.
CREATE OR REPLACE FUNCTION graph_once.planned_kind_of(label_table regclass) RETURNS graph_once.table_kind
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN graph_once.kind_of(label_table);
END $$;

CREATE OR REPLACE FUNCTION graph_once.has_unique_index(label_table regclass) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN EXISTS (SELECT FROM graph_once.unique_indexes(label_table));
END $$;

-- Whether a write to it can lead to others: by a trigger, a rule, or a foreign key and the triggers
-- behind that.
CREATE OR REPLACE FUNCTION graph_once.sets_off_writes(label_table regclass) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN (SELECT c.relhasrules FROM pg_catalog.pg_class c WHERE c.oid = label_table)
    OR EXISTS (SELECT FROM pg_catalog.pg_trigger t
      WHERE t.tgrelid = label_table AND t.tgname <> '_age_cache_invalidate');
END $$;

-- A transaction that callers share defers nothing, so a deferred trigger would run too early in it.
-- This fails one that could reach such a trigger from this table, and its writes are then sent one by one.
CREATE OR REPLACE FUNCTION graph_once.check_may_share(label_table regclass) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
  IF current_setting('graph_once.check_sharing', true) IS DISTINCT FROM 'on' THEN RETURN; END IF;
  IF NOT graph_once.sets_off_writes(label_table) THEN RETURN; END IF;
  PERFORM FROM pg_catalog.pg_trigger t
  WHERE t.tginitdeferred AND NOT t.tgisinternal AND t.tgenabled <> 'D' LIMIT 1;
  IF FOUND THEN
    RAISE SQLSTATE 'GO003' USING MESSAGE = 'writes that may fire a deferred trigger share no transaction';
  END IF;
  -- That holds for every table.
  SET LOCAL graph_once.check_sharing = off;
END $$;

-- For after a query that read the table, on a snapshot that may be older than its lock. If `ALTER TABLE`
-- rewrote the table in between, the query saw no row. `VACUUM FULL` also gives a new file, and hides nothing.
CREATE OR REPLACE FUNCTION graph_once.check_not_rewritten(label_table regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
  looks_empty boolean;
BEGIN
  PERFORM FROM pg_catalog.pg_class c
  WHERE c.oid = label_table AND c.relfilenode <> pg_catalog.pg_relation_filenode(c.oid);
  IF NOT FOUND THEN RETURN; END IF;
  -- But for the rows that this transaction wrote since. If it wrote them all, the two cannot be told apart.
  EXECUTE format('SELECT NOT EXISTS (SELECT FROM ONLY %s WHERE pg_catalog.age(xmin) > 0)', label_table)
  INTO looks_empty;
  IF looks_empty THEN
    RAISE serialization_failure
      USING MESSAGE = format('%s was rewritten after this snapshot was taken', label_table);
  END IF;
END $$;

-- Goes ahead of a batch whose writes were regrouped. If one of the labels needs them in call order,
-- it says so, and `may_regroup` has the batch's statements do nothing.
CREATE OR REPLACE FUNCTION graph_once.needs_call_order(graph_name text, labels integer[], wait_ms integer)
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  label_id integer;
  label graph_once.label;
  needs_order boolean;
BEGIN
  FOREACH label_id IN ARRAY labels LOOP
    label := graph_once.open_label(graph_name, label_id, will_write => true);
    needs_order := label.table_kind = 'ordered'
      OR (label.table_kind <> 'plain' AND graph_once.has_unique_index(label.home));
    EXIT WHEN needs_order;
  END LOOP;
  RETURN NOT set_config('graph_once.may_regroup', (NOT needs_order)::text, true)::boolean;
END $$;

CREATE OR REPLACE FUNCTION graph_once.may_regroup() RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT current_setting('graph_once.may_regroup')::boolean $$;
