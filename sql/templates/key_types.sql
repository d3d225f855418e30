-- For the first and the last entity of a label, whether each key property is an integer.
SELECT ARRAY(SELECT part NOT LIKE '"%' FROM unnest(ARRAY[{{key_parts}}]) part)
FROM (
  (SELECT properties FROM ONLY {{table}} WHERE {{has_usable_key}} ORDER BY {{order}} LIMIT 1)
  UNION ALL
  (SELECT properties FROM ONLY {{table}} WHERE {{has_usable_key}} ORDER BY {{order}} DESC LIMIT 1)) ends
