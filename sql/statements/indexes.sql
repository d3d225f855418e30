-- The indexes of table $1, each with a condition and an order under which a query reads all of it.
SELECT i.relname::text AS name, x.indisvalid AS is_valid, x.indisexclusion AS is_exclusion,
  coalesce(pg_catalog.pg_get_expr(x.indpred, x.indrelid), 'true') AS predicate,
  CASE
    WHEN m.amname = 'gin' AND pg_catalog.pg_get_indexdef(x.indexrelid, 1, false) = 'properties'
      THEN 'AND properties OPERATOR(ag_catalog.@>) ''{}''::ag_catalog.agtype'
    WHEN m.amname = 'btree' AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_opclass class WHERE class.oid = ANY (x.indclass) AND NOT class.opcdefault)
    THEN 'ORDER BY ' || (
      SELECT string_agg(
        -- The planner drops the CASE. Without it, ORDER BY would refuse an index on a constant.
        concat('CASE WHEN true THEN ', pg_catalog.pg_get_indexdef(x.indexrelid, n + 1, false), ' END',
          ' COLLATE ' || nullif(x.indcollation[n], 0)::regcollation::text,
          CASE WHEN x.indoption[n] & 1 > 0 THEN ' DESC' END,
          CASE WHEN x.indoption[n] & 2 > 0 THEN ' NULLS FIRST' ELSE ' NULLS LAST' END),
        ', ' ORDER BY n)
      FROM generate_series(0, x.indnkeyatts - 1) n)
  END AS full_scan
FROM pg_catalog.pg_index x
JOIN pg_catalog.pg_class i ON i.oid = x.indexrelid
JOIN pg_catalog.pg_am m ON m.oid = i.relam
WHERE x.indrelid = $1::regclass
ORDER BY 1
