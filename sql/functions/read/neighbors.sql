-- Reading the edges of some vertices, with the vertices at their other ends. It sees one moment.

-- Where to look for a vertex in a label's edges. An undirected one may have it at either end.
CREATE OR REPLACE FUNCTION graph_once.sides_of(declared graph_once.labels, sides graph_once.id_column[])
RETURNS graph_once.id_column[] LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE declared.shape WHEN 'undirected edge' THEN '{start_id, end_id}' ELSE sides END
$$;

-- The label's edges that have one of the vertices at one of `sides`: all, or at least `most` for each vertex.
CREATE OR REPLACE FUNCTION graph_once.edges_at(
  label graph_once.label, sides graph_once.id_column[], ids ag_catalog.graphid[], most bigint)
RETURNS SETOF graph_once.stored_row LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
  -- A bitmap would take in all of a hub's edges before it gave the first.
  RETURN QUERY EXECUTE format(
    'SELECT DISTINCT ON (e.ctid) e.*, NULL::graph_once.obstacle FROM unnest($1) wanted (id), LATERAL (%s) e', (
      SELECT string_agg(format('(SELECT t.ctid, t.id, t.start_id, t.end_id, t.properties FROM ONLY %s t '
        'WHERE t.%s OPERATOR(ag_catalog.=) wanted.id LIMIT $2)', label.home, side), ' UNION ALL ')
      FROM unnest(sides) side))
  USING ids, most;
  PERFORM graph_once.check_not_rewritten(label.home);
END $$;

-- The same under some labels, or with none under every declared one. An edge comes once for each of the
-- vertices that it is found at, with the `other` end.
CREATE OR REPLACE FUNCTION graph_once.edges_under(graph_name text, graph_id uuid, label_ids integer[],
  sides graph_once.id_column[], ids ag_catalog.graphid[], most bigint)
RETURNS TABLE (own ag_catalog.graphid, other ag_catalog.graphid, label_name text, edge graph_once.stored_row)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  label_id integer;
  label graph_once.label;
  own_sides graph_once.id_column[];
  is_limited boolean;
BEGIN
  FOR label_id IN
    SELECT unnest(label_ids)
    UNION SELECT l.id FROM graph_once.labels l WHERE cardinality(label_ids) = 0
      AND l.graph = graph_id AND l.shape <> 'vertex' AND graph_once.is_alive(graph_name, l.id)
    ORDER BY 1
  LOOP
    label := graph_once.open_label(graph_name, label_id, will_write => false);
    own_sides := graph_once.sides_of(graph_once.declaration(label_id), sides);
    -- Under a policy only `rows_by_id` can use an index.
    is_limited := most IS NOT NULL AND NOT label.binds_caller;
    RETURN QUERY
    SELECT ends.own, ends.other, label.name, e
    FROM (
      SELECT e FROM graph_once.edges_at(label, own_sides, ids, most) e WHERE is_limited
      UNION ALL SELECT e FROM graph_once.rows_by_id(label, own_sides, ids) e WHERE NOT is_limited) found,
      LATERAL (
        SELECT (e).start_id, (e).end_id WHERE 'start_id' = ANY (own_sides)
        UNION ALL SELECT (e).end_id, (e).start_id WHERE 'end_id' = ANY (own_sides)
          AND ((e).start_id OPERATOR(ag_catalog.<>) (e).end_id OR own_sides = '{end_id}')) ends (own, other);
  END LOOP;
END $$;

-- The edges of each vertex in turn, by their ids, and at most `most` of them. Vertices of one label must be
-- adjacent. A duplicated key gives only a row that says so.
CREATE OR REPLACE FUNCTION graph_once.read_neighbors(graph text, vertices graph_once.key[], label_ids integer[],
  sides graph_once.id_column[], most bigint, keys_only boolean)
RETURNS TABLE (place integer, is_duplicated boolean, id bigint, label text, start_id bigint, end_id bigint,
  properties text, neighbor_id bigint, neighbor_label text, neighbor_properties text)
LANGUAGE plpgsql STABLE
SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off SET extra_float_digits = 3
AS $$
DECLARE
  rows graph_once.stored_row[] := graph_once.find_vertices(graph, vertices);
  graph_id uuid := (graph_once.declaration(vertices[1].label)).graph;
BEGIN
  FOR n IN 1 .. cardinality(rows) LOOP
    CONTINUE WHEN rows[n].obstacle IS DISTINCT FROM 'duplicated';
    place := n;
    is_duplicated := true;
    RETURN NEXT;
    RETURN;
  END LOOP;
  RETURN QUERY
  WITH edges AS (
    SELECT * FROM (
      SELECT v.ordinality::integer AS n, e.other, e.label_name, e.edge,
        row_number() OVER (PARTITION BY v.ordinality ORDER BY (e.edge).id) AS rank
      FROM graph_once.edges_under(graph, graph_id, label_ids, sides,
        ARRAY(SELECT DISTINCT r.id FROM unnest(rows) r WHERE r.id IS NOT NULL), most) e
      JOIN unnest(rows) WITH ORDINALITY v ON v.id OPERATOR(ag_catalog.=) e.own) ranked
    WHERE most IS NULL OR rank <= most)
  SELECT e.n, false, graph_once.to_bigint((e.edge).id), e.label_name,
    graph_once.to_bigint((e.edge).start_id), graph_once.to_bigint((e.edge).end_id),
    textin(ag_catalog.agtype_out((e.edge).properties)), graph_once.to_bigint(v.id), v.label_name,
    textin(ag_catalog.agtype_out(CASE WHEN NOT keys_only THEN v.properties
      WHEN v.id IS NOT NULL THEN coalesce(graph_once.key_only(v.properties, v.key_names), '{}') END))
  FROM edges e
  LEFT JOIN graph_once.vertices_by_id(graph_id, ARRAY(SELECT DISTINCT other FROM edges)) v
    ON v.id OPERATOR(ag_catalog.=) e.other
  ORDER BY e.n, e.rank;
END $$;
