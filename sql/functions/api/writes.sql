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

CREATE OR REPLACE FUNCTION graph_once.run_write(graph text, action graph_once.action,
  target graph_once.named_key, props jsonb, is_once boolean, request text, options jsonb)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  call graph_once.checked_write := graph_once.check_write(action, target, props, is_once, request, options);
  write graph_once.planned_write := call.write;
  wait_ms integer := graph_once.wait_ms(options);
  retention_ms bigint := graph_once.retention_ms(options);
  shortcut record;
  answer graph_once.answer;
BEGIN
  IF graph_once.only_merges(write) THEN
    EXECUTE 'SELECT ' || graph_once.label_function(graph, (target.key).label, 'shortcut') || '($1) AS answer'
    INTO shortcut
    USING graph_once.plan_merge(graph, (target.key).label, (target.key).claim, (target.key).text,
      target.endpoints, write.props, write.receipt, write.fingerprint, graph_once.lone_writer(), wait_ms,
      retention_ms);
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

-- `source` is an upsert's props, or a delete's key.
CREATE OR REPLACE FUNCTION graph_once.write_vertex(graph text, declared graph_once.labels, source jsonb,
  action graph_once.action, is_once boolean, request text, options jsonb)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  props jsonb := CASE action WHEN 'upsert' THEN graph_once.check_props(source) END;
BEGIN
  RETURN graph_once.run_write(graph, action, graph_once.name_vertex(declared, source), props, is_once, request,
    options);
END $$;

CREATE OR REPLACE FUNCTION graph_once.write_edge(graph text, declared graph_once.labels,
  start_label graph_once.labels, start_key jsonb, end_label graph_once.labels, end_key jsonb, source jsonb,
  action graph_once.action, is_once boolean, request text, options jsonb)
RETURNS graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  props jsonb := CASE action WHEN 'upsert' THEN graph_once.check_props(source) END;
BEGIN
  -- `source` may be left out, so options are easily put in its place, where they would be lost.
  IF options IS NULL AND jsonb_typeof(source) = 'object'
    AND (source ?| '{create_endpoints, expect_version, first_write_wins}'
      OR 'object' IN (jsonb_typeof(source -> 'add'), jsonb_typeof(source -> 'union')))
  THEN
    PERFORM graph_once.refuse_as_options(CASE action WHEN 'delete' THEN 'the key' ELSE 'the object of props' END);
  ELSIF action = 'delete' AND cardinality(declared.key_names) = 0 AND source <> '{}' THEN
    -- The other options have names that a property may well have, but this label reads none from a key.
    PERFORM graph_once.check_not_options('the key', source::text);
  END IF;
  RETURN graph_once.run_write(graph, action,
    graph_once.name_edge(declared, start_label, start_key, end_label, end_key, source),
    props, is_once, request, options);
END $$;

-- These are in SQL so that they are inlined, and the caller's plan can keep the labels that it names.

CREATE OR REPLACE FUNCTION graph_once.upsert_vertex(
  graph text, label text, props jsonb, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_vertex(graph, graph_once.find_label(graph, label, is_edge => false), props,
    action => 'upsert', is_once => false, request => NULL, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.upsert_vertex_once(graph text, label text, props jsonb,
  request text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_vertex(graph, graph_once.find_label(graph, label, is_edge => false), props,
    action => 'upsert', is_once => true, request => request, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.delete_vertex(
  graph text, label text, key jsonb, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_vertex(graph, graph_once.find_label(graph, label, is_edge => false), key,
    action => 'delete', is_once => false, request => NULL, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.delete_vertex_once(graph text, label text, key jsonb,
  request text, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_vertex(graph, graph_once.find_label(graph, label, is_edge => false), key,
    action => 'delete', is_once => true, request => request, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.erase_vertex(
  graph text, label text, key jsonb, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_vertex(graph, graph_once.find_label(graph, label, is_edge => false), key,
    action => 'erase', is_once => false, request => NULL, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.erase_vertex_once(graph text, label text, key jsonb,
  request text, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_vertex(graph, graph_once.find_label(graph, label, is_edge => false), key,
    action => 'erase', is_once => true, request => request, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.upsert_edge(
  graph text, label text, start_label text, start_key jsonb, end_label text, end_key jsonb,
  props jsonb DEFAULT '{}', options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_edge(graph, graph_once.find_label(graph, label, is_edge => true),
    graph_once.find_label(graph, start_label, is_edge => false), start_key,
    graph_once.find_label(graph, end_label, is_edge => false), end_key, props,
    action => 'upsert', is_once => false, request => NULL, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.upsert_edge_once(graph text, label text,
  start_label text, start_key jsonb, end_label text, end_key jsonb, props jsonb DEFAULT '{}',
  request text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_edge(graph, graph_once.find_label(graph, label, is_edge => true),
    graph_once.find_label(graph, start_label, is_edge => false), start_key,
    graph_once.find_label(graph, end_label, is_edge => false), end_key, props,
    action => 'upsert', is_once => true, request => request, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.delete_edge(
  graph text, label text, start_label text, start_key jsonb, end_label text, end_key jsonb,
  key jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_edge(graph, graph_once.find_label(graph, label, is_edge => true),
    graph_once.find_label(graph, start_label, is_edge => false), start_key,
    graph_once.find_label(graph, end_label, is_edge => false), end_key, key,
    action => 'delete', is_once => false, request => NULL, options => options)
$$;

CREATE OR REPLACE FUNCTION graph_once.delete_edge_once(graph text, label text,
  start_label text, start_key jsonb, end_label text, end_key jsonb,
  request text, key jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS graph_once.written LANGUAGE sql AS $$
  SELECT graph_once.write_edge(graph, graph_once.find_label(graph, label, is_edge => true),
    graph_once.find_label(graph, start_label, is_edge => false), start_key,
    graph_once.find_label(graph, end_label, is_edge => false), end_key, key,
    action => 'delete', is_once => true, request => request, options => options)
$$;

-- Makes every connection forget the variable-length paths that AGE 1.8 has cached. For after a commit.
CREATE OR REPLACE FUNCTION graph_once.refresh_paths(graph text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM graph_once.check_graph(graph);
  IF graph_once.has_age('{1, 8}') THEN
    EXECUTE 'SELECT ' || graph_once.graph_function(graph, 'refresh_paths') || '()';
  END IF;
END $$;
