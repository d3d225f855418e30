-- The edges of a label that come to have one key, once each vertex in $1 is merged into its match in $2.
WITH keyed AS NOT MATERIALIZED (
{{keyed_rows}}
), copies AS (
  SELECT DISTINCT ON (sent.id) id::text::graphid AS id, kept::text::graphid AS kept FROM unnest($1, $2) sent (id, kept)
), moved AS (
  SELECT edge.ends AS old_ends, edge.key, edge.is_usable,
    coalesce(at_start.kept, edge.start_id) AS start_id, coalesce(at_end.kept, edge.end_id) AS end_id
  FROM keyed edge
  LEFT JOIN copies at_start ON at_start.id = edge.start_id
  LEFT JOIN copies at_end ON at_end.id = edge.end_id
  WHERE at_start.id IS NOT NULL OR at_end.id IS NOT NULL
), met AS (
  SELECT is_usable, count(DISTINCT old_ends) - 1 AS surplus
  FROM moved WHERE key IS NOT NULL GROUP BY {{ends}}, key, is_usable
)
SELECT coalesce(sum(surplus) FILTER (WHERE is_usable), 0)::bigint AS merged,
  coalesce(bool_or(surplus > 0 AND NOT is_usable), false) AS has_equal_unusable_keys
FROM met
