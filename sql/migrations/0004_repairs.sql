-- What `repair` saves, and the parts of a merge that are the same for every label.

-- Each row is an entity as it was before a repair touched it. Nothing but you removes these.
CREATE TABLE graph_once.repairs (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  saved_at timestamptz NOT NULL DEFAULT now(),
  graph text NOT NULL,
  label text NOT NULL,
  action text NOT NULL CHECK (action IN ('kept', 'merged', 'moved', 'dangling')),
  entity bigint NOT NULL,
  merged_into bigint,
  start_id bigint,  -- null for a vertex
  end_id bigint,
  properties ag_catalog.agtype NOT NULL
);
-- Only its owner reads it, or it would be a way around the rights and row policies of a label.
ALTER TABLE graph_once.repairs ENABLE ROW LEVEL SECURITY;
CREATE POLICY write_only ON graph_once.repairs FOR INSERT WITH CHECK (true);

-- An entity in a merge. It becomes part of `kept`, the oldest of the `copies` that have its key.
CREATE TYPE graph_once.copy AS (
  id ag_catalog.graphid, kept ag_catalog.graphid, copies bigint, home oid, label integer, key text, properties ag_catalog.agtype,
  start_id ag_catalog.graphid, end_id ag_catalog.graphid, new_start_id ag_catalog.graphid, new_end_id ag_catalog.graphid
);
