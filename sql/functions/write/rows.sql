-- Writing to any label's table as plain SQL would, under the caller's settings.
-- These statements are planned each time, so a small job gets a simpler one.

-- Follows each such statement. A trigger or a row policy can swallow a row without an error.
CREATE OR REPLACE FUNCTION graph_once.account_for_rows(written integer, due integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  wear text := graph_once.add_wear();
BEGIN
  IF written IS DISTINCT FROM due THEN
    RAISE 'only % of % rows were written: a trigger or a row policy on the label held the others back',
      coalesce(written, 0), due;
  END IF;
END $$;

-- Gives the new rows' ids in order.
CREATE OR REPLACE FUNCTION graph_once.insert_rows(label graph_once.label, rows graph_once.stored_row[])
RETURNS ag_catalog.graphid[] LANGUAGE plpgsql AS $$
DECLARE
  id ag_catalog.graphid;
  ids ag_catalog.graphid[];
BEGIN
  IF cardinality(rows) = 1 THEN
    EXECUTE format('INSERT INTO %s %s RETURNING id', label.home, CASE WHEN label.is_edge
      THEN '(properties, start_id, end_id) VALUES ($1, $2, $3)' ELSE '(properties) VALUES ($1)' END)
    INTO id USING rows[1].properties, rows[1].start_id, rows[1].end_id;
    ids := CASE WHEN id IS NOT NULL THEN ARRAY[id] END;
  ELSE
    FOR id IN EXECUTE format('INSERT INTO %s %s FROM (SELECT unnest($1) AS sent) listed RETURNING id',
      label.home, CASE WHEN label.is_edge
        THEN '(properties, start_id, end_id) SELECT (sent).properties, (sent).start_id, (sent).end_id'
        ELSE '(properties) SELECT (sent).properties' END)
    USING rows LOOP
      ids := array_append(ids, id);
    END LOOP;
  END IF;
  PERFORM graph_once.account_for_rows(cardinality(ids), cardinality(rows));
  RETURN ids;
END $$;

-- The caller has locked the rows, so that they stay where they are.
CREATE OR REPLACE FUNCTION graph_once.update_rows(label graph_once.label, rows graph_once.stored_row[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  written integer;
BEGIN
  -- Searching the list for each row is quadratic, and for a few still cheaper than planning a join.
  EXECUTE format(CASE WHEN cardinality(rows) <= 100 THEN $by_search$
    UPDATE ONLY %s SET properties = $1[array_position($2, ctid)].properties WHERE ctid = ANY ($2)
  $by_search$ ELSE $by_join$
    UPDATE ONLY %s stored SET properties = (listed.sent).properties FROM (SELECT unnest($1) AS sent) listed
    WHERE stored.ctid = (listed.sent).row_id AND stored.ctid = ANY ($2)
  $by_join$ END, label.home)
  USING rows, graph_once.row_ids_of(rows);
  GET DIAGNOSTICS written = ROW_COUNT;
  PERFORM graph_once.account_for_rows(written, cardinality(rows));
END $$;

-- No code of the owner's runs on a plain table, so the plan is ours to choose.
CREATE OR REPLACE FUNCTION graph_once.update_plain_rows(label graph_once.label, rows graph_once.stored_row[])
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
  PERFORM graph_once.update_rows(label, rows);
END $$;

-- As for `update_rows`, the caller has locked them.
CREATE OR REPLACE FUNCTION graph_once.delete_rows(home regclass, row_ids tid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  written integer;
BEGIN
  EXECUTE format('DELETE FROM ONLY %s WHERE ctid = ANY ($1)', home) USING row_ids;
  GET DIAGNOSTICS written = ROW_COUNT;
  PERFORM graph_once.account_for_rows(written, cardinality(row_ids));
END $$;

CREATE OR REPLACE FUNCTION graph_once.row_ids_of(rows graph_once.stored_row[]) RETURNS tid[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  row_ids tid[];
BEGIN
  FOR n IN 1 .. cardinality(rows) LOOP
    row_ids[n] := rows[n].row_id;
  END LOOP;
  RETURN row_ids;
END $$;

CREATE OR REPLACE FUNCTION graph_once.ids_of(rows graph_once.stored_row[]) RETURNS ag_catalog.graphid[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  ids ag_catalog.graphid[];
BEGIN
  FOR n IN 1 .. cardinality(rows) LOOP
    ids[n] := rows[n].id;
  END LOOP;
  RETURN ids;
END $$;
