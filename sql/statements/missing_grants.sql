-- The GRANTs that role $1, or else the current one, needs to write to every graph and lacks.
WITH who AS (
  SELECT coalesce($1::name, current_user) AS name
), schemas AS (
  SELECT oid, nspname FROM pg_catalog.pg_namespace n
  WHERE nspname IN ('ag_catalog', 'graph_once')
    OR EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = '_ag_label_vertex')
), needed AS (
  SELECT c.oid, s.nspname, c.relname, c.relkind = 'S' AS is_sequence, CASE
    WHEN c.relkind = 'S' THEN ARRAY['USAGE']
    WHEN c.relkind = 'v' OR (s.nspname = 'graph_once' AND c.relname = 'migrations') THEN ARRAY['SELECT']
    ELSE ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE'] END AS rights
  FROM schemas s JOIN pg_catalog.pg_class c ON c.relnamespace = s.oid
  WHERE CASE
    WHEN s.nspname = 'ag_catalog' OR c.relispartition THEN false
    -- Markers are never drawn from, and an identity column needs no right on its sequence.
    WHEN c.relkind = 'S' THEN c.relname NOT LIKE 'graph_once:%' AND c.relname <> '_label_id_seq'
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'i')
    WHEN s.nspname = 'graph_once' THEN c.relkind IN ('r', 'p', 'v') AND c.relname <> 'repairs'
    ELSE c.relkind = 'r' END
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
