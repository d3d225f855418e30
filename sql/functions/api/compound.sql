-- The merges and edge sets that SQL clients call.

CREATE OR REPLACE FUNCTION graph_once.check_merge(graph text, label text, from_key jsonb, into_key jsonb,
  is_once boolean, request text, options jsonb)
RETURNS graph_once.checked_write LANGUAGE plpgsql AS $$
DECLARE
  target graph_once.key := (graph_once.vertex_key(graph, label, into_key)).key;
  call graph_once.checked_write := graph_once.check_write('merge', graph_once.vertex_key(graph, label, from_key),
    NULL, is_once, request, options, graph_once.hashed_digest(target.claim));
BEGIN
  call.into_key := target;
  RETURN call;
END $$;

-- An upsert for each of `edges`, with no receipt, and with its fingerprint if the set `is_once`.
CREATE OR REPLACE FUNCTION graph_once.check_edges(graph text, declared graph_once.labels,
  start_label graph_once.labels, start_key jsonb, edges jsonb, is_once boolean, replaces jsonb)
RETURNS graph_once.checked_write[] LANGUAGE plpgsql AS $$
DECLARE
  edge jsonb;
  props jsonb;
  end_label graph_once.labels;
  call graph_once.checked_write;
  calls graph_once.checked_write[];
BEGIN
  -- Not even null, which `jsonb_agg` gives for no rows, is taken for the wish to remove every edge.
  IF jsonb_typeof(edges) IS DISTINCT FROM 'array' THEN
    PERFORM graph_once.refuse_input('the edges must be a JSON list, which may be empty');
  ELSIF jsonb_array_length(edges) > 10000 THEN
    PERFORM graph_once.refuse_input('set_edges takes at most 10,000 edges');
  END IF;
  FOR edge IN SELECT jsonb_array_elements(graph_once.check_limits('the edges', edges)) LOOP
    PERFORM graph_once.check_members('an edge', edge,
      '{"end_label": "string", "end_key": "any", "props": "object"}');
    props := coalesce(nullif(edge -> 'props', 'null'), '{}');
    end_label := graph_once.same_or_found(end_label, graph, edge ->> 'end_label', false);
    call := graph_once.check_write('upsert',
      graph_once.name_edge(declared, start_label, start_key, end_label, edge -> 'end_key', props), props,
      is_once, request => NULL, options => CASE WHEN replaces = 'true' THEN '{"replace": true}'::jsonb END);
    call.write.receipt := NULL;
    calls := calls || call;
  END LOOP;
  RETURN calls;
END $$;

CREATE OR REPLACE FUNCTION graph_once.check_edge_set(graph text, label text, start_label text, start_key jsonb,
  edges jsonb, is_once boolean, request text, options jsonb)
RETURNS graph_once.checked_write LANGUAGE plpgsql AS $$
DECLARE
  declared graph_once.labels := graph_once.find_label(graph, label, is_edge => true);
  own_label graph_once.labels := graph_once.find_label(graph, start_label, is_edge => false);
  upserts graph_once.checked_write[] :=
    graph_once.check_edges(graph, declared, own_label, start_key, edges, is_once, options -> 'replace');
  -- In the order of their claims, so that a repeat may list them in another.
  content bytea := graph_once.hashed_integer(declared.id) || coalesce((
    SELECT string_agg(graph_once.hashed_digest((u.key).claim) || graph_once.hashed_digest((u.write).fingerprint),
      '' ORDER BY (u.key).claim, u.ordinality)
    FROM unnest(upserts) WITH ORDINALITY u), '');
  call graph_once.checked_write := graph_once.check_write('set_edges',
    graph_once.name_vertex(own_label, start_key), NULL, is_once, request, options, content);
  statement record := graph_once.to_statement(upserts);
BEGIN
  call.edge_set := graph_once.to_edge_set(declared.id, statement.keys, statement.endpoints, statement.writes);
  RETURN call;
END $$;

-- `prefix` is as for `raise_refusal`.
CREATE OR REPLACE FUNCTION graph_once.run_compound(
  graph text, call graph_once.checked_write, options jsonb, prefix text DEFAULT '')
RETURNS graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  edges graph_once.edge_set := call.edge_set;
  answer graph_once.answer := graph_once.write_compound(graph, call.key, call.write,
    CASE WHEN cardinality(edges.keys) > 1 THEN 'rows' ELSE graph_once.lone_writer() END,
    graph_once.wait_ms(options), graph_once.retention_ms(options), call.into_key, edges);
BEGIN
  IF answer.edge IS NOT NULL THEN
    call.key := edges.keys[(SELECT entity FROM unnest(edges.writes) WHERE place = answer.edge)];
    call.start_key := edges.endpoints[(call.key).start_at];
    call.end_key := edges.endpoints[(call.key).end_at];
    prefix := format('%sedge %s of the set: ', prefix, answer.edge - 1);
  END IF;
  IF answer.refusal IS NOT NULL THEN
    PERFORM graph_once.raise_refusal(call, answer, prefix);
  END IF;
  RETURN graph_once.to_written(answer, NULL);
END $$;

CREATE OR REPLACE FUNCTION graph_once.merge_vertices(
  graph text, label text, from_key jsonb, into_key jsonb, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.run_compound(graph,
    graph_once.check_merge(graph, label, from_key, into_key, false, NULL, options), options)
$$;

CREATE OR REPLACE FUNCTION graph_once.merge_vertices_once(
  graph text, label text, from_key jsonb, into_key jsonb, request text, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.run_compound(graph,
    graph_once.check_merge(graph, label, from_key, into_key, true, request, options), options)
$$;

CREATE OR REPLACE FUNCTION graph_once.set_edges(
  graph text, label text, start_label text, start_key jsonb, edges jsonb, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.run_compound(graph,
    graph_once.check_edge_set(graph, label, start_label, start_key, edges, false, NULL, options), options)
$$;

CREATE OR REPLACE FUNCTION graph_once.set_edges_once(graph text, label text,
  start_label text, start_key jsonb, edges jsonb, request text, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.run_compound(graph,
    graph_once.check_edge_set(graph, label, start_label, start_key, edges, true, request, options), options)
$$;
