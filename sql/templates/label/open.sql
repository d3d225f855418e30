-- Describes the label to the functions in sql/functions, which serve every label.
-- The marker's name fails to resolve once this life of the label has ended.
CREATE OR REPLACE FUNCTION {{open}}(will_write boolean) RETURNS graph_once.label LANGUAGE plpgsql AS $open$
BEGIN
  RETURN ROW({{label_id}}, {{graph_name}}, {{graph_id}}, {{label_name}}, {{marker}}, {{table_name}}, {{age_id}},
    {{is_edge}}, {{is_adopting}}, {{has_change_events}}, {{matches_key_text}},
    row_security_active({{table_name}}::regclass), CASE WHEN will_write THEN {{lock_table}}() END)::graph_once.label;
END $open$;

-- Takes the lock that a write will take. With it, the table stays of the kind that this says.
CREATE OR REPLACE FUNCTION {{lock_table}}() RETURNS graph_once.table_kind LANGUAGE plpgsql AS $lock_table$
BEGIN
  LOCK TABLE ONLY {{table}} IN ROW EXCLUSIVE MODE;
  IF graph_once.reads_committed() THEN
    RETURN graph_once.planned_kind_of({{table_name}}::regclass);
  END IF;
  -- An older snapshot can miss a change to the table, so no plan may keep what it sees.
  RETURN graph_once.kind_of({{table_name}}::regclass);
END $lock_table$;
