-- The writes that change a vertex's edges as a whole: a merge, and an edge set. Clients call `write_compound`.
--
-- Each holds its vertex as a delete does, so no guarded writer is at work on its edges. It does not claim the
-- vertices at their other ends, which could only be done out of order. Those who hold them lock the edges' rows.

-- Null unless the write is a repeat.
CREATE OR REPLACE FUNCTION graph_once.recall_compound(
  graph text, vertex graph_once.key, write graph_once.planned_write)
RETURNS graph_once.answer LANGUAGE sql AS $$
  SELECT CASE WHEN graph_once.is_any_stored(ARRAY[write.receipt]) THEN (graph_once.recall(
    graph_once.open_label(graph, vertex.label, will_write => false), ARRAY[vertex], NULL, ARRAY[write],
    holds_claims => false))[1] END
$$;

CREATE OR REPLACE FUNCTION graph_once.claim_compound(
  vertex graph_once.key, into_key graph_once.key, endpoints graph_once.key[], retention interval)
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  PERFORM graph_once.lock_claims(array_agg(claim), array_agg(label), array_agg(mode), retention)
  FROM (
    SELECT label, claim, CASE WHEN claim IN (vertex.claim, into_key.claim)
      THEN 'exclusive'::graph_once.claim_mode ELSE 'endpoint' END AS mode
    FROM unnest(ARRAY[vertex, into_key] || endpoints) WHERE claim IS NOT NULL
    GROUP BY label, claim ORDER BY label, claim) sorted;
END $$;

-- Merges `vertex` into `into_key`, or else gives it the `edge_set`. A refusal of any part undoes the whole.
CREATE OR REPLACE FUNCTION graph_once.write_compound(graph text, vertex graph_once.key,
  write graph_once.planned_write, writer graph_once.writer, wait_ms integer, retention_ms bigint,
  into_key graph_once.key DEFAULT NULL, edge_set graph_once.edge_set DEFAULT NULL)
RETURNS graph_once.answer LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  retention interval := retention_ms * interval '1 ms';
  answer graph_once.answer := graph_once.recall_compound(graph, vertex, write);
  label graph_once.label;
  error_schema text;
  error_table text;
  error_index text;
BEGIN
  IF answer.place IS NOT NULL THEN RETURN answer; END IF;
  -- An older snapshot could miss an edge.
  IF NOT graph_once.reads_committed() THEN RETURN graph_once.refused(write.place, 'isolation'); END IF;
  label := graph_once.open_label(graph, vertex.label, will_write => into_key.claim IS NOT NULL);
  PERFORM graph_once.claim_compound(vertex, into_key, edge_set.endpoints, retention);
  answer := graph_once.recall_compound(graph, vertex, write);
  IF answer.place IS NOT NULL THEN RETURN answer; END IF;

  BEGIN
    answer := CASE WHEN into_key.claim IS NOT NULL
      THEN graph_once.merge_claimed(label, vertex, into_key, write.place, writer, retention)
      ELSE graph_once.set_claimed_edges(graph, vertex, edge_set, write.place, writer, retention) END;
    IF answer.refusal IS NOT NULL THEN RAISE SQLSTATE 'GO004'; END IF;
  EXCEPTION WHEN SQLSTATE 'GO004' THEN
    RETURN answer;
  WHEN unique_violation OR exclusion_violation THEN
    GET STACKED DIAGNOSTICS error_schema = SCHEMA_NAME, error_table = TABLE_NAME, error_index = CONSTRAINT_NAME;
    answer := graph_once.refuse_clash(graph, write.place, error_schema, error_table, error_index);
    IF answer.place IS NULL THEN RAISE; END IF;
    RETURN answer;
  END;

  IF write.receipt IS NOT NULL THEN
    -- The receipt names both vertices of a merge, as an edge's does its ends.
    PERFORM graph_once.record_receipts(label,
      ARRAY[graph_once.to_key(vertex.label, vertex.claim, vertex.text, start_at => 1, end_at => 2)],
      ARRAY[vertex, into_key], ARRAY[write], ARRAY[answer], retention);
  END IF;
  RETURN answer;
END $$;
