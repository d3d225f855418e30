-- Recall: answering repeats from their receipts.

CREATE OR REPLACE FUNCTION graph_once.has_receipt(receipt uuid) RETURNS boolean
LANGUAGE plpgsql STRICT SET enable_seqscan = off AS $$
BEGIN
  PERFORM FROM graph_once.receipts r WHERE r.key = receipt;
  RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION graph_once.has_any_receipt(writes graph_once.planned_write[]) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  PERFORM FROM graph_once.receipts r WHERE r.key = ANY (ARRAY(SELECT (unnest(writes)).receipt)) LIMIT 1;
  RETURN FOUND;
END $$;

-- The answer to a write that has this receipt.
CREATE OR REPLACE FUNCTION graph_once.replay(place integer, fingerprint uuid, receipt graph_once.receipts)
RETURNS graph_once.answer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN receipt.fingerprint <> fingerprint THEN graph_once.refused(place, 'key_reused')
    ELSE graph_once.answered(place, receipt.outcome, true,
      receipt.entity, receipt.start_id, receipt.end_id, receipt.version, receipt.properties) END
$$;

-- The answer to each write, or null where it is no repeat.
CREATE OR REPLACE FUNCTION graph_once.recall(label graph_once.label,
  keys graph_once.key[], endpoints graph_once.key[], writes graph_once.planned_write[],
  holds_claims boolean)
RETURNS graph_once.answer[] LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
  room integer := graph_once.room_for_each(cardinality(writes));
  void uuid[];
BEGIN
  PERFORM FROM (SELECT unnest(writes) AS write) listed WHERE (write).receipt = keys[(write).entity].claim LIMIT 1;
  IF FOUND THEN
    void := graph_once.void_receipts(label, keys, endpoints, holds_claims);
  END IF;
  RETURN ARRAY(
    SELECT CASE WHEN (write).receipt NOT IN (SELECT unnest(void)) THEN (
      SELECT CASE WHEN graph_once.full_size(r.properties) > room THEN graph_once.postponed((write).place)
        ELSE graph_once.replay((write).place, (write).fingerprint, r) END
      FROM graph_once.receipts r
      WHERE r.key = (write).receipt
        -- The receipts' own policy does this too, but not for their owner, whom a label's policy may bind.
        AND (NOT label.binds_caller OR graph_once.may_recall(r))) END
    FROM (SELECT unnest(writes) AS write) listed);
END $$;

-- A receipt without a request holds while its entity is there under its key. This gives those that
-- do not, as the caller sees it. With the claims held, it removes those whose entities are surely gone.
CREATE OR REPLACE FUNCTION graph_once.void_receipts(label graph_once.label,
  keys graph_once.key[], endpoints graph_once.key[], holds_claims boolean)
RETURNS uuid[] LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
  ends graph_once.stored_row[] := graph_once.find_vertices(label.graph, endpoints);
  rows graph_once.stored_row[] := graph_once.read_rows(label.graph, keys, ends, room => 0);
  void uuid[];
  gone uuid[];
BEGIN
  SELECT array_agg(claim), array_agg(claim) FILTER (WHERE obstacle IS NULL)
  INTO void, gone
  FROM (
    SELECT keys[n].claim, rows[n].id, graph_once.obstacle_to(rows[n], ends[keys[n].start_at], ends[keys[n].end_at]) AS obstacle
    FROM generate_subscripts(keys, 1) n) listed
  WHERE obstacle IS DISTINCT FROM 'duplicated'
    AND (SELECT r.entity IS DISTINCT FROM graph_once.to_bigint(id) FROM graph_once.receipts r WHERE r.key = claim);
  IF holds_claims AND gone IS NOT NULL THEN
    DELETE FROM graph_once.receipts WHERE key = ANY (gone);
  END IF;
  RETURN void;
END $$;
