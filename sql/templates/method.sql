-- How an upsert or a delete is to reach the label's table: 'cypher', or SQL on a table of the kind
-- that `graph_once.table_kind` names. `writer` is 'rows', 'cypher' or 'either'.
CREATE OR REPLACE FUNCTION {{choose_method}}(writer text) RETURNS text LANGUAGE plpgsql AS $choose_method$
DECLARE
  kind text;
BEGIN
  -- The lock that the write will take. With it, the table stays as it is seen here.
  LOCK TABLE ONLY {{table}} IN ROW EXCLUSIVE MODE;
  IF current_setting('transaction_isolation') LIKE 'read %' THEN
    kind := graph_once.planned_table_kind({{table_name}}::regclass);
    IF kind = 'plain' AND writer <> 'rows' THEN RETURN 'cypher'; END IF;
  ELSE
    -- An older snapshot can miss a change to the table. SQL is right even so, and no plan may keep the answer.
    kind := graph_once.table_kind({{table_name}}::regclass);
  END IF;
  IF kind <> 'plain' AND writer = 'cypher' THEN
    RAISE SQLSTATE 'GO001' USING MESSAGE =
      'Writer::Cypher would pass over the columns, constraints, indexes, triggers, policies or publications of {{label_name}}';
  END IF;
  IF kind <> 'plain' THEN
    PERFORM graph_once.check_may_share({{table_name}}::regclass);
  END IF;
  RETURN kind;
END $choose_method$;

