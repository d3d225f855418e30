-- Change events.

-- How a change event begins to name an entity of this label.
CREATE OR REPLACE FUNCTION graph_once.describe_label(label_id integer) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT format('"label": %s, "key_names": %s', to_json(name), to_json(key_names)) FROM graph_once.labels WHERE id = label_id);
END $$;

-- Publishes changes to one graph, in order.
CREATE OR REPLACE FUNCTION graph_once.emit_changes(changes graph_once.change[]) RETURNS void LANGUAGE plpgsql
SET extra_float_digits = 3 SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  at timestamptz := clock_timestamp();
  -- Versions start again, so they make no id. This is the time, which keeps the index compact, and 48 random bits.
  stem bytea := substring(timestamptz_send(at) FROM 2 FOR 6) || substring(uuid_send(gen_random_uuid()) FOR 6);
  topic record;
  change graph_once.change;
  described graph_once.change;
  heads text[];
  keys uuid[];
  claims uuid[];
  numbers integer[];
  own_labels integer[];
  start_labels integer[];
  end_labels integer[];
  payloads text[];
  n integer := 0;
BEGIN
  SELECT t.id, t.partitions INTO STRICT topic FROM graph_once.topics t
  WHERE t.graph = (SELECT graph FROM graph_once.labels WHERE id = (changes[1]).label);

  FOREACH change IN ARRAY changes LOOP
    IF change.label IS DISTINCT FROM described.label THEN
      heads[1] := graph_once.describe_label(change.label);
    END IF;
    IF change.start_label IS DISTINCT FROM described.start_label OR change.end_label IS DISTINCT FROM described.end_label THEN
      heads[2] := graph_once.describe_label(change.start_label);
      heads[3] := graph_once.describe_label(change.end_label);
    END IF;
    described := change;
    n := n + 1;
    keys[n] := encode(stem || int4send(n), 'hex');
    claims[n] := change.claim;
    own_labels[n] := change.label;
    start_labels[n] := change.start_label;
    end_labels[n] := change.end_label;
    numbers[n] := (get_byte(uuid_send(change.claim), 0) * 256 + get_byte(uuid_send(change.claim), 1)) % topic.partitions;
    payloads[n] := concat(
      '{"entity": {', heads[1], ', "key": [', change.key, '], "id": ', change.id, '}, "version": ', change.version,
      CASE WHEN change.start_label IS NOT NULL THEN concat(
        ', "start": {', heads[2], ', "key": [', change.start_key, '], "id": ', change.start_id,
        '}, "end": {', heads[3], ', "key": [', change.end_key, '], "id": ', change.end_id, '}') END,
      -- On lines of their own, since they are agtype and not JSON. Neither holds a line break.
      E'}\n', change.before, E'\n', change.after);
  END LOOP;

  INSERT INTO graph_once.messages (key, published_at, partition_key, id, payload, labels)
  SELECT key, at, claim, key, payload, array_remove(ARRAY[label, start_label, end_label], NULL)
  FROM (
    SELECT unnest(keys), unnest(claims), unnest(payloads), unnest(own_labels), unnest(start_labels), unnest(end_labels)
  ) event (key, claim, payload, label, start_label, end_label);
  PERFORM graph_once.arrive(topic.id, numbers, keys, at, 0);
END $$;

CREATE OR REPLACE FUNCTION graph_once.labels_that_bind_caller() RETURNS integer[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN ARRAY(SELECT id FROM graph_once.labels WHERE row_security_active(graph_once.table_of(id)));
END $$;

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
          ELSE NOT labels && (SELECT graph_once.labels_that_bind_caller()) END)
      WITH CHECK (true) $policy$, log);
  END LOOP;
END $$;
