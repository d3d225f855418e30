-- The reads that clients call. Each sees one moment.

CREATE OR REPLACE FUNCTION graph_once.has_obstacle(rows graph_once.stored_row[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  FOR n IN 1 .. cardinality(rows) LOOP
    IF rows[n].obstacle IS NOT NULL THEN RETURN true; END IF;
  END LOOP;
  RETURN false;
END $$;

-- What a label's `read` gives, where keys may be duplicated or hidden.
CREATE OR REPLACE FUNCTION graph_once.read_with_care(
  graph text, keys graph_once.key[], ends graph_once.stored_row[])
RETURNS SETOF graph_once.read_entity LANGUAGE plpgsql STABLE AS $$
DECLARE
  rows graph_once.stored_row[] :=
    graph_once.read_rows(graph, keys, ends, graph_once.room_for_each(cardinality(keys)));
  entity graph_once.stored_row;
BEGIN
  FOR n IN 1 .. cardinality(keys) LOOP
    entity := rows[n];
    IF graph_once.obstacle_to(entity, ends[keys[n].start_at], ends[keys[n].end_at]) = 'duplicated' THEN
      RETURN NEXT ROW(n, true, NULL, NULL, NULL, NULL, NULL)::graph_once.read_entity;
    ELSIF entity.id IS NOT NULL THEN
      RETURN NEXT ROW(n, false,
        graph_once.to_bigint(entity.id), graph_once.to_bigint(entity.start_id),
          graph_once.to_bigint(entity.end_id),
        graph_once.version_of(keys[n].claim),
        graph_once.to_text(coalesce(entity.properties,
          (graph_once.read_rows(graph, keys[n:n], ends,
            room => NULL))[1].properties)))::graph_once.read_entity;
    END IF;
  END LOOP;
END $$;

-- Some rows of one label, as a client gets them and in the order of their ids.
-- A row that no guarded write can name has no claim, and so is at the first version.
CREATE OR REPLACE FUNCTION graph_once.with_versions(declared graph_once.labels, rows graph_once.stored_row[])
RETURNS SETOF graph_once.read_entity LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off
SET extra_float_digits = 3
AS $$
BEGIN
  RETURN QUERY
  SELECT NULL::integer, false,
    graph_once.to_bigint(r.id), graph_once.to_bigint(r.start_id), graph_once.to_bigint(r.end_id),
    graph_once.version_after((SELECT c.version FROM graph_once.claims c WHERE c.key = named.claim), true, 0),
    textin(ag_catalog.agtype_out(r.properties))
  FROM unnest(rows) r
  LEFT JOIN (
    SELECT DISTINCT ON (id) id, claim FROM unnest(graph_once.name_changes(declared, ARRAY(
      SELECT graph_once.unnamed_change(id, start_id, end_id, before => properties, after => NULL)
      FROM unnest(rows))))) named ON named.id OPERATOR(ag_catalog.=) r.id
  ORDER BY r.id;
END $$;

-- The entities whose ids follow `after`: at most `most`, and past the first at most 32 MiB of them.
CREATE OR REPLACE FUNCTION graph_once.read_page(graph text, label_id integer, after bigint, most integer)
RETURNS SETOF graph_once.read_entity LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  label graph_once.label := graph_once.open_label(graph, label_id, will_write => false);
  rows graph_once.stored_row[];
BEGIN
  EXECUTE format($page$
    SELECT array_agg(ROW(NULL, id, start_id, end_id, properties, NULL)::graph_once.stored_row) FROM (
      SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS ahead
      FROM (
        SELECT t.id, %s, t.properties, graph_once.full_size(t.properties) FROM ONLY %s t
        WHERE t.id OPERATOR(ag_catalog.>) $1 ORDER BY t.id LIMIT $2) page (id, start_id, end_id, properties, size)
      ) sized
    WHERE ahead < 32 << 20 $page$, graph_once.ends_sql(label), label.home)
  INTO rows USING graph_once.to_graphid(greatest(after, 0)), most;
  PERFORM graph_once.check_not_rewritten(label.home);
  RETURN QUERY SELECT * FROM graph_once.with_versions(graph_once.declaration(label_id), rows);
END $$;

CREATE OR REPLACE FUNCTION graph_once.count_rows(graph text, label_id integer) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
  home regclass := (graph_once.open_label(graph, label_id, will_write => false)).home;
  total bigint;
BEGIN
  EXECUTE format('SELECT count(*) FROM ONLY %s', home) INTO total;
  PERFORM graph_once.check_not_rewritten(home);
  RETURN total;
END $$;

-- The vertex that has these `wanted` properties, whose sorted `names` are a unique key.
-- Gives a row with no id if they are none.
CREATE OR REPLACE FUNCTION graph_once.read_by_unique_key(graph text, label_id integer, names jsonb, wanted text)
RETURNS SETOF graph_once.read_entity LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  label graph_once.label := graph_once.open_label(graph, label_id, will_write => false);
  id ag_catalog.graphid;
  properties ag_catalog.agtype;
BEGIN
  IF names NOT IN (SELECT graph_once.unique_keys_of(label_id)) THEN
    RETURN NEXT NULL;
    RETURN;
  END IF;
  EXECUTE format(
    'SELECT t.id, t.properties FROM ONLY %s t WHERE graph_once.unique_value(t.properties, $1) = $2', label.home)
  INTO id, properties USING names, graph_once.unique_value(graph_once.to_agtype(wanted), names);
  IF id IS NULL THEN
    PERFORM graph_once.check_not_rewritten(label.home);
    RETURN;
  END IF;
  RETURN NEXT ROW(NULL, false, graph_once.to_bigint(id), NULL, NULL,
    graph_once.version_of(graph_once.vertex_claim(label_id,
      graph_once.key_text(properties, (graph_once.declaration(label_id)).key_names))),
    graph_once.to_text(properties))::graph_once.read_entity;
END $$;
