-- AGE keeps each graph's schema OID as plain data, which a restore does not translate.
DO $$
DECLARE
  is_final boolean;
  stale record;
BEGIN
  -- By way of spare values, since one graph's old OID may be another's new one.
  FOREACH is_final IN ARRAY ARRAY[false, true] LOOP
    FOR stale IN
      SELECT graphid, namespace, CASE WHEN is_final THEN namespace::oid ELSE (4294967296 - row_number() OVER ())::oid END AS new
      FROM ag_catalog.ag_graph WHERE graphid <> namespace::oid
    LOOP
      WITH labels AS (UPDATE ag_catalog.ag_label SET graph = stale.new WHERE graph = stale.graphid)
      UPDATE ag_catalog.ag_graph SET graphid = stale.new WHERE graphid = stale.graphid;
      -- The owner has this right already. Touching the schema makes open connections forget the old OID.
      EXECUTE format('GRANT USAGE ON SCHEMA %s TO %s', stale.namespace,
        (SELECT nspowner::regrole FROM pg_catalog.pg_namespace WHERE oid = stale.namespace));
    END LOOP;
  END LOOP;
END $$
