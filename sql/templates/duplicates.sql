-- The keys of a label that name several entities: the oldest id of each, and the first $1 described.
WITH duplicated AS (
  SELECT min(id::text::bigint) AS oldest, count(*) AS copies FROM ONLY {{table}}
  GROUP BY {{key_columns}} HAVING count(*) > 1 AND ROW({{key_columns}}) IS NOT NULL
), listed AS (
  SELECT oldest::text::graphid AS id, copies FROM duplicated ORDER BY copies DESC, oldest LIMIT $1
)
SELECT
  ARRAY(SELECT oldest FROM duplicated ORDER BY oldest) AS ids,
  (SELECT coalesce(sum(copies), 0)::bigint FROM duplicated) AS copies,
  ARRAY(
--# if edge
    SELECT concat_ws(' ', start_id, '->', end_id, {{key_text}}, '(' || copies || ' copies)')
--# else
    SELECT concat_ws(' ', {{key_text}}, '(' || copies || ' copies)')
--# end
    FROM ONLY {{table}} t JOIN listed USING (id) ORDER BY copies DESC, id) AS examples
