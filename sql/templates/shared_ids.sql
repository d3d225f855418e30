-- The ids that several rows of a label have, the first $1 of each kind described.
WITH keyed AS NOT MATERIALIZED (
{{keyed_rows}}
), repeated AS MATERIALIZED (
  SELECT id FROM keyed GROUP BY id HAVING count(*) > 1
), shared AS MATERIALIZED (
  -- Rows with no usable key are copies only if they are alike in every property.
  SELECT id, count(*) AS row_count,
    count(DISTINCT (ends, CASE WHEN is_usable THEN key ELSE sha256(agtype_send(properties))::text END)) AS entities,
    (array_agg(concat_ws(' ', nullif(key, ''), 'at ctid', row_id) ORDER BY row_id))[:5] AS places
  FROM keyed JOIN repeated USING (id)
  WHERE EXISTS (SELECT FROM repeated)
  GROUP BY id
), ambiguous AS (
--# if edge
  SELECT id FROM shared WHERE false
--# else
  SELECT id FROM shared WHERE entities > 1
  INTERSECT
  SELECT unnest(ARRAY[edge.start_id, edge.end_id]) FROM {{edges}} edge
  WHERE EXISTS (SELECT FROM shared WHERE entities > 1)
--# end
)
SELECT shared.id::text::bigint AS id, row_count, entities, ambiguous.id IS NOT NULL AS is_ambiguous,
  CASE WHEN row_number() OVER (PARTITION BY ambiguous.id IS NULL ORDER BY shared.id) <= $1
    THEN format('id %s: %s', shared.id, array_to_string(places, ', ')) END AS example
FROM shared LEFT JOIN ambiguous ON ambiguous.id = shared.id
ORDER BY shared.id
