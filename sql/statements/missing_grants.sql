-- The GRANTs that role $1, or else the current one, needs to write to every graph and lacks.
-- guides/operations.md lists the same.
WITH who AS (
  SELECT coalesce($1::name, current_user) AS name
), schemas AS (
  SELECT oid, nspname FROM pg_catalog.pg_namespace n
  WHERE nspname IN ('ag_catalog', 'graph_once')
    OR EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = '_ag_label_vertex')
), needed AS (
  SELECT c.oid, s.nspname, c.relname, c.relkind = 'S' AS is_sequence, CASE
    WHEN s.nspname = 'ag_catalog' THEN NULL
    WHEN s.nspname = 'graph_once' THEN CASE
      WHEN c.relname IN ('migrations', 'graphs', 'labels', 'live_graphs', 'live_labels') THEN '{SELECT}'
      WHEN c.relname = 'claims' THEN '{SELECT, INSERT, UPDATE}'
      WHEN c.relname = 'receipts' THEN '{SELECT, INSERT, UPDATE, DELETE}'
      WHEN c.relname = 'sweeps' THEN '{SELECT, UPDATE}'
      -- $2 says that some label publishes change events.
      WHEN $2 AND c.relname IN ('topics', 'partitions') THEN '{SELECT}'
      WHEN $2 AND c.relname IN ('messages', 'arrivals') THEN '{INSERT}'::text[] END
    -- Markers are never drawn from.
    WHEN c.relkind = 'S' AND c.relname NOT LIKE 'graph_once:%' AND c.relname <> '_label_id_seq' THEN '{USAGE}'
    -- A parent table would be a way around its children's row policies.
    WHEN c.relkind = 'r' AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_inherits i JOIN pg_catalog.pg_class child ON child.oid = i.inhrelid
      WHERE i.inhparent = c.oid AND child.relrowsecurity) THEN '{SELECT, INSERT, UPDATE, DELETE}' END AS rights
  FROM schemas s JOIN pg_catalog.pg_class c ON c.relnamespace = s.oid
), lacking AS (
  SELECT nspname, relname, is_sequence, string_agg(wanted, ', ' ORDER BY place) AS rights
  FROM who, needed, unnest(rights) WITH ORDINALITY listed (wanted, place)
  WHERE NOT CASE WHEN is_sequence THEN has_sequence_privilege(name, oid, wanted) ELSE has_table_privilege(name, oid, wanted) END
  GROUP BY nspname, relname, is_sequence
)
SELECT format('GRANT USAGE ON SCHEMA %I TO %I;', nspname, name)
FROM who, schemas WHERE NOT has_schema_privilege(name, oid, 'USAGE')
UNION ALL
SELECT format('GRANT %s ON %s %s TO %I;', rights, CASE WHEN is_sequence THEN 'SEQUENCE' ELSE 'TABLE' END,
  string_agg(format('%I.%I', nspname, relname), ', ' ORDER BY relname), name)
FROM who, lacking GROUP BY name, nspname, is_sequence, rights
