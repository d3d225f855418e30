-- A page of a subscription's dead letters after the id $2: at most $3, and past the first at most 32 MiB.
SELECT d.*, t.name AS topic, p.number
FROM (
  SELECT *, sum(size) OVER (ORDER BY letter) - size AS ahead
  FROM (
    SELECT *, octet_length(payload) + coalesce(octet_length(metadata), 0) AS size
    FROM graph_once.dead_letters WHERE subscription = $1 AND letter > $2 ORDER BY letter LIMIT $3) page) d
JOIN graph_once.partitions p ON p.id = d.partition JOIN graph_once.topics t ON t.id = p.topic
WHERE d.ahead < 32 << 20
ORDER BY d.letter
