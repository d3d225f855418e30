-- The one list of what a role needs, and the statements that would bring a role in line with it.
-- $1 is the role, or null for the current one. $2 are its purposes, as src/schema/rights.rs names them.
-- $3 are the graphs that it writes to. Null means those that it may use, or all if there is none.
-- `may_run` says whether the current role can run a statement.
WITH listed (purposes, relations, privileges, columns) AS (VALUES
  ('{write, publish, consume}'::text[], '{migrations, graphs, labels, live_graphs, live_labels}'::text[],
    '{SELECT}'::text[], NULL::text[]),
  ('{write}', '{claims}', '{SELECT, INSERT, UPDATE}', NULL),
  ('{write}', '{receipts, former_ids, snapshots, snapshot_listings, snapshot_mentions}',
    '{SELECT, INSERT, UPDATE, DELETE}', NULL),
  ('{write, publish, consume}', '{sweeps}', '{SELECT, UPDATE}', NULL),
  ('{advance_cursors}', '{stream_cursors}', '{SELECT, INSERT, UPDATE, DELETE}', NULL),
  ('{emit_changes, publish, consume}', '{topics, partitions}', '{SELECT}', NULL),
  ('{emit_changes, publish}', '{messages, arrivals}', '{INSERT}', NULL),
  -- Whichever side comes first makes the topic.
  ('{publish, consume}', '{topics, partitions}', '{INSERT}', NULL),
  -- Enough to know a repeat, and no payload.
  ('{publish}', '{messages}', '{SELECT}', '{key, fingerprint}'),
  ('{consume}', '{messages}', '{SELECT}', NULL),
  ('{consume}', '{partitions}', '{UPDATE}', NULL),
  ('{consume}', '{arrivals}', '{SELECT, DELETE}', NULL),
  ('{consume}', '{runs}', '{SELECT, INSERT}', NULL),
  ('{consume}', '{subscriptions, consumers, cursors, dead_letters}', '{SELECT, INSERT, UPDATE, DELETE}', NULL)
), listed_for_labels (relkind, kind, privileges) AS (VALUES
  ('r'::"char", 'TABLE', '{SELECT, INSERT, UPDATE, DELETE}'::text[]),
  ('S', 'SEQUENCE', '{USAGE}')
), who AS (
  SELECT coalesce($1::name, current_user) AS name
), all_graphs AS (
  SELECT oid, nspname, nspowner FROM pg_catalog.pg_namespace n
  WHERE EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = '_ag_label_vertex')
), graphs AS (
  SELECT oid, nspname, nspowner FROM who, all_graphs
  WHERE coalesce(nspname::text = ANY ($3), has_schema_privilege(name, oid, 'USAGE')
    OR NOT EXISTS (SELECT FROM all_graphs other WHERE has_schema_privilege(name, other.oid, 'USAGE')))
), schemas AS (
  SELECT oid, nspname, nspowner FROM pg_catalog.pg_namespace WHERE nspname IN ('ag_catalog', 'graph_once')
  UNION ALL SELECT oid, nspname, nspowner FROM graphs
), bypasses AS (
  -- A parent table is a way around its children's row policies.
  SELECT inhparent AS oid FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class child ON child.oid = inhrelid
  WHERE child.relrowsecurity
), needed AS (
  SELECT s.oid AS schema, s.nspname, c.oid, c.relname, 'TABLE' AS kind, unnest(privileges) AS privilege, columns
  FROM listed, schemas s JOIN pg_catalog.pg_class c ON c.relnamespace = s.oid
  WHERE purposes && $2 AND s.nspname = 'graph_once' AND c.relname::text = ANY (relations)
  UNION
  SELECT g.oid, g.nspname, c.oid, c.relname, kind, unnest(privileges), NULL
  FROM graphs g JOIN pg_catalog.pg_class c ON c.relnamespace = g.oid JOIN listed_for_labels USING (relkind)
  -- Markers are never drawn from.
  WHERE c.relname NOT LIKE 'graph_once:%' AND c.relname <> '_label_id_seq' AND c.oid NOT IN (SELECT oid FROM bypasses)
), lacking AS (
  SELECT nspname, relname, kind,
    string_agg(concat(privilege, ' (' || array_to_string(columns, ', ') || ')'), ', ' ORDER BY privilege, columns) AS privileges,
    has_schema_privilege(schema, 'USAGE') AND CASE kind
      WHEN 'SEQUENCE' THEN has_sequence_privilege(oid, privilege || ' WITH GRANT OPTION')
      ELSE has_table_privilege(oid, privilege || ' WITH GRANT OPTION') END AS may_run
  FROM who, needed
  WHERE NOT CASE
    WHEN kind = 'SEQUENCE' THEN has_sequence_privilege(name, oid, privilege)
    WHEN columns IS NULL THEN has_table_privilege(name, oid, privilege)
    ELSE (SELECT bool_and(has_column_privilege(name, oid, one, privilege)) FROM unnest(columns) one) END
  GROUP BY nspname, relname, kind, may_run
), statements (step, statement, may_run) AS (
  SELECT 1, format('GRANT USAGE ON SCHEMA %I TO %I;', nspname, name), has_schema_privilege(oid, 'USAGE WITH GRANT OPTION')
  FROM who, schemas WHERE NOT has_schema_privilege(name, oid, 'USAGE')
  UNION ALL
  SELECT 2, format('GRANT %s ON %s %s TO %I;', privileges, kind,
    string_agg(format('%I.%I', nspname, relname), ', ' ORDER BY relname), name), may_run
  FROM who, lacking GROUP BY name, nspname, kind, privileges, may_run
  UNION ALL
  -- Everybody has these, unless the owner's default privileges say otherwise.
  SELECT 2, format('GRANT EXECUTE ON %s TO %I;', CASE nspname WHEN 'graph_once' THEN 'ALL FUNCTIONS IN SCHEMA graph_once'
      -- By name, since a graph's schema may also hold functions of the owner's.
      ELSE 'FUNCTION ' || string_agg(format('%I.%I', nspname, proname), ', ' ORDER BY proname) END, name),
    bool_and(has_function_privilege(p.oid, 'EXECUTE WITH GRANT OPTION'))
  FROM who, schemas s JOIN pg_catalog.pg_proc p ON p.pronamespace = s.oid
  WHERE (nspname = 'graph_once' OR proname LIKE 'graph_once:%') AND NOT has_function_privilege(name, p.oid, 'EXECUTE')
  GROUP BY nspname, name
  UNION ALL
  -- For those of a later release. In a graph's schema, install.sql passes the right on.
  SELECT 3, format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA graph_once GRANT EXECUTE ON FUNCTIONS TO %I;',
    pg_get_userbyid(nspowner), name), pg_has_role(nspowner, 'USAGE')
  FROM who, schemas s
  WHERE 'write_later_labels' = ANY ($2) AND nspname = 'graph_once' AND EXISTS (
    SELECT FROM pg_catalog.pg_default_acl, aclexplode(defaclacl)
    WHERE (defaclrole, defaclobjtype) = (nspowner, 'f') AND defaclnamespace IN (0, s.oid)
    HAVING bool_or(defaclnamespace = 0) AND NOT bool_or(grantee = 0 OR pg_get_userbyid(grantee) = name))
  UNION ALL
  -- For the labels that a graph's owner makes. inherited_rights.sql passes these on to those of other roles.
  SELECT 3, format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I GRANT %s ON %sS TO %I;',
    pg_get_userbyid(nspowner), nspname, array_to_string(privileges, ', '), kind, name), pg_has_role(nspowner, 'USAGE')
  FROM who, graphs g, listed_for_labels
  WHERE 'write_later_labels' = ANY ($2) AND NOT privileges <@ ARRAY(
    SELECT privilege_type FROM pg_catalog.pg_default_acl, aclexplode(defaclacl)
    WHERE (defaclrole, defaclnamespace, defaclobjtype) = (nspowner, g.oid, relkind) AND pg_get_userbyid(grantee) = name)
  UNION ALL
  SELECT 4, format('REVOKE ALL ON TABLE %I.%I FROM %I;', nspname, relname, name), pg_has_role(relowner, 'USAGE')
  FROM who, graphs g JOIN pg_catalog.pg_class c ON c.relnamespace = g.oid
  WHERE 'obey_policies' = ANY ($2) AND c.oid IN (SELECT oid FROM bypasses)
    AND EXISTS (SELECT FROM aclexplode(relacl) WHERE grantee <> relowner AND pg_get_userbyid(grantee) = name)
)
SELECT statement, may_run FROM statements ORDER BY step, statement COLLATE "C"
