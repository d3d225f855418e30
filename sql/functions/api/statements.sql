-- From checked calls to statements, as src/write/order.rs and statement.rs go.

CREATE OR REPLACE FUNCTION graph_once.is_compound(action graph_once.action) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT action IN ('merge', 'set_edges') $$;

-- The places of the calls that can share a statement: neighbors of one label and kind, at most 2,000.
-- A repeat finds the first one's receipt only from a later statement.
CREATE OR REPLACE FUNCTION graph_once.cut_batch(calls graph_once.checked_write[]) RETURNS SETOF integer[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN QUERY
  WITH listed AS (
    SELECT n, (calls[n].write).receipt,
      ROW((calls[n].key).label, calls[n].action, (calls[n].write).create_endpoints) AS kind
    FROM generate_subscripts(calls, 1) n
  ), marked AS (
    SELECT n, kind IS DISTINCT FROM lag(kind) OVER (ORDER BY n) OR n % 2000 = 1
      OR graph_once.is_compound(calls[n].action)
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
      (call.into_key, false, 'exclusive'),
      (call.key, (call.start_key).claim IS NOT NULL,
        CASE WHEN call.sent IS NULL AND (call.start_key).claim IS NULL THEN 'exclusive'
          ELSE 'upsert' END::graph_once.claim_mode),
      (call.start_key, false, graph_once.endpoint_mode((call.write).create_endpoints)),
      (call.end_key, false, graph_once.endpoint_mode((call.write).create_endpoints))
      UNION ALL SELECT unnest((call.edge_set).endpoints), false, 'endpoint') wanted (key, is_edge, mode)
    WHERE (wanted.key).claim IS NOT NULL
    GROUP BY is_edge, 1, 2 ORDER BY is_edge, 1, 2) sorted;

  PERFORM graph_once.lock_edges_ahead(graph, array_agg(vertex ORDER BY (vertex).label),
    CASE WHEN bool_and(call.action = 'set_edges') THEN array_agg((call.edge_set).label) END, wait_ms)
  FROM unnest(calls) call, LATERAL (VALUES (call.key), (call.into_key)) held (vertex)
  WHERE call.action <> 'upsert' AND (call.start_key).claim IS NULL AND (vertex).claim IS NOT NULL
  HAVING count(*) > 1;
END $$;
