-- A batch from SQL: a JSON list of calls, each an object of its `op` and its arguments by name.

-- The members that a call's object may have.
CREATE OR REPLACE FUNCTION graph_once.argument_types(is_delete boolean, is_edge boolean)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
  SELECT '{"op": "string", "label": "string", "request": "string", "options": "object"}'::jsonb
    || CASE WHEN is_delete THEN '{"key": "any"}'::jsonb ELSE '{"props": "object"}' END
    || CASE WHEN is_edge THEN '{"start_label": "string", "start_key": "any", "end_label": "string", "end_key": "any"}'::jsonb
      ELSE '{}' END
$$;

-- How an error begins that is about one write. `place` counts from 0.
CREATE OR REPLACE FUNCTION graph_once.batch_prefix(place integer) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT format('write %s of the batch: ', place) $$;

CREATE OR REPLACE FUNCTION graph_once.check_batch(graph text, writes jsonb) RETURNS graph_once.checked_write[]
LANGUAGE plpgsql AS $$
DECLARE
  calls graph_once.checked_write[] := '{}';
  call jsonb;
  op text COLLATE "C";
  is_delete boolean;
  is_edge boolean;
  source jsonb;
  -- Neighbors mostly share their labels.
  own graph_once.labels;
  start_label graph_once.labels;
  end_label graph_once.labels;
  target graph_once.named_key;
  hint text;
BEGIN
  FOR call IN SELECT jsonb_array_elements(writes) LOOP
    op := call ->> 'op';
    IF op IS NULL OR op !~ '^(upsert|delete)_(vertex|edge)(_once)?$' THEN
      PERFORM graph_once.refuse_input(
        'its "op" must be upsert_vertex, upsert_edge, delete_vertex or delete_edge, or a _once form');
    END IF;
    is_delete := starts_with(op, 'delete');
    is_edge := split_part(op, '_', 2) = 'edge';
    PERFORM graph_once.check_members('the write', call, graph_once.argument_types(is_delete, is_edge));

    source := coalesce(nullif(call -> CASE WHEN is_delete THEN 'key' ELSE 'props' END, 'null'), '{}');
    own := graph_once.same_or_found(own, graph, call ->> 'label', is_edge);
    IF is_edge THEN
      start_label := graph_once.same_or_found(start_label, graph, call ->> 'start_label', false);
      end_label := graph_once.same_or_found(end_label, graph, call ->> 'end_label', false);
      target := graph_once.name_edge(own, start_label, call -> 'start_key', end_label, call -> 'end_key',
        source);
    ELSE
      target := graph_once.name_vertex(own, source);
    END IF;
    IF call -> 'options' ?| '{wait, retention}' THEN
      PERFORM graph_once.refuse_input('wait and retention are options of the whole batch');
    END IF;
    calls := calls || graph_once.check_write(target, CASE WHEN NOT is_delete THEN source END,
      split_part(op, '_', 3) = 'once', call ->> 'request', call -> 'options');
  END LOOP;
  RETURN calls;
EXCEPTION WHEN SQLSTATE 'GO100' OR SQLSTATE 'GO105' THEN
  GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
  RAISE USING ERRCODE = SQLSTATE, MESSAGE = graph_once.batch_prefix(cardinality(calls)) || SQLERRM,
    HINT = coalesce(nullif(hint, ''), 'Nothing was written.');
END $$;

CREATE OR REPLACE FUNCTION graph_once.same_or_found(
  last graph_once.labels, graph text, name text, is_edge boolean)
RETURNS graph_once.labels LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN last.name = name COLLATE "default" AND is_edge <> (last.shape = 'vertex') THEN last
    ELSE graph_once.find_label(graph, name, is_edge) END
$$;

