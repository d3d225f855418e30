-- `once` blocks.

-- Opens a `once` block.
-- Gives no row if the block is to run, else its receipt, which is all nulls if it is hidden.
CREATE OR REPLACE FUNCTION graph_once.begin_once(
  graph_marker regclass, receipt uuid, input uuid, wait_ms integer)
RETURNS TABLE (is_same_input boolean, response text) LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off
AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
BEGIN
  -- Again if a rival committed while the insert waited, and a third time if the sweep took that receipt
  -- at once.
  FOR try IN 1 .. 3 LOOP
    RETURN QUERY SELECT r.fingerprint = input, r.response FROM graph_once.receipts r WHERE r.key = receipt;
    IF FOUND THEN RETURN; END IF;
    INSERT INTO graph_once.receipts (key, fingerprint) VALUES (receipt, input) ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN; END IF;
  END LOOP;
  RETURN NEXT;
END $$;

CREATE OR REPLACE FUNCTION graph_once.finish_once(
  graph_id uuid, receipt uuid, result text, retention_ms bigint)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  UPDATE graph_once.receipts
  SET response = result, writer = current_user, graph = graph_id,
    expires_at = clock_timestamp() + retention_ms * interval '1 ms'
  WHERE key = receipt;
END $$;
