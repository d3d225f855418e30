-- The edges that have lost an end, by label. With the flag `remove`, it saves and deletes them.
WITH dangling AS (
  SELECT id FROM {{edges}} e WHERE NOT EXISTS (SELECT FROM {{vertices}} WHERE id = e.start_id)
  UNION
  SELECT id FROM {{edges}} e WHERE NOT EXISTS (SELECT FROM {{vertices}} WHERE id = e.end_id)
), found AS (
--# if remove
  DELETE FROM {{edges}} WHERE id IN (SELECT id FROM dangling) RETURNING *, tableoid AS home
), saved AS (
  SELECT graph_once.save_copies({{graph_name}}, ARRAY(
    SELECT ROW(id, NULL, NULL, home, NULL, NULL, properties, start_id, end_id, NULL, NULL)::graph_once.copy FROM found))
--# else
  SELECT id, tableoid AS home FROM {{edges}} WHERE id IN (SELECT id FROM dangling)
--# end
)
SELECT c.relname::text AS label, count(*), array_agg('id ' || e.id::text ORDER BY e.id) FILTER (WHERE place <= $1) AS examples
FROM (SELECT id, home, row_number() OVER (PARTITION BY home ORDER BY id) AS place FROM found) e JOIN pg_class c ON c.oid = e.home
--# if remove
CROSS JOIN saved
--# end
GROUP BY 1 ORDER BY 1
