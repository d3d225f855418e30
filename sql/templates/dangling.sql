-- The edges that have lost an end, by label, with the first $1 of each. Or else the ids of the lost ends.
WITH lost AS (
  SELECT edge.tableoid AS home, edge.ctid AS row_id, edge.id, edge.start_id AS vertex_id FROM {{edges}} edge
  WHERE NOT EXISTS (SELECT FROM {{vertices}} vertex WHERE vertex.id = edge.start_id)
  UNION ALL
  SELECT edge.tableoid, edge.ctid, edge.id, edge.end_id FROM {{edges}} edge
  WHERE NOT EXISTS (SELECT FROM {{vertices}} vertex WHERE vertex.id = edge.end_id)
)
--# if lost_ends
SELECT DISTINCT vertex_id::text::bigint FROM lost
--# else
SELECT c.relname::text AS label, count(*),
  array_agg('id ' || dangling.id::text ORDER BY dangling.id) FILTER (WHERE place <= $1) AS examples
FROM (
  SELECT home, id, row_number() OVER (PARTITION BY home ORDER BY id) AS place FROM lost GROUP BY home, row_id, id
) dangling
JOIN pg_class c ON c.oid = dangling.home
GROUP BY 1 ORDER BY 1
--# end
