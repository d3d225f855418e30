-- Change events.

-- Null for the endpoint of a vertex.
CREATE OR REPLACE FUNCTION graph_once.name_entity(declared graph_once.labels, id ag_catalog.graphid, key text)
RETURNS graph_once.named_entity LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN key IS NOT NULL THEN
    ROW(declared.name, graph_once.to_bigint(id), declared.key_names,
      graph_once.key_values(key), NULL)::graph_once.named_entity END
$$;

-- Publishes changes to one label, in order.
CREATE OR REPLACE FUNCTION graph_once.emit_changes(changes graph_once.change[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  at timestamptz := clock_timestamp();
  -- Versions start again, so they make no id.
  -- This is the time, which keeps the index compact, and 48 random bits.
  stem bytea := substring(timestamptz_send(at) FROM 2 FOR 6) || substring(uuid_send(gen_random_uuid()) FOR 6);
  own graph_once.labels := graph_once.declaration(changes[1].label);
  start_label graph_once.labels;
  end_label graph_once.labels;
  topic record;
  change graph_once.change;
  key uuid;
  keys uuid[] := '{}';
  numbers integer[];
  events graph_once.messages[];
BEGIN
  SELECT t.id, t.partitions INTO STRICT topic FROM graph_once.topics t WHERE t.graph = own.graph;
  FOREACH change IN ARRAY changes LOOP
    IF (change.start_label, change.end_label) IS DISTINCT FROM (start_label.id, end_label.id) THEN
      start_label := graph_once.declaration(change.start_label);
      end_label := graph_once.declaration(change.end_label);
    END IF;
    key := encode(stem || int4send(cardinality(keys) + 1), 'hex');
    keys := keys || key;
    numbers := numbers || graph_once.partition_number(change.claim, topic.partitions);
    events := events || ROW(key, NULL, at, change.claim, key, NULL, NULL,
      array_remove(ARRAY[change.label, change.start_label, change.end_label], NULL),
      ROW(graph_once.name_entity(own, change.id, change.key),
        graph_once.name_entity(start_label, change.start_id, change.start_key),
        graph_once.name_entity(end_label, change.end_id, change.end_key),
        change.version, coalesce(graph_once.full_size(change.before),
          0) + coalesce(graph_once.full_size(change.after), 0)),
      change.before, change.after)::graph_once.messages;
  END LOOP;
  INSERT INTO graph_once.messages SELECT (event).* FROM (SELECT unnest(events) AS event) listed;
  PERFORM graph_once.arrive(topic.id, numbers, keys, at, 0);
END $$;

CREATE OR REPLACE FUNCTION graph_once.unnamed_change(id ag_catalog.graphid, start_id ag_catalog.graphid,
  end_id ag_catalog.graphid, before ag_catalog.agtype, after ag_catalog.agtype)
RETURNS graph_once.change LANGUAGE sql IMMUTABLE AS $$
  SELECT ROW(NULL, NULL, NULL, id, NULL, before, after, start_id, NULL, NULL, end_id, NULL,
    NULL)::graph_once.change
$$;

-- Adds the label, claim, key and endpoints to changes that have only ids and properties.
-- It leaves out the entities that no guarded write can name.
CREATE OR REPLACE FUNCTION graph_once.name_changes(declared graph_once.labels, changes graph_once.change[])
RETURNS graph_once.change[] LANGUAGE plpgsql STABLE
SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
BEGIN
  RETURN ARRAY(
    WITH keyed AS MATERIALIZED (
      SELECT id, before, after, start_id, end_id,
        graph_once.key_text(coalesce(before, after), declared.key_names) AS key
      FROM unnest(changes)
    ), endpoints AS MATERIALIZED (
      SELECT * FROM graph_once.vertex_claims(declared.graph,
        ARRAY(SELECT DISTINCT unnest(ARRAY[start_id, end_id]) FROM keyed WHERE start_id IS NOT NULL))
    )
    SELECT ROW(declared.id,
      CASE declared.shape WHEN 'vertex' THEN graph_once.vertex_claim(declared.id, c.key)
        ELSE graph_once.edge_claim(declared.id, declared.shape, a.claim, b.claim, c.key) END,
      c.key, c.id, NULL, c.before, c.after, a.id, a.label, a.key, b.id, b.label, b.key)::graph_once.change
    FROM keyed c
    LEFT JOIN endpoints a ON a.id OPERATOR(ag_catalog.=) c.start_id
    LEFT JOIN endpoints b ON b.id OPERATOR(ag_catalog.=) c.end_id
    WHERE c.key IS NOT NULL AND (declared.shape = 'vertex' OR (a.id IS NOT NULL AND b.id IS NOT NULL)));
END $$;

-- Gives versions and events to named changes that no write of their own made, such as those to a deleted
-- vertex's edges. Either all of them create their entity, or none does.
-- `expiry` is for the claims of entities that are gone.
CREATE OR REPLACE FUNCTION graph_once.count_changes(
  declared graph_once.labels, changes graph_once.change[], expiry timestamptz)
RETURNS void LANGUAGE plpgsql SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
  existed boolean := changes[1].before IS NOT NULL;
  events graph_once.change[];
BEGIN
  -- Edges whose ends are still duplicates share a claim, and each takes a version.
  WITH counted AS (
    INSERT INTO graph_once.claims AS c (key, label, version, expires_at)
    SELECT claim, label, graph_once.version_after(0, existed, count(*)), expiry
    FROM unnest(changes) GROUP BY label, claim ORDER BY label, claim
    ON CONFLICT (key) DO UPDATE SET
      version = graph_once.version_after(c.version, existed,
        excluded.version - graph_once.version_after(0, existed, 0)),
      expires_at = CASE WHEN c.source_position IS NULL THEN expiry END, is_stub = false
    RETURNING c.key, c.version
  ), listed AS (
    SELECT *, row_number() OVER (PARTITION BY claim ORDER BY id DESC) - 1 AS later FROM unnest(changes)
  )
  SELECT array_agg(ROW(m.label, m.claim, m.key, m.id, counted.version - m.later, m.before, m.after,
    m.start_id, m.start_label, m.start_key, m.end_id, m.end_label, m.end_key)::graph_once.change
      ORDER BY m.id)
  INTO events FROM listed m JOIN counted ON counted.key = m.claim WHERE declared.change_events;
  IF events IS NOT NULL THEN
    PERFORM graph_once.emit_changes(events);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION graph_once.labels_that_bind_caller() RETURNS integer[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN ARRAY(SELECT id FROM graph_once.labels WHERE row_security_active(graph_once.table_of(id)));
END $$;

-- Stands among an event's labels for one that had row security and was dropped. It binds every role.
CREATE OR REPLACE FUNCTION graph_once.dropped_secured_label() RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT 0 $$;

-- A role that a label's row policy binds reads no event that shows that label. An event that
-- does not list its labels is from an earlier release, and may show any.
DO $$
DECLARE
  log regclass;
BEGIN
  FOREACH log IN ARRAY '{graph_once.messages, graph_once.dead_letters}'::regclass[] LOOP
    -- Only where it is missing, since making a policy locks its table.
    CONTINUE WHEN EXISTS (SELECT FROM pg_catalog.pg_policy WHERE polrelid = log);
    EXECUTE format($policy$
      CREATE POLICY shows_nothing_hidden ON %s USING (
        CASE WHEN fingerprint IS NOT NULL THEN true
          WHEN labels IS NULL THEN (SELECT cardinality(graph_once.labels_that_bind_caller()) = 0)
          ELSE NOT labels && (SELECT graph_once.labels_that_bind_caller() || graph_once.dropped_secured_label()) END)
      WITH CHECK (true) $policy$, log);
  END LOOP;
END $$;
