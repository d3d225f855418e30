-- Removing what traces.sql finds, before and after the delete that an erasure is.
--
-- A writer may not read most of it, so two of these run as the schema's owner. They tell their caller nothing.

CREATE OR REPLACE FUNCTION graph_once.check_may_erase(label_id integer) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF (graph_once.is_caller_a_writer()
    AND has_table_privilege(graph_once.calling_role(), graph_once.table_of(label_id), 'DELETE')) IS NOT TRUE
  THEN
    RAISE insufficient_privilege
      USING MESSAGE = 'an erasure needs a session whose own role may delete from the label';
  END IF;
END $$;

-- The receipts stay, so that a late retry still finds its own. One without a request would have gone with
-- its entity, and now expires as the others do.
CREATE OR REPLACE FUNCTION graph_once.erase_receipts(
  label_id integer, keys text[], ids bigint[], retention interval)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  named uuid[];
BEGIN
  PERFORM graph_once.check_may_erase(label_id);
  named := graph_once.receipts_naming(graph_once.names_of_vertices(label_id, keys, ids));
  UPDATE graph_once.receipts
  SET outcome = 'erased', properties = NULL, expires_at = coalesce(expires_at, clock_timestamp() + retention)
  WHERE key = ANY (named);
END $$;

-- What stands for each value of an erased key. Whoever has the key can recognize it.
CREATE OR REPLACE FUNCTION graph_once.stand_in(key text) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT 'erased:' || encode(uuid_send(graph_once.digest(convert_to(key, 'UTF8'))), 'hex')
$$;

CREATE OR REPLACE FUNCTION graph_once.erase_key(entity graph_once.named_entity, is_due boolean)
RETURNS graph_once.named_entity LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN is_due AND entity.is_erased IS NULL THEN ROW(entity.label, entity.id, entity.key_names,
    to_jsonb(array_fill(graph_once.stand_in(graph_once.key_from_values(entity.key)),
      ARRAY[cardinality(entity.key_names)])), true)::graph_once.named_entity ELSE entity END
$$;

