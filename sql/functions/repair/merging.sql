-- Merging copies into one.
--
-- A function that writes to a label has no SET clause, so that the owner's triggers, checks and
-- policies run under the session's own settings.

-- What becomes of each row that is a copy or must move. Edges are compared by where they will be, once
-- each of `vertex_ids` is replaced by its match in `kept_ids`.
--
-- Copies have the same usable key. With `within_id` they also have the same id, and equal properties do for
-- a key. The oldest is kept, and has the `change`.
-- A `part` is a few megabytes of changes, so it fits an array.
CREATE OR REPLACE FUNCTION graph_once.plan_merges(home regclass, row_ids tid[], within_id boolean,
  vertex_ids ag_catalog.graphid[] DEFAULT NULL, kept_ids ag_catalog.graphid[] DEFAULT NULL)
RETURNS TABLE (part bigint, row_id tid, id ag_catalog.graphid, kept_id ag_catalog.graphid,
  action text, is_moved boolean, change graph_once.change)
LANGUAGE sql STABLE SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3 SET enable_nestloop = off
SET jit = off
AS $$
  WITH declared AS MATERIALIZED (
    SELECT shape = 'undirected edge' AS is_undirected, key_names FROM graph_once.declaration_of(home)
  ), replaced AS (
    SELECT * FROM unnest(vertex_ids, kept_ids) sent (id, kept_id)
  ), placed AS MATERIALIZED (
    SELECT stored.row_id, stored.id, stored.age, stored.properties,
      coalesce(a.kept_id, stored.start_id) AS start_id, coalesce(b.kept_id, stored.end_id) AS end_id,
      a.id IS NOT NULL OR b.id IS NOT NULL AS is_moved,
      coalesce(graph_once.key_text(stored.properties, (SELECT key_names FROM declared)),
        CASE WHEN within_id THEN sha256(agtype_send(stored.properties))::text
          ELSE stored.row_id::text END) AS key
    FROM graph_once.read_copies(home, row_ids) stored
    LEFT JOIN replaced a ON a.id = stored.start_id
    LEFT JOIN replaced b ON b.id = stored.end_id
  ), grouped AS (
    SELECT *, count(*) OVER copies AS copy_count, first_value(id) OVER copies AS kept_id,
      first_value(row_id) OVER copies AS kept_row, graph_once.merged(properties) OVER copies AS after
    FROM placed
    WINDOW copies AS (
      PARTITION BY key COLLATE "C", CASE WHEN within_id THEN id END,
        CASE WHEN (SELECT is_undirected FROM declared) THEN least(start_id, end_id) ELSE start_id END,
        CASE WHEN (SELECT is_undirected FROM declared) THEN greatest(start_id, end_id) ELSE end_id END
      ORDER BY id, age DESC, row_id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
  ), decided AS (
    SELECT row_id, id, kept_id, kept_row, is_moved,
      CASE WHEN copy_count = 1 THEN 'moved' WHEN row_id = kept_row THEN 'kept' ELSE 'merged' END AS action,
      start_id, end_id,
      CASE WHEN copy_count > 1 AND row_id = kept_row THEN properties END AS before,
      CASE WHEN copy_count > 1 AND row_id = kept_row THEN after END AS after
    FROM grouped WHERE copy_count > 1 OR is_moved
  )
  SELECT (sum(200 + coalesce(graph_once.full_size(before) + graph_once.full_size(after), 0))
      OVER (ORDER BY kept_id, kept_row))::bigint >> 22,
    row_id, id, kept_id, action, is_moved,
    graph_once.unnamed_change(id, start_id, end_id, before, after)
  FROM decided
$$;

-- Carries out such a plan. Says how many rows it removed, and how many edges it moved.
CREATE OR REPLACE FUNCTION graph_once.merge_copies(home regclass, row_ids tid[], within_id boolean,
  vertex_ids ag_catalog.graphid[] DEFAULT NULL, kept_ids ag_catalog.graphid[] DEFAULT NULL,
  OUT merged bigint, OUT moved bigint)
LANGUAGE plpgsql AS $$
DECLARE
  -- `sent` has the fields of a change after its `row_id`.
  update_sql text := format(
    'UPDATE ONLY %s stored SET properties = coalesce(sent.after, stored.properties) %s '
    'FROM unnest($1, $2) sent (row_id) WHERE stored.ctid = ANY ($1) AND stored.ctid = sent.row_id',
    home, CASE WHEN graph_once.holds_edges(home) THEN ', start_id = sent.start_id, end_id = sent.end_id' END);
  due record;
  written integer;
BEGIN
  merged := 0;
  moved := 0;
  FOR due IN
    SELECT array_agg(p.row_id) AS row_ids, array_agg(p.action) AS actions,
      array_agg(CASE WHEN p.action = 'merged' THEN p.kept_id END) AS merged_into,
      array_agg(p.row_id) FILTER (WHERE p.action = 'merged') AS removed_rows,
      array_agg(p.id) FILTER (WHERE p.action = 'merged') AS removed_ids,
      array_agg(p.row_id) FILTER (WHERE p.action <> 'merged') AS changed_rows,
      array_agg(p.change) FILTER (WHERE p.action <> 'merged') AS changes,
      -- With an order, the parts are gathered one at a time.
      array_agg(p.change ORDER BY p.id) FILTER (WHERE p.action = 'kept') AS merges,
      count(*) FILTER (WHERE p.action <> 'merged' AND p.is_moved) AS moves
    FROM graph_once.plan_merges(home, row_ids, within_id, vertex_ids, kept_ids) p GROUP BY p.part
    ORDER BY p.part
  LOOP
    PERFORM graph_once.save_copies(home, due.row_ids, due.actions, due.merged_into);
    -- Copies go first, or a unique index would refuse the moves.
    IF due.removed_rows IS NOT NULL THEN
      PERFORM graph_once.check_no_cascade(home, due.removed_rows, true);
      PERFORM graph_once.delete_rows(home, due.removed_rows);
      merged := merged + cardinality(due.removed_rows);
    END IF;
    EXECUTE update_sql USING due.changed_rows, due.changes;
    GET DIAGNOSTICS written = ROW_COUNT;
    PERFORM graph_once.account_for_rows(written, cardinality(due.changed_rows));
    PERFORM graph_once.record_repairs(home, due.merges, due.removed_ids);
    moved := moved + due.moves;
  END LOOP;
END $$;
