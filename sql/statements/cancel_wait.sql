-- Cancels the statement of the transaction that holds the advisory lock $1, if it waits for another transaction.
SELECT pg_catalog.pg_cancel_backend(pid)
FROM pg_catalog.pg_locks
GROUP BY pid
HAVING bool_or(locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1)
  AND bool_or(NOT granted AND locktype <> 'extend')
