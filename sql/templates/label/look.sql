-- The row of each key, or null. `ends` has the rows of the edges' endpoints.
--
-- Plans are cached, perhaps while the table was empty. So scans are off, and only one index can
-- serve the condition. Columns are qualified, since the owner may add any.

-- Gives no array at all where `graph_once.read_rows` has more to do than this.
CREATE OR REPLACE FUNCTION {{find}}(keys graph_once.key[], ends graph_once.stored_row[], room integer)
RETURNS graph_once.stored_row[] LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $find$
#variable_conflict use_variable
BEGIN
  RETURN CASE WHEN NOT {{is_adopting}} AND graph_once.is_read_plainly({{marker}}, {{table_name}}) THEN ARRAY(
    SELECT (
      SELECT ROW(t.ctid, t.id, {{ends}}, graph_once.if_within(room, t.properties),
        NULL)::graph_once.stored_row
      FROM ONLY {{table}} t WHERE {{matches_key}} LIMIT 1)
    FROM (SELECT {{wanted}}) wanted) END;
END $find$;

-- Also locks the rows. That makes other clients queue too, where Cypher's SET would fail.
CREATE OR REPLACE FUNCTION {{look}}(keys graph_once.key[], ends graph_once.stored_row[], room integer)
RETURNS graph_once.stored_row[] LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $look$
#variable_conflict use_variable
BEGIN
  RETURN ARRAY(
    SELECT (
      SELECT ROW(t.ctid, t.id, {{ends}}, graph_once.if_within(room, t.properties),
        NULL)::graph_once.stored_row
      FROM ONLY {{table}} t WHERE {{matches_key}} LIMIT 1 FOR NO KEY UPDATE)
    FROM (SELECT {{wanted}}) wanted);
END $look$;
