-- An edge's endpoints: keeping them from being deleted, and making stubs for those that are missing.

-- Gives the row of each vertex. With `create_missing`, those that are missing are claimed as for an upsert.
CREATE OR REPLACE FUNCTION graph_once.claim_endpoints(graph text, vertices graph_once.key[],
  create_missing boolean, retention interval)
RETURNS graph_once.stored_row[] LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
  met_idle_claim boolean :=
    graph_once.lock_vertices(vertices, graph_once.endpoint_mode(create_missing), retention);
  rows graph_once.stored_row[] := graph_once.find_vertices(graph, vertices);
  missing graph_once.key[];
  tombstones integer[];
  place integer;
BEGIN
  IF met_idle_claim THEN
    -- Vertices that another client made. From now on their claims are shared like any endpoint's.
    UPDATE graph_once.claims SET expires_at = NULL WHERE key = ANY (ARRAY(
      SELECT vertices[n].claim FROM generate_subscripts(vertices, 1) n
      WHERE rows[n].id IS NOT NULL
        AND (SELECT idle.expires_at IS NOT NULL FROM graph_once.claims idle
          WHERE idle.key = vertices[n].claim)));
  END IF;
  IF NOT create_missing THEN RETURN rows; END IF;

  -- Not those that were deleted at a position. They get no stub, and locking them now would be out of order.
  SELECT array_agg(vertices[n]) FILTER (WHERE NOT has_position), array_agg(n) FILTER (WHERE has_position)
  INTO missing, tombstones
  FROM generate_subscripts(vertices, 1) n,
    LATERAL (SELECT source_position IS NOT NULL FROM graph_once.claims
      WHERE key = vertices[n].claim LIMIT 1) c (has_position)
  WHERE rows[n].id IS NULL;
  IF missing IS NOT NULL THEN
    PERFORM graph_once.lock_vertices(missing, 'upsert', retention);
    rows := graph_once.find_vertices(graph, vertices);
    tombstones := ARRAY(
      SELECT n FROM generate_subscripts(vertices, 1) n
      WHERE rows[n].id IS NULL AND (SELECT source_position IS NOT NULL FROM graph_once.claims
        WHERE key = vertices[n].claim));
  END IF;
  FOREACH place IN ARRAY coalesce(tombstones, '{}') LOOP
    CONTINUE WHEN rows[place].obstacle = 'hidden';
    rows[place] := graph_once.blocked_by('deleted_at_position');
  END LOOP;
  RETURN rows;
END $$;

-- Creates the missing endpoints of the edges that are to be created, with nothing but their keys.
-- Says whether there were any.
CREATE OR REPLACE FUNCTION graph_once.make_stubs(
  graph text, keys graph_once.key[], endpoints graph_once.key[], writes graph_once.planned_write[],
  decisions graph_once.decisions, writer graph_once.writer, retention interval)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  part record;
  refused text;
BEGIN
  FOR part IN SELECT * FROM graph_once.plan_stubs(keys, endpoints, writes, decisions.answers) LOOP
    SELECT min(refusal::text) INTO refused FROM graph_once.write_all(graph, part.vertices, NULL, part.stubs, writer,
      graph_once.present_wait_ms(), graph_once.millis(retention));
    -- An edge with no end would crash AGE.
    IF refused IS NOT NULL THEN RAISE 'a stub was refused: %', refused; END IF;
  END LOOP;
  RETURN FOUND;
END $$;

-- A statement for each of their labels.
CREATE OR REPLACE FUNCTION graph_once.plan_stubs(keys graph_once.key[], endpoints graph_once.key[],
  writes graph_once.planned_write[], answers graph_once.answer[])
RETURNS TABLE (vertices graph_once.key[], stubs graph_once.planned_write[]) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
BEGIN
  RETURN QUERY
  WITH created AS (
    SELECT (write).entity, answer FROM (SELECT unnest(writes) AS write, unnest(answers) AS answer) listed
    WHERE (answer).outcome = 'created' AND NOT (answer).replayed
  ), missing (vertex) AS (
    SELECT endpoints[keys[entity].start_at] FROM created WHERE (answer).start_id IS NULL
    UNION
    SELECT endpoints[keys[entity].end_at] FROM created WHERE (answer).end_id IS NULL
  ), numbered AS (
    SELECT vertex, row_number() OVER (PARTITION BY (vertex).label ORDER BY (vertex).claim)::integer AS n,
      (SELECT l.key_names FROM graph_once.labels l WHERE l.id = (vertex).label) AS key_names
    FROM missing
  )
  SELECT array_agg(vertex ORDER BY n), array_agg(
    graph_once.plan_write(n, n, graph_once.key_properties(key_names, (vertex).text)::text, is_stub => true)
      ORDER BY n)
  FROM numbered GROUP BY (vertex).label ORDER BY (vertex).label;
END $$;
