-- Locks every edge of the given vertices, and says whether they have any.
-- In id order, or two deletes that share edges could deadlock.
CREATE OR REPLACE FUNCTION {{lock_edges}}(vertex_ids ag_catalog.graphid[]) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off
AS $lock_edges$
#variable_conflict use_variable
BEGIN
  PERFORM FROM {{edges}} e
  WHERE e.start_id OPERATOR(ag_catalog.=) ANY (vertex_ids) OR e.end_id OPERATOR(ag_catalog.=) ANY (vertex_ids)
  ORDER BY e.id FOR UPDATE;
  RETURN FOUND;
END $lock_edges$;

CREATE OR REPLACE FUNCTION {{lock_edges_by_key}}(labels integer[], keys text[], wait_ms integer) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '30s'
AS $lock_edges_by_key$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
BEGIN
  RETURN {{lock_edges}}(graph_once.find_vertices({{graph_name}}, labels, keys));
END $lock_edges_by_key$;

-- Deletes every edge of the given vertices, under any label.
-- The caller holds the vertices' claims, so no guarded writer is at work on these edges.
CREATE OR REPLACE FUNCTION {{detach}}(vertex_ids ag_catalog.graphid[], retention_ms bigint, caller text[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off
AS $detach$
#variable_conflict use_variable
DECLARE
  -- Label by label, and about 8 MiB at a time. A loop over a plain query would fetch 50 parts ahead.
  parts NO SCROLL CURSOR FOR
    SELECT home, array_agg(row_id) AS row_ids, array_agg(id) AS ids,
      array_agg(start_id) AS start_ids, array_agg(end_id) AS end_ids, array_agg(properties) AS properties
    FROM (
      SELECT e.tableoid::regclass AS home, e.ctid AS row_id, e.id, e.start_id, e.end_id, e.properties,
        sum(graph_once.full_size(e.properties) + 100) OVER (ORDER BY e.id ROWS UNBOUNDED PRECEDING) >> 23 AS number
      FROM {{edges}} e
      WHERE e.start_id OPERATOR(ag_catalog.=) ANY (vertex_ids) OR e.end_id OPERATOR(ag_catalog.=) ANY (vertex_ids)) sized
    GROUP BY number, home ORDER BY number, home;
  deleted integer;
  triggers_ran boolean;
BEGIN
  IF row_security_active({{edges_name}}::regclass) THEN
    RAISE insufficient_privilege USING MESSAGE = 'a row policy on _ag_label_edge could hide edges of this vertex, which would then dangle';
  END IF;

  -- Leaves the cursor without a fixed name, since a trigger may delete a vertex too.
  parts := NULL;
  -- A further pass takes the edges that triggers changed or added during the one before.
  FOR pass IN 1 .. 100 LOOP
    IF NOT {{lock_edges}}(vertex_ids) THEN RETURN; END IF;
    triggers_ran := false;

    FOR part IN parts LOOP
      IF triggers_ran THEN
        -- Only the rows that they left as they were.
        SELECT e.tableoid::regclass AS home, array_agg(e.ctid) AS row_ids, array_agg(e.id) AS ids,
          array_agg(e.start_id) AS start_ids, array_agg(e.end_id) AS end_ids, array_agg(e.properties) AS properties
        INTO part FROM {{edges}} e WHERE e.tableoid = part.home AND e.ctid = ANY (part.row_ids) GROUP BY e.tableoid;
        CONTINUE WHEN NOT FOUND;
      END IF;
      PERFORM graph_once.record_detached({{graph_id}}, part.ids, part.start_ids, part.end_ids, part.properties, retention_ms);
      -- On the label's own table, so that its statement triggers and policies apply, and no other's publication.
      IF has_table_privilege(part.home, 'DELETE') THEN
        PERFORM graph_once.delete_rows(part.home, part.row_ids, caller);
      ELSE
        DELETE FROM {{edges}} e WHERE e.tableoid = part.home AND e.ctid = ANY (part.row_ids);
        GET DIAGNOSTICS deleted = ROW_COUNT;
        PERFORM graph_once.check_count(deleted, cardinality(part.row_ids));
      END IF;
      IF graph_once.sets_off_writes(part.home) THEN
        triggers_ran := true;
        PERFORM graph_once.check_may_share(part.home);
      END IF;
    END LOOP;
    IF NOT triggers_ran THEN RETURN; END IF;
  END LOOP;
  RAISE triggered_action_exception USING MESSAGE = 'a trigger keeps adding edges to the vertex that is being deleted';
END $detach$;

-- AGE 1.8 caches paths by a counter that moves at a write, not at its commit. This moves it again.
-- It writes nothing, and takes no transaction id.
CREATE OR REPLACE FUNCTION {{refresh}}() RETURNS void LANGUAGE plpgsql AS $refresh$
DECLARE
  loads_age ag_catalog.agtype := '1';
BEGIN
  PERFORM FROM ag_catalog.cypher({{graph_name}}, $$ WITH null AS n SET n.x = 1 $$) AS (nothing ag_catalog.agtype);
END $refresh$;
