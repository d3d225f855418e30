-- The writes that SQL clients call. guides/sql.md describes them.

CREATE OR REPLACE FUNCTION graph_once.has_age(release integer[]) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT regexp_match(extversion, '^([0-9]+)[.]([0-9]+)')::integer[] >= release FROM pg_catalog.pg_extension
  WHERE extname = 'age'
$$;

-- As `Writer::Auto` for one entity. It claims to be immutable, so that its answer becomes part of a plan.
CREATE OR REPLACE FUNCTION graph_once.lone_writer() RETURNS graph_once.writer LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN CASE WHEN graph_once.has_age('{1, 8}') THEN 'either'::graph_once.writer ELSE 'rows' END;
END $$;

CREATE OR REPLACE FUNCTION graph_once.to_written(answer graph_once.answer, sent jsonb)
RETURNS graph_once.written LANGUAGE sql STABLE AS $$
  SELECT ROW(answer.id, answer.outcome, answer.version, answer.replayed,
    CASE WHEN answer.id IS NULL THEN '{}'
      ELSE coalesce(graph_once.decode(graph_once.to_text(answer.properties)), sent,
        '{}') END)::graph_once.written
$$;

CREATE OR REPLACE FUNCTION graph_once.run_write(graph text, target graph_once.named_key, props jsonb,
  is_once boolean, request text, options jsonb)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  call graph_once.checked_write := graph_once.check_write(target, props, is_once, request, options);
  write graph_once.planned_write := call.write;
  wait_ms integer := graph_once.wait_ms(options);
  retention_ms bigint := graph_once.retention_ms(options);
  shortcut record;
  answer graph_once.answer;
BEGIN
  IF graph_once.only_merges(write) THEN
    EXECUTE 'SELECT ' || graph_once.label_function(graph, (target.key).label, 'shortcut') || '($1) AS answer'
    INTO shortcut
    USING ROW(graph, (target.key).label, (target.key).claim, (target.key).text, target.endpoints,
      graph_once.to_agtype(write.props), write.receipt, write.fingerprint, graph_once.lone_writer(), wait_ms,
        retention_ms)::graph_once.lone_merge;
    answer := shortcut.answer;
  END IF;
  IF answer.place IS NULL THEN
    answer := graph_once.write_one(graph, target.key, target.endpoints, write, graph_once.lone_writer(),
      wait_ms, retention_ms);
  END IF;
  IF answer.refusal IS NOT NULL THEN
    PERFORM graph_once.raise_refusal(call, answer, prefix => '');
  END IF;
  RETURN graph_once.to_written(answer, call.sent);
END $$;

CREATE OR REPLACE FUNCTION graph_once.upsert_vertex(
  graph text, label text, props jsonb, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.run_write(graph, graph_once.vertex_key(graph, label, graph_once.check_props(props)),
    props, is_once => false, request => NULL, options => options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.upsert_vertex_once(graph text, label text, props jsonb,
  request text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.run_write(graph, graph_once.vertex_key(graph, label, graph_once.check_props(props)),
    props, is_once => true, request => request, options => options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.delete_vertex(
  graph text, label text, key jsonb, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.run_write(graph, graph_once.vertex_key(graph, label, key),
    props => NULL, is_once => false, request => NULL, options => options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.delete_vertex_once(graph text, label text, key jsonb,
  request text, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.run_write(graph, graph_once.vertex_key(graph, label, key),
    props => NULL, is_once => true, request => request, options => options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.upsert_edge(
  graph text, label text, start_label text, start_key jsonb, end_label text, end_key jsonb,
  props jsonb DEFAULT '{}', options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.run_write(graph,
    graph_once.edge_key(graph, label, start_label, start_key, end_label, end_key,
      graph_once.check_edge_props(props, options)),
    props, is_once => false, request => NULL, options => options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.upsert_edge_once(graph text, label text,
  start_label text, start_key jsonb, end_label text, end_key jsonb, props jsonb DEFAULT '{}',
  request text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.run_write(graph,
    graph_once.edge_key(graph, label, start_label, start_key, end_label, end_key,
      graph_once.check_edge_props(props, options)),
    props, is_once => true, request => request, options => options);
END $$;

-- A label without key properties reads nothing from the key, so options in its place would be lost.
CREATE OR REPLACE FUNCTION graph_once.delete_named_edge(
  graph text, target graph_once.named_key, key jsonb, is_once boolean, request text, options jsonb)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  IF cardinality(target.key_names) = 0 AND key <> '{}' THEN
    PERFORM graph_once.check_not_options('the key', key::text);
  END IF;
  RETURN graph_once.run_write(graph, target, NULL, is_once, request, options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.delete_edge(
  graph text, label text, start_label text, start_key jsonb, end_label text, end_key jsonb,
  key jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.delete_named_edge(graph,
    graph_once.edge_key(graph, label, start_label, start_key, end_label, end_key, key),
    key, is_once => false, request => NULL, options => options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.delete_edge_once(graph text, label text,
  start_label text, start_key jsonb, end_label text, end_key jsonb,
  request text, key jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
BEGIN
  RETURN graph_once.delete_named_edge(graph,
    graph_once.edge_key(graph, label, start_label, start_key, end_label, end_key, key),
    key, is_once => true, request => request, options => options);
END $$;

-- Makes every connection forget the variable-length paths that AGE 1.8 has cached. For after a commit.
CREATE OR REPLACE FUNCTION graph_once.refresh_paths(graph text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM graph_once.check_graph(graph);
  IF graph_once.has_age('{1, 8}') THEN
    EXECUTE 'SELECT ' || graph_once.graph_function(graph, 'refresh') || '()';
  END IF;
END $$;
