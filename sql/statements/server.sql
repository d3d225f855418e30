-- What the server has, read with no right beyond logging in.
SELECT
  (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'age') AS age_version,
  (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_catalog.pg_namespace WHERE nspname = 'ag_catalog') AS may_use_age,
  current_setting('is_superuser')::boolean AS is_superuser,
  current_setting('default_transaction_isolation') LIKE 'read %' AS defaults_to_read_committed,
  EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'graph_once' AND tablename = 'migrations') AS has_schema
