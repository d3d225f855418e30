-- Writing to a label's table as plain SQL would.
--
-- Triggers, checks, defaults and policies run under the settings of the statement that reaches
-- them. So no function that touches a label's table sets a search path, and those below also put
-- back the caller's other settings. Their SET clauses are there to undo that on return.

-- The settings that our functions change. As a parameter's default, it is read before they do.
CREATE OR REPLACE FUNCTION graph_once.caller_settings() RETURNS text[] LANGUAGE sql STABLE AS $$
  SELECT ARRAY[current_setting('enable_seqscan'), current_setting('plan_cache_mode'),
    current_setting('jit'), current_setting('extra_float_digits')]
$$;

CREATE OR REPLACE FUNCTION graph_once.restore_settings(caller text[]) RETURNS text[] LANGUAGE sql AS $$
  SELECT ARRAY[set_config('enable_seqscan', caller[1], true), set_config('plan_cache_mode', caller[2], true),
    set_config('jit', caller[3], true), set_config('extra_float_digits', caller[4], true)]
$$;

-- A trigger or a row policy can swallow a row without an error.
CREATE OR REPLACE FUNCTION graph_once.check_count(written integer, due integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF written IS DISTINCT FROM due THEN
    RAISE 'only % of % rows were written: a trigger or a row policy on the label held the others back', coalesce(written, 0), due;
  END IF;
END $$;

-- Gives the new rows' ids in order. `start_ids` and `end_ids` are null for vertices.
CREATE OR REPLACE FUNCTION graph_once.insert_rows(label_table regclass,
  start_ids ag_catalog.graphid[], end_ids ag_catalog.graphid[], properties ag_catalog.agtype[], caller text[])
RETURNS ag_catalog.graphid[] LANGUAGE plpgsql
SET enable_seqscan = on SET plan_cache_mode = auto SET jit = on SET extra_float_digits = 1
AS $$
DECLARE
  restored text[] := graph_once.restore_settings(caller);
  source text := CASE WHEN start_ids IS NULL THEN '(properties) SELECT unnest($3)'
    ELSE '(start_id, end_id, properties) SELECT unnest($1), unnest($2), unnest($3)' END;
  id ag_catalog.graphid;
  ids ag_catalog.graphid[];
BEGIN
  FOR id IN EXECUTE format('INSERT INTO %s %s RETURNING id', label_table, source) USING start_ids, end_ids, properties LOOP
    ids := array_append(ids, id);
  END LOOP;
  PERFORM graph_once.check_count(cardinality(ids), cardinality(properties));
  RETURN ids;
END $$;

-- The caller has locked the rows, so that they stay where they are.
CREATE OR REPLACE FUNCTION graph_once.update_rows(label_table regclass, row_ids tid[], properties ag_catalog.agtype[], caller text[])
RETURNS void LANGUAGE plpgsql
SET enable_seqscan = on SET plan_cache_mode = auto SET jit = on SET extra_float_digits = 1
AS $$
DECLARE
  restored text[] := graph_once.restore_settings(caller);
  written integer;
BEGIN
  EXECUTE format(
    'UPDATE ONLY %s stored SET properties = sent.properties FROM (SELECT unnest($1), unnest($2)) sent (row_id, properties) '
    'WHERE stored.ctid = ANY ($1) AND stored.ctid = sent.row_id', label_table)
  USING row_ids, properties;
  GET DIAGNOSTICS written = ROW_COUNT;
  PERFORM graph_once.check_count(written, cardinality(row_ids));
END $$;

-- Likewise.
CREATE OR REPLACE FUNCTION graph_once.delete_rows(label_table regclass, row_ids tid[], caller text[])
RETURNS void LANGUAGE plpgsql
SET enable_seqscan = on SET plan_cache_mode = auto SET jit = on SET extra_float_digits = 1
AS $$
DECLARE
  restored text[] := graph_once.restore_settings(caller);
  written integer;
BEGIN
  EXECUTE format('DELETE FROM ONLY %s WHERE ctid = ANY ($1)', label_table) USING row_ids;
  GET DIAGNOSTICS written = ROW_COUNT;
  PERFORM graph_once.check_count(written, cardinality(row_ids));
END $$;
