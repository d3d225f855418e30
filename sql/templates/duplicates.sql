-- The keys of a label that several rows have, the first $1 described. Only a usable one is a duplicate.
WITH keyed AS NOT MATERIALIZED (
{{keyed_rows}}
), repeated AS MATERIALIZED (
  SELECT ends, key FROM keyed WHERE key IS NOT NULL GROUP BY ends, key HAVING count(*) > 1
), copies AS (
  SELECT bool_and(is_usable) AS is_usable, array_agg(id::text::bigint ORDER BY id) AS ids,
--# if edge
    concat_ws(' ', min(start_id::text || ' -> ' || end_id::text), nullif(key, '')) AS name
--# else
    key AS name
--# end
  FROM keyed JOIN repeated USING (ends, key)
  WHERE EXISTS (SELECT FROM repeated)
  GROUP BY ends, key
)
SELECT is_usable, ids,
  CASE WHEN row_number() OVER worst_first <= $1 THEN format('%s (%s copies)', name, cardinality(ids)) END AS example
FROM copies
WINDOW worst_first AS (ORDER BY is_usable DESC, cardinality(ids) DESC, ids[1])
ORDER BY row_number() OVER worst_first
