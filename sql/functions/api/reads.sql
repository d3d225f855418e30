-- The reads that SQL clients call. guides/sql.md describes them.

-- The entities of one label's keys. `place` counts the keys from 0, and one without an entity gives no row.
CREATE OR REPLACE FUNCTION graph_once.read_named(graph text, targets graph_once.named_key[])
RETURNS TABLE (place integer, id bigint, start_id bigint, end_id bigint, version bigint, properties jsonb)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  key graph_once.key;
  keys graph_once.key[];
  ends graph_once.stored_row[];
  entity graph_once.read_entity;
BEGIN
  IF cardinality(targets) = 0 THEN RETURN; END IF;
  FOR n IN 1 .. cardinality(targets) LOOP
    key := targets[n].key;
    keys[n] := graph_once.to_key(key.label, key.claim, key.text, start_at => n,
      end_at => cardinality(targets) + n);
  END LOOP;
  IF targets[1].endpoints IS NOT NULL THEN
    ends := graph_once.find_vertices(graph,
      ARRAY(SELECT endpoints[1] FROM unnest(targets)) || ARRAY(SELECT endpoints[2] FROM unnest(targets)));
  END IF;
  FOR entity IN EXECUTE 'SELECT * FROM ' || graph_once.label_function(graph, key.label, 'read') || '($1, $2)'
    USING keys, ends LOOP
    IF entity.is_duplicated THEN
      PERFORM graph_once.refuse_duplicate((graph_once.declaration(key.label)).name);
    END IF;
    place := entity.place - 1;
    id := entity.id;
    start_id := entity.start_id;
    end_id := entity.end_id;
    version := entity.version;
    properties := graph_once.decode(entity.properties);
    RETURN NEXT;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.list_of(what text, list jsonb)
RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF jsonb_typeof(list) IS DISTINCT FROM 'array' THEN
    PERFORM graph_once.refuse_input(what || ' must be a JSON list');
  END IF;
  RETURN QUERY SELECT jsonb_array_elements(list);
END $$;

CREATE OR REPLACE FUNCTION graph_once.vertex(graph text, label text, key jsonb)
RETURNS TABLE (id bigint, version bigint, properties jsonb) LANGUAGE sql STABLE AS $$
  SELECT v.id, v.version, v.properties
  FROM graph_once.read_named(graph, ARRAY[graph_once.vertex_key(graph, label, key)]) v
$$;

CREATE OR REPLACE FUNCTION graph_once.vertices(graph text, label text, keys jsonb)
RETURNS TABLE (place integer, id bigint, version bigint, properties jsonb) LANGUAGE plpgsql STABLE AS $$
DECLARE
  declared graph_once.labels := graph_once.find_label(graph, label, is_edge => false);
BEGIN
  -- In parts, since finding an array's member takes longer the further in it is.
  RETURN QUERY SELECT part.first + v.place, v.id, v.version, v.properties
  FROM (
    SELECT min(n)::integer - 1 AS first, array_agg(graph_once.name_vertex(declared, key) ORDER BY n) AS targets
    FROM graph_once.list_of('the keys', keys) WITH ORDINALITY listed (key, n)
    GROUP BY (n - 1) / 1000 ORDER BY first) part,
    graph_once.read_named(graph, part.targets) v;
END $$;

CREATE OR REPLACE FUNCTION graph_once.edge(graph text, label text,
  start_label text, start_key jsonb, end_label text, end_key jsonb, key jsonb DEFAULT NULL)
RETURNS TABLE (id bigint, start_id bigint, end_id bigint, version bigint, properties jsonb)
LANGUAGE sql STABLE AS $$
  SELECT e.id, e.start_id, e.end_id, e.version, e.properties
  FROM graph_once.read_named(graph, ARRAY[graph_once.name_edge(
    graph_once.find_label(graph, label, is_edge => true),
    graph_once.find_label(graph, start_label, is_edge => false), start_key,
    graph_once.find_label(graph, end_label, is_edge => false), end_key, key)]) e
$$;

CREATE OR REPLACE FUNCTION graph_once.vertex_by(graph text, label text, props jsonb)
RETURNS TABLE (id bigint, version bigint, properties jsonb) LANGUAGE plpgsql STABLE AS $$
DECLARE
  wanted text := graph_once.encode(graph_once.check_limits('the props', graph_once.check_props(props)));
  names jsonb := to_jsonb(ARRAY(SELECT name FROM jsonb_object_keys(props) name ORDER BY convert_to(name, 'UTF8')));
