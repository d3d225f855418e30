-- Dropping a label or a graph. Where a function takes a `label_name`, null stands for the whole graph.

CREATE OR REPLACE FUNCTION graph_once.tables_to_drop(graph_name text, label_name text)
RETURNS TABLE (home regclass, is_edge boolean) LANGUAGE sql STABLE AS $$
  SELECT c.oid, graph_once.holds_edges(c.oid)
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE n.nspname = graph_name::name AND coalesce(c.relname = label_name::name, true) AND EXISTS (
    SELECT FROM pg_catalog.pg_class root
    WHERE root.relnamespace = n.oid AND root.relname IN ('_ag_label_vertex', '_ag_label_edge')
      AND root.oid IN (SELECT c.oid UNION SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid))
$$;

-- The condition that the edge `e` has an end under a vertex label. An id begins with its label's number.
CREATE OR REPLACE FUNCTION graph_once.ends_in_label_sql(graph_name text, label_name text) RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT string_agg(format('(e.%1$s OPERATOR(ag_catalog.>=) %2$L AND e.%1$s OPERATOR(ag_catalog.<=) %3$L)',
    side, number << 48, (number << 48) + ((1::bigint << 48) - 1)), ' OR ')
  FROM (SELECT ag_catalog._label_id(graph_name::name, label_name::name)::bigint) label (number),
    unnest('{start_id, end_id}'::text[]) side
$$;

-- With a vertex label go the edges that end at its vertices.
CREATE OR REPLACE FUNCTION graph_once.count_to_drop(graph_name text, label_name text,
  OUT vertices bigint, OUT edges bigint)
LANGUAGE plpgsql STABLE SET row_security = off AS $$
DECLARE
  dropped record;
  rows bigint;
BEGIN
  vertices := 0;
  edges := 0;
  FOR dropped IN SELECT * FROM graph_once.tables_to_drop(graph_name, label_name) LOOP
    EXECUTE format('SELECT count(*) FROM ONLY %s', dropped.home) INTO rows;
    IF dropped.is_edge THEN edges := edges + rows; ELSE vertices := vertices + rows; END IF;
    CONTINUE WHEN dropped.is_edge OR label_name IS NULL;
    EXECUTE format('SELECT count(*) FROM %I._ag_label_edge e WHERE %s', graph_name,
      graph_once.ends_in_label_sql(graph_name, label_name))
    INTO edges;
  END LOOP;
END $$;

-- The names of those that read a graph's changes or write to it. It runs as the owner, for a graph's own owner.
CREATE OR REPLACE FUNCTION graph_once.subscribers_of(graph_name text) RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  SELECT s.name FROM graph_once.subscriptions s
  WHERE graph_once.is_caller_a_writer() AND ('changes:' || graph_name = ANY (s.topics)
    OR s.graph IN (SELECT g.id FROM graph_once.live_graphs g WHERE g.name = graph_name))
$$;

-- The owner's objects that AGE would drop along, or stumble on: those in a graph's schema, and those
-- elsewhere that rest on the tables.
CREATE OR REPLACE FUNCTION graph_once.objects_in_the_way(graph_name text, label_name text) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  WITH dropped AS (
    SELECT home::oid FROM graph_once.tables_to_drop(graph_name, label_name)
  ), own (class, id) AS (
    SELECT 'pg_class'::regclass, home FROM dropped
    -- What goes with its table, such as a sequence, a constraint or a trigger.
    UNION SELECT classid, objid FROM pg_depend
      WHERE refclassid = 'pg_class'::regclass AND refobjid IN (TABLE dropped) AND deptype IN ('a', 'i')
    UNION SELECT 'pg_class'::regclass, oid FROM pg_class WHERE relname LIKE 'graph_once:%' OR relname = '_label_id_seq'
    UNION SELECT 'pg_proc'::regclass, oid FROM pg_proc WHERE proname LIKE 'graph_once:%'
  )
  SELECT DISTINCT pg_describe_object(classid, objid, 0) FROM pg_depend
  WHERE deptype = 'n' AND (classid, objid) NOT IN (TABLE own) AND (
    (refclassid = 'pg_class'::regclass AND refobjid IN (TABLE dropped))
    OR (label_name IS NULL AND refclassid = 'pg_namespace'::regclass
      AND refobjid = (SELECT oid FROM pg_namespace WHERE nspname = graph_name::name)))
$$;

-- What must change before the drop, each as a sentence.
CREATE OR REPLACE FUNCTION graph_once.obstacles_to_drop(graph_name text, label_name text) RETURNS text[]
LANGUAGE sql STABLE AS $$
  SELECT ARRAY(
    -- Its check of ownership fails with XX000 for any other role.
    SELECT 'AGE lets only a superuser drop a label: connect as one'
    WHERE label_name IS NOT NULL AND current_setting('is_superuser') = 'off' AND NOT graph_once.has_age('{1, 9}')
    UNION ALL
    SELECT format('only its owner %s or a superuser may drop the graph', nspowner::regrole)
    FROM pg_catalog.pg_namespace
    WHERE label_name IS NULL AND nspname = graph_name::name AND NOT pg_has_role(nspowner, 'USAGE')
    UNION ALL
    SELECT format('the subscription or endpoint %s uses the graph: remove it first', to_json(name))
    FROM graph_once.subscribers_of(graph_name) name WHERE label_name IS NULL
    UNION ALL
    SELECT format('%s depends on it: drop or move that first', object)
    FROM graph_once.objects_in_the_way(graph_name, label_name) object)
$$;

