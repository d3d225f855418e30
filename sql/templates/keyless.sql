-- The entities of a label that no guarded write can name.
SELECT count(*), (array_agg('id ' || id::text ORDER BY id))[:$1] AS examples FROM ONLY {{table}} WHERE NOT {{has_usable_key}}
