-- Describes the label to the functions in sql/functions, which serve every label.
CREATE OR REPLACE FUNCTION {{open}}(will_write boolean) RETURNS graph_once.label LANGUAGE plpgsql AS $open$
DECLARE
  kind graph_once.table_kind;
BEGIN
  -- The marker's name fails to resolve once this life of the label has ended.
  IF {{marker}}::regclass IS NOT NULL AND will_write THEN
    -- The lock that the write will take. With it, the table stays as it is seen here.
    LOCK TABLE ONLY {{table}} IN ROW EXCLUSIVE MODE;
    IF graph_once.reads_committed() THEN
      kind := graph_once.planned_kind_of({{table_name}});
    ELSE
      -- An older snapshot can miss a change to the table, so no plan may keep what it sees.
      kind := graph_once.kind_of({{table_name}});
    END IF;
  END IF;
  RETURN ROW({{label_id}}, {{graph_name}}, {{graph_id}}, {{label_name}}, {{table_name}}, {{age_id}},
    {{is_edge}}, {{is_adopting}}, {{has_change_events}}, {{matches_key_text}},
    row_security_active({{table_name}}::regclass), kind)::graph_once.label;
END $open$;
