-- The statements that name a graph: on the parent table of all its edges, and in Cypher.

-- Locks every edge of the given vertices, and says whether they have any.
-- In id order, or two deletes that share edges could deadlock. An order on the bare id would tempt the planner
-- to walk that index, where a label's edges have few distinct ends.
CREATE OR REPLACE FUNCTION {{lock_edges}}(vertex_ids ag_catalog.graphid[]) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $lock_edges$
#variable_conflict use_variable
BEGIN
  PERFORM FROM {{edges}} e
  WHERE e.start_id OPERATOR(ag_catalog.=) ANY (vertex_ids) OR e.end_id OPERATOR(ag_catalog.=) ANY (vertex_ids)
  ORDER BY graph_once.to_bigint(e.id) FOR UPDATE;
  RETURN FOUND;
END $lock_edges$;

-- The same edges in parts of one label and about 8 MiB.
-- As a cursor, since a loop over a query fetches 50 ahead.
CREATE OR REPLACE FUNCTION {{open_edges}}(vertex_ids ag_catalog.graphid[]) RETURNS refcursor
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $open_edges$
#variable_conflict use_variable
DECLARE
  parts refcursor;
BEGIN
  OPEN parts NO SCROLL FOR
    SELECT home, array_agg(edge)
    FROM (
      SELECT e.tableoid::regclass AS home,
        ROW(e.ctid, e.id, e.start_id, e.end_id, e.properties, NULL)::graph_once.stored_row AS edge,
        sum(graph_once.full_size(e.properties) + 100) OVER (
          ORDER BY graph_once.to_bigint(e.id) ROWS UNBOUNDED PRECEDING) >> 23 AS part
      FROM {{edges}} e
      WHERE e.start_id OPERATOR(ag_catalog.=) ANY (vertex_ids)
        OR e.end_id OPERATOR(ag_catalog.=) ANY (vertex_ids)) sized
    GROUP BY part, home ORDER BY part, home;
  RETURN parts;
END $open_edges$;

-- Updates an entity of any label in Cypher, and gives its id. See label/apply.sql.
CREATE OR REPLACE FUNCTION {{update_by_cypher}}(label text, id ag_catalog.graphid,
  start_id ag_catalog.graphid, end_id ag_catalog.graphid, properties ag_catalog.agtype)
RETURNS ag_catalog.graphid LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp AS $update$
DECLARE
  arguments agtype := agtype_build_map('p', properties, 'x',
    graph_once.cypher_entity(label, id, start_id, end_id));
BEGIN
  PERFORM FROM cypher({{graph_name}}, $$ WITH $x AS x, $p AS p SET x = p $$, arguments) AS (nothing agtype);
  RETURN id;
END $update$;

-- AGE 1.8 caches paths by a counter that moves at a write, not at its commit. This moves it again.
-- It writes nothing, and takes no transaction id.
-- To spare a call, it also tells a caller who `may_replace` the connection whether to do so.
CREATE OR REPLACE FUNCTION {{refresh_paths}}(may_replace boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql AS $refresh$
DECLARE
  loads_age ag_catalog.agtype := '1';
BEGIN
  PERFORM FROM ag_catalog.cypher({{graph_name}}, $$ WITH null AS n
    SET n.x = 1 $$) AS (nothing ag_catalog.agtype);
  RETURN CASE WHEN may_replace THEN graph_once.give_up_if_worn() END;
END $refresh$;
