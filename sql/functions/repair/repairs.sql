-- The three repairs of rows. For the reason in merging.sql, they have no SET clause.

-- Merges those of the entities that have the same key. No other row may have one of their ids.
CREATE OR REPLACE FUNCTION graph_once.merge_keys(graph_name text, home regclass, ids ag_catalog.graphid[],
  OUT merged_here bigint, OUT merged_edges bigint, OUT moved_edges bigint)
LANGUAGE plpgsql AS $$
DECLARE
  removed_ids ag_catalog.graphid[];
  kept_ids ag_catalog.graphid[];
BEGIN
  -- Edges first, or the owner's foreign keys would refuse the removal of their ends, or delete them too.
  IF NOT graph_once.holds_edges(home) THEN
    SELECT array_agg(p.id), array_agg(p.kept_id) INTO removed_ids, kept_ids
    FROM graph_once.plan_merges(home, graph_once.lock_copies_of(home, ids), false) p
    WHERE p.action = 'merged';
    SELECT sum(done.merged), sum(done.moved) INTO merged_edges, moved_edges
    FROM graph_once.lock_edges_at(graph_name, removed_ids || kept_ids) edges,
      graph_once.merge_copies(edges.home, edges.row_ids, false, removed_ids, kept_ids) done;
  END IF;
  -- Found again, since a trigger on the edges may have updated them.
  merged_here := (graph_once.merge_copies(home, graph_once.lock_copies_of(home, ids), false)).merged;
END $$;

-- Merges the copies among the rows that share one of `ids`. Then all but the first of the rest
-- get new ids, unless edges end at theirs: those could belong to any of them.
CREATE OR REPLACE FUNCTION graph_once.separate_ids(graph_name text, home regclass, ids ag_catalog.graphid[],
  OUT merged_here bigint, OUT renumbered bigint)
LANGUAGE plpgsql AS $$
DECLARE
  row_ids tid[] := graph_once.lock_copies_of(home, ids);
  due record;
  changes graph_once.change[];
BEGIN
  merged_here := (graph_once.merge_copies(home, row_ids, true)).merged;
  renumbered := 0;
  IF NOT graph_once.holds_edges(home) THEN
    ids := graph_once.absent_ids(format('%I._ag_label_edge', graph_name), '{start_id, end_id}', ids);
  END IF;
  FOR due IN
    SELECT array_agg(row_id) AS row_ids, array_agg(id) AS former_ids, array_agg('renumbered'::text) AS actions
    FROM (
      SELECT row_id, id, (sum(bytes + 200) OVER (ORDER BY row_id))::bigint >> 22 AS part
      FROM (
        SELECT row_id, id, graph_once.full_size(properties) AS bytes,
          row_number() OVER (PARTITION BY id ORDER BY row_id) AS place
        FROM graph_once.read_copies(home, graph_once.lock_copies_of(home, ids))) placed
      WHERE place > 1) surplus
    GROUP BY part
  LOOP
    PERFORM graph_once.save_copies(home, due.row_ids, due.actions, NULL);
    PERFORM graph_once.check_no_cascade(home, due.row_ids, false);
    EXECUTE format(
      'WITH changed AS (UPDATE ONLY %s stored SET id = DEFAULT WHERE stored.ctid = ANY ($1) RETURNING stored.ctid) '
      'SELECT array_agg(ctid) FROM changed', home)
    INTO row_ids USING due.row_ids;
    PERFORM graph_once.account_for_rows(cardinality(row_ids), cardinality(due.row_ids));
    changes := ARRAY(
      SELECT graph_once.unnamed_change(id, start_id, end_id, before => properties, after => properties)
      FROM graph_once.read_copies(home, row_ids));
    PERFORM graph_once.record_repairs(home, changes, due.former_ids);
    renumbered := renumbered + cardinality(row_ids);
  END LOOP;
END $$;

-- Removes the edges of those of the vertices that do not exist.
CREATE OR REPLACE FUNCTION graph_once.remove_dangling(
  graph_name text, vertex_ids ag_catalog.graphid[], OUT removed bigint)
LANGUAGE plpgsql AS $$
DECLARE
  lost_ids ag_catalog.graphid[] :=
    graph_once.absent_ids(format('%I._ag_label_vertex', graph_name), '{id}', vertex_ids);
  due record;
BEGIN
  removed := 0;
  FOR due IN
    SELECT edges.home, array_agg(edge.row_id) AS row_ids, array_agg('dangling'::text) AS actions
    FROM graph_once.lock_edges_at(graph_name, lost_ids) edges,
      unnest(edges.row_ids) WITH ORDINALITY edge (row_id, place)
    GROUP BY edges.home, edge.place / 10000
  LOOP
    PERFORM graph_once.save_copies(due.home, due.row_ids, due.actions, NULL);
    PERFORM graph_once.check_no_cascade(due.home, due.row_ids, true);
    PERFORM graph_once.delete_rows(due.home, due.row_ids);
    removed := removed + cardinality(due.row_ids);
  END LOOP;
END $$;
