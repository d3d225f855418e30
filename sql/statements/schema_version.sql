-- The last migration, and the last that locks out the releases before it. By way of JSON, since
-- `is_breaking` itself came with a migration.
SELECT coalesce(max(version), 0) AS latest,
  coalesce(max(version) FILTER (WHERE (to_jsonb(m) ->> 'is_breaking')::boolean IS NOT FALSE), 0) AS breaking
FROM graph_once.migrations m
