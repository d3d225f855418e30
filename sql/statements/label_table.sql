-- The table of label $2 in graph $1, from catalogs that a plain role may read.
WITH label_table AS (
  SELECT c.oid, c.relname, c.relowner, c.relreplident, n.nspname
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE n.nspname = $1::name AND c.relname = $2::name
), btrees AS (
  -- AGE makes some from 1.7 on.
  SELECT i.relname::text AS name, a.attname::text AS first_column, x.indisunique AND x.indnkeyatts = 1 AS is_unique
  FROM label_table t
  JOIN pg_catalog.pg_index x ON x.indrelid = t.oid
  JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid AND a.attnum = x.indkey[0]
  JOIN pg_catalog.pg_class i ON i.oid = x.indexrelid
  JOIN pg_catalog.pg_am m ON m.oid = i.relam
  WHERE x.indisvalid AND x.indpred IS NULL AND m.amname = 'btree'
), whole_row AS (
  -- Whether replication can name a row by all of its columns: each must be published, and comparable.
  SELECT NOT EXISTS (
      SELECT FROM pg_catalog.pg_publication_rel r WHERE r.prrelid = t.oid AND to_jsonb(r) ->> 'prattrs' IS NOT NULL)
    AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type y ON y.oid = a.atttypid
      WHERE a.attrelid = t.oid AND a.attnum > 0
        AND (a.attgenerated <> '' OR y.typcategory = 'G' OR y.typname IN ('json', '_json', 'xml', '_xml'))) AS can_identify
  FROM label_table t
)
SELECT
  coalesce((
    SELECT p.relname FROM pg_catalog.pg_inherits i JOIN pg_catalog.pg_class p ON p.oid = i.inhparent
    WHERE i.inhrelid = t.oid ORDER BY i.inhseqno LIMIT 1), t.relname)::text AS root,
  pg_catalog.pg_get_userbyid(t.relowner)::text AS owner,
  ARRAY(SELECT first_column FROM btrees) AS indexed_columns,
  EXISTS (SELECT FROM btrees WHERE first_column = 'id' AND is_unique) AS has_unique_ids,
  (SELECT min(name) FROM btrees WHERE first_column = 'id' AND is_unique AND NOT whole_row.can_identify) AS identifying_index,
  (t.relreplident = 'f' AND whole_row.can_identify) OR EXISTS (
    SELECT FROM pg_catalog.pg_index x WHERE x.indrelid = t.oid AND x.indisvalid AND x.indimmediate
      AND CASE t.relreplident WHEN 'd' THEN x.indisprimary WHEN 'i' THEN x.indisreplident END
  ) AS has_replica_identity,
  EXISTS (
    SELECT FROM pg_catalog.pg_publication p JOIN pg_catalog.pg_publication_tables member USING (pubname)
    WHERE (p.pubupdate OR p.pubdelete) AND member.schemaname = t.nspname AND member.tablename = t.relname
  ) AS is_published,
  (SELECT s.relname::text FROM pg_catalog.pg_depend d
   JOIN pg_catalog.pg_class s ON s.oid = d.objid AND s.relkind = 'S'
   JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid AND a.attnum = d.refobjsubid AND a.attname = 'id'
   WHERE d.classid = 'pg_catalog.pg_class'::regclass AND d.refclassid = d.classid AND d.refobjid = t.oid
   LIMIT 1) AS sequence
FROM label_table t, whole_row