-- The places of the calls that can share a statement: neighbors of one label and kind, at most 2,000.
-- A repeat finds the first one's receipt only from a later statement.
CREATE OR REPLACE FUNCTION graph_once.cut_batch(calls graph_once.checked_write[]) RETURNS SETOF integer[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN QUERY
  WITH listed AS (
    SELECT n, (calls[n].write).receipt,
      ARRAY[(calls[n].key).label, (calls[n].sent IS NULL)::integer,
        (calls[n].write).create_endpoints::integer] AS kind
    FROM generate_subscripts(calls, 1) n
  ), marked AS (
    SELECT n, kind IS DISTINCT FROM lag(kind) OVER (ORDER BY n) OR n % 2000 = 1
      OR (receipt IS NOT NULL AND row_number() OVER (PARTITION BY receipt ORDER BY n) > 1) AS is_first
    FROM listed
  ), numbered AS (
    SELECT n, count(*) FILTER (WHERE is_first) OVER (ORDER BY n) AS statement FROM marked
  )
  SELECT array_agg(n ORDER BY n) FROM numbered GROUP BY statement ORDER BY statement;
END $$;

-- The arguments of `write_all` for calls that share a statement. A write's `place` is among these calls.
CREATE OR REPLACE FUNCTION graph_once.to_statement(calls graph_once.checked_write[],
  OUT keys graph_once.key[], OUT endpoints graph_once.key[], OUT writes graph_once.planned_write[])
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  ranks integer[];  -- of each call's start and end among the endpoints
  n integer;
  key graph_once.key;
  write graph_once.planned_write;
BEGIN
  IF (calls[1].start_key).claim IS NOT NULL THEN
    SELECT array_agg(rank ORDER BY place, side), array_agg(DISTINCT vertex ORDER BY vertex)
    INTO ranks, endpoints
    FROM (
      SELECT place, side, vertex, dense_rank() OVER (ORDER BY (vertex).label, (vertex).claim) AS rank
      FROM generate_subscripts(calls, 1) place,
        LATERAL (VALUES (1, calls[place].start_key), (2, calls[place].end_key)) ends (side, vertex)) ranked;
  END IF;
  FOR n IN SELECT place FROM generate_subscripts(calls, 1) place ORDER BY (calls[place].key).claim, place LOOP
    key := calls[n].key;
    IF key.claim IS DISTINCT FROM keys[cardinality(keys)].claim THEN
      keys := keys || graph_once.to_key(key.label, key.claim, key.text, ranks[2 * n - 1], ranks[2 * n]);
    END IF;
    write := calls[n].write;
    write.place := n;
    write.entity := cardinality(keys);
    writes := writes || write;
  END LOOP;
END $$;

-- Takes the claims of several statements in the one order that cannot deadlock, as src/write/lock.rs does.
CREATE OR REPLACE FUNCTION graph_once.lock_batch(
  graph text, calls graph_once.checked_write[], wait_ms integer, retention_ms bigint)
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  -- Replays take no lock.
  IF graph_once.has_receipts(ARRAY(SELECT (write).receipt FROM unnest(calls))) THEN RETURN; END IF;

  PERFORM graph_once.lock_ahead(array_agg(claim), array_agg(label), array_agg(mode), wait_ms, retention_ms)
  FROM (
    SELECT (wanted.key).label, (wanted.key).claim, max(wanted.mode) AS mode
    FROM unnest(calls) call, LATERAL (VALUES
      (call.key, (call.start_key).claim IS NOT NULL,
        CASE WHEN call.sent IS NULL AND (call.start_key).claim IS NULL THEN 'exclusive'
          ELSE 'upsert' END::graph_once.claim_mode),
      (call.start_key, false, graph_once.endpoint_mode((call.write).create_endpoints)),
      (call.end_key, false, graph_once.endpoint_mode((call.write).create_endpoints))) wanted (key, is_edge,
        mode)
    WHERE (wanted.key).claim IS NOT NULL
    GROUP BY is_edge, 1, 2 ORDER BY is_edge, 1, 2) sorted;

  PERFORM graph_once.lock_edges_ahead(graph, array_agg(key ORDER BY (key).label), wait_ms)
  FROM unnest(calls) WHERE sent IS NULL AND (start_key).claim IS NULL HAVING count(*) > 1;
END $$;

-- Has the effect of the calls made one by one, and gives a row for each, in their order.
-- One refusal fails them all.
CREATE OR REPLACE FUNCTION graph_once.write(graph text, writes jsonb, options jsonb DEFAULT NULL)
RETURNS SETOF graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  wait_ms integer := graph_once.wait_ms(options);
  retention_ms bigint := graph_once.retention_ms(options);
  calls graph_once.checked_write[];
  places integer[];
  statement record;
  answer graph_once.answer;
BEGIN
  IF jsonb_typeof(writes) <> 'array' THEN
    PERFORM graph_once.refuse_input('the writes must be a JSON list');
  END IF;
  PERFORM graph_once.check_time_options(options);
  -- `jsonb_agg` of no rows is null.
  IF coalesce(writes, '[]') = '[]' THEN
    PERFORM graph_once.check_graph(graph);
    RETURN;
  END IF;
  calls := graph_once.check_batch(graph, writes);

  FOR places IN SELECT * FROM graph_once.cut_batch(calls) LOOP
    IF places[1] = 1 AND cardinality(places) < cardinality(calls) THEN
      PERFORM graph_once.lock_batch(graph, calls, wait_ms, retention_ms);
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
