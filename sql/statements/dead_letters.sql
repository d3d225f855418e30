-- A page of a subscription's dead letters after the id $2: at most $3, and past the first at most 32 MiB.
SELECT d.letter, d.steps_done, d.tries, d.error, d.failed_at, d.is_due, d.partition, t.name AS topic, p.number,
  d.position, d.key, d.published_at, d.partition_key, d.id, d.payload, d.metadata,
  to_json(d.change)::text AS change, graph_once.to_text(d.before) AS before, graph_once.to_text(d.after) AS after
FROM (
  SELECT *, sum(size) OVER (ORDER BY letter) - size AS ahead
  FROM (
    SELECT *, graph_once.message_size(payload, metadata, change) AS size
    FROM graph_once.dead_letters WHERE subscription = $1 AND letter > $2 ORDER BY letter LIMIT $3) page) d
JOIN graph_once.partitions p ON p.id = d.partition JOIN graph_once.topics t ON t.id = p.topic
WHERE d.ahead < 32 << 20
ORDER BY d.letter
