-- `once` blocks.

-- Opens a `once` block. Gives no row if the block is to run, else its receipt.
CREATE OR REPLACE FUNCTION graph_once.begin_once(graph_marker regclass, receipt uuid, input uuid, wait_ms integer)
RETURNS TABLE (is_same_input boolean, response text) LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off
AS $$
DECLARE
  wait text := set_config('lock_timeout', wait_ms::text, true);
BEGIN
  LOOP  -- again if a rival committed while the insert waited
    RETURN QUERY SELECT r.fingerprint = input, r.response FROM graph_once.receipts r WHERE r.key = receipt;
    EXIT WHEN FOUND;
    INSERT INTO graph_once.receipts (key, fingerprint) VALUES (receipt, input) ON CONFLICT DO NOTHING;
    EXIT WHEN FOUND;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.finish_once(receipt uuid, result text, retention_ms bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  UPDATE graph_once.receipts SET response = result, expires_at = clock_timestamp() + retention_ms * interval '1 ms'
  WHERE key = receipt;
END $$;
