-- Writing under unique indexes. Only the index can settle a race for a value, so its error becomes a refusal.

-- The clash of a stub is left to its edge, which it refuses.
CREATE OR REPLACE FUNCTION graph_once.may_clash(
  label graph_once.label, endpoints graph_once.key[], write graph_once.planned_write)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF write.props IS NULL OR write.is_stub THEN RETURN false; END IF;
  IF label.table_kind <> 'plain' AND graph_once.has_unique_index(label.home) THEN RETURN true; END IF;
  FOR n IN 1 .. CASE WHEN write.create_endpoints THEN cardinality(endpoints) ELSE 0 END LOOP
    CONTINUE WHEN endpoints[n].label = endpoints[n - 1].label;
    IF graph_once.has_unique_index(graph_once.table_of(endpoints[n].label)) THEN RETURN true; END IF;
  END LOOP;
  RETURN false;
END $$;

-- Null unless the error was about such an index on a table of the graph.
CREATE OR REPLACE FUNCTION graph_once.refuse_clash(
  graph text, place integer, error_schema text, error_table text, error_index text)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  names jsonb;
BEGIN
  IF error_schema IS DISTINCT FROM graph THEN RETURN NULL; END IF;
  PERFORM FROM graph_once.unique_indexes(to_regclass(format('%I.%I', graph, error_table)))
  WHERE index = error_index::name;
  IF NOT FOUND THEN RETURN NULL; END IF;
  SELECT listed INTO names FROM graph_once.labels l, jsonb_array_elements(l.unique_keys) listed
  WHERE l.name = error_table AND graph_once.unique_index(l.id, listed) = error_index::name;
  RETURN graph_once.refused(place, 'not_unique',
    subject => coalesce('key ' || names::text, 'index ' || to_json(error_index)::text));
END $$;

-- A lone write that clashes is refused. Several are postponed, to find which of them it is.
CREATE OR REPLACE FUNCTION graph_once.carry_out_unless_clashing(
  label graph_once.label, keys graph_once.key[], endpoints graph_once.key[], writes graph_once.planned_write[],
  receipts uuid[], writer graph_once.writer, retention interval)
RETURNS graph_once.answer[] LANGUAGE plpgsql AS $$
DECLARE
  error_schema text;
  error_table text;
  error_index text;
  refusal graph_once.answer;
BEGIN
  RETURN graph_once.carry_out(label, keys, endpoints, writes, receipts, writer, retention);
EXCEPTION WHEN unique_violation OR exclusion_violation THEN
  GET STACKED DIAGNOSTICS error_schema = SCHEMA_NAME, error_table = TABLE_NAME, error_index = CONSTRAINT_NAME;
  refusal := graph_once.refuse_clash(label.graph, writes[1].place, error_schema, error_table, error_index);
  IF refusal.place IS NULL THEN RAISE; END IF;
  IF cardinality(writes) = 1 THEN RETURN ARRAY[refusal]; END IF;
  label.table_kind := 'ordered';
  RETURN graph_once.carry_out(label, keys, endpoints, writes, receipts, writer, retention);
END $$;

-- Whether the order of several writes could matter to a declared unique key. While none of them changes
-- a value that a vertex holds, no value comes free, so they clash together only if they would one by one.
CREATE OR REPLACE FUNCTION graph_once.depends_on_order(label graph_once.label,
  writes graph_once.planned_write[], rows graph_once.stored_row[], answers graph_once.answer[])
RETURNS boolean LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  names text[] := ARRAY(
    SELECT jsonb_array_elements_text(jsonb_array_elements((graph_once.declaration(label.id)).unique_keys)));
BEGIN
  RETURN EXISTS (
    SELECT FROM unnest(names) name, generate_subscripts(writes, 1) n
    WHERE answers[n].is_postponed OR (answers[n].outcome = 'updated' AND NOT answers[n].replayed
      AND NOT graph_once.is_same(
        ag_catalog.agtype_object_field(rows[writes[n].entity].properties, name),
        ag_catalog.agtype_object_field(
          coalesce(answers[n].properties, graph_once.to_agtype(writes[n].props)), name)))
      -- A vertex that this statement makes, and then changes, has no stored row to compare with.
      OR (answers[n].outcome = 'updated' AND rows[writes[n].entity].id IS NULL));
END $$;
