-- The highest number that one of a label's ids has taken from its sequence, or should have.
WITH label AS MATERIALIZED (
  SELECT _graphid(id, 1) AS first_id, _graphid(id, 281474976710655) AS last_id
  FROM (SELECT _label_id($1::name, $2::name)::integer AS id) found
), used AS (
  SELECT stored.id FROM ONLY {{table}} stored
--# if with_edge_ends
  UNION ALL SELECT edge.start_id FROM {{edges}} edge
  UNION ALL SELECT edge.end_id FROM {{edges}} edge
--# end
)
SELECT coalesce((
  SELECT used.id FROM used
  WHERE used.id BETWEEN (SELECT first_id FROM label) AND (SELECT last_id FROM label)
  ORDER BY used.id DESC LIMIT 1)::text::bigint & 281474976710655, 0)