-- Removes all that our tables hold of the graph's labels that are gone, and of the graph if that is.
-- It runs as the owner, so it checks for itself what is gone. The claims are left to `sweep_dropped` after the
-- commit, since writers who wait for the dropped table hold some.
CREATE OR REPLACE FUNCTION graph_once.forget_dropped(graph_name text, label_name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  graph_ids uuid[] := ARRAY(
    SELECT id FROM graph_once.graphs WHERE name = graph_name EXCEPT SELECT id FROM graph_once.live_graphs);
  label_ids integer[] := ARRAY(
    SELECT id FROM graph_once.labels WHERE graph_once.graph_of(id) = graph_name
    EXCEPT SELECT id FROM graph_once.live_labels);
  topic_id uuid := (SELECT id FROM graph_once.topics WHERE graph = ANY (graph_ids));
  parts integer[] := ARRAY(SELECT id FROM graph_once.partitions WHERE topic = topic_id);
BEGIN
  IF NOT graph_once.is_caller_a_writer() OR EXISTS (SELECT FROM graph_once.tables_to_drop(graph_name, label_name))
  THEN
    RAISE insufficient_privilege USING MESSAGE = 'only a role that writes may drop a label or a graph';
  END IF;
  DELETE FROM graph_once.receipts WHERE label = ANY (label_ids) OR graph = ANY (graph_ids);
  DELETE FROM graph_once.former_ids WHERE label = ANY (label_ids);
  DELETE FROM graph_once.snapshots WHERE label = ANY (label_ids);
  DELETE FROM graph_once.repairs WHERE graph = graph_name AND coalesce(label = label_name, true);
  DELETE FROM graph_once.stream_cursors WHERE graph = ANY (graph_ids);
  DELETE FROM graph_once.graphs WHERE id = ANY (graph_ids);

  -- A subscription that has begun meanwhile makes this fail, by its cursors' foreign key.
  DELETE FROM graph_once.partitions WHERE topic = topic_id;
  DELETE FROM graph_once.messages WHERE key IN (SELECT graph_once.message_keys(parts));
  DELETE FROM graph_once.runs WHERE partition = ANY (parts);
  DELETE FROM graph_once.arrivals WHERE partition = ANY (parts);
  DELETE FROM graph_once.topics WHERE id = topic_id;
END $$;

-- With its table goes the policy that kept roles from the label's events.
CREATE OR REPLACE FUNCTION graph_once.keep_events_hidden(label_id integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  log regclass;
BEGIN
  IF graph_once.table_of(label_id) IS NOT NULL OR NOT graph_once.is_caller_a_writer() THEN RETURN; END IF;
  FOREACH log IN ARRAY '{graph_once.messages, graph_once.dead_letters}'::regclass[] LOOP
    -- An event of release 0.1 has its labels only by name.
    EXECUTE format($hide$
      UPDATE %s SET labels = labels || graph_once.dropped_secured_label()
      WHERE coalesce($1 = ANY (labels), $2 IN (((change).entity).label, ((change).start).label, ((change).end).label))
      $hide$, log)
    USING label_id, (graph_once.declaration(label_id)).name;
  END LOOP;
END $$;

-- The label's table must be locked. Consumers learn of each entity that goes, as they would from its delete.
CREATE OR REPLACE FUNCTION graph_once.drop_label(graph_name text, label_name text, retention interval)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  graph_id uuid := (SELECT id FROM graph_once.live_graphs WHERE name = graph_name);
  declared graph_once.labels := graph_once.look_up_label(graph_name, label_name);
  own record;
  routine regprocedure;
  is_applying boolean := graph_once.set_applying(true);
BEGIN
  SELECT t.*, c.relrowsecurity AS has_row_security INTO STRICT own
  FROM graph_once.tables_to_drop(graph_name, label_name) t JOIN pg_catalog.pg_class c ON c.oid = t.home;
  IF NOT own.is_edge THEN
    PERFORM graph_once.record_all_removed(graph_id, graph_once.open_rows(format('%I._ag_label_edge', graph_name),
      true, graph_once.ends_in_label_sql(graph_name, label_name)), deletes => true, retention => retention);
  END IF;
  IF declared.change_events THEN
    PERFORM graph_once.record_all_removed(graph_id, graph_once.open_rows('ONLY ' || own.home::text, own.is_edge,
      'true'), deletes => false, retention => retention);
  END IF;
  is_applying := graph_once.set_applying(false);

  PERFORM ag_catalog.drop_label(graph_name::name, label_name::name);
  IF own.has_row_security THEN PERFORM graph_once.keep_events_hidden(declared.id); END IF;
  FOR routine IN
    SELECT oid FROM pg_catalog.pg_proc
    WHERE pronamespace = quote_ident(graph_name)::regnamespace AND starts_with(proname, 'graph_once:' || declared.id || ':')
  LOOP
    EXECUTE format('DROP ROUTINE %s', routine);
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.drop_with_all(graph_name text, label_name text, retention_ms bigint,
  OUT vertices bigint, OUT edges bigint)
LANGUAGE plpgsql AS $$
DECLARE
  home regclass;
BEGIN
  -- This waits for every writer, also of edges, since those read their endpoints.
  FOR home IN SELECT t.home FROM graph_once.tables_to_drop(graph_name, label_name) t ORDER BY t.is_edge, t.home LOOP
    EXECUTE format('LOCK TABLE ONLY %s', home);
  END LOOP;
  SELECT * INTO vertices, edges FROM graph_once.count_to_drop(graph_name, label_name);
  IF label_name IS NULL THEN
    PERFORM ag_catalog.drop_graph(graph_name::name, cascade => true);
  ELSE
    PERFORM graph_once.drop_label(graph_name, label_name, retention_ms * interval '1 ms');
  END IF;
  PERFORM graph_once.forget_dropped(graph_name, label_name);
END $$;
