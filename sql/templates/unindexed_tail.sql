-- Whether the last page of a label's table has a row that its index on ids lacks.
SELECT EXISTS (
  SELECT FROM ONLY {{table}} last
  WHERE last.ctid = ANY (ARRAY(
      SELECT format('(%s,%s)', greatest(pg_relation_size($1::regclass) / current_setting('block_size')::integer - 1, 0), item)::tid
      FROM generate_series(1, 300) item))
    AND last.ctid <> ALL (ARRAY(SELECT same.ctid FROM ONLY {{table}} same WHERE same.id OPERATOR(ag_catalog.=) last.id)))
