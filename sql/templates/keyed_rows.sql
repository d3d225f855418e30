-- A label's rows with what names each, and none of the columns that its owner has added.
SELECT stored.ctid AS row_id, stored.id, stored.properties,
--# if edge
  stored.start_id, stored.end_id,
--# end
  {{ends}} AS ends, {{key_text}} AS key, {{has_usable_key}} AS is_usable
FROM ONLY {{table}} stored
-- Hides the table's unique indexes from the planner, which would stop a join at the first match.
OFFSET 0
