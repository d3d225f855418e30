-- How many receipts there are, and when they were last swept.
SELECT count(*) AS receipts, count(*) FILTER (WHERE expires_at < now()) AS expired_receipts,
  (SELECT to_char(finished_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"') FROM graph_once.sweeps) AS last_sweep
FROM graph_once.receipts
