-- Every label table of every graph, or of graph $1, from catalogs that a plain role may read.
-- AGE's two parent tables are among them.
SELECT n.nspname::text AS graph, c.relname::text AS label, c.oid = parent.oid AS is_parent,
  parent.relname = '_ag_label_edge' AS is_edge,
  EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = 'age_invalidate_graph_cache')
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgname = '_age_cache_invalidate') AS lacks_trigger,
  EXISTS (
    SELECT FROM pg_catalog.pg_index x JOIN pg_catalog.pg_opclass class ON class.oid = x.indclass[0]
    WHERE x.indrelid = c.oid AND class.opcname = 'gin_agtype_ops'
      AND x.indisvalid AND x.indexprs IS NULL AND x.indpred IS NULL) AS has_match_index,
  ARRAY(
    SELECT i.relname::text FROM pg_catalog.pg_index x JOIN pg_catalog.pg_class i ON i.oid = x.indexrelid
    WHERE x.indrelid = c.oid AND NOT x.indisvalid ORDER BY 1) AS invalid_indexes,
  -- Those whose operator class has `>` in the place of `>=`, which is strategy 4.
  ARRAY(
    SELECT DISTINCT i.relname::text FROM pg_catalog.pg_index x JOIN pg_catalog.pg_class i ON i.oid = x.indexrelid
    JOIN pg_catalog.pg_opclass class ON class.oid = ANY (x.indclass) AND class.opcname = 'agtype_ops_btree'
    JOIN pg_catalog.pg_amop member ON member.amopfamily = class.opcfamily AND member.amopstrategy = 4
    JOIN pg_catalog.pg_operator o ON o.oid = member.amopopr AND o.oprname = '>'
    WHERE x.indrelid = c.oid ORDER BY 1) AS agtype_indexes
FROM pg_catalog.pg_class parent JOIN pg_catalog.pg_namespace n ON n.oid = parent.relnamespace,
  LATERAL (SELECT parent.oid UNION ALL SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = parent.oid) member
JOIN pg_catalog.pg_class c ON c.oid = member.oid
WHERE parent.relname IN ('_ag_label_vertex', '_ag_label_edge') AND ($1 IS NULL OR n.nspname::text = $1)
ORDER BY graph, is_edge, label
