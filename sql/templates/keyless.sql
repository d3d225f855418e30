-- The entities of a label that no guarded write can name: how many, and the first $1.
WITH keyless AS (SELECT id FROM ONLY {{table}} WHERE NOT {{has_usable_key}} OR octet_length({{key_text}}) > 2000)
SELECT count(*), ARRAY(SELECT 'id ' || id::text FROM keyless ORDER BY id LIMIT $1) AS examples FROM keyless
