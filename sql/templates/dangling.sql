-- The edges that have lost an end, by label. With the flag `remove`, it saves and deletes them.
WITH dangling AS (
  SELECT id FROM {{edges}} e WHERE NOT EXISTS (SELECT FROM {{vertices}} WHERE id = e.start_id)
  UNION
  SELECT id FROM {{edges}} e WHERE NOT EXISTS (SELECT FROM {{vertices}} WHERE id = e.end_id)
), found AS (
--# if remove
  DELETE FROM {{edges}} WHERE id IN (SELECT id FROM dangling) RETURNING *, tableoid AS home
), saved AS (
  INSERT INTO graph_once.repairs (graph, label, action, entity, start_id, end_id, properties)
  SELECT {{graph_name}}, c.relname, 'dangling', e.id::text::bigint, e.start_id::text::bigint, e.end_id::text::bigint, e.properties
  FROM found e JOIN pg_class c ON c.oid = e.home
--# else
  SELECT id, tableoid AS home FROM {{edges}} WHERE id IN (SELECT id FROM dangling)
--# end
)
SELECT c.relname::text AS label, count(*), (array_agg('id ' || e.id::text ORDER BY e.id))[:$1] AS examples
FROM found e JOIN pg_class c ON c.oid = e.home GROUP BY 1 ORDER BY 1
