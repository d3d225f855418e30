-- Merging one vertex into another of its label. compound.sql has taken their claims.
--
-- Events come in an order in which a copy can apply them: the old edges go before their vertex, and the new
-- ones come after theirs.

-- Gives a vertex another key. It keeps its row.
CREATE OR REPLACE FUNCTION graph_once.rename_vertex(label graph_once.label, from_key graph_once.key,
  into_key graph_once.key, vertex graph_once.stored_row, retention interval)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration(label.id);
  renamed graph_once.stored_row := vertex;
  is_applying boolean := graph_once.set_applying(true);
BEGIN
  PERFORM graph_once.check_may_share(label.home);
  PERFORM graph_once.record_removed(label.graph_id, ARRAY[vertex], retention);
  PERFORM graph_once.fence_deleted(ARRAY[from_key]);
  renamed.properties := vertex.properties OPERATOR(ag_catalog.||)
    graph_once.to_agtype(graph_once.key_properties(declared.key_names, into_key.text)::text);
  PERFORM graph_once.update_rows(label, ARRAY[renamed]);
  is_applying := graph_once.set_applying(false);

  renamed := (graph_once.read_rows(label.graph, ARRAY[into_key], NULL, room => NULL))[1];
  IF (renamed.id OPERATOR(ag_catalog.=) vertex.id) IS NOT TRUE THEN
    RAISE triggered_action_exception
      USING MESSAGE = format('a trigger on %s removed the entity, or changed its id or its key', label.name);
  END IF;
  PERFORM graph_once.count_changes(declared, graph_once.name_changes(declared,
    ARRAY[graph_once.unnamed_change(vertex.id, NULL, NULL, before => NULL, after => renamed.properties)]),
    expiry => NULL);
END $$;

-- Deletes the one, which has no edge left, and gives the other what it lacks of its properties.
-- The delete comes first, to free its unique values. Whatever could refuse it has been ruled out.
CREATE OR REPLACE FUNCTION graph_once.absorb_vertex(graph text, from_key graph_once.key,
  into_key graph_once.key, place integer, writer graph_once.writer, retention interval)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  -- Read again, since the edges' triggers may have written to them.
  rows graph_once.stored_row[] := graph_once.read_rows(graph, ARRAY[from_key, into_key], NULL, room => NULL);
BEGIN
  IF rows[1].id IS NULL OR rows[2].id IS NULL THEN
    RAISE triggered_action_exception USING MESSAGE = 'a trigger removed a vertex that is being merged';
  END IF;
  PERFORM graph_once.run_steps_on_one(graph, from_key, NULL, NULL, graph_once.plan_write(place, 1, NULL),
    writer, retention);
  RETURN graph_once.run_steps_on_one(graph, into_key, NULL, NULL,
    graph_once.plan_write(place, 1,
      graph_once.to_text(rows[1].properties OPERATOR(ag_catalog.||) rows[2].properties)),
    writer, retention);
END $$;

-- What `into_key` inherits besides: the ids that an erasure must look for, and being a stub.
CREATE OR REPLACE FUNCTION graph_once.record_merge(
  from_key graph_once.key, into_key graph_once.key, from_id ag_catalog.graphid, stays_stub boolean)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  UPDATE graph_once.former_ids SET claim = into_key.claim WHERE claim = from_key.claim;
  INSERT INTO graph_once.former_ids (label, id, claim)
  VALUES (into_key.label, graph_once.to_bigint(from_id), into_key.claim)
  ON CONFLICT (label, id) DO UPDATE SET claim = excluded.claim;
  UPDATE graph_once.claims SET is_stub = true WHERE key = into_key.claim AND stays_stub;
END $$;

CREATE OR REPLACE FUNCTION graph_once.is_stub(claim uuid) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
  RETURN (SELECT c.is_stub FROM graph_once.claims c WHERE c.key = claim);
END $$;

CREATE OR REPLACE FUNCTION graph_once.merge_claimed(label graph_once.label, from_key graph_once.key,
  into_key graph_once.key, place integer, writer graph_once.writer, retention interval)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  rows graph_once.stored_row[] := graph_once.look(label, ARRAY[from_key, into_key], NULL, room => NULL);
  from_row graph_once.stored_row := rows[1];
  into_row graph_once.stored_row := rows[2];
  stays_stub boolean :=
    graph_once.is_stub(from_key.claim) AND (into_row.id IS NULL OR graph_once.is_stub(into_key.claim));
  outcome graph_once.outcome := 'unchanged';
  answer graph_once.answer;
BEGIN
  IF 'duplicated' IN (from_row.obstacle, into_row.obstacle) THEN
    RETURN graph_once.refused(place, 'duplicate_key');
  ELSIF from_row.id IS NULL THEN
    RETURN graph_once.answer_with(place, NULL, 'absent', from_row, 0);
  ELSIF into_row.obstacle = 'hidden' THEN
    RAISE insufficient_privilege
      USING MESSAGE = format('row-level security on %s hides the entity that has this key', label.name);
  END IF;

  IF from_key.claim <> into_key.claim THEN
    PERFORM graph_once.lock_edges(label.graph, graph_once.ids_of(rows));
    -- The edges give up their keys while their vertex still has its own.
    PERFORM graph_once.record_all_removed(label.graph_id, graph_once.open_edges(label.graph, ARRAY[from_row.id]),
      deletes => false, retention => retention);
    IF into_row.id IS NULL THEN
      PERFORM graph_once.rename_vertex(label, from_key, into_key, from_row, retention);
      PERFORM graph_once.move_edges(label, from_row.id, from_row.id);
    ELSE
      PERFORM graph_once.move_edges(label, from_row.id, into_row.id);
      answer := graph_once.absorb_vertex(label.graph, from_key, into_key, place, writer, retention);
      IF answer.refusal IS NOT NULL THEN RETURN answer; END IF;
    END IF;
    PERFORM graph_once.record_merge(from_key, into_key, from_row.id, stays_stub);
    outcome := 'merged';
    into_row := (graph_once.read_rows(label.graph, ARRAY[into_key], NULL, room => NULL))[1];
  END IF;
  RETURN graph_once.answer_with(place, NULL, outcome, into_row, graph_once.version_of(into_key.claim));
END $$;
