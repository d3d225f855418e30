-- What the owner has made of a label's table.

-- One of:
--   'triggered'   it has triggers or rules, which may look at other rows and change this one;
--   'customized'  it has something else that Cypher's writes pass over or trip on;
--   'plain'       Cypher writes to it just as SQL does.
-- Volatile, so that at READ COMMITTED it sees what was committed while its caller waited.
CREATE OR REPLACE FUNCTION graph_once.table_kind(label_table regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN (
    SELECT CASE
      WHEN c.relhasrules OR EXISTS (
        SELECT FROM pg_trigger t
        WHERE t.tgrelid = c.oid AND NOT t.tgisinternal AND t.tgenabled <> 'D' AND t.tgname <> '_age_cache_invalidate')
      THEN 'triggered'
      WHEN c.relrowsecurity OR c.relchecks > 0
        -- Foreign keys to and from it, and deferrable constraints.
        OR EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgisinternal)
        OR EXISTS (
          SELECT FROM pg_attribute a
          WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.attname NOT IN ('id', 'start_id', 'end_id', 'properties'))
        -- Cypher's CREATE stores an empty row first, which such an index would judge.
        OR EXISTS (
          SELECT FROM pg_index x
          WHERE x.indrelid = c.oid AND NOT x.indisprimary
            AND (x.indisunique OR x.indisexclusion OR x.indexprs IS NOT NULL OR x.indpred IS NOT NULL)
            AND (SELECT relname FROM pg_class WHERE oid = x.indexrelid) NOT LIKE 'graph_once:%')
        OR (EXISTS (SELECT FROM pg_publication) AND EXISTS (
          SELECT FROM pg_publication_tables p
          WHERE p.tablename = c.relname AND p.schemaname = (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace)))
      THEN 'customized'
      ELSE 'plain' END
    FROM pg_class c WHERE c.oid = label_table);
END $$;

-- The same for a table that is named by a constant, at no cost for each write. As it claims to be
-- immutable, its answer becomes part of the plan, and Postgres drops that plan when the table changes.
CREATE OR REPLACE FUNCTION graph_once.planned_table_kind(label_table regclass) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN graph_once.table_kind(label_table);
END $$;