BEGIN
  FOR id, version, properties IN
    SELECT v.id, v.version, graph_once.decode(v.properties) FROM graph_once.read_by_unique_key(graph,
      (graph_once.find_label(graph, label, is_edge => false)).id, names, wanted) v
  LOOP
    IF id IS NULL THEN PERFORM graph_once.refuse_input(format('%s has no unique key %s', label, names)); END IF;
    RETURN NEXT;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.scan(
  graph text, label text, after bigint DEFAULT NULL, page_size integer DEFAULT 1000)
RETURNS TABLE (id bigint, start_id bigint, end_id bigint, version bigint, properties jsonb)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF (page_size BETWEEN 1 AND 10000) IS NOT TRUE THEN
    PERFORM graph_once.refuse_input('a page holds 1 to 10,000 entities');
  END IF;
  RETURN QUERY SELECT e.id, e.start_id, e.end_id, e.version, graph_once.decode(e.properties)
  FROM graph_once.read_page(graph, (graph_once.find_label(graph, label, is_edge => NULL)).id, after, page_size) e;
END $$;

CREATE OR REPLACE FUNCTION graph_once.count(graph text, label text) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT graph_once.count_rows(graph, (graph_once.find_label(graph, label, is_edge => NULL)).id)
$$;

CREATE OR REPLACE FUNCTION graph_once.edges_of_many(
  graph text, labels jsonb, vertex_label text, keys jsonb, direction text, options jsonb DEFAULT NULL)
RETURNS TABLE (place integer, id bigint, label text, start_id bigint, end_id bigint, properties jsonb,
  neighbor_id bigint, neighbor_label text, neighbor_properties jsonb)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  declared graph_once.labels := graph_once.find_label(graph, vertex_label, is_edge => false);
  label_ids integer[] := ARRAY(
    SELECT (graph_once.find_label(graph, name #>> '{}', is_edge => true)).id
    FROM graph_once.list_of('the labels', labels) name);
  vertices graph_once.key[] := ARRAY(
    SELECT (graph_once.name_vertex(declared, key)).key FROM graph_once.list_of('the keys', keys) key);
  sides graph_once.id_column[] := CASE direction WHEN 'outgoing' THEN '{start_id}'
    WHEN 'incoming' THEN '{end_id}'
    WHEN 'both' THEN '{start_id, end_id}' END;
  is_duplicated boolean;
BEGIN
  IF options <> 'null' THEN
    PERFORM graph_once.check_members('the options', options, '{"limit": "integer", "neighbor_keys_only": "boolean"}');
  END IF;
  IF sides IS NULL THEN
    PERFORM graph_once.refuse_input('the direction must be outgoing, incoming or both');
  ELSIF (options ->> 'limit')::bigint < 0 THEN
    PERFORM graph_once.refuse_input('the limit must not be negative');
  END IF;
  FOR is_duplicated, place, id, label, start_id, end_id, properties, neighbor_id, neighbor_label,
    neighbor_properties IN
    SELECT e.is_duplicated, e.place - 1, e.id, e.label, e.start_id, e.end_id, graph_once.decode(e.properties),
      e.neighbor_id, e.neighbor_label, graph_once.decode(e.neighbor_properties)
    FROM graph_once.read_neighbors(graph, vertices, label_ids, sides, (options ->> 'limit')::bigint,
      (options ->> 'neighbor_keys_only')::boolean IS TRUE) e
    WHERE cardinality(vertices) > 0
  LOOP
    IF is_duplicated THEN PERFORM graph_once.refuse_duplicate(vertex_label); END IF;
    RETURN NEXT;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.edges_of(
  graph text, label text, vertex_label text, key jsonb, direction text, options jsonb DEFAULT NULL)
RETURNS TABLE (id bigint, start_id bigint, end_id bigint, properties jsonb,
  neighbor_id bigint, neighbor_label text, neighbor_properties jsonb)
LANGUAGE sql STABLE AS $$
  SELECT e.id, e.start_id, e.end_id, e.properties, e.neighbor_id, e.neighbor_label, e.neighbor_properties
  FROM graph_once.edges_of_many(graph, jsonb_build_array(label), vertex_label, jsonb_build_array(key), direction,
    options) e
$$;
