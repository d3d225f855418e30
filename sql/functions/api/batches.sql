-- A batch from SQL: a JSON list of calls, each an object of its `op` and its arguments by name.

-- The members that a call's object may have.
CREATE OR REPLACE FUNCTION graph_once.argument_types(action graph_once.action, is_edge boolean)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
  SELECT '{"op": "string", "label": "string", "request": "string", "options": "object"}'::jsonb
    || CASE action WHEN 'upsert' THEN '{"props": "object"}'::jsonb
      WHEN 'merge' THEN '{"from_key": "any", "into_key": "any"}'
      WHEN 'set_edges' THEN '{"start_label": "string", "start_key": "any", "edges": "array"}'
      ELSE '{"key": "any"}' END
    || CASE WHEN is_edge
      THEN '{"start_label": "string", "start_key": "any", "end_label": "string", "end_key": "any"}'::jsonb
      ELSE '{}' END
$$;

-- Null for an `op` that names no function.
CREATE OR REPLACE FUNCTION graph_once.action_of(op text) RETURNS graph_once.action LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE
    WHEN op IN ('upsert_vertex', 'upsert_edge') THEN 'upsert'::graph_once.action
    WHEN op IN ('delete_vertex', 'delete_edge') THEN 'delete'
    WHEN op = 'erase_vertex' THEN 'erase'
    WHEN op = 'merge_vertices' THEN 'merge'
    WHEN op = 'set_edges' THEN 'set_edges' END
$$;

-- How an error begins that is about one write. `place` counts from 0.
CREATE OR REPLACE FUNCTION graph_once.batch_prefix(place integer) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT format('write %s of the batch: ', place) $$;

-- Null, which `jsonb_agg` gives for no rows, is as an empty list.
CREATE OR REPLACE FUNCTION graph_once.check_list(writes jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
  IF jsonb_typeof(writes) <> 'array' THEN
    PERFORM graph_once.refuse_input('the writes must be a JSON list');
  END IF;
  RETURN writes;
END $$;

CREATE OR REPLACE FUNCTION graph_once.check_batch(graph text, writes jsonb) RETURNS graph_once.checked_write[]
LANGUAGE plpgsql AS $$
DECLARE
  calls graph_once.checked_write[] := '{}';
  call jsonb;
  op text COLLATE "C";
  is_once boolean;
  action graph_once.action;
  is_edge boolean;
  source jsonb;
  own graph_once.labels;
  start_label graph_once.labels;
  end_label graph_once.labels;
  target graph_once.named_key;
  hint text;
BEGIN
  FOR call IN SELECT jsonb_array_elements(writes) LOOP
    is_once := right(call ->> 'op', 5) = '_once';
    op := CASE WHEN is_once THEN left(call ->> 'op', -5) ELSE call ->> 'op' END;
    action := graph_once.action_of(op);
    IF action IS NULL THEN
      PERFORM graph_once.refuse_input('its "op" must be upsert_vertex, upsert_edge, delete_vertex, delete_edge, '
        'erase_vertex, merge_vertices or set_edges, or a _once form');
    END IF;
    is_edge := right(op, 5) = '_edge';
    PERFORM graph_once.check_members('the write', call, graph_once.argument_types(action, is_edge));
    IF call -> 'options' ?| '{wait, retention}' THEN
      PERFORM graph_once.refuse_input('wait and retention are options of the whole batch');
    END IF;

    IF graph_once.is_compound(action) THEN
      calls := calls || CASE action
        WHEN 'merge' THEN graph_once.check_merge(graph, call ->> 'label', call -> 'from_key', call -> 'into_key',
          is_once, call ->> 'request', call -> 'options')
        ELSE graph_once.check_edge_set(graph, call ->> 'label', call ->> 'start_label', call -> 'start_key',
          call -> 'edges', is_once, call ->> 'request', call -> 'options') END;
      CONTINUE;
    END IF;
    source := coalesce(nullif(call -> CASE action WHEN 'upsert' THEN 'props' ELSE 'key' END, 'null'), '{}');
    own := graph_once.same_or_found(own, graph, call ->> 'label', is_edge);
    IF is_edge THEN
      start_label := graph_once.same_or_found(start_label, graph, call ->> 'start_label', false);
      end_label := graph_once.same_or_found(end_label, graph, call ->> 'end_label', false);
      target := graph_once.name_edge(own, start_label, call -> 'start_key', end_label, call -> 'end_key',
        source);
    ELSE
      target := graph_once.name_vertex(own, source);
    END IF;
    calls := calls || graph_once.check_write(action, target, CASE action WHEN 'upsert' THEN source END,
      is_once, call ->> 'request', call -> 'options');
  END LOOP;
  RETURN calls;
EXCEPTION WHEN SQLSTATE 'GO100' OR SQLSTATE 'GO105' THEN
  GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
  RAISE USING ERRCODE = SQLSTATE, MESSAGE = graph_once.batch_prefix(cardinality(calls)) || SQLERRM,
    HINT = coalesce(nullif(hint, ''), 'Nothing was written.');
END $$;

-- Has the effect of the calls made one by one, and gives a row for each, in their order.
-- One refusal fails them all.
CREATE OR REPLACE FUNCTION graph_once.run_batch(graph text, calls graph_once.checked_write[], options jsonb)
RETURNS SETOF graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  wait_ms integer := graph_once.wait_ms(options);
  retention_ms bigint := graph_once.retention_ms(options);
  places integer[];
  statement record;
  answer graph_once.answer;
BEGIN
  PERFORM graph_once.check_time_options(options);
  IF cardinality(calls) = 0 THEN
    PERFORM graph_once.check_graph(graph);
    RETURN;
  END IF;
  FOR places IN SELECT * FROM graph_once.cut_batch(calls) LOOP
    IF places[1] = 1 AND cardinality(places) < cardinality(calls) THEN
      PERFORM graph_once.lock_batch(graph, calls, wait_ms, retention_ms);
    END IF;
    IF graph_once.is_compound(calls[places[1]].action) THEN
      RETURN NEXT graph_once.run_compound(graph, calls[places[1]], options, graph_once.batch_prefix(places[1] - 1));
      CONTINUE;
    END IF;
    statement := graph_once.to_statement(graph_once.pick(calls, places));
    FOR answer IN
      SELECT * FROM graph_once.write_all(graph, statement.keys, statement.endpoints, statement.writes,
      CASE cardinality(statement.keys) WHEN 1 THEN graph_once.lone_writer()
        ELSE 'rows' END, wait_ms, retention_ms) ORDER BY place
    LOOP
      IF answer.refusal IS NOT NULL THEN
        PERFORM graph_once.raise_refusal(calls[places[answer.place]], answer,
          graph_once.batch_prefix(places[answer.place] - 1));
      END IF;
      RETURN NEXT graph_once.to_written(answer, calls[places[answer.place]].sent);
    END LOOP;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.write(graph text, writes jsonb, options jsonb DEFAULT NULL)
RETURNS SETOF graph_once.written LANGUAGE sql AS $$
  SELECT * FROM graph_once.run_batch(graph, graph_once.check_batch(graph, graph_once.check_list(writes)), options)
$$;