-- Whether no vertex has this key or this id now, nor gets the key before this transaction ends. The table's
-- owner looks, past any policy. False where it cannot be asked.
CREATE OR REPLACE FUNCTION graph_once.is_surely_gone(names graph_once.vertex_names, key text, id bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  vertex graph_once.key := graph_once.to_key((names.label).id, graph_once.vertex_claim((names.label).id, key), key);
  is_gone boolean;
BEGIN
  IF NOT has_schema_privilege(names.graph, 'USAGE') THEN RETURN false; END IF;
  PERFORM graph_once.lock_vertices(ARRAY[vertex], 'upsert', retention => '0');
  EXECUTE format('SELECT %s($1, NULL) = ARRAY[NULL::tid] AND cardinality(%s(''{id}'', $2)) = 0',
    graph_once.label_function(names.graph, vertex.label, 'locate_keys'),
    graph_once.label_function(names.graph, vertex.label, 'locate_ids'))
  INTO is_gone USING ARRAY[vertex], ARRAY[graph_once.to_graphid(id)];
  RETURN is_gone IS TRUE;
END $$;

-- A copy learns of an erasure from the event of its delete, which was of `deleted_ids`. This emits one for each
-- other key that shows in `events`: whose delete a consumer may have passed, or whose label has no events.
-- Says whether it did.
CREATE OR REPLACE FUNCTION graph_once.announce_erasure(
  names graph_once.vertex_names, deleted_ids bigint[], events uuid[])
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  keys jsonb[] := graph_once.listed_keys(names);
  changes graph_once.change[];
BEGIN
  SELECT array_agg(ROW((names.label).id, claim, key, graph_once.to_graphid(id), graph_once.version_of(claim),
    '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL)::graph_once.change)
  INTO changes
  FROM (
    SELECT graph_once.key_from_values(shown.key) AS key, max(shown.id) AS id
    FROM graph_once.messages m, unnest(ARRAY[(m.change).entity, (m.change).start, (m.change).end]) shown
    WHERE m.key = ANY (events) AND graph_once.is_named(shown, (names.label).name, keys, names.ids)
    GROUP BY shown.key HAVING bool_or(m.after IS NULL AND ((m.change).start).id IS NULL
      AND shown.key = ANY (keys) AND shown.id = ANY (deleted_ids)) IS NOT TRUE) untold,
    graph_once.vertex_claim((names.label).id, key) claim
  -- A key that was merged away may be another's by now, and the id of one that was renamed lives on.
  WHERE CASE WHEN claim = ANY (names.claims) AND id = ANY (deleted_ids) THEN true
    ELSE graph_once.is_surely_gone(names, key, id) END;
  IF changes IS NOT NULL THEN PERFORM graph_once.emit_changes(changes); END IF;
  RETURN changes IS NOT NULL;
END $$;

-- An event that deleted something stays, without its values. Any other is withdrawn: it keeps its position,
-- and consumers pass over it.
CREATE OR REPLACE FUNCTION graph_once.erase_events(names graph_once.vertex_names, events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  label text := (names.label).name;
  keys jsonb[] := graph_once.listed_keys(names);
BEGIN
  UPDATE graph_once.messages m SET after = NULL,
    before = CASE WHEN m.after IS NULL THEN '{}'::ag_catalog.agtype END,
    change = CASE WHEN m.after IS NULL THEN ROW(graph_once.erase_key((m.change).entity, true),
      graph_once.erase_key((m.change).start, graph_once.is_named((m.change).start, label, keys, names.ids)),
      graph_once.erase_key((m.change).end, graph_once.is_named((m.change).end, label, keys, names.ids)),
      (m.change).version, 0)::graph_once.change_heading END
  WHERE m.key = ANY (events);
END $$;

-- Removes the dead letters, and the errors that handlers gave for these events, which may quote them.
CREATE OR REPLACE FUNCTION graph_once.erase_failures(names graph_once.vertex_names, events uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  parts integer[] := graph_once.change_partitions((names.label).graph);
  letters bigint[];
  troubled integer[];
BEGIN
  -- Or a consumer could now copy an event as it was into a dead letter.
  IF cardinality(events) > 0 THEN
    PERFORM FROM graph_once.subscriptions
    WHERE id IN (SELECT subscription FROM graph_once.cursors WHERE partition = ANY (parts))
    ORDER BY id FOR NO KEY UPDATE;
    PERFORM FROM graph_once.cursors WHERE partition = ANY (parts)
    ORDER BY subscription, partition FOR NO KEY UPDATE;
  END IF;
  letters := graph_once.letters_naming(names);
  WITH discarded AS (
    DELETE FROM graph_once.dead_letters WHERE letter = ANY (letters) RETURNING subscription
  ), freed AS (
    UPDATE graph_once.cursors SET steps_done = 0, tries = 0, spent_ms = 0, retry_at = NULL, error = NULL
    WHERE partition = ANY (parts) AND error IS NOT NULL
      AND (graph_once.keys_after(partition, position, 1))[1] = ANY (events)
    RETURNING subscription)
  SELECT ARRAY(TABLE discarded UNION TABLE freed) INTO troubled;
  UPDATE graph_once.subscriptions SET reason = 'its reason was erased with a vertex that it may have quoted'
  WHERE id = ANY (troubled) AND reason IS NOT NULL;
  UPDATE graph_once.endpoints SET last_error = NULL WHERE subscription = ANY (troubled);
END $$;

CREATE OR REPLACE FUNCTION graph_once.erase_history(label_id integer, keys text[], ids bigint[])
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
  names graph_once.vertex_names;
  events uuid[];
  saved bigint[];
BEGIN
  PERFORM graph_once.check_may_erase(label_id);
  names := graph_once.names_of_vertices(label_id, keys, ids);
  events := graph_once.events_naming(names);
  IF graph_once.announce_erasure(names, ids, events) THEN
    events := graph_once.events_naming(names);
  END IF;
  PERFORM graph_once.erase_events(names, events);
  PERFORM graph_once.erase_failures(names, events);
  saved := graph_once.repairs_naming(names);
  DELETE FROM graph_once.repairs WHERE id = ANY (saved);
  DELETE FROM graph_once.former_ids WHERE claim = ANY (names.claims);
END $$;

-- Goes before `apply`, which would remove the receipts that have no request.
-- Gives the keys and ids of the erasures that were accepted, for `erase_history`.
CREATE OR REPLACE FUNCTION graph_once.begin_erasure(label graph_once.label, keys graph_once.key[],
  writes graph_once.planned_write[], answers graph_once.answer[], retention interval,
  OUT erased_keys text[], OUT erased_ids bigint[])
LANGUAGE plpgsql AS $$
BEGIN
  SELECT array_agg(keys[writes[n].entity].text), array_agg(answers[n].id) INTO erased_keys, erased_ids
  FROM generate_subscripts(writes, 1) n
  WHERE answers[n].outcome IN ('deleted', 'absent') AND NOT answers[n].replayed;
  IF erased_keys IS NULL THEN RETURN; END IF;
  -- A neighbor's delete also takes an edge before its receipt.
  PERFORM graph_once.lock_edges(label.graph, ARRAY(SELECT graph_once.to_graphid(unnest(erased_ids))));
  -- One erasure at a time in a graph, since two may share an edge's events.
  PERFORM pg_advisory_xact_lock(hashtext('graph_once.erasure'), uuid_hash(label.graph_id));
  PERFORM graph_once.erase_receipts(label.id, erased_keys, erased_ids, retention);
END $$;
