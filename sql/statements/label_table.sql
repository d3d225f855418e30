-- The table of label $2 in graph $1, from catalogs that a plain role may read.
SELECT
  (SELECT p.relname::text FROM pg_catalog.pg_inherits i JOIN pg_catalog.pg_class p ON p.oid = i.inhparent
   WHERE i.inhrelid = c.oid LIMIT 1) AS parent,
  pg_catalog.pg_get_userbyid(c.relowner)::text AS owner,
  -- Columns that already lead a btree index, as AGE makes some from 1.7 on.
  ARRAY(
    SELECT a.attname::text FROM pg_catalog.pg_index x
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = x.indkey[0]
    JOIN pg_catalog.pg_class i ON i.oid = x.indexrelid JOIN pg_catalog.pg_am m ON m.oid = i.relam
    WHERE x.indrelid = c.oid AND x.indisvalid AND x.indpred IS NULL AND m.amname = 'btree') AS indexed_columns
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1::name AND c.relname = $2::name
