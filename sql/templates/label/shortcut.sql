-- The steps of write/shortcut.sql around the label's own look and apply.
-- It gives null, before it changes the entity, where the write must go the usual way.
CREATE OR REPLACE FUNCTION {{shortcut}}(write graph_once.lone_merge)
RETURNS graph_once.answer LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $shortcut$
#variable_conflict use_variable
DECLARE
  answer graph_once.answer := graph_once.recall_one(write, {{marker}}, {{table_name}});
  ends graph_once.stored_row[];
  version bigint;
  row_id tid;
  id ag_catalog.graphid;
  before ag_catalog.agtype;
  after ag_catalog.agtype;
BEGIN
  IF answer.place IS NOT NULL THEN RETURN graph_once.unless_postponed(answer); END IF;

  LOCK TABLE ONLY {{table}} IN ROW EXCLUSIVE MODE;
--# if edge
  ends := graph_once.claim_ends(write);
--# end
  version := CASE WHEN NOT {{is_adopting}} AND graph_once.planned_kind_of({{table_name}}) = 'plain'
    THEN graph_once.claim_one(write, ends) END;
  IF version IS NULL THEN RETURN NULL; END IF;

  SELECT t.ctid, t.id, t.properties, t.properties OPERATOR(ag_catalog.||) write.props
  INTO row_id, id, before, after
  FROM ONLY {{table}} t WHERE {{matches_lone_key}} FOR NO KEY UPDATE;

  id := CASE
    WHEN before IS NOT NULL AND graph_once.is_same(before, after) THEN id
    WHEN write.writer = 'rows' THEN {{store_by_sql}}(row_id, ends, coalesce(after, write.props))
    WHEN id IS NULL THEN {{create_by_cypher}}(graph_once.create_arguments(write.props, {{lone_ends}}))
    ELSE {{update_by_cypher}}({{label_name}}, id, {{lone_ends}}, after) END;

  RETURN graph_once.record_one(write, ends, id, version, before, after, {{has_change_events}});
END $shortcut$;
