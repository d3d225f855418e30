-- Apply: making the changes in the label's table.

-- An older snapshot can miss a change to the table, such as a new trigger.
CREATE OR REPLACE FUNCTION graph_once.is_surely_plain(label graph_once.label) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT label.table_kind = 'plain' AND graph_once.reads_committed() $$;

-- For a table that is not plain.
CREATE OR REPLACE FUNCTION graph_once.check_writer(
  label graph_once.label, writer graph_once.writer, write graph_once.planned_write)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF writer = 'cypher' AND write.props IS NOT NULL THEN
    RAISE SQLSTATE 'GO001' USING MESSAGE = format(
      'Writer::Cypher would pass over the columns, constraints, indexes, triggers, policies or publications of %s', label.name);
  END IF;
  PERFORM graph_once.check_may_share(label.home);
END $$;

-- An entity without its properties, as a value for Cypher. It is an edge if it has a start.
CREATE OR REPLACE FUNCTION graph_once.cypher_entity(label text, id ag_catalog.graphid,
  start_id ag_catalog.graphid DEFAULT NULL, end_id ag_catalog.graphid DEFAULT NULL)
RETURNS ag_catalog.agtype LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN graph_once.to_agtype(CASE WHEN start_id IS NULL
    THEN format('{"id": %s, "label": "%s", "properties": {}}::vertex', id, label)
    ELSE format('{"id": %s, "label": "%s", "end_id": %s, "start_id": %s, "properties": {}}::edge', id, label,
      end_id, start_id) END);
END $$;

-- The parameters of a label's `create_by_cypher`.
CREATE OR REPLACE FUNCTION graph_once.create_arguments(properties ag_catalog.agtype,
  start_id ag_catalog.graphid, end_id ag_catalog.graphid)
RETURNS ag_catalog.agtype LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN start_id IS NULL THEN ag_catalog.agtype_build_map('p', properties)
    ELSE ag_catalog.agtype_build_map('p', properties,
      'a', graph_once.cypher_entity('', start_id), 'b', graph_once.cypher_entity('', end_id)) END
$$;

-- Creates each row that has no id, and updates each that has. Gives their ids.
CREATE OR REPLACE FUNCTION graph_once.store_by_cypher(label graph_once.label, rows graph_once.stored_row[])
RETURNS ag_catalog.graphid[] LANGUAGE plpgsql AS $$
DECLARE
  stored graph_once.stored_row;
  ids ag_catalog.graphid[];
BEGIN
  FOREACH stored IN ARRAY rows LOOP
    IF stored.id IS NULL THEN
      EXECUTE 'SELECT ' || graph_once.label_function(label.graph, label.id, 'create_by_cypher') || '($1)'
      INTO stored.id USING graph_once.create_arguments(stored.properties, stored.start_id, stored.end_id);
    ELSE
      EXECUTE 'SELECT ' || graph_once.graph_function(label.graph, 'update_by_cypher')
        || '($1, $2, $3, $4, $5)'
      USING label.name, stored.id, stored.start_id, stored.end_id, stored.properties;
    END IF;
    ids := ids || stored.id;
  END LOOP;
  RETURN ids;
END $$;

-- A new entity's answers come together, and the first of them says that it was created.
CREATE OR REPLACE FUNCTION graph_once.with_new_ids(answers graph_once.answer[], ids ag_catalog.graphid[])
RETURNS graph_once.answer[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  made integer := 0;
BEGIN
  FOR n IN 1 .. cardinality(answers) LOOP
    CONTINUE WHEN answers[n].id IS NOT NULL OR answers[n].outcome IS NULL OR answers[n].version = 0;
    made := made + (answers[n].outcome = 'created')::integer;
    answers[n].id := graph_once.to_bigint(ids[made]);
  END LOOP;
  RETURN answers;
END $$;

-- A write that a trigger made during `apply` would be recorded before the write that fired it.
CREATE OR REPLACE FUNCTION graph_once.is_applying() RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT current_setting('graph_once.is_applying', true) = 'true' $$;

CREATE OR REPLACE FUNCTION graph_once.set_applying(is_applying boolean) RETURNS boolean
LANGUAGE sql AS $$ SELECT set_config('graph_once.is_applying', is_applying::text, true) = 'true' $$;

-- Carries the decisions out, and gives their answers, now with the ids of new entities.
CREATE OR REPLACE FUNCTION graph_once.apply(
  label graph_once.label, keys graph_once.key[], writes graph_once.planned_write[],
  decisions graph_once.decisions, rows graph_once.stored_row[], ends graph_once.stored_row[],
  writer graph_once.writer, retention interval)
RETURNS graph_once.answer[] LANGUAGE plpgsql AS $$
DECLARE
  by_cypher boolean := writer <> 'rows' AND graph_once.is_surely_plain(label);
  answers graph_once.answer[] := decisions.answers;
  is_applying boolean := graph_once.set_applying(true);
BEGIN
  IF decisions.created IS NOT NULL THEN
    answers := graph_once.with_new_ids(answers, CASE WHEN by_cypher
      THEN graph_once.store_by_cypher(label, decisions.created)
      ELSE graph_once.insert_rows(label, decisions.created) END);
  END IF;

  IF decisions.updated IS NOT NULL AND by_cypher THEN
    PERFORM graph_once.store_by_cypher(label, decisions.updated);
  ELSIF decisions.updated IS NOT NULL AND graph_once.is_surely_plain(label) THEN
    PERFORM graph_once.update_plain_rows(label, decisions.updated);
  ELSIF decisions.updated IS NOT NULL THEN
    PERFORM graph_once.update_rows(label, decisions.updated);
  END IF;

  IF decisions.deleted IS NOT NULL THEN
    PERFORM graph_once.delete_entities(label,
      graph_once.pick(keys, decisions.deleted), graph_once.pick(rows, decisions.deleted), retention);
  END IF;
  is_applying := graph_once.set_applying(false);

  IF label.table_kind = 'ordered'
    AND num_nonnulls(decisions.created, decisions.updated, decisions.deleted) > 0 THEN
    answers[1] := graph_once.after_triggers(label, keys, ends, writes[1], answers[1]);
  END IF;
  RETURN answers;
END $$;

-- The answer to a lone write is what its triggers left.
CREATE OR REPLACE FUNCTION graph_once.after_triggers(label graph_once.label, keys graph_once.key[],
  ends graph_once.stored_row[], write graph_once.planned_write, answer graph_once.answer)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  stored graph_once.stored_row := (graph_once.read_rows(label.graph, keys, ends, room => NULL))[1];
BEGIN
  IF answer.outcome = 'deleted' THEN
    IF stored.id IS NOT NULL THEN
      RAISE triggered_action_exception
        USING MESSAGE = format('a trigger or a rule on %s kept the entity, or made it again', label.name);
    END IF;
  ELSIF graph_once.to_bigint(stored.id) IS DISTINCT FROM answer.id THEN
    RAISE triggered_action_exception
      USING MESSAGE = format('a trigger on %s removed the entity, or changed its id or its key', label.name);
  ELSE
    answer.properties := graph_once.unless_sent(stored.properties, graph_once.to_agtype(write.props));
  END IF;
  RETURN answer;
END $$;
