-- From a label's name and a key in jsonb to the key that the write path takes.

CREATE OR REPLACE FUNCTION graph_once.check_graph(graph_name text) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM graph_once.live_graphs WHERE name = graph_name COLLATE "default") THEN
    RAISE SQLSTATE 'GO105' USING MESSAGE = format('there is no graph %L that graph-once knows', graph_name),
      HINT = '`graph-once status` shows the graphs, and `graph-once label add` makes one.';
  END IF;
END $$;

-- Null if there is none.
CREATE OR REPLACE FUNCTION graph_once.look_up_label(graph_name text, label_name text) RETURNS graph_once.labels
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN (
    SELECT l FROM graph_once.graphs g JOIN graph_once.labels l ON l.graph = g.id
    WHERE g.name = graph_name AND l.name = label_name AND graph_once.is_alive(graph_name, l.id) LIMIT 1);
END $$;

-- The same. It claims to be immutable, so that a statement which spells the names out keeps the answer in
-- its plan. The label may since have been dropped, and only its name, shape and key never change.
CREATE OR REPLACE FUNCTION graph_once.planned_label(graph_name text, label_name text) RETURNS graph_once.labels
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN graph_once.look_up_label(graph_name, label_name);
EXCEPTION WHEN insufficient_privilege THEN
  RETURN NULL;  -- The call that is being planned may never run.
END $$;

-- Gives `planned` if it still holds, and otherwise looks again.
CREATE OR REPLACE FUNCTION graph_once.confirm_label(
  planned graph_once.labels, graph_name text, label_name text, is_edge boolean)
RETURNS graph_once.labels LANGUAGE plpgsql STABLE AS $$
DECLARE
  declared graph_once.labels;
BEGIN
  IF is_edge <> (planned.shape = 'vertex') AND graph_once.is_alive(graph_name, planned.id) THEN
    RETURN planned;
  END IF;
  declared := graph_once.look_up_label(graph_name, label_name);
  IF declared.id IS NULL THEN
    PERFORM graph_once.check_graph(graph_name);
    RAISE SQLSTATE 'GO105' USING
      MESSAGE = format('the graph %L has no declared label %L', graph_name, label_name),
      HINT = '`graph-once label list` shows the labels, and `graph-once label add` declares one.';
  ELSIF is_edge = (declared.shape = 'vertex') THEN
    PERFORM graph_once.refuse_input(
      format('%s is declared as %s: use the calls for that', label_name, declared.shape));
  END IF;
  RETURN declared;
END $$;

-- With a null `is_edge` it may be of either kind.
-- A function compares text by the collation of its arguments, and a caller's column may ignore case.
CREATE OR REPLACE FUNCTION graph_once.find_label(graph_name text, label_name text, is_edge boolean)
RETURNS graph_once.labels LANGUAGE sql STABLE AS $$
  SELECT graph_once.confirm_label(graph_once.planned_label(graph_name COLLATE "default", label_name),
    graph_name COLLATE "default", label_name, is_edge)
$$;

-- For one of many calls, whose neighbors mostly share their labels.
CREATE OR REPLACE FUNCTION graph_once.same_or_found(
  last graph_once.labels, graph text, name text, is_edge boolean)
RETURNS graph_once.labels LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN last.name = name COLLATE "default" AND is_edge <> (last.shape = 'vertex') THEN last
    ELSE graph_once.find_label(graph, name, is_edge) END
$$;

-- The key's text. `source` is an object that has the key properties, a list of their values, or a lone value.
CREATE OR REPLACE FUNCTION graph_once.read_key(declared graph_once.labels, source jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  is_object boolean := jsonb_typeof(source) = 'object';
  key_names text[] := declared.key_names;
  part jsonb;
  key text := '';
BEGIN
  IF is_object IS NOT TRUE THEN
    source := '[]' || coalesce(source, 'null');
    IF jsonb_array_length(source) <> cardinality(key_names) THEN
      PERFORM graph_once.refuse_input(
        format('a key of %s needs one value for each of %s', declared.name, to_json(key_names)));
    END IF;
  END IF;
  FOR n IN 1 .. cardinality(key_names) LOOP
    part := CASE WHEN is_object THEN source -> key_names[n] ELSE source -> (n - 1) END;
    IF (CASE jsonb_typeof(part) WHEN 'string' THEN false
      WHEN 'number' THEN NOT graph_once.is_integer(part::numeric) ELSE true END) THEN
      PERFORM graph_once.refuse_input(
        format('the key property %s of %s is %s: it must be a string or a 64-bit signed integer',
        to_json(key_names[n]), declared.name, CASE WHEN part <> 'null' THEN 'of another type'
          ELSE 'null or missing' END));
    END IF;
    key := CASE n WHEN 1 THEN part::text ELSE key || ',' || part::text END;
  END LOOP;
  IF octet_length(convert_to(key, 'UTF8')) > 2000 THEN
    PERFORM graph_once.refuse_input(
      format('a key of %s is past the limit of 2,000 bytes: key by a hash of it', declared.name));
  END IF;
  RETURN key;
END $$;

CREATE OR REPLACE FUNCTION graph_once.name_vertex(declared graph_once.labels, source jsonb)
RETURNS graph_once.named_key LANGUAGE plpgsql STABLE AS $$
DECLARE
  key text := graph_once.read_key(declared, source);
BEGIN
  RETURN ROW(graph_once.to_key(declared.id, graph_once.vertex_claim(declared.id, key), key), NULL,
    declared.key_names)::graph_once.named_key;
END $$;

CREATE OR REPLACE FUNCTION graph_once.name_edge(
  declared graph_once.labels, start_label graph_once.labels, start_source jsonb,
  end_label graph_once.labels, end_source jsonb, source jsonb)
RETURNS graph_once.named_key LANGUAGE plpgsql STABLE AS $$
DECLARE
  start_key graph_once.key := (graph_once.name_vertex(start_label, start_source)).key;
  end_key graph_once.key := (graph_once.name_vertex(end_label, end_source)).key;
  key text := graph_once.read_key(declared, coalesce(source, '{}'));
  claim uuid := graph_once.edge_claim(declared.id, declared.shape, start_key.claim, end_key.claim, key);
  is_reversed boolean := declared.shape = 'undirected edge'
    AND NOT graph_once.is_lower(start_label.name, start_key.text, end_label.name, end_key.text);
BEGIN
  RETURN ROW(graph_once.to_key(declared.id, claim, key),
    CASE WHEN is_reversed THEN ARRAY[end_key, start_key]
      ELSE ARRAY[start_key, end_key] END, declared.key_names)::graph_once.named_key;
END $$;

CREATE OR REPLACE FUNCTION graph_once.vertex_key(graph text, label text, source jsonb)
RETURNS graph_once.named_key
LANGUAGE sql STABLE AS $$ SELECT graph_once.name_vertex(graph_once.find_label(graph, label, is_edge => false),
  source) $$;
