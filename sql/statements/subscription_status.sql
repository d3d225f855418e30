-- The status of every subscription, or only of the one called $1.
SELECT s.id, s.name, s.kind, s.topics, s.reason, c.*,
  CASE WHEN s.state = 'running' AND c.leased < c.partitions THEN 'unattended' ELSE s.state END AS state,
  (SELECT count(*) FROM graph_once.consumers WHERE subscription = s.id AND expires_at >= now()) AS consumers,
  (SELECT count(*) FROM graph_once.dead_letters WHERE subscription = s.id) AS dead_letters
FROM graph_once.subscriptions s, LATERAL (
  SELECT count(*) AS partitions,
    count(*) FILTER (WHERE holder IN (SELECT id FROM graph_once.consumers WHERE subscription = s.id AND expires_at >= now())) AS leased,
    count(*) FILTER (WHERE tries > 0) AS failing,
    (array_agg(error ORDER BY retry_at DESC) FILTER (WHERE error IS NOT NULL))[1] AS error,
    sum(p.head - position + waiting.size)::bigint AS lag,
    min(coalesce(
      (SELECT published_at FROM graph_once.messages WHERE key = (graph_once.keys_after(p.id, position, 1))[1]),
      waiting.since)) AS waiting_since
  FROM graph_once.cursors JOIN graph_once.partitions p ON p.id = partition, LATERAL (
    SELECT coalesce(sum(size), 0) AS size, min(published_at) AS since FROM graph_once.arrivals a WHERE a.partition = p.id) waiting
  WHERE subscription = s.id) c
WHERE $1 IS NULL OR s.name = $1
ORDER BY s.name
