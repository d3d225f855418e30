-- Recall: answering repeats from their receipts.

-- Null if no write keeps one.
CREATE OR REPLACE FUNCTION graph_once.receipts_of(writes graph_once.planned_write[]) RETURNS uuid[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  receipts uuid[];
BEGIN
  FOR n IN 1 .. cardinality(writes) LOOP
    receipts[n] := writes[n].receipt;
  END LOOP;
  RETURN nullif(array_remove(receipts, NULL), '{}');
END $$;

CREATE OR REPLACE FUNCTION graph_once.is_any_stored(receipts uuid[]) RETURNS boolean
LANGUAGE plpgsql STRICT SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  PERFORM FROM graph_once.receipts r WHERE r.key = ANY (receipts) LIMIT 1;
  RETURN FOUND;
END $$;

-- The answer to a write that has this receipt.
CREATE OR REPLACE FUNCTION graph_once.replay(place integer, fingerprint uuid, receipt graph_once.receipts)
RETURNS graph_once.answer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN receipt.fingerprint <> fingerprint THEN graph_once.refused(place, 'key_reused')
    ELSE graph_once.answered(place, receipt.outcome, true,
      coalesce(receipt.former_id, receipt.entity), receipt.start_id, receipt.end_id, receipt.version,
      CASE receipt.outcome WHEN 'erased' THEN '{}' ELSE receipt.properties END) END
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
  FOR n IN 1 .. cardinality(writes) LOOP
    CONTINUE WHEN writes[n].receipt IS DISTINCT FROM keys[writes[n].entity].claim;
    void := graph_once.void_receipts(label, keys, endpoints, writes, holds_claims);
    EXIT;
  END LOOP;
  RETURN ARRAY(
    SELECT (
      SELECT CASE WHEN graph_once.full_size(r.properties) > room THEN graph_once.postponed((write).place)
        ELSE graph_once.replay((write).place, (write).fingerprint, r.*) END
      FROM graph_once.receipts r
      WHERE r.key = (write).receipt AND (void IS NULL OR array_position(void, r.key) IS NULL)
        -- The receipts' own policy does this too, but not for their owner, whom a label's policy may bind.
        AND (NOT label.binds_caller OR graph_once.may_recall(r)))
    FROM (SELECT unnest(writes) AS write) listed);
END $$;

-- A receipt without a request holds while its entity is there under its key, or after an erasure for a
-- repeat of the same write. This gives those that do not hold, as the caller sees it.
-- With the claims held, it removes those whose entities are surely gone.
CREATE OR REPLACE FUNCTION graph_once.void_receipts(label graph_once.label,
  keys graph_once.key[], endpoints graph_once.key[], writes graph_once.planned_write[], holds_claims boolean)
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
    SELECT keys[n].claim, rows[n].id, sent_fingerprint,
      graph_once.obstacle_to(rows[n], ends[keys[n].start_at], ends[keys[n].end_at]) AS obstacle
    FROM (SELECT entity, fingerprint FROM unnest(writes) WHERE receipt = keys[entity].claim)
      by_key (n, sent_fingerprint)) listed
  WHERE obstacle IS DISTINCT FROM 'duplicated' AND (
    SELECT CASE r.outcome WHEN 'erased' THEN r.fingerprint <> sent_fingerprint
      ELSE r.entity IS DISTINCT FROM graph_once.to_bigint(id) END
    FROM graph_once.receipts r WHERE r.key = claim);
  IF holds_claims AND gone IS NOT NULL THEN
    DELETE FROM graph_once.receipts WHERE key = ANY (gone) AND expires_at IS NULL;
  END IF;
  RETURN void;
END $$;
